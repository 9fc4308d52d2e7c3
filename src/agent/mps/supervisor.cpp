#include "agent/mps/supervisor.h"

#include <unistd.h>

#include <algorithm>
#include <thread>

#include "agent/mps/control_daemon.h"
#include "base/format.h"
#include "base/log.h"
#include "base/signals.h"
#include "daemon/backoff.h"
#include "daemon/device_release.h"
#include "driver/driver_job.h"
#include "driver/kernel_module.h"
#include "driver/settings_job.h"
#include "remedy/executor.h"

namespace gpunode {
namespace {

constexpr unsigned kMpsComputeMode = 3;  // NVML's exclusive process
constexpr std::chrono::milliseconds kMpsRoundPeriod{250};
constexpr std::chrono::seconds kMpsProbePeriod{10}, kMpsBusyPeriod{1}, kLongestMpsPause{60};
// A driver that is reloaded forgets the mode.
constexpr std::chrono::minutes kMpsModePeriod{5};

bool has_address(const std::optional<MpsRequest>& request, const std::string& address) {
  return request && std::ranges::count(request->devices, address, &MpsDevice::address) > 0;
}

std::string uuids_in(const MpsRequest& request) {
  Strings uuids;
  for (const MpsDevice& device : request.devices) uuids.push_back(device.uuid);
  return join(uuids, ",");
}

std::string describe_limits(const MpsRequest& request) {
  Strings memory;
  for (const MpsDevice& device : request.devices)
    add_once(memory, device.memory_mib ? fmt::format("{} MiB", *device.memory_mib) : "all the memory");
  return fmt::format("{}% of the threads and {}", request.thread_percent.value_or(100), join(memory, " or "));
}

class MpsSupervisor {
 public:
  using Teller = std::function<void(const std::string&)>;
  enum class Goal : uint8_t { follow_requests, stop_idle, stop_all };

  MpsSupervisor(const Host& host, MpsSupervision settings, Teller tell_step, Teller tell_problem)
      : host_(&host),
        settings_(std::move(settings)),
        tell_step_(std::move(tell_step)),
        tell_problem_(std::move(tell_problem)) {}

  // A step can wait for the node's lock or the driver, so `must_yield` is asked before each daemon.
  void run_round(
      Goal goal, const std::function<bool()>& must_yield = [] { return false; }) {
    driver_.reset();
    const Result<MpsDaemons> all = read_mps_daemons(*host_);
    tell_once(read_error_, all || all.error().is_absence() ? "" : all.error().message);
    if (!all && !all.error().is_absence() && goal == Goal::follow_requests) return;
    for (auto& [name, slot] : slots_) slot.is_requested = false;
    std::map<std::string, MpsRequest> wanted;
    for (const MpsDaemon& daemon : all.value_or(MpsDaemons()).daemons) {
      if (!daemon.request && !daemon.status && daemon.damage.empty()) continue;  // its request is on its way
      Slot& slot = slot_for(daemon);
      tell_once(slot.damage, daemon.damage);
      slot.is_requested = daemon.request || !daemon.damage.empty();
      if (daemon.request && goal == Goal::follow_requests) wanted[daemon.name] = *daemon.request;
    }
    for (auto entry = slots_.begin(); entry != slots_.end() && !must_yield();) {
      auto& [name, slot] = *entry;
      const auto request = wanted.find(name);
      tend(slot, request != wanted.end() ? std::optional(request->second) : std::nullopt, goal);
      const bool is_over = !slot.is_requested && !slot.daemon.exists() && slot.status == MpsStatus();
      if (is_over && !settings_.dry_run) slot.daemon.remove_files();
      entry = is_over ? slots_.erase(entry) : std::next(entry);
    }
  }

  void release_devices() {
    driver_.reset();
    for (auto& [name, slot] : slots_) {
      if (slot.daemon.exists() && driver()) slot.daemon.end_idle_servers(*driver());
      slot.next_mode_check = {};
    }
  }

  // All that is done while the devices are released.
  void notice_exits() {
    for (auto& [name, slot] : slots_) notice_exit(slot);
  }

 private:
  struct Slot {
    std::string name;
    MpsControlDaemon daemon;
    MpsStatus status;  // its request is empty unless the slot has those devices
    std::optional<MpsRequest> wanted;
    bool is_requested = false;
    Clock::time_point next_step, next_mode_check;
    Backoff pause{std::chrono::seconds(1), kLongestMpsPause};
    std::string damage, problem, save_error;  // as they were last told
  };

  const Result<MpsDriver>& driver() {
    if (!driver_) driver_ = find_mps_driver(*host_, settings_.root, settings_.driver_root);
    return *driver_;
  }

  void tell_once(std::string& told, const std::string& problem) const {
    if (std::exchange(told, problem) != problem && !problem.empty()) tell_problem_(problem);
  }

  Slot& slot_for(const MpsDaemon& daemon) {
    if (const auto known = slots_.find(daemon.name); known != slots_.end()) return known->second;
    Slot slot{.name = daemon.name,
              .daemon = {*host_, settings_.root, daemon.name},
              .status = daemon.status.value_or(MpsStatus())};
    if (host_->exists(mps_paths(daemon.name).pipes) && driver()) slot.daemon.adopt(*driver());
    return slots_.emplace(daemon.name, std::move(slot)).first->second;
  }

  Result<void> save(const Slot& slot) const {
    return settings_.dry_run ? Result<void>() : write_mps_status(*host_, slot.name, slot.status);
  }

  Result<void> execute(const Action& action, const NodeChange& change) const {
    const StepOutcome outcome = Executor(*host_, {.dry_run = settings_.dry_run, .warn = tell_problem_})
                                    .run(action, [&](ChangeUse /*use*/) { return change; });
    if (!outcome.error.empty()) return fail(outcome.error, EIO);
    tell_step_(change.summary);
    return {};
  }

  // Returns the mode from before. The driver's NVML is all that it needs.
  Result<unsigned> exchange_mode(const std::string& gpu, std::optional<unsigned> mode) const {
    const DriverFiles files = find_driver(*host_, read_loaded_module(*host_).version, settings_.driver_root);
    Result<SettingsByGpu> before = exchange_settings(
        settings_.root, {.session = session_for(files), .wanted = {{gpu, {.compute_mode = mode}}}});
    const std::optional<unsigned> earlier = before ? (*before)[gpu].compute_mode : std::nullopt;
    if (earlier) return *earlier;
    return fail(fmt::format("cannot {} the compute mode of {}: {}", mode ? "set" : "read", gpu,
                            before ? "NVML does not give it" : before.error().message),
                EIO);
  }

  Result<void> set_mode(const std::string& gpu, unsigned mode) const {
    const bool is_exclusive = mode == kMpsComputeMode;
    return execute(
        action::SetComputeMode{.gpu = gpu, .is_exclusive = is_exclusive},
        {.summary = is_exclusive ? fmt::format("Set the compute mode of {} to exclusive process.", gpu)
                                 : fmt::format("Restore the compute mode of {}.", gpu),
         .apply = [&] { return exchange_mode(gpu, mode).map([](unsigned /*earlier*/) {}); }});
  }

  Result<void> make_exclusive(Slot& slot) const {
    slot.next_mode_check = Clock::now() + kMpsModePeriod;
    for (const MpsDevice& device : slot.status.request.devices) {
      const Result<unsigned> mode =
          device.address.empty() ? kMpsComputeMode : exchange_mode(device.address, std::nullopt);
      if (!mode) return fail(mode.error());
      if (*mode == kMpsComputeMode) continue;
      slot.status.earlier_modes.emplace(device.address, *mode);
      if (Result<void> set = save(slot).and_then([&] { return set_mode(device.address, kMpsComputeMode); });
          !set)
        return set;
    }
    return {};
  }

  // A mode that someone else has set since is left as it is.
  Result<void> restore_modes(Slot& slot) const {
    Result<void> all_restored;
    std::erase_if(slot.status.earlier_modes, [&](const auto& earlier) {
      if (has_address(slot.wanted, earlier.first)) return false;
      const Result<void> restored = exchange_mode(earlier.first, std::nullopt).and_then([&](unsigned mode) {
        return mode == kMpsComputeMode ? set_mode(earlier.first, earlier.second) : Result<void>();
      });
      if (!restored) all_restored = restored;
      return restored.has_value();
    });
    return all_restored;
  }

  Result<void> stop_daemon(Slot& slot, Goal goal) {
    if (!slot.daemon.exists()) return {};
    if (goal != Goal::stop_all) {
      const Result<Strings> clients =
          driver().and_then([&](const MpsDriver& found) { return slot.daemon.clients(found); });
      // One that cannot say is stopped: the agent changes a request only when no pod has its devices.
      if (clients && !clients->empty())
        return fail(
            fmt::format("the MPS daemon is to end, and waits for its clients (pid {})", join_some(*clients)),
            EBUSY);
    }
    slot.status.is_running = false;
    std::ignore = save(slot);
    const std::string uuids = uuids_in(slot.status.request);
    return execute(action::StopMps{uuids}, {.summary = fmt::format("Stop the MPS daemon of {}.", uuids),
                                            .apply = [&] { return slot.daemon.stop(driver()); }});
  }

  Result<void> check_devices_are_free(const MpsRequest& request) const {
    for (const auto& [name, other] : slots_) {
      for (const MpsDevice& device : other.status.request.devices) {
        if (std::ranges::count(request.devices, device.uuid, &MpsDevice::uuid) > 0)
          return fail(fmt::format("the MPS daemon {} still has {}", name, device.uuid), EBUSY);
      }
    }
    return {};
  }

  // Ends what an earlier request has left, and takes the devices of the present one.
  Result<void> change_request(Slot& slot, Goal goal) {
    if (Result<void> ended = stop_daemon(slot, goal).and_then([&] { return restore_modes(slot); }); !ended)
      return ended;
    slot.status.request = {};
    if (!slot.wanted) return {};
    return check_devices_are_free(*slot.wanted).map([&] { slot.status.request = *slot.wanted; });
  }

  Result<void> keep_running(Slot& slot, bool is_new) {
    if (!driver()) return fail(driver().error());
    const MpsRequest& request = slot.status.request;
    if (is_new || !slot.daemon.exists()) {
      return save(slot).and_then([&] { return make_exclusive(slot); }).and_then([&] {
        return execute(action::StartMps{uuids_in(request)},
                       {.summary = fmt::format("Start an MPS daemon for {}, which gives each client {}.",
                                               uuids_in(request), describe_limits(request)),
                        .apply = [&] { return slot.daemon.start(*driver(), request); }});
      });
    }
    if (Clock::now() >= slot.next_mode_check) {
      if (const Result<void> exclusive = make_exclusive(slot); !exclusive)
        tell_problem_(exclusive.error().message);
    }
    if (settings_.dry_run) return {};
    return slot.daemon.probe(*driver(), request).map([&] { slot.pause.reset(); });
  }

  void conclude(Slot& slot, const Result<void>& result) const {
    slot.status.is_running = result && slot.wanted;
    slot.status.problem = result ? "" : valid_utf8(result.error().message);
    tell_once(slot.problem, result ? "" : fmt::format("{}: {}", slot.name, slot.status.problem));
    const Result<void> saved = save(slot);
    tell_once(slot.save_error, saved ? "" : saved.error().message);
    slot.next_step = Clock::now() + (result                         ? kMpsProbePeriod
                                     : result.error().code == EBUSY ? kMpsBusyPeriod
                                                                    : slot.pause.next());
  }

  void notice_exit(Slot& slot) const {
    if (const Result<void> alive = slot.daemon.check_exit(); !alive) conclude(slot, alive);
  }

  void tend(Slot& slot, const std::optional<MpsRequest>& wanted, Goal goal) {
    notice_exit(slot);
    const bool has_news = std::exchange(slot.wanted, wanted) != wanted || goal != Goal::follow_requests;
    if (!has_news && Clock::now() < slot.next_step) return;
    const bool is_new = wanted != slot.status.request;
    Result<void> result = is_new ? change_request(slot, goal) : Result<void>();
    if (result && wanted) result = keep_running(slot, is_new);
    conclude(slot, result);
  }

  const Host* host_;
  MpsSupervision settings_;
  Teller tell_step_, tell_problem_;
  std::optional<Result<MpsDriver>> driver_;  // found once in a round
  std::map<std::string, Slot> slots_;
  std::string read_error_;
};

void keep_supervising(MpsSupervisor& supervisor, Lifecycle& lifecycle, const UniqueFd& lock) {
  const auto is_released = [&] { return lifecycle.is_released(); };
  const auto must_yield = [&] { return lifecycle.is_released() || lifecycle.is_stopped(); };
  while (!lifecycle.is_stopped()) {
    // A release is acknowledged when this returns.
    lifecycle.use_devices([&] {
      do {
        supervisor.run_round(MpsSupervisor::Goal::follow_requests, must_yield);
        if (!must_yield()) announce_mps_supervision(lock);
      } while (lifecycle.wait_until(Clock::now() + kMpsRoundPeriod, is_released) && !is_released());
      if (is_released()) supervisor.release_devices();
    });
    if (lifecycle.sleep_for(kMpsRoundPeriod)) supervisor.notice_exits();
  }
  supervisor.run_round(MpsSupervisor::Goal::stop_all);
}

void wait_for_stop_signal(const UniqueFd& signals, Lifecycle& lifecycle) {
  for (signalfd_siginfo signal{}; signal.ssi_signo != SIGTERM && signal.ssi_signo != SIGINT;) {
    if (::read(signals.get(), &signal, sizeof signal) < 0) continue;
    if (signal.ssi_signo == SIGUSR1) release_for(lifecycle, kLongestRelease);
    if (signal.ssi_signo == SIGUSR2 || signal.ssi_signo == SIGALRM) release_for(lifecycle, Seconds());
  }
}

}  // namespace

Result<void> supervise_mps(const MpsSupervision& settings) {
  const Result<Host> host = Host::open(settings.root);
  const Result<UniqueFd> lock = host.and_then(lock_mps_supervision);
  if (!lock) return fail(lock.error());
  const UniqueFd signals = catch_signals({SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGUSR2, SIGALRM});
  if (!signals) return fail_errno("cannot watch for signals");
  log_line(fmt::format("following the requests in {}", kMpsDirectory));
  {
    Lifecycle lifecycle;
    const ReleaseServer releases(settings.root, lifecycle);
    MpsSupervisor supervisor(*host, settings, log_line, log_line);
    const std::jthread rounds([&] { keep_supervising(supervisor, lifecycle, *lock); });
    wait_for_stop_signal(signals, lifecycle);
    lifecycle.stop();
  }
  flush_log();
  return {};
}

Result<MpsRound> run_mps_round(const MpsSupervision& settings) {
  const Result<Host> host = Host::open(settings.root);
  if (!host) return fail(host.error());
  const Result<UniqueFd> lock =
      settings.dry_run || !host->exists(kMpsDirectory) ? UniqueFd() : lock_mps_supervision(*host);
  if (!lock) return fail(lock.error());
  MpsRound round;
  MpsSupervisor(
      *host, settings, [&](const std::string& step) { round.steps.push_back(step); },
      [&](const std::string& problem) { round.problems.push_back(problem); })
      .run_round(settings.stops ? MpsSupervisor::Goal::stop_idle : MpsSupervisor::Goal::follow_requests);
  return round;
}

}  // namespace gpunode
