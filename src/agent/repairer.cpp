#include "agent/repairer.h"

#include <unistd.h>

#include <algorithm>

#include "base/documents.h"
#include "base/format.h"
#include "base/log.h"
#include "base/process.h"
#include "base/state_directory.h"
#include "configure/node_files.h"
#include "daemon/backoff.h"
#include "daemon/device_release.h"
#include "daemon/status_line.h"

namespace gpunode {
namespace {

constexpr std::chrono::seconds kFirstRepairPause{1}, kLongestRepairPause{60};
// Beyond the executor's own limit.
constexpr std::chrono::minutes kLongestRepair{150};

constexpr const char* kRepairNote = "agent-repair";

struct GrantReply {
  PlannedStep grant;
  std::string problem;
  GPUNODE_FIELDS(grant, problem)
};

Strings repair_arguments(const PlannedStep& step, const Strings& flags) {
  Strings arguments = {
      "gpunode", "repair", "--yes", "--output=json",
      fmt::format("--allow={}", step.action == RepairAction::test ? RepairAction::none : step.action)};
  Strings gpus = step.gpus;
  std::erase(gpus, kEveryGpu);
  if (!gpus.empty()) arguments.push_back("--gpus=" + join(gpus, ","));
  arguments.insert(arguments.end(), flags.begin(), flags.end());
  return arguments;
}

// Returns what stood in its way, or "".
std::string run_repair_program(const Strings& arguments) {
  const Result<CommandResult> run =
      run_command({.program = kOwnProgram, .arguments = arguments, .group = ProcessGroup::own},
                  {.timeout = kLongestRepair});
  if (!run) return run.error().message;
  for (const std::string_view line : lines(run->errors)) log_line("repair: " + printable(line));
  const Result<Tree> outcome = parse_json(run->output);
  if (!outcome)
    return fmt::format("the repair exited with {}: {}", run->exit_code, shorten(trim(run->errors), 300));
  log_line("repair: " + printable((*outcome)["status"].text()));
  return (*outcome)["reason"].text();
}

void note_repair(const std::string& root, bool is_running) {
  const auto state = StateDirectory::open(root, ::geteuid(), StateDirectory::Create::yes);
  if (state) std::ignore = state->write_note(kRepairNote, is_running ? "running" : "");
}

// A repair that was killed with its agent has left the devices released, and the other GPUs would not be
// offered for minutes. One that still runs holds the node's lock, and ends the release itself.
void end_abandoned_release(const std::string& root) {
  const auto state = StateDirectory::open(root, ::geteuid(), StateDirectory::Create::no);
  if (!state || state->read_note(kRepairNote).empty()) return;
  if (const Result<UniqueFd> lock = Host::open(root).and_then(lock_node))
    std::ignore = request_release(root, {}, Clock::now() + kFirstRepairPause);
  note_repair(root, false);
}

}  // namespace

void serve_grant_job(const NodeEndpoint& request) {
  const Result<void> watched = watch_own_node(request, [](const Tree& node) {
    send_message(encode(GrantReply{.grant = read_watched_node(node).standing_grant()}));
  });
  if (!watched) send_message(encode(GrantReply{.problem = watched.error().message}));
}

void Repairer::take_scan(RepairReport report, Clock::time_point start) {
  shared_.edit([&](Progress& progress) {
    if (start < progress.last_end) return;
    if (report.next == progress.tried && !progress.obstacle.empty()) report.reason = progress.obstacle;
    progress.report = std::move(report);
    progress.is_current = true;
  });
}

RepairReport Repairer::report() const {
  return shared_.read([](const Progress& progress) { return progress.report; });
}

bool Repairer::is_planned(const PlannedStep& step) const { return report().next == step; }

Result<bool> Repairer::wait_for_grant(const PlannedStep& step) const {
  const Lifecycle& lifecycle = shared_.lifecycle();
  const Clock::time_point end = end_of_node_watch();
  GrantReply reply;
  WorkerCall call = lifecycle.worker_call(kGrantJob, "/", end);
  call.deadline = [end] { return std::min(end, Clock::now() + kFirstRepairPause); };
  call.is_dismissed = [&] { return lifecycle.is_stopped() || reply.grant == step || !is_planned(step); };
  const Ending ending = call_worker(call, node_, reply);
  if (!reply.problem.empty()) return fail(reply.problem);
  if (!ending.is_finished() && ending.kind != Ending::Kind::dismissed) return fail(describe(ending));
  return reply.grant == step && is_planned(step) && !lifecycle.is_stopped();
}

void Repairer::repair(const PlannedStep& step) {
  shared_.edit([](Progress& progress) {
    progress.is_current = false;
    progress.last_end = Clock::time_point::max();
  });
  log_line(fmt::format("repair: a {} is granted for {}", step.action, join(step.gpus)));
  note_repair(root_, true);
  const std::string obstacle = run_repair_program(repair_arguments(step, flags_));
  note_repair(root_, false);
  if (!obstacle.empty()) log_line("repair: " + printable(obstacle));
  shared_.edit([&](Progress& progress) {
    progress.last_end = Clock::now();
    progress.tried = step;
    progress.obstacle = obstacle;
  });
  ask_for_scan_();
}

void Repairer::keep_repairing() {
  end_abandoned_release(root_);
  Backoff pauses(kFirstRepairPause, kLongestRepairPause);
  PlannedStep last;
  StatusLine status;
  const auto has_step = [](const Progress& progress) {
    return progress.is_current && progress.report.next.action != RepairAction::none;
  };
  while (shared_.wait_until(Clock::time_point::max(), has_step)) {
    const PlannedStep step = report().next;
    if (std::exchange(last, step) != step) pauses.reset();
    if (step.action == RepairAction::none) continue;
    // Each try reads the grant anew, so none is made without the API server.
    const Result<bool> is_granted = wait_for_grant(step);
    status.set(is_granted ? "" : "waiting for a grant: " + is_granted.error().message);
    if (is_granted == true) repair(step);
    if (is_granted == false) pauses.reset();
    shared_.wait_until(Clock::now() + pauses.next(),
                       [&](const Progress& progress) { return progress.report.next != step; });
  }
}

}  // namespace gpunode
