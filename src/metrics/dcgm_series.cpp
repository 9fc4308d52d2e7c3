#include <algorithm>
#include <array>

#include "knowledge/xids.h"
#include "metrics/page.h"
#include "metrics/workloads.h"

// The series that dcgm-exporter has, with its labels.
namespace gpunode {
namespace {

// In the order of NVML's bits, and of nvmlGpuP2PStatus_t.
constexpr std::array kClockEvents = {"gpu_idle",    "clocks_setting", "power_cap",
                                     "hw_slowdown", "sync_boost",     "sw_thermal",
                                     "hw_thermal",  "hw_power_brake", "display_clocks"};
constexpr std::array kPeerStatuses = {"OK",
                                      "ChipsetNotSupported",
                                      "GPUNotSupported",
                                      "TopologyNotSupported",
                                      "DisabledByRegKey",
                                      "NotSupported",
                                      "Unknown"};

// DCGM's health watch that each finding belongs to. Any other finding about a GPU goes under "ALL".
constexpr auto kHealthWatches =
    std::to_array<std::pair<std::string_view, std::string_view>>({{"PCIE", "pcie-link-degraded"},
                                                                  {"NVLINK", "nvlink-down"},
                                                                  {"MEM", "gpu-memory-ecc-fault"},
                                                                  {"THERMAL", "gpu-thermal-slowdown"},
                                                                  {"POWER", "gpu-power-brake"},
                                                                  {"DRIVER", "gsp-firmware-failure"},
                                                                  {"ALL", ""}});
constexpr int64_t kHealthWarning = 10;
constexpr int64_t kHealthFailure = 20;

// The subject of one series of each metric: a GPU or a MIG instance, with one of its pods or jobs.
struct Subject {
  const GpuState* state = nullptr;
  const GpuReading* reading = nullptr;
  const InstanceReading* instance = nullptr;
  Labels labels;
  FieldValues share;  // one pod's usage, which replaces the device's total; "" if not known

  [[nodiscard]] std::string_view value_of(const Field& field) const {
    const std::string name(field.name);
    if (share.contains(name)) return share.at(name);
    const FieldValues& values =
        instance != nullptr && field.differs_by_instance() ? instance->values : reading->values;
    const auto found = values.find(name);
    return found != values.end() ? std::string_view(found->second) : "";
  }
};

Labels pod_labels(const PodShare& pod, const MetricsSettings& settings) {
  const bool old = settings.old_label_names;
  return {{old ? "container_name" : "container", pod.name.container},
          {old ? "pod_namespace" : "namespace", pod.name.pod_namespace},
          {old ? "pod_name" : "pod", pod.name.pod},
          {"pod_uid", settings.kubernetes.pod_uid ? pod.uid : ""},
          {"vgpu", settings.kubernetes.each_sharer ? pod.replica : ""}};
}

std::optional<uint64_t> used_bytes_of(const Device& device) {
  for (const MigInstance& instance : *device.gpu->mig_instances) {
    if (device.instance && instance.gpu_instance == device.instance) return instance.used_bytes;
  }
  return device.gpu->used_bytes;
}

// One pod's usage of a shared device. Empty if the whole device is idle, since its values then hold for each
// pod. An empty process list alone does not prove that it is idle.
FieldValues share_of(const PodName& pod, const Device& device, const WorkloadInfo& workloads) {
  constexpr uint64_t kMostIdleBytes = 64 * kMebibyte;
  const std::vector<WorkloadUse> uses = uses_of(device, workloads);
  if (uses.empty() && used_bytes_of(device).value_or(UINT64_MAX) <= kMostIdleBytes) return {};
  WorkloadUse own;
  if (const auto found = std::ranges::find(uses, pod, &WorkloadUse::name); found != uses.end()) {
    own = *found;
  } else if (!uses.empty() && std::ranges::count(uses, PodName(), &WorkloadUse::name) == 0) {
    own = {.memory_bytes = 0,
           .utilization =
               uses.front().utilization ? std::optional(0U) : std::nullopt};  // all processes are other pods'
  }
  return {{"DCGM_FI_DEV_FB_USED", own.memory_bytes ? std::to_string(*own.memory_bytes / kMebibyte) : ""},
          {"DCGM_FI_DEV_GPU_UTIL", own.utilization ? std::to_string(*own.utilization) : ""}};
}

class DcgmWriter {
 public:
  DcgmWriter(const NodeState& node, const MetricsSettings& settings, Clock::time_point now)
      : node_(&node), settings_(&settings), now_(now) {
    for (unsigned gpu = 0; gpu < node.gpus.size(); ++gpu) add_gpu(gpu);
  }

  void write(const Counter& counter, std::string& out) const {
    Family family(out, counter.name, counter.type, counter.help);
    for (const Subject& subject : subjects_) write(*counter.field, subject, family);
  }

 private:
  void add_gpu(unsigned gpu) {
    const std::optional<GpuReading>& reading = node_->gpus[gpu].reading;
    if (!reading) return;
    Subject subject{.state = &node_->gpus[gpu], .reading = &*reading};
    if (settings_->devices.has_gpu(gpu, !reading->instances.empty())) add_device(subject);
    for (unsigned at = 0; at < reading->instances.size(); ++at) {
      subject.instance = &reading->instances[at];
      if (settings_->devices.has_instance(gpu, at)) add_device(subject);
    }
  }

  void add_device(Subject subject) {
    const Gpu& gpu = subject.reading->gpu;
    subject.labels = gpu_labels(*node_, *settings_, gpu.index) + instance_labels(subject.instance) +
                     host_labels(*node_, *settings_);
    for (const Counter& counter : settings_->counters) {
      if (counter.is_label()) subject.labels.add(counter.name, subject.value_of(*counter.field));
    }
    const Device device{
        .gpu = &gpu,
        .instance = subject.instance != nullptr ? std::optional(subject.instance->id) : std::nullopt};
    std::vector<PodShare> pods = pods_of(device, node_->workloads, settings_->kubernetes);
    if (pods.empty() || !settings_->kubernetes.each_sharer) pods.resize(1);
    Strings jobs = jobs_of(device, node_->workloads);
    if (jobs.empty()) jobs.emplace_back();
    for (const PodShare& pod : pods) {
      if (pods.size() > 1) subject.share = share_of(pod.name, device, node_->workloads);
      for (const std::string& job : jobs)
        subjects_.emplace_back(subject).labels =
            subject.labels + pod_labels(pod, *settings_).add("hpc_job", job);
    }
  }

  void write(const Field& field, const Subject& subject, Family& family) const {
    const bool sees_xids = subject.reading->receives_xid_events || node_->workloads.xid_log.known();
    if (field.kind == FieldKind::last_xid && sees_xids) write_last_xid(subject, family);
    if (field.kind == FieldKind::xid_count && sees_xids) write_xid_counts(subject, family);
    if (field.kind == FieldKind::clock_events && subject.reading->gpu.clock_reasons)
      write_clock_events(subject, family);
    if (field.kind == FieldKind::health && node_->diagnosis.known()) write_health(subject, family);
    if (field.kind == FieldKind::peers) write_peers(subject, family);
    if (const std::string_view value = subject.value_of(field); !value.empty())
      family.add(subject.labels, value);
  }

  void write_last_xid(const Subject& subject, Family& family) const {
    const std::string& address = subject.reading->gpu.address;
    const int code = node_->xids.current(address, now_ - settings_->xid_window,
                                         !node_->cause_of_unfitness(address).empty());
    const Xid* xid = code != 0 ? find_xid(code) : nullptr;
    const std::string meaning = xid != nullptr ? xid->meaning : code == 0 ? "No Error" : "Unknown Error";
    family.add(subject.labels + Labels{{"err_code", std::to_string(code)}, {"err_msg", meaning}}, code);
  }

  // Writes a series for each count above zero, or a single zero if there is none.
  static void write_counts(const Subject& subject, Milliseconds window, std::string_view label,
                           const std::map<std::string, int64_t>& counts, Family& family) {
    const Labels labels = subject.labels + Labels{{"window_size_in_ms", std::to_string(window.count())}};
    for (const auto& [name, count] : counts) family.add(labels + Labels{{label, name}}, count);
    if (counts.empty()) family.add(labels, 0);
  }

  void write_xid_counts(const Subject& subject, Family& family) const {
    std::map<std::string, int64_t> counts;
    for (const auto& [code, tally] : node_->xids.of(subject.reading->gpu.address)) {
      if (const int64_t count = tally.count_since(now_ - settings_->xid_window))
        counts[std::to_string(code)] = count;
    }
    write_counts(subject, settings_->xid_window, "xid", counts, family);
  }

  void write_clock_events(const Subject& subject, Family& family) const {
    std::map<std::string, int64_t> counts;
    for (size_t bit = 0; bit < kClockEvents.size(); ++bit) {
      const auto events = subject.state->clock_events.find(uint64_t{1} << bit);
      if (events == subject.state->clock_events.end()) continue;
      if (const int64_t count = events->second.count_since(now_ - settings_->clock_events_window))
        counts[kClockEvents.at(bit)] = count;
    }
    write_counts(subject, settings_->clock_events_window, "clock_event", counts, family);
  }

  void write_health(const Subject& subject, Family& family) const {
    const std::vector<ActiveFinding>& findings = node_->diagnosis->findings;
    for (const auto& watch : kHealthWatches) {
      const auto found = std::ranges::find_if(findings, [&](const ActiveFinding& finding) {
        const bool has_watch = std::ranges::any_of(
            kHealthWatches, [&](const auto& other) { return other.second == finding.id; });
        return finding.severity != Severity::info && has(finding.subjects, subject.reading->gpu.address) &&
               watch.second == (has_watch ? finding.id : "");
      });
      const bool passes = found == findings.end();
      family.add(subject.labels + Labels{{"health_error_code", passes ? "DCGM_FR_OK" : found->id},
                                         {"health_watch", watch.first}},
                 passes                               ? 0
                 : found->severity == Severity::error ? kHealthFailure
                                                      : kHealthWarning);
    }
  }

  static void write_peers(const Subject& subject, Family& family) {
    for (const PeerStatus& peer : subject.reading->peers) {
      const char* status = kPeerStatuses.at(std::min<size_t>(peer.status, kPeerStatuses.size() - 1));
      family.add(subject.labels + Labels{{"link_status", status}, {"peer_gpu", std::to_string(peer.gpu)}},
                 peer.status);
    }
  }

  const NodeState* node_;
  const MetricsSettings* settings_;
  Clock::time_point now_;
  std::vector<Subject> subjects_;
};

}  // namespace

void write_dcgm_series(const NodeState& node, const MetricsSettings& settings, Clock::time_point now,
                       std::string& out) {
  const DcgmWriter writer(node, settings, now);
  for (const Counter& counter : settings.counters) {
    if (!counter.is_label()) writer.write(counter, out);
  }
}

}  // namespace gpunode
