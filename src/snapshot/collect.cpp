#include "snapshot/collect.h"

#include <algorithm>
#include <mutex>
#include <thread>

#include "base/format.h"
#include "base/worker.h"
#include "driver/driver_job.h"
#include "host/boot.h"
#include "snapshot/fault_memory.h"
#include "snapshot/jobs.h"

namespace gpunode {
namespace {

constexpr Seconds kUsualTimeForFiles{10};
// Shares of that time, or of the timeout, by which each stage must end.
constexpr double kSystemShare = 0.5;
constexpr double kProcShare = 0.8;
// Even after a driver that used up its time, there is this much to find out who holds it.
constexpr Seconds kLeastTimeForUsers{0.3}, kMostKeptForUsers{1};

bool lists_processes(Scope scope) { return scope == Scope::processes || scope == Scope::holders; }

bool can_start_cuda(const Snapshot& snapshot) {
  const DriverFiles& files = *snapshot.driver_files;
  // Otherwise cuInit would load nvidia_uvm, or make its device node.
  const bool uvm_is_ready =
      snapshot.module->uvm_loaded && find_node(*snapshot.module->nodes, "/dev/nvidia-uvm") != nullptr;
  return !files.cuda.empty() && files.cuda_version == files.nvml_version &&
         (uvm_is_ready || snapshot.system->wsl);
}

// A GPU that fails before it gives its address is told by elimination: NVML counts in the order of the bus.
void name_silent_gpus(Snapshot& snapshot) {
  Strings unclaimed;
  for (const PciDevice& device : snapshot.pci->gpus) {
    if (device.driver == "nvidia") unclaimed.push_back(device.address);
  }
  for (const ProcGpu& gpu : snapshot.driver_proc->gpus) {
    if (gpu.excluded) std::erase(unclaimed, gpu.address);
  }
  std::vector<Gpu*> nameless;
  for (Gpu& gpu : snapshot.driver.gpus) {
    if (gpu.address.empty()) nameless.push_back(&gpu);
    std::erase(unclaimed, gpu.address);
  }
  if (nameless.size() != unclaimed.size()) return;
  for (size_t at = 0; at < nameless.size(); ++at) nameless[at]->address = unclaimed[at];
}

// Recovering from these means stopping whatever holds the devices.
bool needs_holders(const Snapshot& snapshot) {
  const DriverState& driver = snapshot.driver;
  const auto is_gsp_trouble = [](const KernelEvent& one) {
    return one.kind == EventKind::gsp_failed || one.code == 119 || one.code == 120;
  };
  const bool mismatch =
      snapshot.driver_files->found() && snapshot.driver_files->version() != snapshot.module->version;
  return snapshot.module->loaded &&
         (mismatch || driver.fault || driver.cuda_fault || driver.cuda_status.value() > 0U ||
          std::ranges::any_of(*snapshot.kernel_log, is_gsp_trouble) ||
          std::ranges::any_of(driver.gpus, [](const Gpu& gpu) { return gpu.fault.has_value(); }));
}

class Collector {
 public:
  explicit Collector(const CollectRequest& request)
      : request_(&request),
        job_{.root = request.root,
             .driver_root = request.driver_root,
             .target = request.target,
             .only_driver = lists_processes(request.scope)} {
    snapshot_.target = request.target;
  }

  Snapshot run() {
    std::jthread allocations;
    if (lists_processes(request_->scope))
      allocations =
          std::jthread([this, job = job_] { run_file_job(kAllocationsJob, job, after(kProcShare)); });
    run_file_job(kSystemJob, job_, after(kSystemShare));
    job_.system = *snapshot_.system;
    job_.services = snapshot_.services;
    job_.module_version = snapshot_.module->version;
    if (request_->scope == Scope::network) {
      read_network();
    } else {
      ask_side_by_side();
    }
    if (allocations.joinable()) allocations.join();
    snapshot_.adopt_saved_events();
    if (request_->policy) snapshot_.policy = *request_->policy;
    merge_events(request_->unsaved_faults, snapshot_.remembered_faults);
    name_silent_gpus(snapshot_);
    return std::move(snapshot_);
  }

 private:
  [[nodiscard]] Clock::time_point after(double share) const {
    return start_ + to_duration(request_->timeout.value_or(kUsualTimeForFiles) * share);
  }

  [[nodiscard]] DriverLimits driver_limits() const {
    DriverLimits limits{.start_silence = request_->silence_of_a_hang,
                        .call_silence = request_->silence_of_a_hang};
    if (request_->timeout)
      limits = DriverLimits::until(std::max(after(kProcShare), after(1) - to_duration(kMostKeptForUsers)));
    limits.on_wait = request_->on_wait;
    return limits;
  }

  // Jobs that run side by side fill different sections.
  void run_file_job(std::string_view name, const JobRequest& job, Clock::time_point deadline) {
    const Ending ending = call_worker(
        {.job = name, .root = request_->root, .deadline = [&] { return deadline; }}, job, snapshot_);
    if (ending.is_finished()) return;
    const std::scoped_lock lock(lost_workers_mutex_);
    snapshot_.lost_workers.push_back({.area = std::string(name), .reason = describe(ending)});
  }

  // It has a worker of its own, since environments are often on a network file system.
  void read_workloads() {
    if (!request_->workloads) return;
    PythonRequest job{.question = *request_->workloads,
                      .is_named = request_->target.is_named(),
                      .is_one_process = request_->target.pid.has_value()};
    if (job.is_named) {
      for (const ExaminedContainer& examined : *snapshot_.containers) {
        if (!examined.view.known()) continue;
        job.pids.push_back(examined.view->process.pid);
        job.recorded.push_back(examined.container.environment);
      }
    }
    const bool was_asked_for = job.is_named || !job.question.python.empty();
    if (job.is_named ? job.pids.empty() : !was_asked_for && !job.question.caller) return;
    // The caller's own files must not keep the node from being judged, or make that slow.
    const Clock::time_point deadline = after(was_asked_for ? 1 : kSystemShare);
    const Ending ending = call_worker(
        {.job = kPythonJob, .root = request_->root, .deadline = [&] { return deadline; }}, job, snapshot_);
    if (ending.is_finished()) return;
    if (!was_asked_for) {
      snapshot_.workloads = Fact<std::vector<Workload>>::unreadable(describe(ending));
      return;
    }
    const std::scoped_lock lock(lost_workers_mutex_);
    snapshot_.lost_workers.push_back({.area = std::string(kPythonJob), .reason = describe(ending)});
  }

  // Adapters that hang say nothing about the GPUs, so this worker is never counted as lost.
  void read_network() {
    if (snapshot_.network.is_absent()) return;
    const System& system = *snapshot_.system;
    NetworkRequest job{.boot = boot_key(system), .since_boot = system.now - system.boot_time};
    job.bus = {.gpus = snapshot_.pci->gpus, .adapters = snapshot_.pci->adapters};
    const Ending ending = call_worker(
        {.job = kNetworkJob, .root = request_->root, .deadline = [&] { return after(1); }}, job, snapshot_);
    if (ending.is_finished()) return;
    snapshot_.port_history = Fact<std::vector<PortHistory>>::unreadable(describe(ending));
    if (!snapshot_.network.known()) snapshot_.network = Fact<Network>::unreadable(describe(ending));
  }

  void ask_side_by_side() {
    const bool everything = request_->scope == Scope::everything;
    const bool start_cuda = everything && can_start_cuda(snapshot_);
    DriverRequest question{
        .session = session_for(*snapshot_.driver_files),
        .detail = lists_processes(request_->scope) ? GpuDetail::processes : GpuDetail::health,
        .start_cuda = start_cuda,
        .await_fabric = everything && !start_cuda};
    question.session.skip = request_->left_out;
    DriverState driver{.not_asked = why_not_ask_driver(snapshot_)};
    const bool read_proc = snapshot_.module->loaded && !lists_processes(request_->scope);
    if (snapshot_.module.known() && !snapshot_.module->loaded)
      snapshot_.driver_proc = Fact<DriverProc>::absent();
    const DriverLimits limits = driver_limits();
    std::vector<std::jthread> beside;
    if (everything) {
      beside.emplace_back([this] {
        run_file_job(kRuntimesJob, job_, after(1));
        if (request_->target.is_named()) read_workloads();
      });
      beside.emplace_back([this] { run_file_job(kSavedLogJob, job_, after(1)); });
      if (!snapshot_.network.is_absent()) beside.emplace_back([this] { read_network(); });
      if (request_->workloads && !request_->target.is_named())
        beside.emplace_back([this] { read_workloads(); });
    }
    // It calls into the driver, and waits with NVML while that starts the GPUs.
    if (read_proc)
      beside.emplace_back([&] {
        run_file_job(kProcJob, job_, limits.waits_until_end ? limits.end : start_ + limits.start_silence);
      });
    if (driver.not_asked.empty()) driver = query_driver(request_->root, question, limits);
    if (!question.start_cuda) driver.cuda_status = Fact<unsigned>::absent();
    snapshot_.driver = std::move(driver);
    if (request_->scope != Scope::gpus) find_users();
  }

  void find_users() {
    JobRequest job = job_;
    const bool for_ps = lists_processes(request_->scope);
    if (nvml_pids_are_visible(snapshot_)) {
      for (const Gpu& gpu : snapshot_.driver.gpus) {
        for (const GpuProcess& process : *gpu.processes) job.pids.push_back(process.pid);
      }
      std::ranges::sort(job.pids);
      job.pids.erase(std::ranges::unique(job.pids).begin(), job.pids.end());
    }
    // Outside the host's PID namespace NVML's list is not to be relied on, and open devices fill in.
    const bool list_is_partial = snapshot_.system->host_pid_namespace == false;
    job.holders = request_->scope == Scope::holders || (for_ps ? list_is_partial : needs_holders(snapshot_));

    if (!job.holders) snapshot_.holders = Fact<Holders>::absent();
    if (job.pids.empty() && !job.holders) {
      snapshot_.users = std::vector<GpuUser>();
      return;
    }
    const Seconds least = request_->timeout ? kLeastTimeForUsers : kUsualTimeForFiles;
    run_file_job(kUsersJob, job, std::max(after(1), Clock::now() + to_duration(least)));
  }

  const CollectRequest* request_;
  Clock::time_point start_ = Clock::now();
  JobRequest job_;
  Snapshot snapshot_;
  std::mutex lost_workers_mutex_;
};

}  // namespace

std::string why_not_ask_driver(const Snapshot& snapshot) {
  const DriverFiles& files = *snapshot.driver_files;
  const KernelModule& module = *snapshot.module;
  if (!snapshot.module.known() || !snapshot.driver_files.known())
    return "the driver's files could not be examined";
  if (snapshot.system->foreign_root)
    return "the root belongs to another container, and its libraries are never loaded";
  // NVML's start would load the module, and looking must change nothing.
  if (!module.loaded && !snapshot.system->wsl && !files.needs_no_module)
    return "the nvidia kernel module is not loaded";
  if (files.nvml.empty()) return fmt::format("{} was not found in {}", kNvmlSoname, join(files.searched));
  if (!module.version.empty() && !files.nvml_version.empty() && module.version != files.nvml_version) {
    return fmt::format("{} does not fit the loaded module, {}", files.nvml, module.version);
  }
  return {};
}

Clock::duration CollectRequest::longest_time() const {
  return timeout ? to_duration(*timeout)
                 : kSilencesInAll * silence_of_a_hang + to_duration(2 * kUsualTimeForFiles);
}

Snapshot collect(const CollectRequest& request) { return Collector(request).run(); }

}  // namespace gpunode
