#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <thread>

#include "base/codec.h"
#include "base/format.h"
#include "driver/driver_job.h"
#include "driver/gpu_reader.h"
#include "host/device_nodes.h"

namespace gpunode {
namespace {

constexpr unsigned kMaxGpus = 64;

template <class Signature, class... Arguments>
unsigned call(const DriverFunction<Signature>& function, Arguments... arguments) {
  if (function.pointer == nullptr) return nvml::kFunctionNotFound;
  send_message(Tree::object({{"call", function.name}}));
  return function.pointer(arguments...);
}

void send_state(const DriverState& state) { send_message(Tree::object({{"state", encode(state)}})); }

void serve_gpu(const nvml::Library& library, const DriverRequest& request, unsigned index, char& healthy) {
  GpuReader reader(library, index, [index](const char* name) {
    send_message(Tree::object({{"gpu", index}, {"call", name}}));
  });
  const auto send = [&](bool done) {
    send_message(
        Tree::object({{"gpu", index}, {"data", encode(reader.gpu(), Defaults::left_out)}, {"done", done}}));
  };
  reader.read_identity();
  send(false);
  reader.read_use();
  if (request.health) {
    reader.read_sensors();
    reader.read_health();
    reader.read_build();
    send(false);
  }
  reader.read_processes();
  if (request.process_utilization) reader.read_process_utilization();
  send(true);
  // One that a device cgroup hides does not keep CUDA from starting.
  const std::optional<DriverFault>& fault = reader.gpu().fault;
  healthy = !fault || fault->is_error(nvml::kNoPermission) || fault->is_error(nvml::kOperatingSystem) ? 1 : 0;
}

// Whether all of them answered.
bool serve_gpus(const nvml::Library& library, const DriverRequest& request, unsigned count) {
  std::vector<char> healthy(count, 1);
  std::vector<std::thread> threads;
  for (unsigned index = 0; index < count; ++index) {
    if (request.only_gpu && index != request.only_gpu) continue;
    if (std::ranges::count(request.left_out, index) > 0) {
      const Gpu unasked{.index = index, .fault = DriverFault{.kind = FaultKind::left_out}};
      send_message(Tree::object({{"gpu", index}, {"data", encode(unasked)}, {"done", true}}));
      healthy[index] = 0;  // cuInit would reach it too
      continue;
    }
    try {
      threads.emplace_back(serve_gpu, std::cref(library), std::cref(request), index,
                           std::ref(healthy[index]));
    } catch (const std::system_error&) {  // a limit on threads or memory
      serve_gpu(library, request, index, healthy[index]);
    }
  }
  for (std::thread& thread : threads) thread.join();
  return std::ranges::count(healthy, 0) == 0;
}

std::string why_control_is_denied(const Host& host) {
  send_message(Tree::object({{"call", "open(/dev/nvidiactl)"}}));
  const Result<UniqueFd> device = host.open_device("/dev/nvidiactl", kNvidiaMajor, kControlMinor);
  return !device && device.error().is_denial() ? device.error().message : "";
}

bool start_nvml(const Host& host, const nvml::Library& library, DriverState& state) {
  const auto refuse = [&](const char* name, unsigned code) {
    state.fault = DriverFault{.kind = FaultKind::error, .call = name, .code = code};
    send_state(state);
    if (code == nvml::kNoPermission || code == nvml::kOperatingSystem || code == nvml::kUnknownError) {
      state.control_denied = why_control_is_denied(host);
    }
    return false;
  };
  if (const unsigned status = call(library.nvmlInit_v2); status != nvml::kSuccess)
    return refuse(library.nvmlInit_v2.name, status);
  std::array<char, nvml::kTextSize> version{};
  if (call(library.nvmlSystemGetDriverVersion, version.data(), nvml::kTextSize - 1) == nvml::kSuccess)
    state.version = version.data();
  if (int cuda = 0; call(library.nvmlSystemGetCudaDriverVersion_v2, &cuda) == nvml::kSuccess)
    state.cuda_version = cuda;
  unsigned count = 0;
  if (const unsigned status = call(library.nvmlDeviceGetCount_v2, &count); status != nvml::kSuccess) {
    return refuse(library.nvmlDeviceGetCount_v2.name, status);
  }
  state.count = std::min(count, kMaxGpus);
  return true;
}

// cuInit creates no context and takes no GPU memory. It fails in ways that NVML cannot see.
Fact<unsigned> start_cuda(const Result<void*>& library) {
  if (!library) return Fact<unsigned>::unreadable(library.error().message);
  const DriverFunction<unsigned(unsigned)> init(*library, "cuInit");
  if (init.pointer == nullptr) return Fact<unsigned>::unreadable("libcuda has no cuInit");
  const unsigned status = call(init, 0U);
  constexpr unsigned kOutOfMemory = 2;
  rlimit address_space{};
  if (status == kOutOfMemory && ::getrlimit(RLIMIT_AS, &address_space) == 0 &&
      address_space.rlim_cur != RLIM_INFINITY) {
    return Fact<unsigned>::unreadable("CUDA cannot start under gpunode's limit on address space (ulimit -v)");
  }
  return status;
}

}  // namespace

void serve_driver_job(const Host& host, const DriverRequest& request) {
  DriverState state;
  send_message(Tree::object({{"call", "dlopen"}}));
  // libcuda first: NVML asks the loader for it by name, and must get the node's, not this image's.
  const Result<void*> cuda = !request.cuda.empty() ? load_library(host, request.cuda) : fail("no libcuda");
  const Result<void*> handle = load_library(host, request.nvml);
  state.not_asked = handle ? "" : handle.error().message;
  send_state(state);
  if (!handle) return;

  const nvml::Library library{.handle = *handle};
  const bool started = start_nvml(host, library, state);
  send_state(state);
  if (!started) return;
  const bool all_answered = serve_gpus(library, request, state.count.value_or(0));
  if (request.start_cuda && all_answered && state.count > 0U) {
    state.cuda_status = start_cuda(cuda);
    send_state(state);
  }
  call(library.nvmlShutdown);
}

}  // namespace gpunode
