#include "snapshot/jobs.h"

namespace gpunode {

void serve_system_job(const Host& host, const JobRequest& request) {
  // /proc and /sys first: a dead disk or network mount then costs only what follows.
  const System system = read_system(host);
  send_section("system", system);
  if (!request.only_driver) {
    send_section("pci", Fact(read_pci(host)));
    send_section("kernel_log", Fact(read_kernel_log(host)));
    send_section("services", Fact(find_services(host)));
  }
  const KernelModule module =
      request.only_driver ? read_loaded_module(host) : read_kernel_module(host, system.kernel);
  send_section("module", module);
  send_section("driver_files", find_driver(host, module.version, request.driver_root));
}

void serve_saved_log_job(const Host& host, const JobRequest& request) {
  send_section("saved_log", read_saved_log(host, request.root, request.system));
}

void serve_proc_job(const Host& host, const JobRequest& /*request*/) {
  Fact proc(read_driver_proc(host));
  send_section("driver_proc", proc);
  if (DriverProc* known = proc.if_known()) {
    for (ProcGpu& gpu : known->gpus) {
      gpu = read_proc_gpu(host, gpu.address);
      send_section("driver_proc", proc);
    }
  }
}

}  // namespace gpunode
