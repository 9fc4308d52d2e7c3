#include "host/rdma.h"

#include <algorithm>
#include <climits>
#include <set>
#include <utility>

#include "base/format.h"
#include "base/path.h"
#include "host/pci_address.h"

namespace gpunode {
namespace {

// "400 Gb/sec", "2.5 GT/s"
unsigned leading_number(std::string_view text) {
  const auto number = to_unsigned(text.substr(0, text.find_first_not_of("0123456789")));
  return static_cast<unsigned>(std::min<uint64_t>(number.value_or(0), UINT_MAX));
}

// "4: ACTIVE"
std::string state_name(std::string_view text) { return std::string(trim(text.substr(text.find(':') + 1))); }

// The last four groups of a GID, as ibstat prints them.
std::string guid_in(std::string_view text) {
  constexpr size_t kDigits = 16;
  const std::string digits = replace_all(text, ":", "");
  return digits.size() < kDigits ? "" : "0x" + digits.substr(digits.size() - kDigits);
}

std::string port_directory(const std::string& adapter, unsigned number) {
  return fmt::format("{}/{}/ports/{}", kRdmaClass, adapter, number);
}

RdmaPort read_rdma_port(const Host& host, const std::string& directory, unsigned number, bool of_efa) {
  RdmaPort port{.number = number,
                .state = state_name(host.value(directory + "/state")),
                .physical_state = state_name(host.value(directory + "/phys_state"))};
  if (!port.is_down()) port.rate = host.value(directory + "/rate");
  const std::string layer = host.value(directory + "/link_layer");
  if (of_efa) {
    port.link_layer = LinkLayer::efa;
  } else if (layer == "Ethernet") {
    port.link_layer = LinkLayer::roce;
  } else if (layer == "InfiniBand") {
    port.link_layer = LinkLayer::infiniband;
    port.guid = guid_in(host.value(directory + "/gids/0"));
    if (port.is_active()) port.partition_key = host.value(directory + "/pkeys/0");
  }
  return port;
}

RdmaAdapter read_rdma_adapter(const Host& host, const std::string& name) {
  const std::string listed = join_path(kRdmaClass, name);
  // A path without links is quicker to open.
  const std::string directory = follow_link(host, listed);
  const std::string function = follow_link(host, directory + "/device");
  RdmaAdapter adapter{.name = name,
                      .firmware = host.value(directory + "/fw_ver"),
                      .board = host.value(directory + "/board_id"),
                      .type = host.value(directory + "/hca_type"),
                      .guid = guid_in(host.value(directory + "/node_guid"))};
  if (const std::string address = pci_address_in(base_name(function)); !address.empty())
    adapter.pci = locate_pci_device(host, address, function);
  if (adapter.pci.virtual_function) adapter.parent = base_name(follow_link(host, function + "/physfn"));
  const Strings verbs = host.list(function + "/infiniband_verbs").value_or(Strings());
  if (verbs.size() == 1) adapter.verbs_device = verbs.front();
  for (const std::string& entry : host.list(directory + "/ports").value_or(Strings())) {
    adapter.ports.push_back(read_rdma_port(host, fmt::format("{}/ports/{}", directory, entry),
                                           leading_number(entry), is_efa(adapter.pci)));
  }
  return adapter;
}

// The interface of the preferred default route, and those below it if it is a bond, a bridge or a VLAN.
Strings default_route_interfaces(const Host& host) {
  const std::string table = host.read("/proc/1/net/route")
                                .or_else([&](const Error&) { return host.read("/proc/net/route"); })
                                .value_or("");
  Strings interfaces;
  uint64_t best = UINT64_MAX;
  for (const std::string_view line : lines(table)) {
    // Iface Destination Gateway Flags RefCnt Use Metric Mask
    const Views cells = words(line);
    if (cells.size() < 8 || cells[1] != "00000000" || cells[7] != "00000000") continue;
    const uint64_t metric = to_unsigned(cells[6]).value_or(0);
    if (metric < best) interfaces = {std::string(cells[0])};
    best = std::min(best, metric);
  }
  for (size_t at = 0; at < interfaces.size(); ++at) {
    for (const std::string& entry : host.list("/sys/class/net/" + interfaces[at]).value_or(Strings())) {
      if (entry.starts_with("lower_")) add_once(interfaces, std::string(cut(entry, "_").second));
    }
  }
  return interfaces;
}

void mark_default_route(const Host& host, RdmaAdapters& adapters) {
  for (const std::string& interface : default_route_interfaces(host)) {
    const std::string address(
        base_name(follow_link(host, fmt::format("/sys/class/net/{}/device", interface))));
    for (RdmaAdapter& adapter : adapters) {
      adapter.has_default_route |=
          adapter.pci.address == address ||
          (address == "device" &&
           host.exists(fmt::format("{}/{}/device/net/{}", kRdmaClass, adapter.name, interface)));
    }
  }
}

// From Blackwell on, a ConnectX on the GPU board manages the NVSwitches. Its product data says so. That is
// slow to read, so it is left alone where there is just one card for each GPU.
void mark_nvswitch_bridges(const Host& host, size_t gpus, RdmaAdapters& adapters) {
  const auto may_be_bridge = [](const RdmaAdapter& one) {
    return !one.pci.virtual_function &&
           (one.ports.empty() || one.ports.front().link_layer == LinkLayer::infiniband);
  };
  std::set<std::string> cards;
  for (const RdmaAdapter& adapter : adapters) {
    if (may_be_bridge(adapter)) cards.insert(adapter.card());
  }
  if (cards.size() == gpus) return;
  for (RdmaAdapter& adapter : adapters) {
    const auto is_on_card = [&](const RdmaAdapter& other) { return other.card() == adapter.card(); };
    if (adapter.manages_nvswitches || !may_be_bridge(adapter)) continue;
    const Result<UniqueFd> file = host.open_regular(directory_of(adapter.pci) + "/vpd");
    if (!file || !contains(read_at(*file, 0, 1024), "SW_MNG")) continue;
    for (RdmaAdapter& other : adapters) other.manages_nvswitches |= is_on_card(other);
  }
}

}  // namespace

unsigned RdmaPort::gbps() const { return leading_number(rate); }

Result<RdmaAdapters> read_rdma_adapters(const Host& host, const PciBus& bus) {
  const Result<Strings> names = host.list(kRdmaClass);
  if (!names && !names.error().is_absence()) return fail(names.error());
  RdmaAdapters adapters;
  for (const std::string& name : names.value_or(Strings())) {
    RdmaAdapter adapter = read_rdma_adapter(host, name);
    if (!adapter.ports.empty() || host.exists(join_path(kRdmaClass, name)))
      adapters.push_back(std::move(adapter));
  }
  for (const std::string& address : bus.adapters) {
    if (std::ranges::count(adapters, address, &RdmaAdapter::id) == 0)
      adapters.push_back({.pci = locate_pci_device(host, address)});
  }
  std::ranges::stable_sort(adapters, {}, &RdmaAdapter::id);
  mark_default_route(host, adapters);
  mark_nvswitch_bridges(host, bus.gpus.size(), adapters);
  return adapters;
}

void read_adapter_link(const Host& host, RdmaAdapter& adapter, BridgeCache& bridges) {
  read_pci_link(host, adapter.pci, bridges);
  adapter.pcie_gigatransfers = leading_number(host.value(directory_of(adapter.pci) + "/current_link_speed"));
}

void read_gids(const Host& host, const std::string& adapter, RdmaPort& port) {
  // The table has 255 slots and fills from the start. An address takes two, so a gap of four is its end.
  constexpr unsigned kLongestGap = 4;
  constexpr unsigned kMostSlots = 256;
  const std::string directory = port_directory(adapter, port.number);
  unsigned end = kLongestGap;
  for (unsigned index = 0; index < std::min(end, kMostSlots); ++index) {
    const std::string value = host.value(fmt::format("{}/gids/{}", directory, index));
    if (!value.empty()) port.gid_slots_read = std::min(end, kMostSlots);
    // Without an address, some drivers show the link-local prefix alone.
    if (value.empty() || value.ends_with("0000:0000:0000:0000")) continue;
    const std::string type = host.value(fmt::format("{}/gid_attrs/types/{}", directory, index));
    port.gids.push_back({.index = index,
                         .value = value,
                         .is_v2 = type.empty() ? std::nullopt : std::optional(type == "RoCE v2")});
    end = index + 1 + kLongestGap;
    port.gid_slots_read = std::min(end, kMostSlots);
  }
}

PortCounters read_error_counters(const Host& host, const std::string& adapter, const RdmaPort& port) {
  const bool of_efa = port.link_layer == LinkLayer::efa;
  const std::string directory = of_efa ? fmt::format("{}/{}/hw_counters", kRdmaClass, adapter)
                                       : port_directory(adapter, port.number) + "/counters";
  const Views names = words(of_efa ? "no_completion_cmds"
                                   : "link_downed symbol_error link_error_recovery port_rcv_errors "
                                     "local_link_integrity_errors excessive_buffer_overrun_errors");
  PortCounters counters;
  for (const std::string_view name : names) {
    const Result<std::string> text = host.read(join_path(directory, name));
    // Firmware that refuses one read refuses all, and the kernel logs each refusal.
    if (!text && !text.error().is_absence()) break;
    if (const auto value = to_unsigned(text.value_or(""))) counters.emplace(name, *value);
  }
  return counters;
}

}  // namespace gpunode
