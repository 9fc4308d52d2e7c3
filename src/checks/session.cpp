#include "checks/session.h"

#include <algorithm>
#include <cstdlib>
#include <tuple>

#include "base/format.h"
#include "base/path.h"
#include "base/worker.h"
#include "driver/discovery.h"

namespace gpunode {
namespace {

// NOLINTBEGIN(concurrency-mt-unsafe): no library has started a thread yet
void set_variable(std::string_view assignment) {
  const auto [name, value] = cut(assignment, "=");
  ::setenv(std::string(name).c_str(), std::string(value).c_str(), 1);
}
// NOLINTEND(concurrency-mt-unsafe)

void prepare_environment(const WorkOrder& order, const Strings& uuids) {
  set_variable("CUDA_VISIBLE_DEVICES=" + join(uuids, ","));
  set_variable("CUDA_CACHE_DISABLE=1");
  set_variable("NCCL_RAS_ENABLE=0");
  const bool leaves_node = !order.steps.empty() && order.steps.front().test == kNetworkTest;
  if (!leaves_node) set_variable("NCCL_MNNVL_ENABLE=0");
  for (const std::string& setting : order.nccl_settings) {
    // A job's own: one would take its rendezvous port, and with the other the calls return before they are
    // done.
    if (!setting.starts_with("NCCL_COMM_ID=") && !setting.starts_with("NCCL_COMM_BLOCKING="))
      set_variable(setting);
  }
  if (leaves_node) return;
  // With both off, the operator means the traffic to pass through the node's network cards.
  if (has(order.nccl_settings, "NCCL_P2P_DISABLE=1") && has(order.nccl_settings, "NCCL_SHM_DISABLE=1"))
    return;
  for (const char* setting :
       {"NCCL_SOCKET_IFNAME=lo", "NCCL_NET=Socket", "NCCL_IB_DISABLE=1", "NCCL_NET_PLUGIN=none"})
    set_variable(setting);
}

// libcuda asks the loader for these by name, which finds them in few layouts unless they are loaded already.
// Which of them a driver has and needs depends on its version; a missing one shows when PTX is compiled.
void load_compilers(const Host& host, const std::string& cuda) {
  const std::string real = host.resolve(cuda).value_or(cuda);
  const std::string version = version_in_file_name(real);
  for (const char* name : {"gpucomp", "nvvm", "ptxjitcompiler"}) {
    const std::string stem = join_path(parent_of(real), fmt::format("libnvidia-{}.so.", name));
    std::ignore = load_library(host, stem + (version.empty() ? "1" : version));
  }
}

// The driver reads its variables as it loads.
Strings show_only_tested_gpus(const WorkOrder& order) {
  Strings uuids;
  for (const Step& step : order.steps) {
    for (const TestedGpu& gpu : step.gpus) add_once(uuids, gpu.uuid);
  }
  prepare_environment(order, uuids);
  return uuids;
}

GpuTest& test_of(const Step& step) {
  if (step.part == "device") return test_device_bandwidth;
  if (step.part == "host") return test_host_bandwidth;
  if (step.part == "peer") return test_peer_bandwidth;
  if (step.test == "memory") return test_memory;
  if (step.test == "compute") return test_compute;
  if (step.test == kBurnInTest) return test_burn_in;
  return step.test == "nccl" ? test_nccl : test_cuda;
}

}  // namespace

Session::Session(const Host& host, WorkOrder order)
    : order_(std::move(order)),
      host_(&host),
      uuids_(show_only_tested_gpus(order_)),
      driver_(host, order_.session) {
  if (order_.session.cuda.empty())
    give_up(CheckStatus::unknown, fmt::format("{} was not found", kCudaSoname));
  const Result<void*>& handle = driver_.cuda_library();
  if (!handle) give_up(CheckStatus::unknown, handle.error().message);
  if (const DriverState& state = driver_.state(); !state.answered())
    give_up(CheckStatus::unknown, state.fault ? describe(*state.fault) : state.not_asked);
  load_compilers(host, order_.session.cuda);

  cuda_ = std::make_unique<cuda::Library>(cuda::Library{.handle = *handle});
  const cuda::Library& api = *cuda_;
  require(api.cuInit);
  expect_success(api.cuInit.name, call_driver(std::nullopt, api.cuInit, 0U));
  int count = 0;
  expect_success(api.cuDeviceGetCount.name, require(api.cuDeviceGetCount)(&count));
  require(api.cuLaunchKernel);
  if (static_cast<size_t>(count) != uuids_.size())
    give_up(CheckStatus::unknown, fmt::format("CUDA sees {} of {}", count, count_of(uuids_.size(), "GPU")));
}

Card& Session::card(const TestedGpu& gpu) {
  const auto ordinal = static_cast<int>(std::ranges::find(uuids_, gpu.uuid) - uuids_.begin());
  const auto found = std::ranges::find(cards_, ordinal, &Card::ordinal);
  return found != cards_.end() ? *found : cards_.emplace_back(*cuda_, ordinal, gpu.index);
}

Sensors Session::sensors(const TestedGpu& gpu) { return {driver_.nvml(), gpu.index}; }

void Session::close() {
  for (Card& card : cards_) card.close();
}

void serve_steps(const Host& host, const WorkOrder& order) {
  Session session(host, order);
  for (const Step& step : order.steps) send_reply(CheckReply{.outcome = test_of(step)(session, step.gpus)});
  session.close();
}

}  // namespace gpunode
