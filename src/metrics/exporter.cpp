#include "metrics/exporter.h"

#include "base/log.h"
#include "metrics/change_logger.h"
#include "metrics/idle_job.h"
#include "metrics/sampler.h"
#include "snapshot/collect.h"
#include "snapshot/fault_memory.h"

namespace gpunode {
namespace {

// `doctor` may overrun its timeout by the time that its workers get to die.
constexpr Milliseconds kDiagnosisGrace{1500};
constexpr Milliseconds kLeastTimeAfterSampling{500};
// The GPUs of one round report within moments of each other, and share one rendering.
constexpr Milliseconds kGatheringTime{50};
// A spell of idleness lasts through a restart of the daemon, unless the GPU goes unread for longer than this.
constexpr std::chrono::minutes kLongestUnwatchedTime{5};

void update_workloads(const MetricsSettings& settings, SharedNodeState& shared, Clock::duration timeout) {
  WorkloadRequest request{.root = settings.root,
                          .pods = settings.kubernetes.enabled,
                          .pod_uids = settings.kubernetes.pod_uid,
                          .kubelet_socket = settings.kubernetes.socket,
                          .job_directory = settings.job_directory,
                          .kubelet_ms = std::chrono::floor<Milliseconds>(timeout / 2).count()};
  shared.read([&](const NodeState& node) {
    request.driver_version = node.driver_version;
    request.first_record = node.xids.next_record();
    for (const GpuState& gpu : node.gpus) {
      if (!gpu.reading) continue;
      for (const GpuProcess& process : *gpu.reading->gpu.processes) request.pids.push_back(process.pid);
    }
  });
  WorkloadInfo found;
  call_worker(shared.lifecycle().worker_call(kWorkloadJob, settings.root, Clock::now() + timeout), request,
              found);
  shared.edit([&](NodeState& node) {
    if (found.xid_log.known()) node.xids.add_log(*found.xid_log, Clock::now(), settings.xid_window);
    node.workloads = std::move(found);
  });
}

AllottedDevices devices_of(const NodeState& node, const MetricsSettings& settings) {
  Snapshot read;
  for (const GpuState& gpu : node.gpus) {
    if (gpu.reading) read.driver.gpus.push_back(gpu.reading->gpu);
  }
  return list_allotted_devices(find_usage(read), node.workloads, settings.kubernetes);
}

// `request` is kept from one round to the next.
void update_idle_gpus(const MetricsSettings& settings, SharedNodeState& shared, Clock::time_point deadline,
                      IdleRequest& request) {
  request.devices = shared.read([&](const NodeState& node) { return devices_of(node, settings); });
  IdleReply reply;
  // A daemon asks even if every device is in use, since that ends their spells.
  if (request.longest_gap ? !request.devices.empty() : request.has_unused_device()) {
    if (call_worker(shared.lifecycle().worker_call(kIdleJob, settings.root, deadline), request, reply)
            .is_finished())
      request.unsaved = std::move(reply.unsaved);
  }
  shared.edit([&](NodeState& node) {
    node.idle = std::move(reply.idle);
    node.idle_meter.add_round(node.idle, Clock::now());
  });
}

void store_diagnosis(Diagnosis diagnosis, SharedNodeState& shared) {
  const bool needs_devices_closed = diagnosis.health.needs_devices_closed;
  shared.edit([&](NodeState& node) {
    node.diagnosis = std::move(diagnosis);
    node.diagnosed_at = Clock::now();
  });
  if (needs_devices_closed) shared.lifecycle().wake_holder();
}

// `unsaved_faults` goes to the scan, and is replaced by what that could not remember on the node.
void update_diagnosis(const MetricsSettings& settings, SharedNodeState& shared,
                      std::optional<Seconds> timeout, KernelLog& unsaved_faults) {
  const Clock::time_point deadline =
      Clock::now() + CollectRequest{.timeout = timeout}.longest_time() + kDiagnosisGrace;
  const FindingsRequest request{.root = settings.root,
                                .driver_root = settings.driver_root,
                                .timeout = timeout,
                                .left_out = settings.devices.left_out(kMaxGpus),
                                .policy = settings.policy,
                                .unsaved_faults = unsaved_faults};
  Result<Diagnosis> diagnosis =
      call_worker<Diagnosis>(shared.lifecycle().worker_call(kFindingsJob, settings.root, deadline), request);
  if (!diagnosis) {  // the earlier one stays, and its age grows
    if (!shared.lifecycle().is_stopped())
      log_line("the diagnosis did not finish: " + diagnosis.error().message);
    return;
  }
  unsaved_faults = diagnosis->unsaved_faults;
  store_diagnosis(std::move(*diagnosis), shared);
}

// What makes a diagnosis out of date when it changes.
std::string symptoms(const NodeState& node) {
  std::string all = node.symptoms_of_driver();
  for (const auto& [address, tallies] : node.xids.all()) {
    for (const auto& [code, tally] : tallies) all += tally.latest ? address + std::to_string(code) : "";
  }
  return all;
}

HttpResponse plain(int status, std::string text) { return {.status = status, .tail = std::move(text)}; }

}  // namespace

NodeState measure_once(const MetricsSettings& settings) {
  const Clock::time_point start = Clock::now();
  Lifecycle lifecycle;
  SharedNodeState shared(lifecycle);
  // One after the other: two workers that hang at once may both be unkillable.
  DriverLimits limits =
      settings.timeout ? DriverLimits::until(start + to_duration(*settings.timeout * 3 / 5)) : DriverLimits();
  limits.on_wait = settings.on_wait;
  Sampler(settings, shared).sample_once(limits);
  std::optional<Seconds> left;
  if (settings.timeout)
    left = std::max<Seconds>(kLeastTimeAfterSampling, *settings.timeout - (Clock::now() - start));
  {
    const std::jthread beside([&] {
      const Clock::duration timeout = left ? to_duration(*left) : settings.reading_timeout();
      const Clock::time_point deadline = Clock::now() + timeout;
      update_workloads(settings, shared, timeout);
      IdleRequest request;
      update_idle_gpus(settings, shared, deadline, request);
    });
    KernelLog unsaved_faults;
    update_diagnosis(settings, shared, left, unsaved_faults);
  }
  NodeState node = shared.read([](const NodeState& state) { return state; });
  for (const std::string& line : ChangeLogger().new_lines(node, settings)) log_line(line);
  return node;
}

Exporter::Exporter(MetricsSettings settings, Lifecycle& lifecycle)
    : settings_(std::move(settings)),
      shared_(lifecycle),
      page_(std::make_shared<Page>(render_page({}, settings_, Clock::now()))) {
  threads_.emplace_back([this] { Sampler(settings_, shared_).keep_sampling(); });
  threads_.emplace_back([this] { keep_reading_workloads(); });
  if (settings_.diagnoses) threads_.emplace_back([this] { keep_diagnosing(); });
  threads_.emplace_back([this] { keep_publishing(); });
}

HttpResponse Exporter::answer(std::string_view path) const {
  const std::scoped_lock lock(page_mutex_);
  if (path == "/metrics") return {.body = {page_, &page_->text}, .tail = page_->ages_at(Clock::now())};
  if (path == "/healthz" || path == "/health") return plain(200, "OK");
  if (path == "/readyz") return ready_ ? plain(200, "OK") : plain(503, "The first reading is under way.\n");
  return plain(path == "/" ? 200 : 404, "gpunode serves /metrics, /healthz and /readyz.\n");
}

void Exporter::set_diagnosis(Diagnosis diagnosis, bool needs_no_gpu) {
  shared_.edit([&](NodeState& node) { node.needs_no_gpu = needs_no_gpu; });
  store_diagnosis(needs_no_gpu ? Diagnosis() : std::move(diagnosis), shared_);
}

Exporter::DriverNews Exporter::driver_news(XidHistory::HeardCounts& seen) const {
  return shared_.read([&](const NodeState& node) {
    return DriverNews{.xids = node.xids.heard_since(seen),
                      .symptoms = node.rounds > 0 ? std::optional(node.symptoms_of_driver()) : std::nullopt};
  });
}

void Exporter::keep_publishing() {
  ChangeLogger change_logger;
  for (uint64_t seen = 0; shared_.wait_for_edit(seen);) {
    std::this_thread::sleep_for(kGatheringTime);
    auto [page, new_lines, ready] = shared_.read([&](const NodeState& node) {
      return std::tuple(std::make_shared<Page>(render_page(node, settings_, Clock::now())),
                        change_logger.new_lines(node, settings_), node.rounds > 0);
    });
    {
      const std::scoped_lock lock(page_mutex_);
      page_ = std::move(page);
      ready_ = ready;
    }
    for (const std::string& line : new_lines) log_line(line);
    flush_log();
  }
}

// After each round, since that names the processes; and without one, since the log tells why there is none.
void Exporter::keep_reading_workloads() {
  int64_t rounds = 0;
  const auto has_new_round = [&](const NodeState& node) {
    return std::exchange(rounds, node.rounds) != node.rounds;
  };
  const Milliseconds longest_gap = std::max<Milliseconds>(kLongestUnwatchedTime, 3 * settings_.interval);
  IdleRequest idle{.longest_gap = std::chrono::ceil<std::chrono::seconds>(longest_gap).count()};
  while (shared_.wait_until(Clock::now() + settings_.interval + settings_.reading_timeout(), has_new_round)) {
    update_workloads(settings_, shared_, settings_.reading_timeout());
    update_idle_gpus(settings_, shared_, Clock::now() + settings_.reading_timeout(), idle);
  }
}

void Exporter::keep_diagnosing() {
  Lifecycle& lifecycle = shared_.lifecycle();
  std::string diagnosed;
  Clock::time_point due;
  XidHistory::HeardCounts heard;
  KernelLog unsaved_faults;
  const auto is_outdated = [&](const NodeState& node) {
    return node.rounds > 0 && !lifecycle.is_released() &&
           (Clock::now() >= due || symptoms(node) != diagnosed);
  };
  while (shared_.wait_until(Clock::now() + settings_.interval, is_outdated)) {
    if (!shared_.read(is_outdated)) continue;
    diagnosed = shared_.read(symptoms);
    merge_events(driver_news(heard).xids, unsaved_faults);
    lifecycle.use_devices([&] { update_diagnosis(settings_, shared_, settings_.timeout, unsaved_faults); });
    due = Clock::now() + settings_.findings_interval;
    // However fast the symptoms change, no more often than the GPUs are read.
    lifecycle.sleep_for(std::min(settings_.findings_interval, settings_.interval));
  }
}

}  // namespace gpunode
