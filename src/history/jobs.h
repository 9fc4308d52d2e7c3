#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "health/remembering.h"
#include "history/history.h"

// The workers that read and write a node's history.
namespace gpunode {

constexpr std::string_view kHistoryJob = "history";

struct HistoryRequest {
  std::string root;
  int64_t oldest = 0;
  Seconds journal_timeout{};
  GPUNODE_FIELDS(root, oldest, journal_timeout)
};

// One reply for each source, so that a source that hangs costs only itself and those after it.
struct HistoryPart {
  std::optional<HistorySource> source;  // unless it is absent, or could not be opened
  HistoryEvents events;
  Gaps unchecked;
  bool is_kernel_log = false;
  GPUNODE_FIELDS(source, events, unchecked, is_kernel_log)
};

void serve_history_job(const Host& host, const HistoryRequest& request);
void serve_history_note_job(const Host& host, const HistoryNote& note);

}  // namespace gpunode
