#pragma once

#include <map>
#include <vector>

#include "metrics/rates.h"

namespace gpunode {

// Reads one GPU's fields at each interval. Only a worker may use it.
class GpuMeter {
 public:
  // `peers` are the GPUs that may be queried for their peer-to-peer status with this one.
  GpuMeter(const Fields& fields, std::vector<unsigned> peers, bool process_utilization);

  // `reader` must have read the identity, and nothing else. If the GPU has any rate fields, the first reading
  // takes kLeastRatePeriod longer.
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
