#include <algorithm>
#include <array>
#include <utility>

#include "base/format.h"
#include "diagnose/network.h"
#include "snapshot/port_history.h"

// The links of the ports that are in use.
namespace gpunode {
namespace {

// Setting up addresses and priorities bounces links, long after they first come up.
constexpr int64_t kLinkSetUpSeconds = 1800;

const PortHistory& history_of(const Node& node, const PlacedPort& port) {
  static const PortHistory none;
  const auto found = std::ranges::find(*node->port_history, port.key(), &PortHistory::key);
  return found != node->port_history->end() ? *found : none;
}

// Only a port that carries the GPUs' traffic takes its node out of service.
Draft& raise_for_port(const char* id, const PlacedPort& port, std::string summary,
                      const std::string& observed, Findings& out) {
  Draft& draft = out.raise(id, port.address, std::move(summary))
                     .seen(label_of(port), fmt::format("{}; {}", observed, whereabouts_of(port)));
  return port.is_compute() ? draft : draft.as(Severity::warning);
}

template <class Test>
size_t count_siblings(const Node& node, const PlacedPort& port, const Test& test) {
  return static_cast<size_t>(std::ranges::count_if(node.ports(), [&](const PlacedPort& other) {
    return other.role == port.role && other.board == port.board &&
           other.link.link_layer == port.link.link_layer && other.link.is_active() && test(other);
  }));
}

// The two ports of a card can lead to different networks.
bool is_same_position(const Node& node, const PlacedPort& one, const PlacedPort& other) {
  const auto position_of = [&](const PlacedPort& port) {
    return port.key().substr(adapter_of(node, port).card().size());
  };
  return position_of(one) == position_of(other);
}

void port_down(const Node& node, const PlacedPort& port, Findings& out) {
  const KernelEvent* up = last_adapter_event(node, EventKind::link_up, port.address);
  const bool was_up = !history_of(node, port).key.empty() || up != nullptr;
  // The counter can outlast a reboot, so it shows only that the port once had a cable.
  const bool is_only_counted = !was_up && has(node->network->were_up, port.key());
  const size_t others = count_siblings(node, port, [](const PlacedPort&) { return true; });
  const std::string sign = is_only_counted ? "link_downed shows that it has had a link"
                                           : fmt::format("{} like it are active", others);
  Draft& draft = raise_for_port(
      "rdma-port-down", port,
      fmt::format("an RDMA port for {} is down", port.is_compute() ? "the GPUs' traffic" : "storage"),
      fmt::format("DOWN{}{}, and {}", port.link.physical_state.empty() ? "" : ", ", port.link.physical_state,
                  was_up ? "it was up earlier in this boot" : sign),
      out);
  if (is_only_counted) draft.as(Severity::warning);
  for (const EventKind kind : {EventKind::cable_fault, EventKind::link_down}) {
    const KernelEvent* event = last_adapter_event(node, kind, port.address);
    if (event != nullptr && (up == nullptr || event->line > up->line))
      draft.seen(node.source_of(*event), event->text);
  }
}

void port_waits(const Node& node, const PlacedPort& port, Findings& out) {
  const auto is_like_it = [&](const PlacedPort& other) { return is_same_position(node, port, other); };
  const size_t active = count_siblings(node, port, is_like_it);
  const auto waiting = std::ranges::count_if(node.ports(), [&](const PlacedPort& other) {
    return other.role == port.role && other.link.state == port.link.state && is_like_it(other);
  });
  if (std::cmp_less_equal(active, waiting)) {
    raise_for_port("rdma-no-subnet-manager", port,
                   "an InfiniBand port has a link, and no subnet manager has configured it",
                   "its state is " + port.link.state, out);
    return;
  }
  raise_for_port("rdma-port-down", port,
                 "an InfiniBand port has a link, and has not become active like the others",
                 fmt::format("{}, and {} like it are active", port.link.state, active), out)
      .fix(
          "Check that its cable leads to the right switch, and look for its GUID in the subnet manager's "
          "log.")
      .fix("Reseat the cable, or reset the switch's port, so that the manager configures it again.")
      .fix("If other ports stay so after a reset too, check that the manager still answers.", "sudo sminfo");
}

// So many idle cards were never cabled, or have all failed. Only other nodes can tell which.
void idle_rails(const Node& node, Findings& out) {
  const auto idle = std::ranges::count_if(
      node.ports(), [](const PlacedPort& port) { return port.rail && !port.is_compute(); });
  if (idle > 1)
    out.unchecked("port-counters",
                  fmt::format("{} ports that could carry the GPUs' traffic are down, and no counter "
                              "shows whether they are cabled",
                              idle));
}

void link_slow(const Node& node, const PlacedPort& port, Findings& out) {
  const unsigned own = port.link.gbps();
  if (own == 0 || !port.is_compute()) return;
  const PlacedPort* best = &port;
  const size_t all = count_siblings(
      node, port, [&](const PlacedPort& other) { return is_same_position(node, port, other); });
  const size_t faster = count_siblings(node, port, [&](const PlacedPort& other) {
    if (!is_same_position(node, port, other) || other.link.gbps() <= own) return false;
    best = &other;
    return true;
  });
  const unsigned before = history_of(node, port).best_gbps;
  // A lone faster port says nothing against the rest.
  if (before <= own && faster < std::min<size_t>(2, all - faster)) return;
  const std::string observed =
      before > own ? fmt::format("it had {} Gb/sec earlier in this boot", before)
                   : fmt::format("{} of {} like it have {}", faster, all - 1, best->link.rate);
  raise_for_port("rdma-link-slow", port, "an RDMA link runs below its rate",
                 port.link.rate + ", and " + observed, out)
      .as(before > own || 2 * faster > all ? Severity::error : Severity::warning);
}

uint64_t rise_of(const std::string& counter, const CounterReading& from, const CounterReading& to) {
  const auto first = from.counters.find(counter);
  const auto last = to.counters.find(counter);
  if (first == from.counters.end() || last == to.counters.end()) return 0;
  return last->second - std::min(first->second, last->second);
}

std::string describe_rise(const std::string& counter, const CounterReading& from, const CounterReading& to) {
  return fmt::format("{} rose by {} within {}", counter, rise_of(counter, from, to),
                     format_duration(std::max<int64_t>(to.since_boot - from.since_boot, 1)));
}

void link_flapping(const Node& node, const PlacedPort& port, Findings& out) {
  const int64_t since =
      std::max(kLinkSetUpSeconds, node->system->now - node->system->boot_time - kPortWindowSeconds);
  const auto raise = [&](const std::string& observed) -> Draft& {
    return raise_for_port("rdma-link-flapping", port, "an RDMA link keeps going down", observed, out);
  };
  const std::vector<CounterReading>& readings = history_of(node, port).readings;
  const auto first =
      std::ranges::find_if(readings, [&](const CounterReading& one) { return one.since_boot >= since; });
  if (first != readings.end() && rise_of("link_downed", *first, readings.back()) >= kDownsOfAFlap) {
    raise(describe_rise("link_downed", *first, readings.back()));
    return;
  }
  const auto is_recent_loss = [&](const KernelEvent& one) {
    return one.kind == EventKind::link_down && one.gpu == port.address && !one.unverified &&
           one.since_boot >= since;
  };
  if (std::ranges::count_if(*node->kernel_log, is_recent_loss) < kDownsOfAFlap) return;
  Draft& draft =
      raise(fmt::format("its link went down at least {} times within the last hour", kDownsOfAFlap));
  for (const KernelEvent& one : *node->kernel_log) {
    if (is_recent_loss(one)) draft.seen(node.source_of(one), one.text);
  }
}

void link_errors(const Node& node, const PlacedPort& port, Findings& out) {
  struct Limit {
    const char* counter;
    uint64_t rise, full;  // the narrow counters stop when they are full
  };
  constexpr auto kLimits = std::to_array<Limit>({{"symbol_error", 120, 0xffff},
                                                 {"port_rcv_errors", 100, 0xffff},
                                                 {"link_error_recovery", 5, 0xff},
                                                 {"local_link_integrity_errors", 1, 0xf},
                                                 {"excessive_buffer_overrun_errors", 1, 0xf}});
  const std::vector<CounterReading>& readings = history_of(node, port).readings;
  if (readings.empty()) return;
  const CounterReading& now = readings.back();
  // A link makes errors as it goes down and trains again, so only those since then count.
  const CounterReading& first = *std::ranges::find_if(
      readings, [&](const CounterReading& one) { return rise_of("link_downed", one, now) == 0; });
  Strings risen;
  for (const Limit& limit : kLimits) {
    const auto value = now.counters.find(limit.counter);
    if (rise_of(limit.counter, first, now) >= limit.rise) {
      risen.push_back(describe_rise(limit.counter, first, now));
    } else if (value != now.counters.end() && value->second == limit.full) {
      out.unchecked("port-counters",
                    fmt::format("{}: {} is full, and counts no more", port.name(), limit.counter));
    }
  }
  if (!risen.empty())
    raise_for_port("rdma-link-errors", port, "an RDMA link's physical errors are rising", join(risen), out);
  // EFA's driver always says that its port is active.
  if (rise_of("no_completion_cmds", first, now) > 0) {
    raise_for_port("rdma-nic-firmware-fault", port, "an RDMA adapter no longer completes commands",
                   describe_rise("no_completion_cmds", first, now), out);
  }
}

void routable_gid(const Node& node, const PlacedPort& port, Findings& out) {
  const auto has_address = [](const PlacedPort& one) {
    return std::ranges::any_of(one.link.gids, &RdmaGid::is_routable);
  };
  if (!port.is_compute() || port.link.gid_slots_read == 0 || has_address(port)) return;
  // Under Kubernetes, or from a container, the addresses may be in pods alone.
  const bool runs_jobs_itself = node->slurm.known() && !node.inside();
  if (!runs_jobs_itself && 2 * count_siblings(node, port, has_address) <=
                               count_siblings(node, port, [](const PlacedPort&) { return true; }))
    return;
  raise_for_port("roce-gid-unusable", port, "a RoCE port has no routable address",
                 "it has no RoCE v2 GID with an IP address", out);
}

}  // namespace

void check_ports(const Node& node, Findings& out) {
  idle_rails(node, out);
  for (const PlacedPort& port : node.ports()) {
    if (!port.is_in_use()) continue;
    if (port.link.state.empty()) {
      out.unchecked("network", port.name() + ": its state could not be read");
    } else if (port.link.is_active()) {
      link_slow(node, port, out);
      if (!node.has_just_booted()) routable_gid(node, port, out);
    } else if (node.has_just_booted()) {
      out.unchecked("network",
                    port.name() + " is not active, and so soon after the boot it may still be training");
    } else if (port.link.is_down()) {
      port_down(node, port, out);
    } else if (port.link.link_layer != LinkLayer::roce) {
      port_waits(node, port, out);
    }
    link_flapping(node, port, out);
    link_errors(node, port, out);
  }
}

}  // namespace gpunode
