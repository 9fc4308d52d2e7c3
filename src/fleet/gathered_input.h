#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "fleet/document_stream.h"
#include "fleet/gathered_line.h"
#include "fleet/roll_call.h"

namespace gpunode {

struct SkippedInput {
  std::string source, reason;
};

// Reads one file or stream, and separates the writers whose lines are interleaved in it.
class GatheredInput {
 public:
  GatheredInput(std::string source, RollCall& roll, std::vector<SkippedInput>& skipped, const Policy& policy)
      : source_(std::move(source)), policy_(&policy), roll_(&roll), skipped_(&skipped) {}

  void take_line(std::string_view line);
  void finish();
  // Once this fails, no more lines are taken.
  [[nodiscard]] Result<void> within_limits(size_t unread_bytes = 0) const;

 private:
  using Streams = std::map<std::string, DocumentStream, std::less<>>;

  bool take_heading(std::string_view line);
  bool take_continuation(std::string_view line);
  void continue_stream(Streams::iterator stream, std::string_view label, std::string_view text);
  void take_text(std::string_view label, std::string_view text);
  void take_host_error(const GatheredLine& host_error);
  void take_document(std::string_view label, const Result<std::string_view>& text, size_t line);
  void note_stray_line(std::string_view what);
  void skip(std::string reason);

  std::string source_;
  const Policy* policy_;
  RollCall* roll_;
  std::vector<SkippedInput>* skipped_;
  // By label; only writers that are in the middle of an object.
  Streams streams_;
  // Each writer's first message that is not JSON, by label.
  std::map<std::string, std::string, std::less<>> host_messages_;
  std::string block_;  // the hosts in clush's last heading
  size_t line_ = 0, rule_line_ = 0, held_bytes_ = 0;
  size_t documents_ = 0, host_errors_ = 0, stray_lines_ = 0;
  std::string first_stray_line_;
};

constexpr size_t kMostUnfinished = size_t{256} << 20U;
constexpr std::string_view kStandardInput = "standard input";

}  // namespace gpunode
