#include "snapshot/import/lspci.h"

#include <algorithm>

#include "base/format.h"
#include "host/pci_address.h"

namespace gpunode {
namespace {

// "Speed 8GT/s, Width x16, ..." A device that does not answer shows x63.
std::optional<unsigned> link_width_in(std::string_view text) {
  const Views rest = words(cut(text, "Width x").second, " ,");
  const uint64_t width = rest.empty() ? 0 : to_unsigned(rest.front()).value_or(0);
  return width > 0 && width <= 32 ? std::optional(static_cast<unsigned>(width)) : std::nullopt;
}

std::string bus_of(std::string_view address) { return std::string(address.substr(0, address.rfind(':'))); }

}  // namespace

void LspciReader::add_line(std::string_view line) {
  constexpr size_t kMostDevices = 8192;
  if (line.starts_with('\t') || line.starts_with(' ')) return add_detail(trim(line));
  // "00: de 10 b0 1e ..." has the ids, which a listing without -nn lacks.
  if (line.starts_with("00: de 10 ") && line.size() > 15 && current_ != nullptr)
    current_->device.device_id = static_cast<unsigned>(
        to_unsigned(fmt::format("{}{}", line.substr(13, 2), line.substr(10, 2)), 16).value_or(0));
  const auto [slot, name] = cut(line, " ");
  if (!contains(slot, ".")) return;
  const std::string address =
      pci_address_in(slot.size() == 7 ? "0000:" + std::string(slot) : std::string(slot));
  current_ = address.empty() || devices_.size() >= kMostDevices ? nullptr : &devices_[address];
  if (current_ == nullptr) return;
  PciDevice& device = current_->device;
  device.address = address;
  device.silent = contains(name, "(rev ff)");
  current_->regions = 0;
  const auto [kind, model] = cut(name, ": ");
  if (const auto id = to_unsigned(cut(cut(model, "[10de:").second, "]").first, 16))
    device.device_id = static_cast<unsigned>(*id);
  if (!contains(model, "[10de:") && !model.starts_with("NVIDIA")) return;
  current_->is_gpu = contains(kind, "[03") || kind.starts_with("VGA") || kind.starts_with("3D");
  current_->is_nvswitch = contains(kind, "[0680]") || kind == "Bridge";
}

void LspciReader::add_detail(std::string_view line) {
  if (current_ == nullptr) return;
  PciDevice& device = current_->device;
  const auto [key, value] = cut(line, ":");
  if (key == "Kernel driver in use") device.driver = trim(value).substr(0, 64);
  if (key == "LnkCap") device.max_link_width = link_width_in(value);
  if (key == "LnkSta") device.link_width = link_width_in(value);
  if (key == "ACSCtl") current_->redirects = contains(value, "ReqRedir+") || contains(value, "CmpltRedir+");
  if (key == "Bus")
    current_->secondary_bus =
        fmt::format("{}:{}", cut(device.address, ":").first, cut(value, "secondary=").second.substr(0, 2));
  // The driver needs the first two memory regions (BARs).
  const bool is_region =
      line.starts_with("Memory at") || (key.starts_with("Region") && contains(value, "Memory at"));
  if (is_region && current_->regions++ < 2 && (contains(line, "<unassigned>") || contains(line, "<ignored>")))
    add_once(device.unassigned_bars, fmt::format("BAR{}", current_->regions - 1));
}

const LspciReader::Listed* LspciReader::bridge_above(const Listed& listed) const {
  // Search only lower addresses, where a bus's bridge always is, so that a damaged listing cannot make a
  // loop.
  const std::string bus = bus_of(listed.device.address);
  const auto end = devices_.lower_bound(bus);
  const auto found =
      std::find_if(devices_.begin(), end, [&](const auto& one) { return one.second.secondary_bus == bus; });
  return found != end ? &found->second : nullptr;
}

PciBus LspciReader::finish() const {
  constexpr size_t kMostOfAKind = 256;
  PciBus bus;
  for (const auto& [address, listed] : devices_) {
    if (listed.is_nvswitch && bus.nvswitches.size() < kMostOfAKind) bus.nvswitches.push_back(listed.device);
    if (!listed.is_gpu || bus.gpus.size() == kMostOfAKind) continue;
    PciDevice& gpu = bus.gpus.emplace_back(listed.device);
    const Listed* bridge = bridge_above(listed);
    if (bridge != nullptr) gpu.port_max_width = bridge->device.max_link_width;
    // Skip the root port: whether its ACS does harm depends on the IOMMU's mode, which lspci does not show.
    for (const Listed* above = nullptr; bridge != nullptr && (above = bridge_above(*bridge)) != nullptr;
         bridge = above) {
      if (bridge->redirects) gpu.redirecting_bridges.push_back(bridge->device.address);
    }
  }
  return bus;
}

}  // namespace gpunode
