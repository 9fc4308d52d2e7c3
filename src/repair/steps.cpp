#include "repair/steps.h"

#include <algorithm>
#include <ctime>

#include "base/format.h"
#include "daemon/device_release.h"
#include "driver/driver_job.h"
#include "driver/settings_job.h"
#include "host/boot.h"
#include "repair/device_control.h"
#include "repair/mig_layouts.h"
#include "repair/return_tests.h"
#include "snapshot/fault_memory.h"

namespace gpunode {
namespace {

// A daemon's scan that is under way may wait this long for a slow driver.
constexpr std::chrono::seconds kTimeToRelease{60};

Failure not_tried(const std::string& why) { return fail(why, EBUSY); }

std::string uuid_at(const Snapshot& snapshot, const std::string& address) {
  const auto found = std::ranges::find(snapshot.driver.gpus, address, &Gpu::address);
  return found != snapshot.driver.gpus.end() && !address.empty() ? found->uuid : "";
}

Result<void> release_devices(const std::string& root, Seconds duration) {
  const auto replies = request_release(root, duration, Clock::now() + kTimeToRelease);
  if (!replies) return not_tried(replies.error().message);
  if (std::ranges::all_of(*replies, &ReleaseReply::is_acknowledged)) return {};
  return not_tried("one of gpunode's daemons has not closed the devices");
}

}  // namespace

Result<void> RepairSteps::record(const GpuRepair& repair,
                                 const std::function<void(Incident&)>& change) const {
  Result<Incidents> incidents = read_incidents(*host_);
  if (!incidents && !incidents.error().is_absence()) return not_tried(incidents.error().message);
  if (!incidents) incidents = Incidents();
  const System& system = *snapshot_->system;
  for (const std::string& gpu : repair.gpu.empty() ? Strings{""} : repair.addresses()) {
    auto incident = std::ranges::find_if(
        *incidents, [&](const Incident& one) { return one.is_open() && one.gpu == gpu; });
    if (incident == incidents->end()) {
      incident = incidents->insert(incident, {.gpu = gpu,
                                              .uuid = uuid_at(*snapshot_, gpu),
                                              .cause = gpu == repair.gpu ? repair.cause : "",
                                              .opened = system.now,
                                              .boot = boot_key(system)});
    }
    // After a boot, the node's own start-up has set the GPU up.
    if (std::exchange(incident->boot, boot_key(system)) != boot_key(system)) {
      incident->was_rebooted = true;
      incident->settings.reset();
    }
    incident->changed = std::time(nullptr);
    change(*incident);
  }
  const Result<void> written = write_incidents(*host_, std::move(*incidents));
  return written ? written : not_tried("the repair cannot be recorded: " + written.error().message);
}

Result<void> RepairSteps::record(const GpuRepair& repair, IncidentStage stage,
                                 const std::string& detail) const {
  return record(repair, [&](Incident& incident) {
    incident.stage = stage;
    incident.detail = detail;
  });
}

Result<void> RepairSteps::restore_settings(const GpuRepair& repair) const {
  SettingsRequest request{.session = session_for(*snapshot_->driver_files)};
  for (const Incident& incident : read_incidents(*host_).value_or(Incidents())) {
    const std::optional<GpuSettings>& settings = incident.settings;
    if (settings && incident.is_open() && has(repair.addresses(), incident.gpu))
      request.wanted[incident.gpu] = *settings;
  }
  if (request.wanted.empty()) return {};
  if (const Result<SettingsByGpu> set = exchange_settings(request_->root, request); !set)
    return not_tried("its settings could not be restored: " + set.error().message);
  return record(repair, [](Incident& incident) { incident.settings.reset(); });
}

Result<void> RepairSteps::reset_released(const GpuRepair& repair) const {
  SettingsRequest settings{.session = session_for(*snapshot_->driver_files)};
  Strings names;
  for (const std::string& gpu : repair.addresses()) {
    settings.wanted[gpu] = {};
    const std::string uuid = uuid_at(*snapshot_, gpu);
    names.push_back(uuid.empty() ? gpu : uuid);
  }
  // A GPU that needs a reset may refuse every call. That is no reason not to reset it.
  const SettingsByGpu before = exchange_settings(request_->root, settings).value_or(SettingsByGpu());
  Result<void> recorded = record(repair, [&](Incident& incident) {
    incident.stage = IncidentStage::resetting;
    ++incident.resets;
    if (!incident.settings && before.contains(incident.gpu)) incident.settings = before.at(incident.gpu);
  });
  if (!recorded) return recorded;

  // Persistence mode keeps the device open. If it stays on, nvidia-smi says so.
  for (auto& [gpu, wanted] : settings.wanted) wanted.persistence = 0;
  std::ignore = exchange_settings(request_->root, settings);
  // The GPU may have logged more since the scan, as its processes ended.
  KernelLog cured = events_of(*snapshot_, repair.addresses());
  const KernelLog latest =
      events_of({.kernel_log = read_kernel_log(*host_), .remembered_faults = recall_faults(*host_).events},
                repair.addresses());
  cured.insert(cured.end(), latest.begin(), latest.end());
  Result<void> reset =
      reset_gpus(*host_, request_->root, *snapshot_->driver_files, names, request_->reset_timeout);
  if (reset) {
    // The incident keeps the GPU out of service from here on.
    recorded =
        mark_faults_cured(*host_, cured).and_then([&] { return record(repair, IncidentStage::untested); });
  } else {
    recorded =
        record(repair, reset.error().code == EBUSY ? IncidentStage::resetting : IncidentStage::reset_failed,
               reset.error().message);
  }
  // If this fails, the test tries again, and does not pass without it.
  std::ignore = restore_settings(repair);
  return reset ? recorded : reset;
}

Result<void> RepairSteps::reset(const GpuRepair& repair) const {
  Result<void> done =
      release_devices(request_->root, std::min(kLongestRelease, request_->reset_timeout + 3 * kTimeToRelease))
          .and_then([&] { return reset_released(repair); });
  std::ignore = release_devices(request_->root, {});
  if (!done) return done;
  // The reset has worked all the same. The next run tries again, and no test passes until then.
  if (const Result<void> restored = restore_mig_layouts(*host_, *request_, repair.addresses(), true);
      !restored)
    request_->on_progress(restored.error().message);
  return {};
}

Result<void> RepairSteps::test(const GpuRepair& repair, std::string& untested) const {
  // Only --already-reset plans a test for such a GPU, and so says that a person has taken it out.
  if (is_gone(*snapshot_, repair.gpu)) return record(repair, IncidentStage::closed, "it was removed");
  Result<void> ready =
      record(repair, IncidentStage::untested).and_then([&] { return restore_settings(repair); });
  if (ready && request_->rules.already_reset)
    ready = mark_faults_cured(*host_, events_of(*snapshot_, repair.addresses()));
  if (!ready) return not_tried(ready.error().message);
  for (const std::string& gpu : gpus_awaiting_layout(*snapshot_)) {
    if (repair.gpu.empty() || has(repair.addresses(), gpu))
      return not_tried("its MIG layout is not back; `gpunode mig restore` says why");
  }

  const TestVerdict verdict = run_return_tests(*request_, *snapshot_, repair.addresses());
  if (verdict.status == CheckStatus::unknown) return not_tried("it could not be tested: " + verdict.reason);
  std::string failure = verdict.status == CheckStatus::failed ? verdict.reason : "";
  if (failure.empty()) {  // the load may have brought the fault back
    const Snapshot after = look_();
    const std::string fault = remaining_fault(after, repair.gpu, request_->rules.least_silence);
    if (!fault.empty()) failure = fmt::format("it showed {} under test", fault);
    const std::string doubt = plan_repair(after, diagnose(after), request_->rules).doubt;
    if (fault.empty() && !doubt.empty()) return not_tried("it passed its tests, but " + doubt);
  }
  if (failure.empty()) {
    untested = verdict.reason;
    return record(repair, IncidentStage::closed, untested);
  }
  return record(repair, IncidentStage::test_failed, failure).and_then([&] {
    return Result<void>(fail(failure));
  });
}

Result<void> RepairSteps::reboot(const std::vector<GpuRepair>& repairs) const {
  const Result<Incidents> before = read_incidents(*host_);
  for (const GpuRepair& repair : repairs) {
    if (Result<void> recorded = record(repair, IncidentStage::rebooting); !recorded) return recorded;
  }
  Result<void> started = request_->reboot ? request_->reboot() : reboot_by_systemd(*host_);
  if (!started && started.error().code != ETIMEDOUT)
    std::ignore = write_incidents(*host_, before.value_or(Incidents()));
  return started;
}

}  // namespace gpunode
