#include "metrics/sampling_job.h"

#include <algorithm>
#include <climits>
#include <thread>

#include "base/format.h"
#include "base/worker.h"
#include "metrics/gpu_meter.h"

namespace gpunode {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kLongestEventWait{60'000};
constexpr milliseconds kDriverCheckPeriod{5000};
// What NVML reports for an Xid that it cannot name.
constexpr nvml::Wide kUnknownXid = 999;

// Returns null if events are not available for this GPU or this user.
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
    if (status != nvml::kSuccess && status != nvml::kTimeout) break;  // the next reading shows why
    if (status == nvml::kSuccess && event.type == nvml::kEventXid && event.data != kUnknownXid)
      send_reply(SamplingReply{.gpu = gpu, .xid = static_cast<int>(event.data & INT_MAX)});
  }
  std::this_thread::sleep_until(until);
}

void sample_gpu(const nvml::Library& nvml, const SamplingRequest& request, GpuMeter meter, unsigned gpu) {
  const Clock::time_point start = Clock::now();
  nvml::EventSet events = nullptr;
  for (bool first = true;; first = false) {
    GpuReader reader(nvml, gpu);
    reader.read_identity();
    if (first) send_event({.gpu = gpu, .data = reader.gpu()});
    if (first && request.interval_ms) events = listen_for_xids(reader);
    SamplingReply reply{
        .driver = DriverEvent{.gpu = gpu, .done = true}, .gpu = gpu, .reading = meter.read(reader)};
    reply.reading->receives_xid_events = events != nullptr;
    if (!request.interval_ms) return send_reply(reply);
    const milliseconds interval(*request.interval_ms);
    const Clock::time_point next = start + ((Clock::now() - start) / interval + 1) * interval;
    reply.driver->again_ms = std::chrono::ceil<milliseconds>(next - Clock::now()).count();
    send_reply(reply);
    relay_xids(nvml, gpu, events, next);
  }
}

// Changes when the driver is upgraded, removed or reloaded in another version.
std::string driver_stamp(const Host& host, const std::string& library) {
  const FileInfo file = host.stat(library).value_or(FileInfo());
  return fmt::format("{} {} {} {}", file.file_system, file.inode, file.modified,
                     host.value("/sys/module/nvidia/version"));
}

// Ends the worker when the driver changes, since the old module cannot be unloaded while this process runs.
[[noreturn]] void finish_when_driver_changes(const Host& host, const SamplingRequest& request,
                                             const std::string& stamp) {
  const milliseconds period = std::min(kDriverCheckPeriod, milliseconds(request.interval_ms.value_or(0)));
  while (driver_stamp(host, request.session.nvml) == stamp) std::this_thread::sleep_for(period);
  finish_work();
}

}  // namespace

void serve_sampling_job(const Host& host, const SamplingRequest& request) {
  const std::string stamp = driver_stamp(host, request.session.nvml);
  const NvmlSession session(host, request.session);
  if (!session.state().answered()) return;
  Fields fields;
  for (const std::string& name : request.field_names) {
    if (const Field* field = find_field(name)) fields.push_back(field);
  }
  const std::vector<unsigned> gpus = request.session.chosen(session.state().count.value_or(0));
  std::vector<std::jthread> threads;
  threads.reserve(gpus.size());
  for (const unsigned gpu : gpus)
    threads.emplace_back(sample_gpu, std::cref(session.nvml()), std::cref(request),
                         GpuMeter(fields, gpus, request.process_utilization), gpu);
  if (request.interval_ms && !gpus.empty()) finish_when_driver_changes(host, request, stamp);
  threads.clear();
  session.shut_down();
}

}  // namespace gpunode
