#include "driver/nvml_session.h"

#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <thread>

#include "base/debug.h"
#include "base/format.h"
#include "base/worker.h"
#include "host/device_nodes.h"

namespace gpunode {
namespace {

std::string why_control_is_denied(const Host& host) {
  send_event({.call = "open(/dev/nvidiactl)"});
  const Result<UniqueFd> device = host.open_device("/dev/nvidiactl", kNvidiaMajor, kControlMinor);
  return !device && device.error().is_denial() ? device.error().message : "";
}

Fact<unsigned> call_cuda_init(const Result<void*>& library) {
  if (!library) return Fact<unsigned>::unreadable(library.error().message);
  const DriverFunction<unsigned(unsigned)> init(*library, "cuInit");
  if (init.pointer == nullptr) return Fact<unsigned>::unreadable("libcuda has no cuInit");
  const unsigned status = call_driver(std::nullopt, init, 0U);
  constexpr unsigned kOutOfMemory = 2;
  rlimit address_space{};
  if (status == kOutOfMemory && ::getrlimit(RLIMIT_AS, &address_space) == 0 &&
      address_space.rlim_cur != RLIM_INFINITY) {
    return Fact<unsigned>::unreadable("CUDA cannot start under gpunode's limit on address space (ulimit -v)");
  }
  return status;
}

}  // namespace

void send_event(const DriverEvent& event) { send_reply(DriverReply{.driver = event}); }

AnnouncedCall::AnnouncedCall(const char* name, std::optional<unsigned> gpu) : name_(name), gpu_(gpu) {
  send_event({.gpu = gpu, .call = name});
  start_ =
      Clock::now();  // NOLINT(cppcoreguidelines-prefer-member-initializer): the announcement is not timed
}

unsigned AnnouncedCall::returned(unsigned status) const {
  if (is_debugging()) {
    debug(fmt::format("{}{} returned {} in {:.1f} ms", gpu_ ? fmt::format("GPU {}: ", *gpu_) : "", name_,
                      status, milliseconds_since(start_)));
  }
  return status;
}

NvmlSession::NvmlSession(const Host& host, const SessionRequest& request) {
  // Never become an MPS client: this process would wait for another user's job to end, and then cause that
  // user's MPS server to be stopped.
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread reads the environment
  ::setenv("CUDA_MPS_PIPE_DIRECTORY", "/dev/null/no-mps", 1);
  send_event({.call = "dlopen"});
  // libcuda first: NVML asks the loader for it by name, and must get the node's, not this image's.
  if (!request.cuda.empty()) cuda_ = load_library(host, request.cuda);
  const Result<void*> handle = load_library(host, request.nvml);
  state_.not_asked = handle ? "" : handle.error().message;
  if (handle) {
    nvml_ = std::make_unique<const nvml::Library>(nvml::Library{.handle = *handle});
    start_nvml(host);
  }
  send_event({.state = state_});
}

void NvmlSession::start_nvml(const Host& host) {
  const auto succeeds = [&](const auto& function, auto... arguments) {
    const unsigned code = call_driver(std::nullopt, function, arguments...);
    if (code == nvml::kSuccess) return true;
    state_.fault = DriverFault{.call = function.name, .code = code};
    send_event({.state = state_});
    if (code == nvml::kNoPermission || code == nvml::kOperatingSystem || code == nvml::kUnknownError)
      state_.control_denied = why_control_is_denied(host);
    return false;
  };
  if (!succeeds(nvml_->nvmlInit_v2)) return;
  std::array<char, nvml::kTextSize> version{};
  if (call_driver(std::nullopt, nvml_->nvmlSystemGetDriverVersion, version.data(), nvml::kTextSize - 1) ==
      nvml::kSuccess)
    state_.version = version.data();
  if (int cuda = 0;
      call_driver(std::nullopt, nvml_->nvmlSystemGetCudaDriverVersion_v2, &cuda) == nvml::kSuccess)
    state_.cuda_version = cuda;
  if (unsigned count = 0; succeeds(nvml_->nvmlDeviceGetCount_v2, &count))
    state_.count = std::min(count, kMaxGpus);
}

void NvmlSession::for_each_gpu(const std::vector<unsigned>& gpus, const std::function<void(unsigned)>& work) {
  std::vector<std::jthread> threads;
  for (const unsigned gpu : gpus) {
    try {
      threads.emplace_back(work, gpu);
    } catch (const std::system_error&) {  // a limit on threads or memory
      work(gpu);
    }
  }
}

void NvmlSession::start_cuda() {
  state_.cuda_status = call_cuda_init(cuda_);
  send_event({.state = state_});
}

void NvmlSession::shut_down() const { call_driver(std::nullopt, nvml_->nvmlShutdown); }

}  // namespace gpunode
