#include <algorithm>
#include <deque>
#include <thread>

#include "driver/driver_job.h"
#include "driver/gpu_reader.h"

namespace gpunode {
namespace {

// The driver registers a GPU with the fabric each time that it starts it, and tries again after 5 s.
constexpr std::chrono::seconds kFabricRegistrationTimeout{6};
constexpr std::chrono::milliseconds kRegistrationPollPeriod{250};

void send_gpu(const GpuReader& reader, bool done) {
  send_event({.gpu = reader.gpu().index, .data = reader.gpu(), .done = done});
}

void read_gpu(GpuReader& reader, GpuDetail detail) {
  reader.read_identity();
  if (detail == GpuDetail::identity) {
    reader.read_mig();
    return send_gpu(reader, true);
  }
  send_gpu(reader, false);
  reader.read_usage();
  if (detail == GpuDetail::health) {
    reader.read_sensors();
    reader.read_health();
    reader.read_topology();
    send_gpu(reader, false);
  }
  reader.read_processes();
  if (detail == GpuDetail::processes) reader.read_process_utilization();
  send_gpu(reader, true);
}

// A GPU that a device cgroup hides from this process does not keep CUDA from starting.
bool keeps_cuda_from_starting(const GpuReader& reader) {
  const std::optional<DriverFault>& fault = reader.gpu().fault;
  return fault && !fault->is_error(nvml::kNoPermission) && !fault->is_error(nvml::kOperatingSystem);
}

// Without persistence mode, our own start of NVML begins the GPU's fabric registration, so the first reading
// can be too early. This polls until registration completes.
void read_fabric_again(GpuReader& reader, Clock::time_point until) {
  const auto may_register = [&] {
    return reader.gpu().links.has_unready_fabric() &&
           reader.gpu().links.fabric_state != nvml::kFabricCompleted;
  };
  while (may_register() && !reader.gpu().fault) {
    reader.read_fabric();
    if (!may_register()) reader.read_links();
    send_gpu(reader, true);
    if (!may_register() || Clock::now() >= until) return;
    std::this_thread::sleep_for(kRegistrationPollPeriod);
  }
}

}  // namespace

void serve_driver_job(const Host& host, const DriverRequest& request) {
  NvmlSession session(host, request.session);
  if (!session.state().answered()) return;
  const unsigned count = session.state().count.value_or(0);
  const std::vector<unsigned> gpus = request.session.chosen(count);
  std::deque<GpuReader> readers;
  for (unsigned index = 0; index < count; ++index) readers.emplace_back(session.nvml(), index);
  NvmlSession::for_each_gpu(gpus, [&](unsigned gpu) { read_gpu(readers[gpu], request.detail); });

  // cuInit reaches every GPU, also one that was left out.
  if (request.start_cuda && count > 0 && gpus.size() == count &&
      std::ranges::none_of(readers, keeps_cuda_from_starting))
    session.start_cuda();
  if (request.await_fabric || session.state().cuda_starts()) {
    const Clock::time_point until =
        Clock::now() + (request.await_fabric ? kFabricRegistrationTimeout : Clock::duration());
    for (GpuReader& reader : readers) read_fabric_again(reader, until);
  }
  session.shut_down();
}

}  // namespace gpunode
