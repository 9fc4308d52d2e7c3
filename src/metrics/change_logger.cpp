#include "metrics/change_logger.h"

#include <algorithm>

#include "base/format.h"

namespace gpunode {
namespace {

bool has_value(const GpuReading& reading, const Field& field) {
  const std::string name(field.name);
  return reading.values.contains(name) ||
         std::ranges::any_of(reading.instances,
                             [&](const InstanceReading& instance) { return instance.values.contains(name); });
}

}  // namespace

Strings ChangeLogger::new_lines(const NodeState& node, const MetricsSettings& settings) {
  Strings lines;
  log_change("driver", node.outage ? node.outage->detail : "", lines);
  for (size_t index = 0; index < node.gpus.size() && !node.outage; ++index) {
    const GpuState& gpu = node.gpus[index];
    const std::string failures = gpu.reading ? describe(gpu.reading->gpu.failed_calls) : "";
    log_change(fmt::format("GPU {}", index), gpu.outage ? gpu.outage->detail : failures, lines);
    if (gpu.reading) log_missing_fields(*gpu.reading, settings, lines);
  }
  if (std::exchange(worker_failures_, node.worker_failures) != node.worker_failures)
    lines.push_back("reading the GPUs: " + node.last_worker_failure);
  log_change("policy", node.diagnosis->policy_error, lines);
  log_device_choice(node, settings.devices, lines);
  const WorkloadInfo& workloads = node.workloads;
  if (!workloads.xid_log.was_collected()) return lines;
  log_change("kernel log", workloads.xid_log.reason(), lines);
  const bool misses_socket = workloads.pod_resources.is_absent() && settings.kubernetes.enabled &&
                             !settings.kubernetes.socket.empty();
  log_change(
      "kubelet",
      misses_socket ? settings.kubernetes.socket + " does not exist" : workloads.pod_resources.reason(),
      lines);
  if (!settings.job_directory.empty())
    log_change(
        "job directory",
        workloads.jobs.is_absent() ? settings.job_directory + " does not exist" : workloads.jobs.reason(),
        lines);
  return lines;
}

void ChangeLogger::log_change(const std::string& subject, const std::string& problem, Strings& lines) {
  if (std::exchange(problems_[subject], problem) != problem)
    lines.push_back(fmt::format("{}: {}", subject, problem.empty() ? "can be read again" : problem));
}

void ChangeLogger::log_device_choice(const NodeState& node, const DeviceChoice& devices, Strings& lines) {
  const auto count = static_cast<unsigned>(node.gpus.size());
  if (count > 0 && devices.names_missing_device(count)) {
    log_change("--devices",
               fmt::format("it names more than this node's {}, which count from 0", count_of(count, "GPU")),
               lines);
  } else if (node.has_nothing_of(devices)) {
    log_change("--devices", "it names only MIG instances that this node does not have", lines);
  }
}

void ChangeLogger::log_missing_fields(const GpuReading& reading, const MetricsSettings& settings,
                                      Strings& lines) {
  Strings names;
  for (const Counter& counter : settings.counters) {
    if (counter.field->is_from_nvml() && !has_value(reading, *counter.field) &&
        missing_fields_.insert(counter.name).second)
      names.push_back(counter.name);
  }
  if (names.empty()) return;
  const Gpu& gpu = reading.gpu;
  lines.push_back(gpu.failed_calls.empty()
                      ? fmt::format("left out, since NVML has none for the {}: {}", gpu.name, join(names))
                      : fmt::format("left out, since NVML gave none for GPU {}: {}", gpu.index, join(names)));
}

}  // namespace gpunode
