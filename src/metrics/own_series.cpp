#include <algorithm>

#include "base/build_version.h"
#include "metrics/page.h"
#include "metrics/workloads.h"

// The series that only gpunode has.
namespace gpunode {
namespace {

// A fault of a thousand pods must not flood Prometheus.
constexpr size_t kMostSubjects = 32;

class OwnWriter {
 public:
  OwnWriter(const NodeState& node, const MetricsSettings& settings, Page& page)
      : node_(&node), page_(&page), host_(host_labels(node, settings)) {
    for (unsigned gpu = 0; gpu < node.gpus.size(); ++gpu)
      gpus_.push_back(gpu_labels(node, settings, gpu) + host_);
  }

  void write_exporter() {
    gauge("gpunode_build_info", "The version of gpunode")
        .add(host_ + Labels{{"version", build_version()}}, 1);
    if ((node_->outage && !node_->needs_no_gpu) || !node_->gpus.empty()) {
      gauge("gpunode_driver_up", "1 if NVML starts")
          .add(host_ + Labels{{"reason", node_->outage ? node_->outage->reason : "ok"}},
               node_->outage ? 0 : 1);
    }
    gauge("gpunode_holds_devices", "1 while a worker keeps the devices open between readings")
        .add(host_, node_->holds_devices ? 1 : 0);
    Family(page_->text, "gpunode_worker_failures_total", "counter",
           "Workers that crashed or hung in the driver")
        .add(host_, node_->worker_failures);
  }

  void write_health() {
    Family healthy = gauge("gpunode_gpu_healthy", "1 if the GPU answers and is not unfit");
    for (unsigned gpu = 0; gpu < gpus_.size(); ++gpu) {
      const GpuState& state = node_->gpus[gpu];
      if (!state.reading && !state.outage) continue;  // its first reading is under way
      const std::string reason = health_of(state);
      healthy.add(gpus_[gpu] + Labels{{"reason", reason}}, reason == "ok" ? 1 : 0);
    }
    const Health& health = node_->diagnosis->health;
    // Those after NVML's GPUs are only on the bus.
    for (size_t at = node_->diagnosis->gpus.size(); at < health.gpus.size(); ++at) {
      const GpuHealth& gpu = health.gpus[at];
      if (gpu.state == Fitness::unfit && !index_at(gpu.address))
        healthy.add(labels_at(gpu.address) + Labels{{"reason", gpu.cause}}, 0);
    }
    if (!node_->diagnosis.known() || node_->needs_no_gpu) return;
    Labels labels = {{"state", std::string(name_of(health.node))}};
    if (health.node == Fitness::unfit)
      labels = labels + Labels{{"cause", health.cause}, {"cure", std::string(name_of(health.cure))}};
    gauge("gpunode_node_health", "1 for the node's state: fit, unfit or unknown").add(host_ + labels, 1);
  }

  void write_findings() {
    Family active =
        gauge("gpunode_finding", "1 for each subject of each finding that gpunode doctor would give");
    for (const ActiveFinding& finding : node_->diagnosis->findings) {
      const Labels labels = host_ + Labels{{"id", finding.id},
                                           {"severity", std::string(name_of(finding.severity))},
                                           {"layer", std::string(name_of(finding.layer))},
                                           {"impact", std::string(name_of(finding.impact))}};
      if (finding.subjects.empty()) active.add(labels, 1);
      for (size_t at = 0; at < std::min(finding.subjects.size(), kMostSubjects); ++at)
        active.add(labels + Labels{{"subject", finding.subjects[at]}}, 1);
    }
    Family unchecked =
        gauge("gpunode_unchecked", "1 for each part of the node that the diagnosis could not examine");
    for (const std::string& area : node_->diagnosis->unchecked)
      unchecked.add(host_ + Labels{{"area", area}}, 1);
  }

  void write_xids() {
    Family total(page_->text, "gpunode_xid_errors_total", "counter",
                 "Xids from NVML's events and from the kernel log, each counted once");
    for (const auto& [address, tallies] : node_->xids.all()) {
      const Labels labels = labels_at(address);
      for (const auto& [code, tally] : tallies)
        total.add(labels + Labels{{"xid", std::to_string(code)}}, tally.total());
    }
  }

  void write_workloads() {
    Family memory =
        gauge("gpunode_workload_memory_bytes", "GPU memory that the processes of one container or job hold");
    for (unsigned gpu = 0; gpu < gpus_.size(); ++gpu) {
      const std::optional<GpuReading>& reading = node_->gpus[gpu].reading;
      if (!reading) continue;
      if (reading->instances.empty()) write_uses({.gpu = &reading->gpu}, gpus_[gpu], memory);
      for (const InstanceReading& instance : reading->instances)
        write_uses({.gpu = &reading->gpu, .instance = instance.id}, gpus_[gpu] + instance_labels(&instance),
                   memory);
    }
  }

  void write_ages() {
    std::string series;
    const auto add = [&](Family& family, const Labels& labels, Clock::time_point since) {
      family.begin(labels);
      page_->ages.push_back({.series = std::exchange(series, ""), .since = since});
    };
    Family readings(series, "gpunode_gpu_data_age_seconds", "gauge",
                    "Time since the GPU's last complete reading");
    for (unsigned gpu = 0; gpu < gpus_.size(); ++gpu) {
      if (const auto read_at = node_->gpus[gpu].read_at) add(readings, gpus_[gpu], *read_at);
    }
    Family findings(series, "gpunode_findings_age_seconds", "gauge",
                    "Time since the last complete diagnosis");
    if (node_->diagnosis.known()) add(findings, host_, node_->diagnosed_at);
  }

 private:
  Family gauge(std::string_view name, std::string_view help) { return {page_->text, name, "gauge", help}; }

  [[nodiscard]] std::string health_of(const GpuState& state) const {
    if (state.outage) return state.outage->reason;
    if (std::string cause = node_->cause_of_unfitness(state.identity.address); !cause.empty()) return cause;
    return state.is_failing() ? "error" : "ok";
  }

  [[nodiscard]] std::optional<unsigned> index_at(const std::string& address) const {
    for (unsigned gpu = 0; gpu < gpus_.size(); ++gpu) {
      if (node_->identity_of(gpu).address == address) return gpu;
    }
    return std::nullopt;
  }

  // The log and the bus can name a GPU that NVML does not list.
  [[nodiscard]] Labels labels_at(const std::string& address) const {
    const std::optional<unsigned> gpu = index_at(address);
    return gpu ? gpus_[*gpu] : Labels{{"pci_bus_id", nvml_bus_id(address)}} + host_;
  }

  void write_uses(const Device& device, const Labels& labels, Family& memory) const {
    for (const WorkloadUse& use : uses_of(device, node_->workloads)) {
      const Labels owner = {{"container", use.name.container},
                            {"namespace", use.name.pod_namespace},
                            {"pod", use.name.pod},
                            {"hpc_job", use.job}};
      if (use.memory_bytes) memory.add(labels + owner, std::to_string(*use.memory_bytes));
    }
  }

  const NodeState* node_;
  Page* page_;
  Labels host_;
  std::vector<Labels> gpus_;
};

}  // namespace

void write_own_series(const NodeState& node, const MetricsSettings& settings, Page& page) {
  OwnWriter writer(node, settings, page);
  writer.write_exporter();
  writer.write_health();
  writer.write_findings();
  writer.write_xids();
  writer.write_workloads();
  writer.write_ages();
}

}  // namespace gpunode
