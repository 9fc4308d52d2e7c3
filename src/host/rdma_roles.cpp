#include "host/rdma_roles.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <span>
#include <tuple>

namespace gpunode {
namespace {

// A virtual machine's route can start with devices that are not PCI.
std::span<const std::string> from_host_bridge(const Strings& route) {
  const auto bridge =
      std::ranges::find_if(route, [](const std::string& one) { return one.starts_with("pci"); });
  return {bridge, route.end()};
}

bool is_bluefield(const RdmaAdapter& adapter) {
  return (adapter.pci.device_id & 0xfff0U) == 0xa2d0 || adapter.type.starts_with("MT416");
}

// A port while its role is decided.
struct RoleCandidate {
  const RdmaAdapter* adapter;
  PlacedPort port;
  std::string card, model;
  bool is_beside_gpu = false, has_rail = false;

  void assign(PortRole role, std::string reason) {
    port.role = role;
    port.reason = std::move(reason);
  }
  [[nodiscard]] LinkLayer layer() const { return port.link.link_layer; }
  [[nodiscard]] bool has_link() const { return !port.link.is_down(); }
  // Which of its card's ports it is.
  [[nodiscard]] std::string position() const { return port.key().substr(card.size()); }
};

class RoleFinder {
 public:
  RoleFinder(const RdmaAdapters& adapters, const std::vector<PciDevice>& gpus)
      : adapters_(&adapters), gpus_(&gpus) {
    for (const RdmaAdapter& adapter : adapters) {
      const bool is_beside_gpu = std::ranges::any_of(
          gpus, [&](const PciDevice& gpu) { return distance_between(adapter.pci, gpu) <= PciDistance::pxb; });
      for (const RdmaPort& port : adapter.ports) {
        PlacedPort placed{adapter.name, adapter.id(), adapter.firmware, adapter.board, adapter.type, port};
        if (placed.link.guid.empty()) placed.link.guid = adapter.guid;
        all_.push_back({&adapter, std::move(placed), adapter.card(),
                        adapter.board + "/" + std::to_string(adapter.pci.device_id), is_beside_gpu});
      }
    }
  }

  PlacedPorts run(const Strings& were_up) {
    for (RoleCandidate& one : all_) judge_alone(one);
    find_fabric_without_switches();
    set_apart_other_fabrics();
    set_apart_extra_cards();
    std::vector<RoleCandidate*> idle;
    for (RoleCandidate& one : all_) {
      if (!one.port.is_in_use() || one.has_link() || has(were_up, one.port.key())) continue;
      if (!one.port.is_compute() || !is_expected_up(one)) idle.push_back(&one);
    }
    for (RoleCandidate& one : all_) one.has_rail = one.port.is_compute();
    for (RoleCandidate* one : idle) one->has_rail = one->has_rail && keeps_its_rail(*one);
    for (RoleCandidate* one : idle)
      one->assign(PortRole::unused, "down, and nothing shows that it is cabled");
    PlacedPorts ports;
    unsigned rail = 0;
    for (RoleCandidate& one : all_) {
      find_nearest_gpu(one);
      if (one.has_rail) one.port.rail = rail++;
      ports.push_back(one.port);
    }
    return ports;
  }

 private:
  using Test = std::function<bool(const RoleCandidate&)>;

  [[nodiscard]] size_t count_cards(const Test& test) const {
    std::set<std::string_view> cards;
    for (const RoleCandidate& one : all_) {
      if (test(one)) cards.insert(one.card);
    }
    return cards.size();
  }
  [[nodiscard]] size_t count_compute_cards(const Test& test) const {
    return count_cards([&](const RoleCandidate& one) { return one.port.is_compute() && test(one); });
  }

  void judge_alone(RoleCandidate& one) const {
    const RdmaAdapter& adapter = *one.adapter;
    const auto any_adapter = [&](const auto& test) { return std::ranges::any_of(*adapters_, test); };
    const auto is_its_parent = [&](const RdmaAdapter& other) {
      return !other.name.empty() && other.id() == adapter.parent;
    };
    const auto routes_for_card = [&](const RdmaAdapter& other) {
      return other.has_default_route && other.card() == one.card;
    };
    if (adapter.manages_nvswitches) return one.assign(PortRole::management, "manages the NVSwitches");
    if (adapter.pci.virtual_function && (!one.has_link() || any_adapter(is_its_parent)))
      return one.assign(PortRole::virtual_function, "an SR-IOV function");
    if (one.layer() == LinkLayer::efa) return one.assign(PortRole::compute, "EFA");
    // A cluster may route over InfiniBand and train over it too.
    if (one.layer() != LinkLayer::infiniband) {
      if (adapter.has_default_route) return one.assign(PortRole::management, "has the default route");
      if (any_adapter(routes_for_card))
        return one.assign(PortRole::management, "its card has the default route");
      if (adapter.name.starts_with("mlx5_an"))
        return one.assign(PortRole::management, "Azure's accelerated networking");
    }
    if (one.is_beside_gpu) return one.assign(PortRole::compute, "shares a PCIe switch with a GPU");
    if (one.layer() == LinkLayer::infiniband) return one.assign(PortRole::compute, "InfiniBand");
    if (is_bluefield(adapter)) return one.assign(PortRole::management, "a BlueField that is beside no GPU");
    one.assign(PortRole::storage, "beside no GPU");
  }

  // Grace systems and virtual machines show no switch. There a set of like, fast cards is the fabric.
  void find_fabric_without_switches() {
    constexpr unsigned kSlowestFabric = 100;
    const size_t known = count_compute_cards(&RoleCandidate::has_link);
    const size_t fewest = known > 0 ? std::max(known + 1, gpus_->size()) : gpus_->size() / 4;
    for (RoleCandidate& one : all_) {
      if (one.port.role != PortRole::storage) continue;
      const size_t cards = count_cards([&](const RoleCandidate& other) {
        return other.port.is_in_use() && !other.is_beside_gpu && other.layer() == one.layer() &&
               other.model == one.model && other.port.link.gbps() >= kSlowestFabric;
      });
      if (cards >= 2 && cards >= fewest) one.assign(PortRole::compute, "one of a set of like RoCE cards");
    }
  }

  void demote_where(const Test& test, const char* reason) {
    std::vector<RoleCandidate*> chosen;
    for (RoleCandidate& one : all_) {
      if (one.port.is_compute() && test(one)) chosen.push_back(&one);
    }
    for (RoleCandidate* one : chosen) one->assign(PortRole::storage, reason);
  }

  void set_apart_other_fabrics() {
    demote_where(
        [&](const RoleCandidate& one) {
          if (one.is_beside_gpu || one.layer() == LinkLayer::efa) return false;
          const auto is_nearer = [&](const RoleCandidate& other) {
            return other.is_beside_gpu && other.layer() == one.layer();
          };
          const auto works = [&](const RoleCandidate& other) { return is_nearer(other) && other.has_link(); };
          // A card beside most GPUs is the fabric even while all are down.
          return count_compute_cards(works) > 0 ||
                 count_compute_cards(is_nearer) > std::max<size_t>(1, gpus_->size() / 2);
        },
        "farther from the GPUs than the compute ports");
    const auto cards_of = [&](LinkLayer layer) {
      return count_compute_cards(
          [&](const RoleCandidate& one) { return one.layer() == layer && one.has_link(); });
    };
    LinkLayer main = LinkLayer::infiniband;
    for (const LinkLayer layer : {LinkLayer::efa, LinkLayer::roce}) {
      if (cards_of(layer) > cards_of(main)) main = layer;
    }
    const size_t cards = cards_of(main);
    demote_where(
        [&](const RoleCandidate& one) {
          if (one.layer() == main || cards == 0) return false;
          const auto any_of_main = [&](const std::string RoleCandidate::*field) {
            return count_compute_cards([&](const RoleCandidate& other) {
                     return other.layer() == main && other.*field == one.*field;
                   }) > 0;
          };
          // A card like the others, where a GPU lacks one, is theirs and has been set to the wrong mode.
          return cards >= gpus_->size() || !any_of_main(&RoleCandidate::model) ||
                 any_of_main(&RoleCandidate::card);
        },
        "its link layer is not that of the compute ports");
  }

  // Once each GPU has a working card of one kind, an odd few more are for something else.
  void set_apart_extra_cards() {
    const size_t gpus = gpus_->size();
    if (gpus < 2 || count_compute_cards([](const RoleCandidate&) { return true; }) % gpus == 0) return;
    demote_where(
        [&](const RoleCandidate& one) {
          const auto has_full_set = [&](const RoleCandidate& member) {
            return member.port.is_compute() && member.has_link() &&
                   count_compute_cards([&](const RoleCandidate& other) {
                     return other.model == member.model && other.port.link.rate == member.port.link.rate;
                   }) >= gpus;
          };
          const auto is_own_set = [&](const RoleCandidate& other) {
            return other.card == one.card && has_full_set(other);
          };
          return std::ranges::none_of(all_, is_own_set) && std::ranges::any_of(all_, has_full_set);
        },
        "each GPU has another card");
  }

  // Most cards of its kind have this port up, and more ports up than its own card.
  [[nodiscard]] bool is_expected_up(const RoleCandidate& one) const {
    std::map<std::string_view, size_t> links;
    std::set<std::string_view> with_this_port;
    for (const RoleCandidate& other : all_) {
      if (!other.port.is_compute() || other.model != one.model) continue;
      links[other.card] += other.has_link() ? 1U : 0U;
      if (other.has_link() && other.position() == one.position()) with_this_port.insert(other.card);
    }
    const auto better = std::ranges::count_if(
        with_this_port, [&](std::string_view card) { return links[card] > links[one.card]; });
    return 2 * static_cast<size_t>(better) > links.size();
  }

  // A card without a link holds its place, by the ports that its like use; if no card has one, by its first.
  [[nodiscard]] bool keeps_its_rail(const RoleCandidate& one) const {
    if (count_cards([&](const RoleCandidate& other) { return other.card == one.card && other.has_link(); }) >
        0)
      return false;
    if (count_compute_cards(&RoleCandidate::has_link) == 0)
      return &*std::ranges::find(all_, one.card, &RoleCandidate::card) == &one;
    return count_compute_cards([&](const RoleCandidate& other) {
             return other.has_link() && other.model == one.model && other.position() == one.position();
           }) > 0;
  }

  // Cards that are equally near to several GPUs are dealt out among them, in PCI order.
  void find_nearest_gpu(RoleCandidate& one) {
    const PciDevice& device = one.adapter->pci;
    if (gpus_->empty() || device.address.empty()) return;
    const PciDevice& nearest = *std::ranges::min_element(*gpus_, {}, [&](const PciDevice& gpu) {
      const std::set<std::string>& cards = cards_of_gpu_[gpu.address];
      return std::tuple(distance_between(device, gpu), SIZE_MAX - shared_depth(device, gpu),
                        !cards.contains(one.card), cards.size());
    });
    one.port.gpu = nearest.address;
    one.port.distance = distance_between(device, nearest);
    if (one.has_rail) cards_of_gpu_[nearest.address].insert(one.card);
  }

  const RdmaAdapters* adapters_;
  const std::vector<PciDevice>* gpus_;
  std::vector<RoleCandidate> all_;
  std::map<std::string, std::set<std::string>> cards_of_gpu_;
};

}  // namespace

size_t shared_depth(const PciDevice& one, const PciDevice& other) {
  const std::span<const std::string> route = from_host_bridge(one.route);
  return static_cast<size_t>(std::ranges::mismatch(route, from_host_bridge(other.route)).in1 - route.begin());
}

PciDistance distance_between(const PciDevice& one, const PciDevice& other) {
  const size_t depth = shared_depth(one, other);
  // Below one switch's upstream port, each device has only its own downstream port.
  const size_t longest = std::max(from_host_bridge(one.route).size(), from_host_bridge(other.route).size());
  if (depth > 1) return longest - depth <= 2 ? PciDistance::pix : PciDistance::pxb;
  if (one.numa_node != other.numa_node) return PciDistance::sys;
  if (depth == 1) return PciDistance::phb;
  return one.numa_node ? PciDistance::node : PciDistance::sys;
}

PlacedPorts place_ports(const RdmaAdapters& adapters, const std::vector<PciDevice>& gpus,
                        const Strings& were_up) {
  return RoleFinder(adapters, gpus).run(were_up);
}

}  // namespace gpunode
