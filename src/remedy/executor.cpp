#include "remedy/executor.h"

#include <algorithm>

#include "base/format.h"
#include "host/system.h"
#include "host/write.h"

namespace gpunode {
namespace {

constexpr size_t kLongestJournalText = 400;
constexpr std::ptrdiff_t kRoutineRecords = 16;

StepOutcome outcome_of_step(StepStatus status, const NodeChange& change, std::string error = "") {
  return {.status = status, .error = std::move(error), .summary = change.summary, .edit = change.edit};
}

// A record from the future counts, so that setting the clock back allows no further attempt.
bool is_in_window(const ActionLimit& limit, const RepairRecord& earlier, const RepairRecord& step) {
  if (limit.period) return earlier.time > step.time - limit.period->count();
  return earlier.boot == step.boot || earlier.boot.empty() || step.boot.empty();
}

std::string describe_used_limit(const ActionLimit& limit, size_t attempts) {
  return fmt::format(
      "gpunode has tried that {} {}", attempts == 1 ? "once" : fmt::format("{} times", attempts),
      limit.period ? "within " + format_duration(limit.period->count()) : "since the node booted");
}

Failure unenforceable(const std::string& why) { return fail("its limit cannot be enforced: " + why); }

}  // namespace

const ActionLimit* Executor::limit_of(std::string_view action) const {
  const auto found = std::ranges::find(settings_.limits, action,
                                       [](const ActionLimit& limit) { return name_of(limit.kind); });
  return found != settings_.limits.end() ? &*found : nullptr;
}

RepairRecord Executor::record_of(const Action& action, const Strings& findings) const {
  return {.time = std::chrono::system_clock::to_time_t(settings_.wall_time()),
          .boot = shorten(read_boot_id(*host_), kLongestJournalText),
          .action = std::string(name_of(kind_of(action))),
          .target = shorten(valid_utf8(target_of(action)), kLongestJournalText),
          .findings = findings};
}

Result<void> Executor::check_limit(const Action& action) const {
  const RepairRecord step = record_of(action, {});
  const ActionLimit* limit = limit_of(step.action);
  if (limit == nullptr) return {};
  size_t attempts = 0;
  if (limit->marker.empty()) {
    if (lock_ && !*lock_) return unenforceable("the node's lock is not available");
    const Result<RepairRecords> journal = read_repair_journal(*host_);
    if (!journal) return unenforceable(journal.error().message);
    attempts = static_cast<size_t>(std::ranges::count_if(*journal, [&](const RepairRecord& earlier) {
      return earlier.action == step.action && earlier.target == step.target &&
             is_in_window(*limit, earlier, step);
    }));
  } else if (host_->exists(limit->marker)) {
    attempts = 1;
  }
  return attempts < limit->most ? Result<void>() : fail(describe_used_limit(*limit, attempts));
}

Result<void> Executor::record_intent(const RepairRecord& step, RepairRecords& journal) const {
  Result<RepairRecords> stored = read_repair_journal(*host_);
  if (!stored) return fail(stored.error());
  journal = std::move(*stored);
  // A routine action, such as a MIG instance for each claim, must not push the resets and reboots out.
  const bool is_routine = limit_of(step.action) == nullptr &&
                          std::ranges::count(journal, step.action, &RepairRecord::action) > kRoutineRecords;
  make_room_for_record(journal, [&](const RepairRecord& earlier) {
    if (is_routine) return earlier.action != step.action;
    const ActionLimit* limit = limit_of(earlier.action);
    return limit != nullptr && is_in_window(*limit, earlier, step);
  });
  journal.push_back(step);
  return write_repair_journal(*host_, journal);
}

void Executor::warn_of_journal(const Error& error) {
  if (!std::exchange(has_warned_, true))
    settings_.warn("this repair is not in the journal: " + error.message);
}

StepOutcome Executor::make(const RepairRecord& step, const NodeChange& change) {
  const ActionLimit* limit = limit_of(step.action);
  const auto refuse = [&](const Error& error) {
    return outcome_of_step(StepStatus::over_limit, change, unenforceable(error.message).value().message);
  };
  // The attempt is counted before it starts, so that a crash cannot lead to a loop.
  if (limit != nullptr && !limit->marker.empty()) {
    if (const Result<void> marked = replace_file(*host_, limit->marker, ""); !marked)
      return refuse(marked.error());
  }
  RepairRecords journal;
  Result<void> recorded = settings_.keeps_journal ? record_intent(step, journal) : fail("no journal is kept");
  if (!recorded && limit != nullptr && limit->marker.empty()) return refuse(recorded.error());

  const Result<void> applied = change.apply();
  const bool is_unknown = !applied && applied.error().code == ETIMEDOUT;
  const std::string error = applied ? "" : applied.error().message;
  if (recorded) {
    journal.back().result = applied      ? JournalResult::made
                            : is_unknown ? JournalResult::unknown
                                         : JournalResult::failed;
    journal.back().error = shorten(error, kLongestJournalText);
    recorded = write_repair_journal(*host_, journal);
  }
  if (!recorded && settings_.keeps_journal) warn_of_journal(recorded.error());
  if (is_unknown) stop_reason_ = "the result of an earlier step is not known";
  return outcome_of_step(applied      ? StepStatus::made
                         : is_unknown ? StepStatus::unknown
                                      : StepStatus::failed,
                         change, error);
}

StepOutcome Executor::run(const Action& action, const ChangeFinder& find_change, const Strings& findings) {
  if (stop_reason_.empty() && settings_.now() >= deadline_)
    stop_reason_ = fmt::format("the time limit of {} s has passed", settings_.time_limit.count());
  if (!stop_reason_.empty()) return {.status = StepStatus::stopped, .error = stop_reason_};

  Result<NodeChange> change = find_change(lock_ ? ChangeUse::apply : ChangeUse::preview);
  // The node is read again under the lock. An error too may come from another run that was half way through.
  if (!settings_.dry_run && !lock_ && (!change || change->apply)) {
    Result<UniqueFd> lock = settings_.lock(*host_);
    if (lock) {
      lock_ = std::move(*lock);
    } else {
      stop_reason_ = lock.error().message;
    }
    return run(action, find_change, findings);
  }
  if (!change) return {.status = StepStatus::blocked, .error = change.error().message};
  if (!change->apply) return outcome_of_step(StepStatus::unchanged, *change);

  if (const Result<void> allowed = check_limit(action); !allowed)
    return outcome_of_step(StepStatus::over_limit, *change, allowed.error().message);
  return settings_.dry_run ? outcome_of_step(StepStatus::proposed, *change)
                           : make(record_of(action, findings), *change);
}

}  // namespace gpunode
