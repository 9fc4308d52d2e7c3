#include <algorithm>
#include <iterator>
#include <set>

#include "base/format.h"
#include "diagnose/network.h"
#include "diagnose/program.h"

// What NCCL will make of the network, from where one job stands.
namespace gpunode {
namespace {

bool is_local_interface(const std::string& name) {
  return name == "lo" ||
         std::ranges::any_of(words("docker br- veth virbr cni flannel cali cilium lxc podman nodelocal"),
                             [&](std::string_view start) { return name.starts_with(start); });
}

bool has_two_link_layers(const PortList& ports) {
  std::set<LinkLayer> layers;
  for (const PlacedPort* port : ports) layers.insert(port->link.link_layer);
  return layers.contains(LinkLayer::infiniband) && layers.contains(LinkLayer::roce);
}

PortList with_role(PortList ports, PortRole role) {
  std::erase_if(ports, [&](const PlacedPort* port) { return port->role != role; });
  return ports;
}

std::string names_of_ports(const PortList& ports) {
  Strings names;
  for (const PlacedPort* port : ports) names.push_back(port->name());
  return join_some(names, 8);
}

// The value of NCCL_IB_HCA that takes the compute ports of the commonest link layer, and no others.
std::string exact_port_list(const PortList& open) {
  const PortList compute = with_role(open, PortRole::compute);
  Strings best;
  for (const LinkLayer layer : {LinkLayer::infiniband, LinkLayer::roce}) {
    Strings names;
    for (const PlacedPort* port : compute.empty() ? open : compute) {
      if (port->link.link_layer == layer) names.push_back(port->name());
    }
    if (names.size() > best.size()) best = names;
  }
  return best.empty() ? "" : "=" + join(best, ",");
}

class JobJudge {
 public:
  JobJudge(const Node& node, const GpuProgram& program, const JobNetwork& job, Findings& out)
      : node_(&node), program_(&program), job_(&job), out_(&out), choice_(choose_as_nccl(node, job)) {}

  void run() {
    if (job_->spans_nodes == true) imex();
    interfaces();
    if (job_->spans_nodes == false) return;
    if (choice_.obstacle != Obstacle::none) return fallback();
    const bool is_focus = program_->examined != nullptr && node_->is_focus(*program_->examined);
    wrong_ports();
    mixed_link_layers(is_focus || wants_rdma() ? choice_.chosen
                                               : with_role(choice_.chosen, PortRole::compute));
    forced_gid();
    if (program_->examined != nullptr) far_adapters();
  }

 private:
  // A file's settings hold for every job, so they do not show that this one leaves the node.
  [[nodiscard]] bool wants_rdma() const {
    const auto is_set = [&](const char* name) {
      return !job_->setting(name).empty() && !job_->files.contains(name);
    };
    return job_->spans_nodes == true || is_set("NCCL_IB_HCA") || is_set("NCCL_NET");
  }

  [[nodiscard]] std::string source_of(const std::string& setting) const {
    return job_->files.contains(setting) ? job_->files.at(setting) : program_->label;
  }

  Draft& raise(const char* id, std::string summary) {
    return out_->raise(id, program_->subject, std::move(summary));
  }

  void fallback() {
    const std::string outcome =
        choice_.answer.transport == Transport::none ? "NCCL fails to start" : "NCCL falls back to TCP";
    const std::string& reason = choice_.answer.reason;
    const Obstacle obstacle = choice_.obstacle;
    const auto is_usable = [](const PlacedPort& port) { return port.is_in_use() && port.link.is_active(); };
    if (job_->setting("NCCL_IB_HCA").empty() && std::ranges::none_of(node_->ports(), is_usable)) return;
    if (obstacle == Obstacle::no_match || (obstacle == Obstacle::disabled && job_->spans_nodes == true)) {
      raise("nccl-hca-wrong", "a job's settings leave NCCL no RDMA port, so " + outcome)
          .seen(source_of(std::string(cut(reason, "=").first)), reason)
          .fill("ports", exact_port_list(choice_.open));
    }
    if (!wants_rdma()) return;
    if (obstacle == Obstacle::no_device && (program_->is_in_image() || !job_->denied_verbs_devices.empty())) {
      raise("rdma-not-in-container", "a container cannot open the node's RDMA adapters, so " + outcome)
          .seen(program_->label, reason);
    } else if (obstacle == Obstacle::no_device || obstacle == Obstacle::no_library) {
      // A job's script may yet start a container, or load a module, that has them.
      const bool is_certain = job_->spans_nodes == true && (program_->is_in_image() || program_->holds_gpu());
      raise("rdma-userspace-missing", "a job lacks what it needs to use RDMA, so " + outcome)
          .as(Impact::workload)
          .as(is_certain ? Severity::error : Severity::warning)
          .seen(program_->label, reason);
    }
  }

  void wrong_ports() {
    const std::string list = job_->setting("NCCL_IB_HCA");
    const PortList management = with_role(choice_.chosen, PortRole::management);
    if (list.empty() || with_role(choice_.open, PortRole::compute).empty()) return;
    const bool has_compute = !with_role(choice_.chosen, PortRole::compute).empty();
    if (has_compute && management.empty()) return;
    raise("nccl-hca-wrong", "NCCL_IB_HCA takes ports that are not meant for the GPUs' traffic")
        .seen(source_of("NCCL_IB_HCA"),
              fmt::format("NCCL_IB_HCA={} takes {}", list,
                          has_compute ? "the management port " + names_of_ports(management)
                                      : "no compute port, only " + names_of_ports(choice_.chosen)))
        .fill("ports", exact_port_list(choice_.open));
  }

  void mixed_link_layers(const PortList& ports) {
    if (!has_two_link_layers(ports)) return;
    Draft& draft = raise("rdma-link-layer-mixed", "NCCL would use InfiniBand and RoCE ports together");
    for (const LinkLayer layer : {LinkLayer::infiniband, LinkLayer::roce}) {
      PortList own = ports;
      std::erase_if(own, [&](const PlacedPort* port) { return port->link.link_layer != layer; });
      draft.seen(std::string(name_of(layer)), names_of_ports(own));
    }
    draft.fill("ports", exact_port_list(choice_.open));
  }

  void forced_gid() {
    const std::optional<uint64_t> index = to_unsigned(job_->setting("NCCL_IB_GID_INDEX"));
    if (!index || job_->has_own_network) return;
    const PortList compute = with_role(choice_.chosen, PortRole::compute);
    for (const PlacedPort* port : compute.empty() ? choice_.chosen : compute) {
      const std::vector<RdmaGid>& gids = port->link.gids;
      const auto forced = std::ranges::find(gids, *index, &RdmaGid::index);
      const auto right = std::ranges::find_if(gids, &RdmaGid::is_routable);
      if (right == gids.end() ||
          (forced != gids.end() ? forced->is_routable() : *index >= port->link.gid_slots_read))
        continue;
      raise("roce-gid-unusable", "NCCL_IB_GID_INDEX names a GID that cannot be routed")
          .as(Impact::workload)
          .seen(source_of("NCCL_IB_GID_INDEX"), fmt::format("NCCL_IB_GID_INDEX={}", *index))
          .seen(port->name(),
                fmt::format("its RoCE v2 GID with an IP address has the index {}", right->index))
          .fix(fmt::format("Unset NCCL_IB_GID_INDEX. For an NCCL before 2.21, set it to {}.", right->index));
    }
  }

  void far_adapters() {
    // A Slurm job sees the files of all GPUs.
    const std::string allocated = program_->examined->container.variable("SLURM_JOB_GPUS");
    for (const Gpu* gpu : program_->gpus) {
      const PciDevice* device = node_->find_device(gpu->address);
      if (device == nullptr ||
          (!allocated.empty() && !has(owned(words(allocated, ",")), std::to_string(gpu->index))))
        continue;
      const auto is_near = [&](const PlacedPort* port) {
        return distance_between(adapter_of(*node_, *port).pci, *device) <= PciDistance::pxb;
      };
      const auto near = std::ranges::find_if(node_->ports(), [&](const PlacedPort& port) {
        return port.is_compute() && port.link.is_active() && is_near(&port);
      });
      if (choice_.chosen.empty() || near == node_->ports().end() ||
          std::ranges::any_of(choice_.chosen, is_near))
        continue;
      raise("gpu-nic-far", "a job's RDMA adapters are far from its GPUs")
          .seen(program_->label, fmt::format("GPU {} is beside {}, and NCCL takes only {}", gpu->address,
                                             near->name(), names_of_ports(choice_.chosen)));
    }
  }

  void interfaces() {
    if (!job_->interfaces) return;
    const Strings& chosen = choice_.answer.interfaces;
    Strings local;
    std::ranges::copy_if(chosen, std::back_inserter(local), is_local_interface);
    // Over RDMA only the first is used, and bridges are made after the node's own interfaces.
    const bool uses_local =
        choice_.answer.transport == Transport::tcp ? !local.empty() : local.size() == chosen.size();
    if (!chosen.empty() && !(uses_local && job_->spans_nodes == true)) return;
    const auto real = std::ranges::find_if_not(*job_->interfaces, is_local_interface);
    const std::string named = job_->setting("NCCL_SOCKET_IFNAME");
    raise("nccl-interface-wrong", chosen.empty()
                                      ? "NCCL_SOCKET_IFNAME matches no interface, so NCCL fails to start"
                                      : "NCCL would use an interface that other nodes cannot reach")
        .seen(source_of("NCCL_SOCKET_IFNAME"),
              fmt::format("NCCL_SOCKET_IFNAME{} takes {}", named.empty() ? " is unset, so NCCL" : "=" + named,
                          chosen.empty() ? "none of " + join_some(*job_->interfaces) : join_some(local)))
        .fill("interface", real != job_->interfaces->end() ? "=" + *real : "");
  }

  void imex() {
    const auto in_clique = [](const Gpu* gpu) { return !gpu->links.clique.empty(); };
    const bool daemon_is_down =
        job_->imex_runs == false && !node_->inside() && (*node_)->system->host_pid_namespace != false;
    if (std::ranges::none_of(program_->gpus, in_clique) || job_->setting("NCCL_MNNVL_ENABLE") == "0" ||
        (job_->has_imex_channel && !daemon_is_down))
      return;
    Draft& draft =
        raise("imex-unavailable", "a job spans nodes, and cannot share memory with them over NVLink")
            .as(Impact::workload);
    if (daemon_is_down) {
      draft.seen("nvidia-imex", "no such process runs on this node");
    } else {
      draft.seen(program_->label, "has no channel in /dev/nvidia-caps-imex-channels")
          .fix(
              "Give the job an IMEX channel: a pod through a ComputeDomain's claim, a container through "
              "NVIDIA_IMEX_CHANNELS, and a Slurm job through SwitchType=switch/nvidia_imex.");
    }
  }

  const Node* node_;
  const GpuProgram* program_;
  const JobNetwork* job_;
  Findings* out_;
  NcclChoice choice_;
};

// Only a warning: a job can bring the libraries in a module, an environment or an image.
void node_userspace(const Node& node, Findings& out) {
  const bool runs_images = !node->engines.known() || !node->engines->empty() || node->launchers->enroot ||
                           node->launchers->apptainer;
  // EFA's libraries are often in a directory that only jobs put on the path.
  const auto needs_verbs = [](const PlacedPort& port) {
    return port.is_compute() && port.link.is_active() && port.link.link_layer != LinkLayer::efa;
  };
  if (!node->slurm.known() || runs_images || node.inside() || std::ranges::none_of(node.ports(), needs_verbs))
    return;
  const NcclChoice choice = choose_as_nccl(node, node->network->own);
  if (choice.obstacle != Obstacle::no_library) return;
  out.raise("rdma-userspace-missing", "", "the node has RDMA adapters, and lacks the libraries that use them")
      .as(Severity::warning)
      .seen("the node's libraries", choice.answer.reason);
}

// Only its engine's record is left of a container that does not run.
void stopped_container(const Node& node, const ExaminedContainer& examined, Findings& out) {
  const Container& container = examined.container;
  const std::string list = container.variable("NCCL_IB_HCA");
  if (!container.has_rdma_devices || list.empty()) return;
  const bool has_devices = container.has_rdma_devices == true;
  const NcclChoice choice =
      choose_as_nccl(node, {.settings = container.environment,
                            .verbs_devices = has_devices ? node->network->own.verbs_devices : Strings()});
  if (choice.obstacle == Obstacle::no_match) {
    out.raise("nccl-hca-wrong", subject_of(examined), "a container's settings leave NCCL no RDMA port")
        .seen(describe(examined), choice.answer.reason)
        .fill("ports", exact_port_list(choice.open));
  } else if (choice.obstacle == Obstacle::no_device && !has_devices) {
    out.raise("rdma-not-in-container", subject_of(examined),
              "a container is told to use RDMA adapters that it cannot open")
        .seen(describe(examined),
              fmt::format("has NCCL_IB_HCA={}, and is given nothing of /dev/infiniband", list));
  }
}

}  // namespace

void check_job_network(const Node& node, const GpuProgram& program, Findings& out) {
  const std::optional<JobNetwork>& job =
      program.examined != nullptr ? program.examined->view->network : program.workload->network;
  if (job && !node->network.is_unreadable()) JobJudge(node, program, *job, out).run();
}

void check_nccl_settings(const Node& node, Findings& out) {
  node_userspace(node, out);
  for (const ExaminedContainer& examined : *node->containers) {
    if (examined.view.is_absent()) stopped_container(node, examined, out);
  }
  if (node.inside() || node->target.is_named()) return;
  // Its interfaces are left out, since gpunode may be looking from a pod's network.
  JobNetwork own = node->network->own;
  own.interfaces.reset();
  const GpuProgram program{.label = "the node"};
  JobJudge(node, program, own, out).run();
}

}  // namespace gpunode
