#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "driver/driver_events.h"
#include "driver/nvml_library.h"

// Loads, starts and calls the driver, for every worker that needs it. Only a worker may use this file.
namespace gpunode {

void send_event(const DriverEvent& event);

// Announces a call to the parent before it is made, since it may never return. Logs its result under --debug.
class AnnouncedCall {
 public:
  explicit AnnouncedCall(const char* name, std::optional<unsigned> gpu = std::nullopt);
  // Logs the result, and returns `status`.
  unsigned returned(unsigned status) const;  // NOLINT(modernize-use-nodiscard)

 private:
  const char* name_;
  std::optional<unsigned> gpu_;
  Clock::time_point start_;
};

template <class Signature, class... Arguments>
unsigned call_driver(std::optional<unsigned> gpu, const DriverFunction<Signature>& function,
                     Arguments... arguments) {
  if (function.pointer == nullptr) return nvml::kFunctionNotFound;
  const AnnouncedCall call(function.name, gpu);
  return call.returned(function.pointer(arguments...));
}

class NvmlSession {
 public:
  // Loads the node's libraries, starts NVML, and sends the outcome to the parent.
  NvmlSession(const Host& host, const SessionRequest& request);

  // The state has no GPUs. The other members may be used only if state().answered().
  [[nodiscard]] const DriverState& state() const { return state_; }
  [[nodiscard]] const nvml::Library& nvml() const { return *nvml_; }
  [[nodiscard]] const Result<void*>& cuda_library() const { return cuda_; }

  // Runs `work` in a thread for each GPU, so that one GPU that hangs blocks no other.
  static void for_each_gpu(const std::vector<unsigned>& gpus, const std::function<void(unsigned)>& work);
  // Calls cuInit, which creates no context and takes no GPU memory. It fails in ways that NVML cannot see.
  void start_cuda();
  void shut_down() const;

 private:
  void start_nvml(const Host& host);

  Result<void*> cuda_ = fail("no libcuda");
  std::unique_ptr<const nvml::Library> nvml_;
  DriverState state_;
};

}  // namespace gpunode
