#pragma once

#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "knowledge/origin.h"
#include "knowledge/phrase_finder.h"

namespace gpunode {

struct Clue;

// A message that a port is back withdraws those that said it was down, for the same host and adapter.
class PortRecoveries {
 public:
  // Reads the matches that start in `part`. `dropped` bytes of the text came before `log`.
  void read(const FoldedText& log, const std::vector<PhraseMatch>& messages, const Span& part,
            size_t dropped);
  // Moves a signature's clue to the first port that is still down. If none is, the clue says at most that a
  // link flapped. `others_failed`: the text shows some other failure, which even one loss can have caused.
  void revise(size_t signature, bool others_failed, Clue& clue) const;
  [[nodiscard]] bool follows(size_t signature) const { return losses_.contains(signature); }

 private:
  struct Loss {
    LogOrigin origin;
    size_t position = 0;
    unsigned returns = 0;
    bool stands = true;
  };
  using Port = std::pair<std::string, std::string>;  // its host and its adapter

  void add_loss(size_t signature, std::string_view line, size_t position);
  void add_return(std::string_view line);

  std::map<size_t, std::map<Port, Loss>> losses_;  // by signature
  size_t lines_read_ = 0;
};

}  // namespace gpunode
