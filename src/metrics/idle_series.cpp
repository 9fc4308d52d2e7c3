#include <algorithm>

#include "base/format.h"
#include "metrics/page.h"

namespace gpunode {
namespace {

Labels tenant_labels(const IdleTenant& tenant) {
  return {{"namespace", tenant.pod_namespace}, {"account", tenant.account}};
}

void write_idle_devices(const NodeState& node, const MetricsSettings& settings, std::string& out) {
  Family seconds(out, "gpunode_gpu_idle_seconds", "gauge",
                 "Time for which a pod or job has left its GPU or MIG instance unused");
  for (const AllottedDevice& device : node.idle) {
    if (device.gpu >= node.gpus.size()) continue;
    const std::optional<GpuReading>& reading = node.gpus[device.gpu].reading;
    if (!reading) continue;
    Labels labels = gpu_labels(node, settings, device.gpu) + host_labels(node, settings);
    for (const InstanceReading& instance : reading->instances) {
      if (instance.id == device.instance) labels = labels + instance_labels(&instance);
    }
    for (const Allottee& allottee : device.allottees) {
      if (!allottee.idle_seconds) continue;
      seconds.add(
          labels + tenant_labels(allottee.tenant) + Labels{{"pod", allottee.pod}, {"hpc_job", allottee.job}},
          *allottee.idle_seconds);
    }
  }
}

}  // namespace

void write_idle_series(const NodeState& node, const MetricsSettings& settings, std::string& out) {
  write_idle_devices(node, settings, out);
  const Labels host = host_labels(node, settings);
  Family devices(out, "gpunode_idle_gpus", "gauge",
                 "GPUs and MIG instances that a namespace or Slurm account has and does not use");
  for (const auto& [tenant, count] : node.idle_meter.counts())
    devices.add(host + tenant_labels(tenant), count.devices);
  Family total(out, "gpunode_idle_gpu_seconds_total", "counter",
               "Idle time of the GPUs and MIG instances of a namespace or Slurm account");
  for (const auto& [tenant, count] : node.idle_meter.counts())
    total.add(host + tenant_labels(tenant), fmt::format("{:.3f}", Seconds(count.time).count()));
}

}  // namespace gpunode
