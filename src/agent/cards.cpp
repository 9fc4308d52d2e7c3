#include "agent/cards.h"

#include <algorithm>

#include "base/format.h"
#include "diagnose/node.h"
#include "driver/nvml_api.h"

namespace gpunode {
namespace {

std::string profile_of(const MigInstance& instance) {
  const std::string profile = instance.profile();
  return profile.empty() || profile.ends_with(instance.variant) ? profile : profile + instance.variant;
}

NodeGpu card_of(const Gpu& gpu) {
  NodeGpu card{.address = subject_of(gpu),
               .name = gpu.name,
               .compute_capability = gpu.compute_capability,
               .clique = gpu.links.clique,
               .answered = !gpu.fault && !gpu.uuid.empty(),
               .is_virtual = gpu.virtualization == nvml::kVirtualizationGuest,
               .mig_enabled = gpu.mig_enabled,
               .total_bytes = gpu.total_bytes,
               .whole = {.uuid = gpu.uuid, .index = std::to_string(gpu.index)},
               .nvlinks = std::ssize(gpu.links.nvlinks_up),
               .nvlink_peers = gpu.links.nvlink_peers};
  for (const MigInstance& instance : *gpu.mig_instances) {
    card.instances.push_back({.uuid = instance.uuid,
                              .index = fmt::format("{}:{}", gpu.index, instance.index),
                              .profile = profile_of(instance),
                              .shares = instance.shares});
  }
  return card;
}

void place_on_bus(const Host& host, NodeGpu& card) {
  const std::string folder = "/sys/bus/pci/devices/" + card.address;
  if (const auto node = to_integer(host.value(folder + "/numa_node")); node >= 0) card.numa_node = node;
  card.pci_class = host.value(folder + "/class");
  const std::string path = host.resolve(folder).value_or("");
  card.pci_route = owned(words(cut(path, "/sys/devices/").second, "/"));
}

}  // namespace

std::vector<NodeGpu> list_cards(const Host& host, const Snapshot& snapshot) {
  std::vector<NodeGpu> cards;
  cards.reserve(snapshot.driver.gpus.size());
  for (const Gpu& gpu : snapshot.driver.gpus) cards.push_back(card_of(gpu));
  for (const PciDevice& device : snapshot.pci->gpus) {
    const bool is_listed = std::ranges::count(cards, device.address, &NodeGpu::address) > 0;
    if (!is_listed && !is_passed_through(device) && !device.virtual_function)
      cards.push_back({.address = device.address});
  }
  for (const ProcGpu& listed : snapshot.driver_proc->gpus) {
    const auto card = std::ranges::find(cards, listed.address, &NodeGpu::address);
    if (card == cards.end() || card->answered) continue;
    if (card->name.empty()) card->name = listed.model;
    if (card->whole.uuid.empty()) card->whole.uuid = listed.uuid;
    if (listed.excluded) cards.erase(card);
  }
  for (NodeGpu& card : cards) place_on_bus(host, card);
  return cards;
}

}  // namespace gpunode
