#include "inject/gpu_list.h"

#include <algorithm>
#include <array>

#include "base/codec.h"
#include "base/stuck_marker.h"
#include "driver/gpu_reader.h"

namespace gpunode {
namespace {

constexpr unsigned kMaxGpus = 64;

template <class Signature, class... Arguments>
bool succeeds(const DriverFunction<Signature>& function, Arguments... arguments) {
  return function.pointer != nullptr && function.pointer(arguments...) == nvml::kSuccess;
}

bool may_have_mig_on(const nvml::Library& library, unsigned index) {
  nvml::Device device = nullptr;
  unsigned current = 0;
  unsigned pending = 0;
  if (library.nvmlDeviceGetMigMode.pointer == nullptr) return false;
  if (!succeeds(library.nvmlDeviceGetHandleByIndex_v2, index, &device)) return true;
  const nvml::Status status = library.nvmlDeviceGetMigMode.pointer(device, &current, &pending);
  return status == nvml::kSuccess ? current != 0 : status != nvml::kNotSupported;
}

// Under the names that Gpu has for them.
Tree describe_gpu(const nvml::Library& library, unsigned index) {
  GpuReader reader(library, index, [](const char* /*call*/) {});
  reader.read_identity();
  const Gpu& gpu = reader.gpu();
  if (gpu.fault || may_have_mig_on(library, index)) {
    reader.read_use();
    return encode(gpu);
  }
  return Tree::object({{"index", index},
                       {"address", gpu.address},
                       {"uuid", gpu.uuid},
                       {"name", gpu.name},
                       {"minor_number", gpu.minor_number},
                       {"brand", gpu.brand},
                       {"compute_capability", gpu.compute_capability}});
}

}  // namespace

void serve_gpu_list_job(const Host& host, const DriverRequest& request) {
  // libcuda first: NVML asks the loader for it by name, and must get the node's.
  std::ignore = load_library(host, request.cuda);
  const Result<void*> handle = load_library(host, request.nvml);
  if (!handle) return;
  const nvml::Library library{.handle = *handle};
  unsigned count = 0;
  if (!succeeds(library.nvmlInit_v2) || !succeeds(library.nvmlDeviceGetCount_v2, &count)) return;
  send_message(Tree::object({{"started", true}}));

  Tree state = Tree::object({{"not_asked", ""}, {"count", count}, {"gpus", Tree::List()}});
  std::array<char, nvml::kTextSize> version{};
  if (succeeds(library.nvmlSystemGetDriverVersion, version.data(), nvml::kTextSize - 1))
    state.append("version", version.data());
  if (int cuda = 0; succeeds(library.nvmlSystemGetCudaDriverVersion_v2, &cuda))
    state.append("cuda_version", cuda);
  for (unsigned index = 0; index < std::min(count, kMaxGpus); ++index)
    state.at("gpus").push(describe_gpu(library, index));
  send_message(state);
  succeeds(library.nvmlShutdown);
}

DriverState list_gpus(const DriverRequest& request, Clock::time_point deadline) {
  DriverState state;
  // NVML's start may take long. After it, most of the time is kept for a second attempt.
  Clock::time_point give_up = deadline;
  const auto take = [&](const Tree& message) {
    if (message.find("started") != nullptr) {
      give_up = Clock::now() + (deadline - Clock::now()) / 4;
    } else if (!decode(message, state)) {
      state = {};
    }
  };
  const Ending ending = run_job({.name = std::string(kGpuListJob),
                                 .request = encode(request),
                                 .deadline = [&] { return give_up; },
                                 .on_message = take,
                                 .keep_environment = false,
                                 .exclusive_key = exclusive_key(kDriverJob, request.root)});
  if (state.answered()) return state;
  if (ending.kind != Ending::Kind::late || give_up != deadline) return query_driver(request, deadline);
  return {.not_asked = "",
          .fault = DriverFault{.kind = FaultKind::hung, .call = "NVML's start", .detail = "by its deadline"}};
}

}  // namespace gpunode
