#include "checks/check.h"

#include <algorithm>
#include <array>
#include <ctime>
#include <thread>

#include "base/format.h"
#include "base/interruption.h"
#include "checks/choice.h"
#include "checks/load/burn_in_run.h"
#include "checks/load/load_verdicts.h"
#include "checks/plan.h"
#include "checks/records/record_keeper.h"
#include "checks/records/record_verdicts.h"
#include "checks/supervisor.h"
#include "checks/verdicts.h"
#include "snapshot/collect.h"

namespace gpunode {
namespace {

using namespace std::chrono_literals;

// `quick` has to end before Slurm kills a health check, at 60 s.
constexpr std::array<Clock::duration, 3> kDefaultTimeouts = {55s, 5min, 30min};
constexpr Clock::duration kDefaultWait = 1h;
// Enough to tell a driver that hangs from one that starts slowly.
constexpr Clock::duration kTimeToLook = kSilenceOfAHang + 5s;
constexpr Clock::duration kTimeToLookAgain = 10s;
constexpr Clock::duration kTimeToStartBurnIn = 2min;

class CheckRun {
 public:
  explicit CheckRun(const CheckRequest& request)
      : request_(&request), report_{.level = request.level, .started = std::time(nullptr)} {
    restart_clock();
  }

  Result<CheckReport> run() {
    const Result<bool> may_test = wait_for_idle_gpus();
    if (!may_test) return fail(may_test.error());
    const Records wanted = records_wanted();
    RecordKeeper keeper = prepare_records(wanted);
    if (wanted != Records::none) keeper.read_before(Clock::now() + std::min(kTimeToLook, time_left() / 4));
    if (*may_test) test(keeper);
    if (*may_test && wanted == Records::before_and_after) {
      tell({.activity = "reading the error counters"});
      keeper.read_after(Clock::now() +
                        std::min(was_interrupted() ? kTimeToLookAgain : kTimeToLook, time_left()));
    }
    report_.seconds = std::chrono::duration<double>(Clock::now() - start_).count();
    judge_records(report_, report_.shared || was_interrupted());
    note_weak_loads(report_);
    conclude(report_);
    return report_;
  }

 private:
  void restart_clock() {
    deadline_ = request_->timeout ? start_ + std::chrono::duration_cast<Clock::duration>(*request_->timeout)
                                  : Clock::now() + kDefaultTimeouts.at(static_cast<size_t>(request_->level));
    if (request_->burn_in && !request_->timeout)
      deadline_ += to_duration(*request_->burn_in) + kTimeToStartBurnIn;
  }

  [[nodiscard]] Clock::duration time_left() const { return deadline_ - Clock::now(); }
  [[nodiscard]] bool was_interrupted() const { return is_interrupted(request_->interruption); }

  // A plain check of a busy node stays as light as it can.
  [[nodiscard]] Records records_wanted() const {
    const Records asked = request_->burn_in ? Records::before_and_after : request_->records;
    return report_.gpus.empty() || (report_.busy && asked == Records::before) ? Records::none : asked;
  }

  RecordKeeper prepare_records(Records wanted) {
    RecordRequest job{.session = {.nvml = view_.snapshot.driver_files->nvml},
                      .reads_log = wanted == Records::before_and_after};
    report_.records_read = wanted;
    if (request_->burn_in) report_.burn_in_seconds = request_->burn_in->count();
    for (const Gpu& gpu : view_.snapshot.driver.gpus) {
      const auto chosen = std::ranges::find(report_.gpus, gpu.index, &CheckedGpu::index);
      if (wanted == Records::none || chosen == report_.gpus.end()) continue;
      report_.records.push_back(
          {.index = gpu.index, .uuid = gpu.uuid, .address = chosen->address, .model = gpu.name});
      if (!gpu.fault) job.gpus.push_back(gpu.index);
    }
    return {request_->root, job, report_};
  }

  void tell(const CheckProgress& progress) const {
    if (request_->on_progress) request_->on_progress(progress);
  }

  [[nodiscard]] NodeView look(Clock::duration allowed) const {
    NodeView view;
    const Clock::time_point deadline = Clock::now() + allowed;
    std::thread beside([&] { view.node_info = read_check_node_info(*request_, deadline); });
    view.snapshot = collect({.root = request_->root,
                             .driver_root = request_->driver_root,
                             .scope = Scope::processes,
                             .timeout = allowed,
                             .on_wait = [&](const std::string& text) {
                               if (!text.empty()) tell({.activity = text});
                             }});
    beside.join();
    return view;
  }

  // Whether the driver answered, and has GPUs. If not, the report says why.
  bool accept_driver() {
    const DriverState& driver = view_.snapshot.driver;
    report_.node = view_.snapshot.system->hostname;
    report_.driver_version = driver.version;
    if (driver.answered() && !driver.gpus.empty()) return true;
    std::string cause = driver.not_asked.empty() ? "the driver lists no GPU" : driver.not_asked;
    if (driver.fault && driver.fault->kind == FaultKind::error) {
      cause = fmt::format("{} returned {}", driver.fault->call, driver.fault->code);
    } else if (driver.fault && driver.fault->kind == FaultKind::unfinished) {
      cause = describe(*driver.fault);
    } else if (driver.fault) {
      cause = fmt::format("the driver {} in {}", name_of(driver.fault->kind), driver.fault->call);
      report_.status = CheckStatus::failed;
    }
    report_.reason = cause + "; `gpunode doctor` looks for the cause";
    return false;
  }

  // Adds the GPU to ready_, or returns the busy guard's objection.
  std::optional<CheckResult> admit(const ChosenGpu& one) {
    std::optional<CheckResult> use = find_use(*request_, view_, one);
    if (use && request_->if_busy != IfBusy::share) return use;
    ready_.emplace_back(one.tested).is_shared = use.has_value();
    report_.shared |= use.has_value();
    if (use) report_.notes.push_back(fmt::format("{} was shared: {}", name_gpus(*use), use->reason));
    return std::nullopt;
  }

  // Sorts the chosen GPUs into ready_ and the report's results. False if nothing may be tested.
  Result<bool> examine() {
    report_ = {.level = report_.level, .started = report_.started};
    ready_.clear();
    const Clock::duration allowed = std::min(kTimeToLook, (deadline_ - Clock::now()) * 4 / 5);
    view_ = look(allowed);
    if (!accept_driver()) return false;
    const Result<std::vector<ChosenGpu>> chosen = choose_gpus(*request_, view_);
    if (!chosen) return fail(chosen.error());
    for (const ChosenGpu& one : *chosen) {
      report_.gpus.push_back(one.tested.as_checked());
      std::optional<CheckResult> hindrance =
          find_obstacle(one, request_->tests.empty() ? "cuda" : request_->tests.front());
      if (!hindrance) hindrance = admit(one);
      if (!hindrance) continue;
      report_.busy |= hindrance->status == CheckStatus::skipped;
      report_.results.push_back(*hindrance);
    }
    if (const std::optional<CheckResult> unlisted = find_unlisted(*request_, view_))
      report_.results.push_back(*unlisted);
    if (chosen->empty()) {
      report_.status = CheckStatus::skipped;
      report_.reason = request_->visible_devices ? "CUDA_VISIBLE_DEVICES names none of the node's GPUs"
                                                 : "this job or container has no GPU";
    }
    return !report_.busy && !ready_.empty();
  }

  void restate_busy(CheckStatus status, std::string_view remark) {
    for (CheckResult& result : report_.results) {
      if (result.status != CheckStatus::skipped) continue;
      result.status = status;
      result.reason.insert(0, remark);
    }
  }

  Result<bool> wait_for_idle_gpus() {
    const Clock::time_point last_look = request_->timeout ? deadline_ - 2s : start_ + kDefaultWait;
    tell({.activity = "asking the driver"});
    for (Clock::duration pause = 250ms;; pause = std::min<Clock::duration>(pause * 2, 10s)) {
      Result<bool> may_test = examine();
      if (!may_test || !report_.busy || request_->if_busy == IfBusy::skip) return may_test;
      if (request_->if_busy == IfBusy::fail) {
        restate_busy(CheckStatus::failed, "");
        return false;
      }
      if (Clock::now() >= last_look || was_interrupted()) {
        restate_busy(CheckStatus::unknown, "after waiting, still ");
        return false;
      }
      conclude(report_);
      tell({.activity = "waiting: " + report_.reason});
      const Clock::time_point next_look = std::min(Clock::now() + pause, last_look);
      while (Clock::now() < next_look && !was_interrupted()) std::this_thread::sleep_for(50ms);
      restart_clock();
    }
  }

  [[nodiscard]] std::vector<StepResult> measure(RecordKeeper& keeper) const {
    const Fact<std::string>& nccl = view_.node_info.nccl;
    const TestPlan plan =
        plan_tests(*request_, ready_,
                   nccl.is_absent() ? "libnccl.so.2 was not found; --nccl-library names it" : nccl.reason());
    const DriverFiles& files = *view_.snapshot.driver_files;
    Supervisor supervisor(
        {.root = request_->root,
         .session = {.nvml = files.nvml, .cuda = files.cuda},
         .nccl = *nccl,
         .nccl_settings = request_->nccl_settings,
         .virtual_machine = view_.snapshot.system->virtual_machine || view_.snapshot.system->wsl,
         .effort = effort_of(*request_)},
        deadline_, [&](const Step& step, size_t done) {
          tell({step.part.empty() ? step.test : step.part + " " + step.test, done, plan.step_count()});
        });
    supervisor.stop_on(request_->interruption);
    {
      std::vector<std::jthread> threads;
      threads.reserve(plan.side_by_side.size());
      for (const std::vector<Step>& steps : plan.side_by_side)
        threads.emplace_back([&] { supervisor.run(steps); });
    }
    for (const std::vector<Step>& steps : plan.alone) supervisor.run(steps);
    run_burn_in(*request_, plan.burn_in, supervisor,
                [&] { keeper.follow_log(std::min(Clock::now() + kTimeToLookAgain, deadline_)); });
    std::vector<StepResult> measured = supervisor.results();
    for (StepResult& one : measured) judge_load(one);
    measured.insert(measured.end(), plan.left_out.begin(), plan.left_out.end());
    return measured;
  }

  // A job that started meanwhile slows a healthy GPU, and the links that it shares.
  [[nodiscard]] std::string find_latecomer() const {
    const NodeView view = look(std::min(kTimeToLookAgain, deadline_ - Clock::now()));
    for (const ChosenGpu& one : choose_gpus(*request_, view).value_or(std::vector<ChosenGpu>())) {
      const std::optional<CheckResult> use = find_use(*request_, view, one);
      if (use && use->status == CheckStatus::skipped)
        return fmt::format("{} became busy: {}", name_gpus(*use), use->reason);
    }
    return {};
  }

  void test(RecordKeeper& keeper) {
    const std::vector<StepResult> measured = measure(keeper);
    std::vector<CheckResult> results = judge_speeds(*request_, measured, report_.shared);
    std::optional<std::string> latecomer;
    for (size_t at = 0; at < results.size(); ++at) {
      CheckResult& result = results[at];
      const bool was_asked_for = has(request_->tests, "nccl") || !request_->nccl_library.empty() ||
                                 request_->minimums.contains("nccl_busbw") ||
                                 request_->minimums.contains("nccl_avg_busbw");
      if (result.test == "nccl" && result.status == CheckStatus::skipped && was_asked_for)
        result.status = CheckStatus::unknown;
      if (result.status != CheckStatus::failed || measured[at].outcome.status == CheckStatus::failed)
        continue;
      if (!latecomer) latecomer = find_latecomer();
      if (latecomer->empty()) continue;
      result.status = CheckStatus::unknown;
      result.reason += ", but " + *latecomer;
    }
    report_.results.insert(report_.results.end(), results.begin(), results.end());
  }

  const CheckRequest* request_;
  Clock::time_point start_ = Clock::now(), deadline_;
  CheckReport report_;
  NodeView view_;
  std::vector<TestedGpu> ready_;
};

}  // namespace

Result<void> validate_request(const CheckRequest& request) {
  for (const std::string& test : request.tests) {
    if (!has(check_test_names(), test))
      return fail(fmt::format("there is no test '{}'; there are {}", test, join(check_test_names())));
  }
  for (const auto& [name, value] : request.minimums) {
    if (!has(judged_figure_names(), name))
      return fail(fmt::format("'{}' is not one of the figures {}", name, join(judged_figure_names())));
    const std::string_view test = test_that_measures(name);
    if (test == kBurnInTest && !request.burn_in)
      return fail(fmt::format("a minimum for {} needs `check --duration`", name));
    if (test != kBurnInTest && !request.tests.empty() && !has(request.tests, test))
      return fail(fmt::format("a minimum for {} needs the test {}", name, test));
  }
  if (request.burn_in && request.timeout && *request.timeout <= *request.burn_in)
    return fail("--timeout is for the whole command, so it must be longer than --duration");
  if (request.if_busy == IfBusy::share && (request.baseline || !request.minimums.empty()))
    return fail("--if-busy share judges no speed, so it does not go with --min or --baseline");
  if (request.baseline && request.baseline->level != request.level) {
    return fail(fmt::format("the baseline was measured at level {}, and this run is at level {}",
                            name_of(request.baseline->level), name_of(request.level)));
  }
  return {};
}

Result<CheckReport> run_checks(const CheckRequest& request) {
  return validate_request(request).and_then([&] { return CheckRun(request).run(); });
}

}  // namespace gpunode
