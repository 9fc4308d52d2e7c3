#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "knowledge/code_mentions.h"
#include "knowledge/contexts.h"
#include "knowledge/job_log.h"
#include "knowledge/log_cleaner.h"
#include "knowledge/port_listing.h"
#include "knowledge/recoveries.h"
#include "knowledge/reporters.h"
#include "knowledge/signatures.h"

namespace gpunode {

// What an Xid or an error code means.
struct CodeNote {
  std::string kind;  // "Xid", "SXid", "CUDA error" or "NVML error"
  int number = 0;
  Strings names;
  std::string message, meaning, action;  // only `meaning` is never empty
  bool is_old = false;
};

// One known thing in a text: a message, a code or a finding id.
struct Clue {
  std::string text;
  Strength strength = Strength::weak;
  Strings causes;  // finding ids, the likeliest first; may be empty
  std::optional<CodeNote> note;
  bool is_old = false;  // the kernel logged it, and has booted or loaded the driver since
  LogOrigin origin;     // of its first occurrence
  size_t position = 0;  // of that occurrence in the whole text
};

// All that a text says.
struct TextEvidence {
  std::vector<Clue> clues;  // each once: the ports, the messages in the order of the text, then the codes
  Contexts contexts;        // the words near the clues
  std::optional<ErrorReporter> reporter;
  JobFailure job;
  PortListing listing;
};

// Reads a text of any length in bounded memory.
class ClueCollector {
 public:
  void feed(std::string_view bytes);
  [[nodiscard]] TextEvidence finish();

 private:
  void search(size_t limit);
  void add_message(const PhraseMatch& match);
  void add_code(const Code& code, const Span& span, bool is_in_message);
  void find_restarts(size_t limit);
  void withdraw_recovered();
  [[nodiscard]] size_t kernel_offset_of(const Span& span) const;

  LogCleaner cleaner_;
  std::string window_;
  FoldedText folded_;
  size_t searched_ = 0;  // matches that start before this offset in the window are already recorded
  size_t dropped_ = 0;   // bytes before the window
  size_t last_boot_ = 0, last_load_ = 0;

  struct Occurrence {
    Clue clue;
    // Where it last occurred in the whole text. kNotFromKernel if it ever occurred outside a kernel line.
    size_t offset = 0;
  };
  static constexpr size_t kNotFromKernel = SIZE_MAX;
  std::vector<Occurrence> messages_, codes_;
  std::map<size_t, size_t> seen_signatures_;  // both map to indexes into those lists
  std::map<Code, size_t> seen_codes_;
  Contexts contexts_;
  std::optional<ErrorReporter> reporter_;
  JobLog job_;
  PortReader ports_;
  PortRecoveries recoveries_;
};

}  // namespace gpunode
