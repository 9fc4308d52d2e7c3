#include "metrics/workload_job.h"

#include <algorithm>

#include "base/path.h"
#include "base/worker.h"
#include "snapshot/jobs.h"

namespace gpunode {
namespace {

constexpr size_t kMostJobsOfAGpu = 64;
constexpr size_t kLongestJobId = 128;

Strings jobs_in(std::string_view text) {
  Strings jobs;
  for (const std::string_view line : lines(text)) {
    const std::string_view job = trim(line);
    if (!job.empty() && !job.starts_with('#') && jobs.size() < kMostJobsOfAGpu)
      add_once(jobs, shorten(job, kLongestJobId));
  }
  return jobs;
}

Result<JobFiles> read_job_files(const Host& node, const std::string& directory) {
  // In a pod, the directory is either under the node's root or has a mount of its own.
  const Result<Host> host = node.exists(directory) ? node.enter(directory) : Host::open(directory);
  if (!host) return fail(host.error());
  const Result<Strings> names = host->list("/");
  if (!names) return fail(names.error());
  JobFiles files;
  for (const std::string& name : *names) {
    if (to_unsigned(cut(name, ".").first))
      files[name] = jobs_in(host->read_text(join_path("/", name)).value_or(""));
  }
  return files;
}

void send_users(const Host& host, const WorkloadRequest& request, bool live_pods) {
  JobRequest job;
  if (!request.pids.empty()) {
    job.system = read_system(host);
    if (nvml_pids_are_visible({.system = job.system, .driver = {.version = request.driver_version}}))
      job.pids = request.pids;
  }
  if (!job.pids.empty()) serve_users_job(host, job);
  if (live_pods) serve_allocations_job(host, job);
}

}  // namespace

void serve_workload_job(const Host& host, const WorkloadRequest& request) {
  send_section("xid_log", Fact(read_xid_log(host, request.first_record)));
  auto pods = Fact<std::vector<PodDevices>>::absent();
  if (request.pods)
    pods = list_pod_resources(host, request.kubelet_socket,
                              Clock::now() + std::chrono::milliseconds(request.kubelet_ms));
  send_section("pod_resources", pods);
  const bool has_claims =
      std::ranges::any_of(*pods, [](const PodDevices& one) { return !one.claim.empty(); });
  send_users(host, request, request.pods && (request.pod_uids || has_claims || !pods.known()));
  // This comes last, since the directory may be on a network mount that hangs.
  send_section("jobs", request.job_directory.empty() ? Fact<JobFiles>::absent()
                                                     : read_job_files(host, request.job_directory));
}

}  // namespace gpunode
