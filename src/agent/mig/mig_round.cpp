#include "agent/mig/mig_round.h"

#include <algorithm>

#include "base/worker.h"
#include "mig/layout_file.h"
#include "runtimes/services.h"

namespace gpunode {
namespace {

bool runs_other_mig_manager(const Host& host) {
  return std::ranges::any_of(list_pids(host).value_or(std::vector<int>()), [&](int pid) {
    const Result<Process> process = read_process(host, pid);
    // Any user can give a process that name.
    return process && process->uid == 0 && is_named(*process, "nvidia-mig-manager");
  });
}

Result<MigLayout> layout_of_round(const Host& host, const MigRoundRequest& request) {
  if (request.name.empty()) return read_mig_record(host).map(recorded_layout);
  Result<MigLayout> layout = select_layout(request.bytes, request.file, request.name);
  if (!layout) return layout;
  for (LayoutEntry& entry : layout->entries) {
    entry.layout.mode_only = request.leaves_instances && entry.layout.enabled &&
                             entry.layout.devices.empty() && entry.fill.empty();
  }
  return layout;
}

MigRound run_mig_round(const Host& host, const MigRoundRequest& request) {
  if (runs_other_mig_manager(host)) return {.has_other_manager = true};
  const Result<MigLayout> layout = layout_of_round(host, request);
  // With neither labels nor a record, nobody knows which devices to offer.
  if (!layout)
    return {.status = request.name.empty() ? MigStatus::pending : MigStatus::impossible,
            .reason = layout.error().message};
  Strings warnings;
  const Result<MigOutcome> outcome =
      apply_layout(host, {.root = request.root,
                          .driver_root = request.driver_root,
                          .layout = *layout,
                          .is_restoring = request.name.empty(),
                          .warn = [&](const std::string& text) { warnings.push_back(text); },
                          .offered = request.offered,
                          .may_change_mode = request.may_change_mode,
                          .pod_resources_socket = request.pod_resources_socket});
  if (!outcome)
    return {.status = outcome.error().code == EBUSY ? MigStatus::pending : MigStatus::unknown,
            .reason = outcome.error().message};
  return {
      .status = outcome->status(), .reason = outcome->reason(), .gpus = outcome->gpus, .warnings = warnings};
}

}  // namespace

void serve_mig_round_job(const Host& host, const MigRoundRequest& request) {
  send_reply(run_mig_round(host, request));
}

}  // namespace gpunode
