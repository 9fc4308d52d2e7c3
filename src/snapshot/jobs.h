#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/worker.h"
#include "snapshot/snapshot.h"

// The workers that read files. Each sends sections of a Snapshot as soon as it has them.
namespace gpunode {

struct JobRequest {
  std::string root, driver_root;
  Target target;
  bool only_driver = false;  // system job: read only what calling NVML needs
  System system;             // runtimes and users jobs: what the system job found
  Fact<Services> services;
  std::string module_version;
  std::vector<int> pids;  // users job: the PIDs that NVML listed
  bool holders = false;
  GPUNODE_FIELDS(root, driver_root, target, only_driver, system, services, module_version, pids, holders)
};

struct PythonRequest {
  WorkloadQuestion question;
  std::vector<int> pids;              // of the target's views
  std::vector<Environment> recorded;  // for each of those, the variables that its engine recorded
  bool is_named = false, is_one_process = false;
  GPUNODE_FIELDS(question, pids, recorded, is_named, is_one_process)
};

struct NetworkRequest {
  std::string boot;  // its key
  int64_t since_boot = 0;
  PciBus bus;
  GPUNODE_FIELDS(boot, since_boot, bus)
};

constexpr std::string_view kSystemJob = "system";
constexpr std::string_view kProcJob = "procfs";
constexpr std::string_view kSavedLogJob = "kernel-log";
constexpr std::string_view kRuntimesJob = "runtimes";
constexpr std::string_view kAllocationsJob = "allocations";
constexpr std::string_view kUsersJob = "users";
constexpr std::string_view kPythonJob = "python";
constexpr std::string_view kNetworkJob = "network";

// Sends one section, such as &Snapshot::pci, to the parent.
template <class Section>
void send_section(Section Snapshot::*member, const std::type_identity_t<Section>& value) {
  static const Snapshot layout;
  send_section(field_name(layout, &(layout.*member)), value);
}

void serve_system_job(const Host& host, const JobRequest& request);
void serve_proc_job(const Host& host, const JobRequest& request);
void serve_saved_log_job(const Host& host, const JobRequest& request);
void serve_runtimes_job(const Host& host, const JobRequest& request);
void serve_allocations_job(const Host& host, const JobRequest& request);
void serve_users_job(const Host& host, const JobRequest& request);
void serve_python_job(const Host& host, const PythonRequest& request);
void serve_network_job(const Host& host, const NetworkRequest& request);

}  // namespace gpunode
