#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "driver/driver_events.h"
#include "driver/nvml_library.h"

// How every worker that uses the driver loads it, starts it and calls it. Only a worker may use this file.
namespace gpunode {

void send_event(const DriverEvent& event);

// Tells the parent of a call before it is made, since it may never return, and --debug of its end.
class AnnouncedCall {
 public:
  explicit AnnouncedCall(const char* name, std::optional<unsigned> gpu = std::nullopt);
  // Passes the status on.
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
  // Loads the node's libraries, starts NVML, and tells the parent how that went.
  NvmlSession(const Host& host, const SessionRequest& request);

  // Without its GPUs. What follows may be used only if it has answered().
  [[nodiscard]] const DriverState& state() const { return state_; }
  [[nodiscard]] const nvml::Library& nvml() const { return *nvml_; }
  [[nodiscard]] const Result<void*>& cuda_library() const { return cuda_; }

  // Side by side, so that one GPU that hangs holds up no other.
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
