#include "snapshot/collect.h"
#include "snapshot/fault_memory.h"
#include "snapshot/job_network.h"
#include "snapshot/jobs.h"

namespace gpunode {

Policy read_site_policy(const Host& host) {
  const Result<std::string> bytes = host.read(kPolicyPath, kLargestPolicy);
  if (!bytes && bytes.error().is_absence()) return {};
  const Result<Policy> policy =
      bytes.and_then([](const std::string& text) { return parse_policy(text, std::string(kPolicyPath)); });
  return policy ? *policy : Policy{.error = policy.error().message};
}

void serve_system_job(const Host& host, const JobRequest& request) {
  // /proc and /sys first: a dead disk or network mount then costs only what follows.
  const System system = read_system(host);
  send_section(&Snapshot::system, system);
  if (!request.only_driver) {
    const Fact pci(read_pci(host));
    send_section(&Snapshot::pci, pci);
    // These two start as absent. "Not collected" has the network's worker started.
    if (!pci->adapters.empty() || has_rdma_devices(host)) {
      send_section(&Snapshot::network, Fact<Network>());
      send_section(&Snapshot::port_history, Fact<std::vector<PortHistory>>());
    } else {
      // An empty list tells a node without adapters from a capture that did not look for any.
      send_section(&Snapshot::port_history, std::vector<PortHistory>());
    }
    send_section(&Snapshot::kernel_log, Fact(read_kernel_log(host)));
    send_section(&Snapshot::services, Fact(find_services(host)));
    const FaultMemory memory = recall_faults(host);
    send_section(&Snapshot::remembered_faults, memory.events);
    send_section(&Snapshot::cured_faults, memory.cured);
  }
  const KernelModule module =
      request.only_driver ? read_loaded_module(host) : read_kernel_module(host, system.kernel);
  send_section(&Snapshot::module, module);
  send_section(&Snapshot::driver_files, find_driver(host, module.version, request.driver_root));
  if (request.only_driver) return;
  send_section(&Snapshot::policy, read_site_policy(host));
  send_section(&Snapshot::incidents, Fact(read_incidents(host)));
  send_section(&Snapshot::mig_record, Fact(read_mig_record(host)));
}

void serve_saved_log_job(const Host& host, const JobRequest& request) {
  send_section(&Snapshot::saved_log, read_saved_log(host, request.root, request.system));
}

void serve_proc_job(const Host& host, const JobRequest& /*request*/) {
  Fact proc(read_driver_proc(host));
  send_section(&Snapshot::driver_proc, proc);
  if (DriverProc* known = proc.if_known()) {
    for (ProcGpu& gpu : known->gpus) {
      gpu = read_proc_gpu(host, gpu.address);
      send_section(&Snapshot::driver_proc, proc);
    }
  }
}

}  // namespace gpunode
