#include "cli/ps_idle.h"

#include <algorithm>

#include "base/format.h"
#include "cli/terminal.h"
#include "metrics/idle_job.h"

namespace gpunode {
namespace {

constexpr Seconds kTimeForIdleGpus{3};

std::string describe_tenant(const IdleTenant& tenant) {
  if (!tenant.pod_namespace.empty()) return "namespace " + printable(tenant.pod_namespace);
  return tenant.account.empty() ? "jobs of no known account" : "account " + printable(tenant.account);
}

std::string describe_idle_time(const IdleTotal& total) {
  if (total.unwatched == total.devices) return "unknown";
  return (total.unwatched > 0 ? "at least " : "") + format_duration(total.seconds);
}

}  // namespace

IdleView look_for_idle_gpus(const NodeOptions& node, const Snapshot& snapshot) {
  const WorkloadInfo workloads{.checkpoint = snapshot.checkpoint, .live_pods = snapshot.live_pods};
  const IdleRequest request{.devices = list_allotted_devices(find_usage(snapshot), workloads, {})};
  if (!request.has_unused_device()) return {};
  const Clock::time_point deadline =
      Clock::now() + to_duration(std::min(node.timeout().value_or(kTimeForIdleGpus), kTimeForIdleGpus));
  const Result<IdleReply> reply = call_worker<IdleReply>(
      {.job = kIdleJob, .root = node.root, .deadline = [&] { return deadline; }}, request);
  if (!reply) return {.devices = IdleRecord().find_idle(request.devices), .error = reply.error().message};
  return {.devices = reply->idle, .error = reply->slurm_error};
}

Tree idle_to_json(const AllottedDevices& idle) {
  Tree list = Tree::List();
  for (const AllottedDevice& device : idle) {
    Tree allottees = Tree::List();
    for (const Allottee& one : device.allottees) {
      allottees.push(Tree::object({{"namespace", Tree::text_or_null(one.tenant.pod_namespace)},
                                   {"pod", Tree::text_or_null(one.pod)},
                                   {"account", Tree::text_or_null(one.tenant.account)},
                                   {"job", Tree::text_or_null(one.job)},
                                   {"idle_seconds", one.idle_seconds}}));
    }
    list.push(Tree::object({{"gpu", device.gpu},
                            {"gpu_instance", device.instance},
                            {"uuid", device.uuid},
                            {"idle_seconds", device.idle_seconds()},
                            {"allocated_to", allottees}}));
  }
  return list;
}

Tree idle_totals_to_json(const AllottedDevices& idle) {
  Tree list = Tree::List();
  for (const auto& [tenant, total] : total_by_tenant(idle)) {
    list.push(
        Tree::object({{"namespace", Tree::text_or_null(tenant.pod_namespace)},
                      {"account", Tree::text_or_null(tenant.account)},
                      {"gpus", total.devices},
                      {"unwatched_gpus", total.unwatched},
                      {"idle_seconds", total.unwatched < total.devices ? Tree(total.seconds) : Tree()}}));
  }
  return list;
}

std::string render_idle(const AllottedDevices& idle) {
  if (idle.empty()) return {};
  std::vector<Strings> devices = {{"GPU", "IDLE FOR", "ALLOCATED TO"}};
  for (const AllottedDevice& device : idle) {
    const std::string place =
        device.instance ? fmt::format("{}:{}", device.gpu, device.slot) : std::to_string(device.gpu);
    for (const Allottee& one : device.allottees)
      devices.push_back(
          {place, one.idle_seconds ? format_duration(*one.idle_seconds) : "unknown", printable(one.label())});
  }
  std::vector<Strings> totals = {{"TOTAL FOR", "IDLE GPUS", "IDLE TIME"}};
  bool is_watched = true;
  for (const auto& [tenant, total] : total_by_tenant(idle)) {
    totals.push_back({describe_tenant(tenant), std::to_string(total.devices), describe_idle_time(total)});
    is_watched = is_watched && total.unwatched == 0;
  }
  return "\n" + format_table(devices) + "\n" + format_table(totals) +
         (is_watched ? ""
                     : "Idle time is known only while `gpunode metrics --listen` or the agent watches.\n");
}

}  // namespace gpunode
