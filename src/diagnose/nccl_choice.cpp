#include <algorithm>
#include <tuple>

#include "base/format.h"
#include "diagnose/network.h"

namespace gpunode {
namespace {

Strings choose_interfaces(const JobNetwork& job) {
  const std::string named = job.setting("NCCL_SOCKET_IFNAME");
  const Strings lists =
      named.size() > 1 ? Strings{named} : Strings{"ib", "^docker,lo,virbr", "docker", "lo", "virbr"};
  Strings chosen;
  for (const std::string& list : lists) {
    for (const std::string& name : job.interfaces.value_or(Strings())) {
      if (nccl_list_takes(list, name)) chosen.push_back(name);
    }
    if (!chosen.empty()) break;
  }
  return chosen;
}

bool can_open(const JobNetwork& job, const RdmaAdapter& adapter) {
  if (adapter.verbs_device.empty()) return job.verbs_devices.size() > job.denied_verbs_devices.size();
  return has(job.verbs_devices, adapter.verbs_device) && !has(job.denied_verbs_devices, adapter.verbs_device);
}

Strings libraries_lacking(const JobNetwork& job, const RdmaAdapter& adapter) {
  Strings needed = {"libibverbs.so.1"};
  if (adapter.pci.driver == "mlx5_core") needed.emplace_back("libmlx5.so.1");
  if (is_efa(adapter.pci)) needed.emplace_back("libefa.so.1");
  // NCCL's own transport ignores EFA. A plugin that is named can have any file name.
  if (is_efa(adapter.pci) && job.setting("NCCL_NET_PLUGIN").empty()) needed.emplace_back("libnccl-net.so");
  std::erase_if(needed, [&](const std::string& name) { return !has(job.missing_libraries, name); });
  return needed;
}

// Fills in the ports, and gives what stands in the way, with the reason in words.
std::pair<Obstacle, std::string> choose_ports(const Node& node, const JobNetwork& job, NcclChoice& choice) {
  bool any_is_active = false;
  for (const PlacedPort& port : node.ports()) {
    any_is_active |= port.link.is_active();
    if (port.link.is_active() && can_open(job, adapter_of(node, port))) choice.open.push_back(&port);
  }
  const auto is_of_efa = [](const PlacedPort* port) { return port->link.link_layer == LinkLayer::efa; };
  const bool by_efa = std::ranges::any_of(choice.open, is_of_efa);
  const auto with_value = [&](const std::string& name) {
    return fmt::format("{}={}", name, job.setting(name));
  };
  if (!any_is_active) return {Obstacle::no_port, "no RDMA port is active"};
  if (lower(job.setting("NCCL_NET")) == "socket") return {Obstacle::disabled, with_value("NCCL_NET")};
  if (by_efa && job.setting("NCCL_NET_PLUGIN") == "none")
    return {Obstacle::disabled, with_value("NCCL_NET_PLUGIN")};
  if (!by_efa && to_integer(job.setting("NCCL_IB_DISABLE")).value_or(0) != 0)
    return {Obstacle::disabled, with_value("NCCL_IB_DISABLE")};
  if (choice.open.empty()) {
    return {Obstacle::no_device, job.denied_verbs_devices.empty()
                                     ? "it has no device of an active port in /dev/infiniband"
                                     : "its cgroup forbids the devices in /dev/infiniband"};
  }
  Strings lacking;
  for (const PlacedPort* port : choice.open) {
    if (by_efa ? !is_of_efa(port)
               : !nccl_list_takes(job.setting("NCCL_IB_HCA"), port->adapter, port->link.number))
      continue;
    const Strings own = libraries_lacking(job, adapter_of(node, *port));
    if (own.empty()) choice.chosen.push_back(port);
    if (!own.empty()) lacking = own;
  }
  if (!choice.chosen.empty()) return {Obstacle::none, ""};
  if (!lacking.empty()) return {Obstacle::no_library, "the loader finds no " + join(lacking, " and no ")};
  return {Obstacle::no_match, with_value("NCCL_IB_HCA") + " matches no active port"};
}

}  // namespace

// "[^][=]name[:port],…". Without "=", each name is a prefix.
bool nccl_list_takes(std::string_view list, std::string_view name, std::optional<int64_t> port) {
  const bool excludes = list.starts_with('^');
  if (excludes) list.remove_prefix(1);
  const bool is_exact = list.starts_with('=');
  if (is_exact) list.remove_prefix(1);
  const Views entries = words(list, ",");
  const auto matches = [&](std::string_view entry) {
    const auto [start, rest] = cut(entry, ":");
    const std::optional<int64_t> number = to_integer(cut(rest, ":").first);
    return !start.empty() && (is_exact ? name == start : name.starts_with(start)) &&
           (!number || !port || number == port);
  };
  return (entries.empty() || std::ranges::any_of(entries, matches)) != excludes;
}

NcclChoice choose_as_nccl(const Node& node, const JobNetwork& job) {
  NcclChoice choice{.answer = {.interfaces = choose_interfaces(job)}};
  NcclAnswer& answer = choice.answer;
  const std::string net = lower(job.setting("NCCL_NET"));
  const bool insists = net.starts_with("ib") || net == "ofi" || contains(net, "libfabric");
  if (!net.empty() && net != "socket" && !insists) {
    answer.transport = Transport::plugin;
    answer.reason = "NCCL_NET=" + job.setting("NCCL_NET");
    return choice;
  }
  std::tie(choice.obstacle, answer.reason) = choose_ports(node, job, choice);
  if (choice.obstacle != Obstacle::none) answer.transport = insists ? Transport::none : Transport::tcp;
  for (const PlacedPort* port : choice.chosen) answer.ports.push_back(port->name());
  if (job.interfaces && answer.interfaces.empty()) {
    answer.transport = Transport::none;
    if (answer.reason.empty()) answer.reason = "NCCL_SOCKET_IFNAME matches no interface";
  }
  return choice;
}

}  // namespace gpunode
