#include "fleet/inventory.h"

#include <algorithm>

#include "snapshot/snapshot.h"

namespace gpunode {
namespace {

Strings distinct(Strings values) {
  std::erase(values, "");
  std::ranges::sort(values);
  values.erase(std::ranges::unique(values).begin(), values.end());
  return values;
}

// Prefers the PCI bus, since in a container or a job NVML lists only the GPUs that it was given.
std::optional<int64_t> count_gpus(const Snapshot& snapshot) {
  if (snapshot.pci.known() && !snapshot.system->wsl)
    return std::ranges::count(snapshot.pci->gpus, false, &PciDevice::silent);
  if (snapshot.driver.answered() && !snapshot.system->confined) return snapshot.driver.count;
  return std::nullopt;
}

}  // namespace

NodeInventory inventory_of(const Snapshot& snapshot) {
  Strings models;
  Strings vbios;
  for (const Gpu& gpu : snapshot.driver.gpus) models.push_back(gpu.name);
  const bool nvml_named_them = !distinct(models).empty();
  for (const ProcGpu& gpu : snapshot.driver_proc->gpus) {
    if (!nvml_named_them && gpu.model != "Unknown") models.push_back(gpu.model);
    // The driver prints question marks for a GPU that it has not started.
    if (!contains(gpu.vbios, "?")) vbios.push_back(gpu.vbios);
  }
  return {.gpu_model = join(distinct(models), " + "),
          .gpu_count = count_gpus(snapshot),
          .driver = snapshot.running_driver(),
          .kernel = snapshot.system->kernel,
          .vbios = distinct(vbios)};
}

Tree inventory_to_json(const NodeInventory& inventory) {
  return Tree::object({{"gpu_model", Tree::text_or_null(inventory.gpu_model)},
                       {"gpu_count", inventory.gpu_count},
                       {"driver", Tree::text_or_null(inventory.driver)},
                       {"kernel", Tree::text_or_null(inventory.kernel)},
                       {"vbios", inventory.vbios}});
}

NodeInventory inventory_from_json(const Tree& tree) {
  return {.gpu_model = tree["gpu_model"].text(),
          .gpu_count = tree["gpu_count"].integer(),
          .driver = tree["driver"].text(),
          .kernel = tree["kernel"].text(),
          .vbios = distinct(tree["vbios"].texts())};
}

}  // namespace gpunode
