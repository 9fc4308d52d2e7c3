#include "history/checks.h"

#include <algorithm>

#include "base/format.h"
#include "health/remembering.h"
#include "history/history.h"

namespace gpunode {

void record_checks(const std::string& root, const CheckReport& report) {
  if (report.busy) return;
  HistoryNote note;
  for (const CheckedGpu& gpu : report.gpus) {
    Strings passed;
    Strings failed;
    bool is_open = false;
    for (const CheckResult& result : report.results) {
      if (std::ranges::count(result.gpus, gpu.uuid, &CheckedGpu::uuid) == 0) continue;
      if (result.status == CheckStatus::passed) add_once(passed, result.test);
      if (result.status == CheckStatus::failed) add_once(failed, result.test + ": " + result.reason);
      is_open |= result.status == CheckStatus::unknown;
    }
    if (!failed.empty()) {
      note.events.push_back(test_event(gpu.address, false, join(failed, "; ")));
    } else if (!passed.empty() && !is_open) {
      note.events.push_back(
          test_event(gpu.address, true, fmt::format("{} ({})", join(passed), name_of(report.level))));
    }
  }
  if (!note.events.empty()) add_to_history(root, note);
}

}  // namespace gpunode
