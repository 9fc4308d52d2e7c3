#include "metrics/sampling_job.h"

#include <algorithm>
#include <thread>

#include "base/codec.h"
#include "base/format.h"
#include "metrics/device_choice.h"
#include "metrics/gpu_meter.h"

namespace gpunode {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kLongestEventWait{60'000};
constexpr milliseconds kDriverCheckPeriod{5000};

void send_about(unsigned gpu, std::string key, Tree value) {
  send_message(Tree::object({{"gpu", gpu}, {std::move(key), std::move(value)}}));
}

template <class Signature, class... Arguments>
Result<void> call(const DriverFunction<Signature>& function, Arguments... arguments) {
  send_message(Tree::object({{"call", function.name}}));
  const nvml::Status status =
      function.pointer != nullptr ? function.pointer(arguments...) : nvml::kFunctionNotFound;
  if (status == nvml::kSuccess) return {};
  return fail(describe(DriverFault{.kind = FaultKind::error, .call = function.name, .code = status}));
}

// Null if this GPU, or this user, gets no events.
nvml::EventSet listen_for_xids(GpuReader& reader) {
  const nvml::Library& nvml = reader.library();
  const auto events = reader.get<nvml::EventSet>(nvml.nvmlEventSetCreate);
  const bool listens =
      events && nvml.nvmlEventSetWait_v2.pointer != nullptr &&
      reader.call(nvml.nvmlDeviceRegisterEvents, reader.device(), nvml::kEventXid, *events) == nvml::kSuccess;
  return listens ? *events : nullptr;
}

void relay_xids(const nvml::Library& nvml, unsigned gpu, nvml::EventSet events, Clock::time_point until) {
  while (events != nullptr && Clock::now() < until) {
    const milliseconds wait =
        std::clamp(std::chrono::ceil<milliseconds>(until - Clock::now()), milliseconds(1), kLongestEventWait);
    nvml::Event event{};
    const nvml::Status status =
        nvml.nvmlEventSetWait_v2.pointer(events, &event, static_cast<unsigned>(wait.count()));
    if (status != nvml::kSuccess && status != nvml::kTimeout) break;  // the next reading tells why
    if (status == nvml::kSuccess && event.type == nvml::kEventXid) send_about(gpu, "xid", event.data);
  }
  std::this_thread::sleep_until(until);
}

void sample_gpu(const nvml::Library& nvml, const SamplingRequest& request, GpuMeter meter, unsigned gpu) {
  const Clock::time_point start = Clock::now();
  nvml::EventSet events = nullptr;
  for (bool first = true;; first = false) {
    GpuReader reader(nvml, gpu, [gpu](const char* name) { send_about(gpu, "call", name); });
    reader.read_identity();
    if (first) send_about(gpu, "identity", encode(reader.gpu()));
    if (first && request.interval_ms) events = listen_for_xids(reader);
    GpuReading reading = meter.read(reader);
    reading.hears_xids = events != nullptr;
    send_about(gpu, "reading", encode(reading));
    if (!request.interval_ms) return;
    const milliseconds interval(*request.interval_ms);
    relay_xids(nvml, gpu, events, start + ((Clock::now() - start) / interval + 1) * interval);
  }
}

// Changes when the driver is upgraded, removed or reloaded in another version.
std::string driver_stamp(const Host& host, const std::string& library) {
  const FileInfo file = host.stat(library).value_or(FileInfo());
  return fmt::format("{} {} {} {}", file.file_system, file.inode, file.modified,
                     host.value("/sys/module/nvidia/version"));
}

// While this process lives, the old module cannot be unloaded.
[[noreturn]] void finish_when_driver_changes(const Host& host, const SamplingRequest& request,
                                             const std::string& stamp) {
  const milliseconds period = std::min(kDriverCheckPeriod, milliseconds(request.interval_ms.value_or(0)));
  while (driver_stamp(host, request.nvml) == stamp) std::this_thread::sleep_for(period);
  finish_work();
}

Result<void> sample(const Host& host, const SamplingRequest& request) {
  const std::string stamp = driver_stamp(host, request.nvml);
  send_message(Tree::object({{"call", "dlopen"}}));
  // NVML asks the loader for libcuda by name, and must get the node's.
  if (!request.cuda.empty()) std::ignore = load_library(host, request.cuda);
  const Result<void*> handle = load_library(host, request.nvml);
  if (!handle) return fail(handle.error());
  const nvml::Library nvml{.handle = *handle};
  unsigned count = 0;
  if (Result<void> started =
          call(nvml.nvmlInit_v2).and_then([&] { return call(nvml.nvmlDeviceGetCount_v2, &count); });
      !started)
    return started;
  if (count == 0) return fail("NVML sees no GPU");
  count = std::min(count, kMostSampledGpus);
  send_message(Tree::object({{"count", count}}));

  Fields fields;
  for (const std::string& name : request.field_names) {
    if (const Field* field = find_field(name)) fields.push_back(field);
  }
  const std::vector<unsigned> gpus = request.chosen(count);
  std::vector<std::jthread> threads;
  threads.reserve(gpus.size());
  for (const unsigned gpu : gpus)
    threads.emplace_back(sample_gpu, std::cref(nvml), std::cref(request),
                         GpuMeter(fields, gpus, request.process_utilization), gpu);
  if (request.interval_ms && !gpus.empty()) finish_when_driver_changes(host, request, stamp);
  threads.clear();
  std::ignore = call(nvml.nvmlShutdown);
  return {};
}

}  // namespace

std::vector<unsigned> SamplingRequest::chosen(unsigned count) const {
  std::vector<unsigned> gpus;
  for (unsigned gpu = 0; gpu < count; ++gpu) {
    if ((only.empty() || std::ranges::count(only, gpu) > 0) && std::ranges::count(skip, gpu) == 0)
      gpus.push_back(gpu);
  }
  return gpus;
}

void serve_sampling_job(const Host& host, const SamplingRequest& request) {
  const Result<void> sampled = sample(host, request);
  if (!sampled) send_message(Tree::object({{"problem", sampled.error().message}}));
}

}  // namespace gpunode
