#pragma once

#include <map>
#include <memory>

#include "base/worker.h"
#include "driver/gpu_reader.h"
#include "metrics/fields.h"
#include "metrics/reading.h"

// The fields that are computed from two consecutive readings. Only a worker may use these.
namespace gpunode {

// GPM refuses samples that are 100 ms apart or less.
constexpr std::chrono::milliseconds kLeastRatePeriod{110};

// The profiling fields of a GPU, or of one MIG instance.
class Profiler {
 public:
  explicit Profiler(std::optional<unsigned> instance) : instance_(instance) {}

  // Adds what it can to `values`. Returns true if this was the first sample, so that a second is needed.
  bool read(GpuReader& reader, const Fields& fields, FieldValues& values);

 private:
  using Sample = std::shared_ptr<nvml::OpaqueGpmSample>;
  [[nodiscard]] Sample take_sample(GpuReader& reader) const;

  std::optional<unsigned> instance_;
  Sample earlier_;
};

class NvLinkRates {
 public:
  // As Profiler::read().
  bool read(GpuReader& reader, const Fields& fields, FieldValues& values);

 private:
  struct Total {
    uint64_t kibibytes = 0;
    Clock::time_point at;
  };
  std::map<const Field*, Total> earlier_;
};

}  // namespace gpunode
