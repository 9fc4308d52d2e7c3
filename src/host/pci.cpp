#include "host/pci.h"

#include "base/format.h"
#include "base/path.h"

namespace gpunode {
namespace {

constexpr std::string_view kDevices = "/sys/bus/pci/devices";
constexpr std::string_view kNvidia = "0x10de", kMellanox = "0x15b3", kAmazon = "0x1d0f";

uint32_t little_endian(std::string_view bytes, size_t at, size_t size) {
  uint32_t value = 0;
  if (at + size > bytes.size()) return value;
  for (size_t byte = size; byte > 0; --byte)
    value = value << 8U | static_cast<unsigned char>(bytes[at + byte - 1]);
  return value;
}

std::optional<unsigned> read_width(const Host& host, const std::string& path) {
  // A device that does not answer reads as 0, 63 or 255.
  const auto width = to_unsigned(host.value(path));
  if (!width || *width == 0 || *width > 32) return std::nullopt;
  return static_cast<unsigned>(*width);
}

// The driver needs the registers (BAR0) and the window on GPU memory (BAR1).
Strings unassigned_bars(std::string_view resources) {
  constexpr uint64_t kUnset = 0x2000'0000;  // IORESOURCE_UNSET
  const Views rows = lines(resources);
  Strings bars;
  for (size_t bar = 0; bar < 2 && bar < rows.size(); ++bar) {
    const Views fields = words(rows[bar]);
    if (fields.size() < 3) continue;
    const bool unset = (to_unsigned(fields[2], 16).value_or(0) & kUnset) != 0;
    // Where BAR0 is 64 bits wide, the second row is its empty upper half.
    constexpr uint64_t kWide = 0x10'0000;  // IORESOURCE_MEM_64
    const bool upper_half = bar == 1 && (to_unsigned(words(rows[0]).back(), 16).value_or(0) & kWide) != 0;
    if ((unset || to_unsigned(fields[0], 16) == 0U) && !upper_half) bars.push_back(fmt::format("BAR{}", bar));
  }
  return bars;
}

std::string read_config(const Host& host, const std::string& directory, size_t size) {
  // Reading the configuration space would wake a suspended device.
  if (host.value(directory + "/power/runtime_status") == "suspended") return {};
  const Result<UniqueFd> file = host.open_regular(directory + "/config");
  return file ? read_at(*file, 0, size) : "";
}

Strings bridges_above(const std::string& real_directory) {
  Strings bridges;
  for (std::string directory = parent_of(real_directory); split(base_name(directory), ':').size() == 3;
       directory = parent_of(directory)) {
    bridges.push_back(directory);
  }
  return bridges;
}

PciDevice read_device(const Host& host, const std::string& address, BridgeCache& cache) {
  PciDevice device = locate_pci_device(host, address);
  const std::string directory = directory_of(device);
  device.silent = !device.virtual_function && read_config(host, directory, 4) == "\xff\xff\xff\xff";
  device.unassigned_bars = unassigned_bars(host.value(directory + "/resource"));
  read_pci_link(host, device, cache);
  return device;
}

bool is_efa_id(uint64_t device_id) { return (device_id & 0xfff0U) == 0xefa0; }

}  // namespace

std::string follow_link(const Host& host, const std::string& path) {
  const Result<std::string> target = host.link_target(path);
  if (!target) return path;
  return clean_path(target->starts_with('/') ? *target : join_path(parent_of(path), *target));
}

std::string directory_of(const PciDevice& device) {
  return device.route.empty() ? join_path(kDevices, device.address)
                              : "/sys/devices/" + join(device.route, "/");
}

bool is_efa(const PciDevice& device) { return device.driver == "efa" || is_efa_id(device.device_id); }

PciDevice locate_pci_device(const Host& host, const std::string& address, std::string directory) {
  if (!directory.starts_with("/sys/devices/"))
    directory = host.resolve(join_path(kDevices, address)).value_or(join_path(kDevices, address));
  PciDevice device{.address = address,
                   .pci_class = host.value(directory + "/class"),
                   .route = owned(words(cut(directory, "/sys/devices/").second, "/"))};
  if (const auto node = to_integer(host.value(directory + "/numa_node")); node >= 0) device.numa_node = node;
  device.device_id = static_cast<unsigned>(to_unsigned(host.value(directory + "/device"), 16).value_or(0));
  device.driver = base_name(host.link_target(directory + "/driver").value_or(""));
  device.virtual_function = host.link_target(directory + "/physfn").has_value();
  return device;
}

void read_pci_link(const Host& host, PciDevice& device, BridgeCache& cache) {
  const std::string directory = directory_of(device);
  device.link_width = read_width(host, directory + "/current_link_width");
  device.max_link_width = read_width(host, directory + "/max_link_width");
  device.iommu = host.value(directory + "/iommu_group/type");

  constexpr size_t kExtendedConfigSize = 4096;
  const Strings bridges = bridges_above(directory);
  if (!bridges.empty()) device.port_max_width = read_width(host, bridges.front() + "/max_link_width");
  for (const std::string& bridge : bridges) {
    if (!cache.contains(bridge))
      cache[bridge] = acs_redirects(read_config(host, bridge, kExtendedConfigSize));
    if (!cache[bridge]) continue;
    if (bridge == bridges.back()) {
      device.root_port_redirects = true;
    } else {
      device.redirecting_bridges.emplace_back(base_name(bridge));
    }
  }
}

bool acs_redirects(std::string_view config) {
  constexpr uint32_t kAcsCapability = 0x000d;
  constexpr uint32_t kRedirectBits = 0x000c;
  constexpr size_t kFirstCapability = 0x100;
  constexpr int kMostCapabilities = 480;  // a damaged list can loop
  size_t at = kFirstCapability;
  for (int seen = 0; seen < kMostCapabilities && at >= kFirstCapability; ++seen) {
    const uint32_t header = little_endian(config, at, 4);
    if ((header & 0xffffU) == kAcsCapability) return (little_endian(config, at + 6, 2) & kRedirectBits) != 0;
    at = header >> 20U & 0xffcU;
  }
  return false;
}

Result<PciBus> read_pci(const Host& host) {
  const Result<Strings> addresses = host.list(kDevices);
  if (!addresses) return fail(addresses.error().message, EIO);  // a missing bus is not an empty bus
  PciBus bus;
  BridgeCache cache;
  for (const std::string& address : *addresses) {
    const std::string directory = join_path(kDevices, address);
    const Result<std::string> vendor = host.read(directory + "/vendor");
    if (!vendor && !vendor.error().is_absence()) return fail(vendor.error());
    if (!vendor) continue;
    const std::string_view maker = trim(*vendor);
    if ((maker == kMellanox && host.value(directory + "/class").starts_with("0x02")) ||
        (maker == kAmazon && is_efa_id(to_unsigned(host.value(directory + "/device"), 16).value_or(0))))
      bus.adapters.push_back(address);
    if (maker != kNvidia) continue;
    const std::string kind = host.value(directory + "/class");
    if (kind.starts_with("0x03")) bus.gpus.push_back(read_device(host, address, cache));
    if (kind.starts_with("0x0680")) bus.nvswitches.push_back(read_device(host, address, cache));
  }
  return bus;
}

}  // namespace gpunode
