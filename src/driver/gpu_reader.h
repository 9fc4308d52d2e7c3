#pragma once

#include "driver/gpu.h"
#include "driver/nvml_session.h"

namespace gpunode {

// Asks NVML about one GPU, in a worker.
class GpuReader {
 public:
  // Calls are announced under the GPU `caller`. Pass it when one GPU's thread queries another GPU.
  GpuReader(const nvml::Library& library, unsigned index, std::optional<unsigned> caller = std::nullopt)
      : nvml_(&library), caller_(caller.value_or(index)), gpu_{.index = index} {}

  void read_identity();
  void read_mig();
  void read_usage();
  void read_sensors();
  void read_processes();
  void read_process_utilization();
  void read_health();
  void read_links();
  void read_fabric();
  // Reads NVLink peers and the resources of MIG instances. Call it after read_usage() and read_health().
  void read_topology();
  std::optional<uint64_t> read_clock_reasons();
  [[nodiscard]] const Gpu& gpu() const { return gpu_; }
  [[nodiscard]] const nvml::Library& library() const { return *nvml_; }
  [[nodiscard]] nvml::Device device() const { return device_; }
  // Filled by read_usage(), in the order of gpu().mig_instances.
  [[nodiscard]] const std::vector<nvml::Device>& mig_devices() const { return mig_devices_; }

  // Once a call has shown the GPU to be lost, no other is made.
  template <class Signature, class... Arguments>
  nvml::Status call(const DriverFunction<Signature>& function, Arguments... arguments) {
    if (function.pointer == nullptr) return nvml::kFunctionNotFound;
    if (gpu_.fault) return gpu_.fault->code;
    const nvml::Status status = call_driver(caller_, function, arguments...);
    record_status(function.name, status);
    return status;
  }

  // For a function whose last parameter receives its one result.
  template <class Value, class Signature, class... Arguments>
  std::optional<Value> get(const DriverFunction<Signature>& function, Arguments... arguments) {
    Value value{};
    return call(function, arguments..., &value) == nvml::kSuccess ? std::optional(value) : std::nullopt;
  }

  // Drops recorded failures with INVALID_ARGUMENT or ARGUMENT_VERSION_MISMATCH. Use it after a query that
  // some drivers or GPUs do not know, and reject with those errors.
  void ignore_unsupported(std::string_view of_function = "");

  using TextFunction = DriverFunction<nvml::Status(nvml::Device, char*, unsigned)>;
  std::string get_text(const TextFunction& function, nvml::Device device);

 private:
  using ListFunction = DriverFunction<nvml::Status(nvml::Device, unsigned*, nvml::ProcessInfo*)>;

  void record_status(const char* name, nvml::Status status);
  std::optional<unsigned> read_field(unsigned id);
  void read_recovery_action();
  void read_mig_variants(std::vector<MigInstance>& instances);
  void read_memory_health();
  void read_license();
  nvml::Status add_processes(const ListFunction& function, nvml::Device device, const char* kind,
                             std::vector<GpuProcess>& processes);
  nvml::Status add_processes_of_kind(const ListFunction& v2, const ListFunction& v3, nvml::Device device,
                                     const char* kind, std::vector<GpuProcess>& processes);
  nvml::Status add_all_processes(nvml::Device device, std::vector<GpuProcess>& processes);

  const nvml::Library* nvml_;
  unsigned caller_;
  Gpu gpu_;
  nvml::Device device_ = nullptr;
  std::vector<nvml::Device> mig_devices_;
};

}  // namespace gpunode
