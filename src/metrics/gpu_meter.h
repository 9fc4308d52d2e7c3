#pragma once

#include <map>
#include <vector>

#include "metrics/rates.h"

namespace gpunode {

// Reads one GPU's fields again and again. Only a worker may use it.
class GpuMeter {
 public:
  // `peers` are the GPUs that may be touched to learn how this one reaches them.
  GpuMeter(const Fields& fields, std::vector<unsigned> peers, bool process_utilization);

  // `reader` has read the identity and no more. The first reading takes kLeastRatePeriod longer, if the GPU
  // has any rates.
  GpuReading read(GpuReader& reader);

 private:
  void read_instances(GpuReader& reader, GpuReading& reading) const;
  void read_peers(GpuReader& reader, GpuReading& reading) const;
  bool read_rates(GpuReader& reader, GpuReading& reading);

  std::map<FieldKind, Fields> fields_;
  Fields instance_fields_;
  std::vector<unsigned> peers_;
  bool process_utilization_;
  std::map<std::optional<unsigned>, Profiler> profilers_;  // by MIG instance
  NvLinkRates nvlinks_;
  Clock::time_point rates_read_;
};

}  // namespace gpunode
