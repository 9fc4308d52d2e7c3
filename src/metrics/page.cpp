#include "metrics/page.h"

#include "base/format.h"

namespace gpunode {

std::string Page::ages_at(Clock::time_point now) const {
  std::string out;
  for (const Age& age : ages)
    out += fmt::format("{}{:.3f}\n", age.series, std::chrono::duration<double>(now - age.since).count());
  return out;
}

Page render_page(const NodeState& node, const MetricsSettings& settings, Clock::time_point now) {
  Page page;
  write_dcgm_series(node, settings, now, page.text);
  write_own_series(node, settings, page);
  write_idle_series(node, settings, page.text);
  write_port_series(node, settings, page.text);
  return page;
}

Labels gpu_labels(const NodeState& node, const MetricsSettings& settings, unsigned gpu) {
  const GpuIdentity identity = node.identity_of(gpu);
  return {{"gpu", std::to_string(gpu)},
          {settings.old_label_names ? "uuid" : "UUID", identity.uuid},
          {"pci_bus_id", nvml_bus_id(identity.address)},
          {"device", fmt::format("nvidia{}", gpu)},
          {"modelName", settings.dashes_in_model ? join(owned(words(identity.name)), "-") : identity.name}};
}

Labels instance_labels(const InstanceReading* instance) {
  if (instance == nullptr) return {};
  return {{"GPU_I_PROFILE", instance->profile}, {"GPU_I_ID", std::to_string(instance->id)}};
}

Labels host_labels(const NodeState& node, const MetricsSettings& settings) {
  if (settings.no_hostname) return {};
  const std::string& name = settings.node_name.empty() ? node.hostname : settings.node_name;
  // dcgm-exporter has used both spellings.
  return {{"Hostname", name}, {"hostname", name}};
}

}  // namespace gpunode
