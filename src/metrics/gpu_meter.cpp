#include "metrics/gpu_meter.h"

#include <algorithm>
#include <thread>

#include "metrics/nvml_sources.h"

namespace gpunode {
namespace {

// "1c.3g.40gb" is a compute instance within the GPU instance "3g.40gb".
std::string of_gpu_instance(std::string_view profile) {
  const auto [first, rest] = cut(profile, ".");
  return std::string(first.ends_with('c') ? rest : profile);
}

}  // namespace

GpuMeter::GpuMeter(const Fields& fields, std::vector<unsigned> peers, bool process_utilization)
    : peers_(std::move(peers)), process_utilization_(process_utilization) {
  for (const Field* field : fields) {
    fields_[field->kind].push_back(field);
    if (field->kind == FieldKind::direct && field->differs_by_instance()) instance_fields_.push_back(field);
  }
}

GpuReading GpuMeter::read(GpuReader& reader) {
  GpuReading reading;
  reader.read_usage();
  reader.read_sensors();
  reader.read_processes();
  if (process_utilization_) reader.read_process_utilization();
  if (fields_.contains(FieldKind::clock_events)) reader.read_clock_reasons();
  reading.values = read_direct_fields(reader, reader.device(), fields_[FieldKind::direct]);
  read_instances(reader, reading);
  if (fields_.contains(FieldKind::peers)) read_peers(reader, reading);
  if (read_rates(reader, reading)) read_rates(reader, reading);
  reader.ignore_unsupported();  // the counters file may name fields that this driver does not know
  reading.gpu = reader.gpu();
  return reading;
}

void GpuMeter::read_instances(GpuReader& reader, GpuReading& reading) const {
  const std::vector<MigInstance>& devices = *reader.gpu().mig_instances;
  for (size_t at = 0; at < devices.size(); ++at) {
    // Compute instances share their GPU instance's memory, and its series.
    const std::optional<unsigned> id = devices[at].gpu_instance;
    if (!id || std::ranges::count(reading.instances, *id, &InstanceReading::id) > 0) continue;
    reading.instances.push_back(
        {.id = *id,
         .profile = of_gpu_instance(devices[at].profile()),
         .values = read_direct_fields(reader, reader.mig_devices().at(at), instance_fields_)});
  }
}

void GpuMeter::read_peers(GpuReader& reader, GpuReading& reading) const {
  const nvml::Library& nvml = reader.library();
  for (const unsigned peer : peers_) {
    if (peer == reader.gpu().index) continue;
    // Use a separate reader, so that a lost peer is not recorded as a fault of this GPU.
    GpuReader other(nvml, peer, reader.gpu().index);
    const auto handle = other.get<nvml::Device>(nvml.nvmlDeviceGetHandleByIndex_v2, peer);
    if (!handle) continue;
    if (const auto status =
            other.get<unsigned>(nvml.nvmlDeviceGetP2PStatus, reader.device(), *handle, nvml::kPeerOverNvLink))
      reading.peers.push_back({.gpu = peer, .status = *status});
  }
}

// Returns true if some rate has only its first sample, and needs a second.
bool GpuMeter::read_rates(GpuReader& reader, GpuReading& reading) {
  std::this_thread::sleep_until(rates_read_ + kLeastRatePeriod);
  std::map<std::optional<unsigned>, Profiler> gone = std::exchange(profilers_, {});
  const auto profile = [&](std::optional<unsigned> instance, FieldValues& values) {
    profilers_.insert(gone.extract(instance));
    return profilers_.try_emplace(instance, instance)
        .first->second.read(reader, fields_[FieldKind::profile], values);
  };
  bool began = nvlinks_.read(reader, fields_[FieldKind::nvlink_rate], reading.values);
  began |= profile(std::nullopt, reading.values);
  for (InstanceReading& instance : reading.instances) began |= profile(instance.id, instance.values);
  rates_read_ = Clock::now();
  return began;
}

}  // namespace gpunode
