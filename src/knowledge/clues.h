#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "knowledge/code_mentions.h"
#include "knowledge/log_cleaner.h"
#include "knowledge/signatures.h"

namespace gpunode {

// What an Xid or an error code means.
struct CodeNote {
  std::string kind;  // "Xid", "SXid", "CUDA error" or "NVML error"
  int number = 0;
  Strings names;
  std::string message, meaning, action;  // only `meaning` is never empty
};

// One known thing in a text: a message, a code or a finding id.
struct Clue {
  std::string text;
  Strength strength = Strength::weak;
  Strings causes;  // finding ids, the likeliest first; may be empty
  std::optional<CodeNote> note;
};

// Reads a text of any length in bounded memory.
class ClueCollector {
 public:
  void feed(std::string_view bytes);
  // Each clue once: the messages in the order of the text, then the codes.
  [[nodiscard]] std::vector<Clue> finish();

 private:
  void search(size_t limit);
  void add_code(const Code& code, bool is_in_message);

  LogCleaner cleaner_;
  std::string window_;
  size_t searched_ = 0;  // matches that start before this place in the window are already taken
  std::set<size_t> seen_signatures_;
  std::set<Code> seen_codes_;
  std::vector<Clue> messages_, codes_;
};

}  // namespace gpunode
