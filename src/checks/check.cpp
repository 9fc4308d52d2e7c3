#include "checks/check.h"

#include <algorithm>
#include <array>
#include <ctime>
#include <thread>

#include "base/format.h"
#include "checks/choice.h"
#include "checks/plan.h"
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

class CheckRun {
 public:
  explicit CheckRun(const CheckRequest& request)
      : request_(&request), report_{.level = request.level, .started = std::time(nullptr)} {
    restart_clock();
  }

  Result<CheckReport> run() {
    const Result<bool> may_test = wait_for_idle_gpus();
    if (!may_test) return fail(may_test.error());
    if (*may_test) test();
    conclude(report_);
    report_.seconds = std::chrono::duration<double>(Clock::now() - start_).count();
    return report_;
  }

 private:
  void restart_clock() {
    deadline_ = request_->timeout ? start_ + std::chrono::duration_cast<Clock::duration>(*request_->timeout)
                                  : Clock::now() + kDefaultTimeouts.at(static_cast<size_t>(request_->level));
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
      if (!hindrance) hindrance = find_use(*request_, view_, one);
      if (!hindrance) {
        ready_.push_back(one.tested);
        continue;
      }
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
      if (Clock::now() >= last_look) {
        restate_busy(CheckStatus::unknown, "after waiting, still ");
        return false;
      }
      conclude(report_);
      tell({.activity = "waiting: " + report_.reason});
      std::this_thread::sleep_until(std::min(Clock::now() + pause, last_look));
      restart_clock();
    }
  }

  [[nodiscard]] std::vector<StepResult> measure() const {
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
    {
      std::vector<std::jthread> threads;
      threads.reserve(plan.side_by_side.size());
      for (const std::vector<Step>& steps : plan.side_by_side)
        threads.emplace_back([&] { supervisor.run(steps); });
    }
    for (const std::vector<Step>& steps : plan.alone) supervisor.run(steps);
    std::vector<StepResult> measured = supervisor.results();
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

  void test() {
    const std::vector<StepResult> measured = measure();
    std::vector<CheckResult> results = judge_speeds(*request_, measured);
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
    if (!request.tests.empty() && !has(request.tests, test_that_measures(name)))
      return fail(fmt::format("a minimum for {} needs the test {}", name, test_that_measures(name)));
  }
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
