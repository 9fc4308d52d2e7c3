#include <linux/capability.h>

#include <algorithm>

#include "base/format.h"
#include "base/path.h"
#include "diagnose/advice.h"
#include "diagnose/rules.h"
#include "diagnose/usage.h"
#include "knowledge/compatibility.h"

// Whether what the image brings fits the driver and the GPU.
namespace gpunode {
namespace {

std::string how_found(const LibraryPick& pick) {
  const LoadedLibrary& library = pick.library;
  return fmt::format("{}{}, through {}", library.path,
                     library.real_path == library.path ? "" : " → " + library.real_path, library.found_by);
}

FixStep take_off_the_path(const LibraryPick& pick) {
  const std::string& way = pick.library.found_by;
  const std::string directory = parent_of(pick.library.path);
  if (way == "LD_PRELOAD") return {.text = fmt::format("Take {} out of LD_PRELOAD.", pick.library.path)};
  if (way == "LD_LIBRARY_PATH" && directory == parent_of(pick.library.real_path))
    return {.text = fmt::format("Take {} out of LD_LIBRARY_PATH.", directory)};
  if (way == "RPATH" || way == "RUNPATH")
    return {.text = fmt::format("Link the program without {} in its {}.", directory, way)};
  return {.text =
              fmt::format("Take {} off the loader's path: remove it from the image, or its directory from "
                          "LD_LIBRARY_PATH and /etc/ld.so.conf.d.",
                          pick.library.path)};
}

// The container's own GPUs if they can be identified, else all.
std::vector<const Gpu*> gpus_of(const Node& node, const ExaminedContainer& examined) {
  std::vector<const Gpu*> all;
  std::vector<const Gpu*> own;
  for (const Gpu& gpu : node->driver.gpus) {
    all.push_back(&gpu);
    if (gpu.minor_number && find_node(examined.view->nodes, device_file_of(gpu.minor_number)) != nullptr)
      own.push_back(&gpu);
  }
  return own.empty() ? all : own;
}

// Returns whether the library that the loader picks is at fault.
bool compat_library(const Node& node, const ExaminedContainer& examined, const LibraryPick& pick,
                    Findings& out) {
  const Version compat(pick.version);
  const Version driver(node.driver_version());
  const std::vector<const Gpu*> gpus = gpus_of(node, examined);
  const bool on_geforce = std::ranges::any_of(gpus, [](const Gpu* gpu) { return is_geforce(*gpu); });
  if (!compat.known() || !driver.known() || compat == driver || (compat > driver && !on_geforce))
    return false;
  out.raise("cuda-compat-unusable", subject_of(examined),
            compat < driver
                ? fmt::format(
                      "a container loads a compat libcuda, {}, that is older than the driver, {} (error 803)",
                      pick.version, node.driver_version())
                : fmt::format(
                      "a container loads a compat libcuda, {}, which GeForce GPUs may not use (error 804)",
                      pick.version))
      .seen(describe(examined), how_found(pick))
      .fix(take_off_the_path(pick))
      .fix(Version(examined.view->cuda_runtime).first() > Version(node.driver_cuda()).first()
               ? "The image's CUDA then needs a newer driver on the node."
               : "");
  return true;
}

bool wrong_library(const Node& node, const ExaminedContainer& examined, const LibraryPick& pick,
                   Findings& out) {
  const std::string name(cut(base_name(pick.library.path), ".").first);
  if (pick.stub) {
    // With nothing behind the stub, the missing library is the cause.
    if (examined.view->find_copy(name) == nullptr && (examined.view->own_root || examined.is_self))
      return true;
    out.raise("stub-library-shadows-driver", subject_of(examined),
              fmt::format("the loader finds a stub of {} before the driver's", name))
        .seen(describe(examined), how_found(pick))
        .fix(take_off_the_path(pick))
        .fix("Stubs are for linking only. For builds, name their directory in LIBRARY_PATH.");
    return true;
  }
  if (pick.compat) return compat_library(node, examined, pick, out);
  const std::string& loaded = node.module_version();
  const bool differs = !pick.version.empty() && !loaded.empty() && pick.version != loaded;
  if (!differs && pick.library.damage.empty()) return false;
  const bool is_the_nodes =
      pick.mounted || (!node.inside() && pick.version == node->driver_files->version() && differs);
  if (is_the_nodes && differs) {
    if (node.inside() || pick.version != node->driver_files->version()) {
      out.raise("driver-version-mismatch", subject_of(examined),
                fmt::format("the loaded module is {}, and a container was given libraries of {}", loaded,
                            pick.version))
          .as(node.inside() ? Impact::node : Impact::workload)  // a tenant can mount any library
          .seen(describe(examined), how_found(pick))
          .fix(node.inside() ? FixStep{.text = "The cause is on the node. Run doctor there.",
                                       .command = "sudo gpunode doctor"}
                             : recreate(examined));
    }
    return true;
  }
  out.raise("image-ships-driver-libs", subject_of(examined),
            fmt::format("the loader finds a {} that is not the node's", name))
      .seen(describe(examined), how_found(pick))
      .seen(pick.library.real_path,
            differs ? fmt::format("version {}; the loaded module is {}", pick.version, loaded)
                    : pick.library.damage)
      .fix(take_off_the_path(pick))
      .fix("Build images without driver packages. They need only CUDA's runtime libraries.");
  return true;
}

void cuda_too_new(const Node& node, const ExaminedContainer& examined, Findings& out) {
  const ContainerView& view = *examined.view;
  const int64_t needed = Version(view.cuda_runtime).first();
  const int64_t offered = Version(node.driver_cuda()).first();
  // A compat library carries its own CUDA version, and a program that already uses a GPU may have brought its
  // own runtime.
  if (offered == 0 || needed <= offered || view.cuda->compat || view.holds_gpu ||
      !(view.own_root || examined.is_self))
    return;
  const std::string_view oldest = oldest_driver_for(needed);
  Draft& draft =
      out.raise("cuda-too-new", subject_of(examined),
                fmt::format("an image's CUDA {} is too new for driver {}", view.cuda_runtime,
                            node.driver_version()))
          .seen(describe(examined), "CUDA " + view.cuda_runtime)
          .seen("driver " + node.driver_version(), "runs CUDA up to " + std::to_string(offered) + ".x")
          .fix(fmt::format("Upgrade the node's driver{}{}, or use an image built for CUDA {}.",
                           oldest.empty() ? "" : " to at least ", oldest, offered));
  const bool may_use_compat =
      std::ranges::none_of(gpus_of(node, examined), [](const Gpu* gpu) { return is_geforce(*gpu); });
  if (may_use_compat && Version(view.compat_version) > Version(node.driver_version())) {
    draft.fix(
        "Or, if this driver's branch has forward compatibility, put /usr/local/cuda/compat first in the "
        "container's LD_LIBRARY_PATH.");
  }
}

void dropped_architecture(const Node& node, const ExaminedContainer& examined, Findings& out) {
  const ContainerView& view = *examined.view;
  const int64_t cuda = Version(view.cuda_runtime).first();
  if (view.holds_gpu || cuda > Version(node.driver_cuda()).first() || !(view.own_root || examined.is_self))
    return;
  for (const Gpu* gpu : gpus_of(node, examined)) {
    const PciDevice* device = node.find_device(gpu->address);
    const GpuGeneration generation =
        (device != nullptr ? find_generation(device->device_id) : std::nullopt).value_or(GpuGeneration());
    if (!generation.last_cuda || cuda <= *generation.last_cuda) continue;
    out.raise("gpu-arch-not-in-binary", subject_of(examined),
              fmt::format("CUDA {} has no code for {} GPUs", view.cuda_runtime, generation.name))
        .seen(describe(examined), "CUDA " + view.cuda_runtime)
        .seen(gpu->address, fmt::format("{}, compute capability {}", gpu->name, gpu->compute_capability))
        .fix(fmt::format("Use an image built for CUDA {}, the last that supports this GPU.",
                         *generation.last_cuda));
    return;
  }
}

// CUDA numbers a container's own GPUs from 0, and ignores the list from the first index that it lacks.
void visible_index(const ExaminedContainer& examined, Findings& out) {
  const ContainerView& view = *examined.view;
  const std::string chosen = examined.container.variable("CUDA_VISIBLE_DEVICES");
  const size_t count = count_gpu_nodes(view);
  const std::optional<uint64_t> first = to_unsigned(cut(chosen, ",").first);
  if (view.holds_gpu || count == 0 || !first || *first < count ||
      find_node(view.nodes, "/dev/dxg") != nullptr)
    return;
  out.raise("cuda-visible-devices-wrong", subject_of(examined),
            "CUDA_VISIBLE_DEVICES names a GPU that the container does not have, so CUDA sees none")
      .seen(describe(examined), fmt::format("CUDA_VISIBLE_DEVICES={}; it has {}, numbered from 0", chosen,
                                            count_of(count, "GPU")));
}

// These limits hurt only where NCCL has peers to talk to.
void collective_limits(const ExaminedContainer& examined, Findings& out) {
  constexpr uint64_t kDefaultShm = 64 * kMebibyte;
  constexpr uint64_t kLowMemlock = 64 * kMebibyte;
  const ContainerView& view = *examined.view;
  const size_t allocated = examined.container.allocated.size();
  const size_t gpus = allocated > 0 ? allocated : count_gpu_nodes(view);
  if (gpus < 2 && !view.has_rdma) return;
  const std::string peers = count_of(gpus, "GPU") + (view.has_rdma ? " and an RDMA device" : "");
  if (view.shm_bytes && *view.shm_bytes <= kDefaultShm &&
      examined.container.variable("NCCL_SHM_DISABLE") != "1") {
    out.raise("shm-too-small", subject_of(examined), "/dev/shm is too small for NCCL and for data loaders")
        .seen(describe(examined), fmt::format("/dev/shm has {}; {}", format_bytes(*view.shm_bytes), peers));
  }
  if (view.memlock_bytes && *view.memlock_bytes <= kLowMemlock && !view.process.can(CAP_IPC_LOCK)) {
    out.raise("memlock-too-low", subject_of(examined), "the limit on locked memory is too low for RDMA")
        .seen(describe(examined),
              fmt::format("may lock {}, and lacks IPC_LOCK; {}", format_bytes(*view.memlock_bytes), peers));
  }
}

}  // namespace

void check_workloads(const Node& node, Findings& out) {
  for (const ExaminedContainer& examined : *node->containers) {
    const ContainerView& view = *examined.view;
    if (!examined.view.known() || ((view.own_root || examined.is_self) && !is_injected(view))) continue;
    const bool cuda_is_wrong = view.cuda.known() && wrong_library(node, examined, *view.cuda, out);
    if (view.nvml.known()) wrong_library(node, examined, *view.nvml, out);
    if (view.cuda.known() && !cuda_is_wrong) {
      cuda_too_new(node, examined, out);
      dropped_architecture(node, examined, out);
    }
    visible_index(examined, out);
    if (node.is_focus(examined)) collective_limits(examined, out);
  }
}

}  // namespace gpunode
