#include <linux/capability.h>

#include <algorithm>

#include "base/format.h"
#include "base/path.h"
#include "diagnose/advice.h"
#include "diagnose/program.h"
#include "diagnose/rules.h"
#include "diagnose/usage.h"
#include "knowledge/compatibility.h"

// Whether what the image brings fits the driver and the GPU.
namespace gpunode {
namespace {

GpuGeneration generation_of(const Node& node, const Gpu& gpu) {
  const PciDevice* device = node.find_device(gpu.address);
  return (device != nullptr ? find_generation(device->device_id) : std::nullopt).value_or(GpuGeneration());
}

// The GPUs of a container or a job, if they can be identified; else all.
std::vector<const Gpu*> gpus_of(const Node& node, const ContainerView& view) {
  std::vector<const Gpu*> all;
  std::vector<const Gpu*> own;
  for (const Gpu& gpu : node->driver.gpus) {
    all.push_back(&gpu);
    const std::string file = device_file_of(gpu.minor_number);
    if (find_node(view.nodes, file) != nullptr && !has(*view.denied_nodes, file)) own.push_back(&gpu);
  }
  return own.empty() ? all : own;
}

// Returns whether the library that the loader picks is at fault.
bool compat_library(const Node& node, const GpuProgram& program, const LibraryPick& pick, Findings& out) {
  const Version compat(pick.version);
  const Version driver(node.driver_version());
  const bool on_geforce = std::ranges::any_of(program.gpus, [](const Gpu* gpu) { return is_geforce(*gpu); });
  if (!compat.known() || !driver.known() || compat == driver || (compat > driver && !on_geforce))
    return false;
  const std::string_view loader = program.examined != nullptr ? "a container" : "a program";
  out.raise("cuda-compat-unusable", program.subject,
            compat < driver
                ? fmt::format("{} loads a compat libcuda, {}, that is older than the driver, {} (error 803)",
                              loader, pick.version, node.driver_version())
                : fmt::format("{} loads a compat libcuda, {}, which GeForce GPUs may not use (error 804)",
                              loader, pick.version))
      .seen(program.label, how_found(pick.library))
      .fix(take_off_the_path(pick.library))
      .fix(program.examined != nullptr &&
                   Version(program.examined->view->cuda_runtime).first() > Version(node.driver_cuda()).first()
               ? "The image's CUDA then needs a newer driver on the node."
               : "");
  return true;
}

bool wrong_library(const Node& node, const GpuProgram& program, const LibraryPick& pick, Findings& out) {
  const std::string name(cut(base_name(pick.library.path), ".").first);
  if (pick.stub) {
    // With nothing behind the stub, the missing library is the cause.
    if (program.is_in_image() && program.examined->view->find_copy(name) == nullptr) return true;
    out.raise("stub-library-shadows-driver", program.subject,
              fmt::format("the loader finds a stub of {} before the driver's", name))
        .seen(program.label, how_found(pick.library))
        .fix(take_off_the_path(pick.library))
        .fix("Stubs are for linking only. For builds, name their directory in LIBRARY_PATH.");
    return true;
  }
  if (pick.compat) return compat_library(node, program, pick, out);
  const std::string& loaded = node.module_version();
  const bool differs = !pick.version.empty() && !loaded.empty() && pick.version != loaded;
  if (!differs && pick.library.damage.empty()) return false;
  const bool is_the_nodes =
      pick.mounted || (!node.inside() && pick.version == node->driver_files->version() && differs);
  if (is_the_nodes && differs) {
    if (node.inside() || pick.version != node->driver_files->version()) {
      out.raise("driver-version-mismatch", program.subject,
                fmt::format("the loaded module is {}, and a container was given libraries of {}", loaded,
                            pick.version))
          .as(node.inside() ? Impact::node : Impact::workload)  // a tenant can mount any library
          .seen(program.label, how_found(pick.library))
          .fix(node.inside() || program.examined == nullptr
                   ? FixStep{.text = "The cause is on the node. Run doctor there.",
                             .command = "sudo gpunode doctor"}
                   : recreate(*program.examined));
    }
    return true;
  }
  out.raise("image-ships-driver-libs", program.subject,
            fmt::format("the loader finds a {} that is not the node's", name))
      .seen(program.label, how_found(pick.library))
      .seen(pick.library.real_path,
            differs ? fmt::format("version {}; the loaded module is {}", pick.version, loaded)
                    : pick.library.damage)
      .fix(take_off_the_path(pick.library))
      .fix(program.examined == nullptr
               ? ""
               : "Build images without driver packages. They need only CUDA's runtime libraries.");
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
      std::ranges::none_of(gpus_of(node, view), [](const Gpu* gpu) { return is_geforce(*gpu); });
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
  for (const Gpu* gpu : gpus_of(node, view)) {
    const GpuGeneration generation = generation_of(node, *gpu);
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

// NVIDIA's own libraries need a very old glibc, so it is mostly those for graphics that fail.
void glibc_too_old(const GpuProgram& program, Findings& out) {
  const Workload& workload = *program.workload;
  if (workload.too_new_for_glibc.empty()) return;
  const bool stops_cuda = std::ranges::any_of(workload.too_new_for_glibc, [](const GlibcNeed& need) {
    return base_name(need.path).starts_with("libcuda.") || base_name(need.path).starts_with("libnvidia-ml.");
  });
  const Severity otherwise = program.holds_gpu() ? Severity::info : Severity::warning;
  Draft& draft =
      out.raise("image-glibc-too-old", program.subject,
                fmt::format("the image's glibc {} is too old for libraries that come from the node",
                            workload.image_glibc))
          .as(stops_cuda ? Severity::error : otherwise)
          .note(stops_cuda ? "" : "CUDA does not need them. A program that loads one will not start.");
  for (const GlibcNeed& need : workload.too_new_for_glibc)
    draft.seen(need.path, "needs GLIBC_" + need.version);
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

// The loader's usual places are the node's, and other rules judge what is there.
void libcuda_of_workload(const Node& node, const GpuProgram& program, Findings& out) {
  const Fact<LibraryPick>& pick = program.workload->cuda;
  const bool was_judged =
      program.examined != nullptr && program.examined->view->cuda->library.path == pick->library.path;
  if (program.examined == nullptr) out.unchecked_if_unreadable("python", pick);
  if (pick.known() && !was_judged &&
      has({"LD_PRELOAD", "LD_LIBRARY_PATH", "RPATH"}, pick->library.found_by) &&
      (program.is_in_image() || node->driver_files->found()))
    wrong_library(node, program, *pick, out);
}

void check_environment(const Node& node, const GpuProgram& program, Findings& out) {
  check_visible_devices(node, program, out);
  check_job_network(node, program, out);
  if (program.workload == nullptr) return;
  for (const std::string& problem : program.workload->problems) out.unchecked("python", problem);
  libcuda_of_workload(node, program, out);
  glibc_too_old(program, out);
  check_python(node, program, out);
}

// Inside a container, the caller's workload is that container's.
const Workload* workload_of(const Node& node, const ExaminedContainer& examined) {
  for (const Workload& workload : *node->workloads) {
    if (workload.pid ? workload.pid == examined.view->process.pid : examined.is_self) return &workload;
  }
  return nullptr;
}

void check_container_workload(const Node& node, const ExaminedContainer& examined, Findings& out) {
  const ContainerView& view = *examined.view;
  const GpuProgram program{.subject = subject_of(examined),
                           .label = describe(examined),
                           .examined = &examined,
                           .workload = workload_of(node, examined),
                           .gpus = gpus_of(node, view)};
  if (program.is_in_image() && !is_injected(view)) return;
  const bool cuda_is_wrong = view.cuda.known() && wrong_library(node, program, *view.cuda, out);
  if (view.nvml.known()) wrong_library(node, program, *view.nvml, out);
  // A framework that was read tells more than the image's CUDA_VERSION, since wheels bring their own CUDA.
  const bool has_framework = program.workload != nullptr &&
                             std::ranges::any_of(program.workload->python->frameworks,
                                                 [](const Framework& one) { return one.cuda.known(); });
  if (view.cuda.known() && !cuda_is_wrong && !has_framework) {
    cuda_too_new(node, examined, out);
    dropped_architecture(node, examined, out);
  }
  check_environment(node, program, out);
  if (node.is_focus(examined)) collective_limits(examined, out);
}

}  // namespace

std::string how_found(const LoadedLibrary& library) {
  return fmt::format("{}{}, through {}", library.path,
                     library.real_path == library.path ? "" : " → " + library.real_path, library.found_by);
}

FixStep take_off_the_path(const LoadedLibrary& library) {
  const std::string& way = library.found_by;
  const std::string directory = parent_of(library.path);
  if (way == "LD_PRELOAD") return {.text = fmt::format("Take {} out of LD_PRELOAD.", library.path)};
  // A driver's library can be a link that someone put among others that are needed.
  if (way == "LD_LIBRARY_PATH" &&
      (directory == parent_of(library.real_path) || find_cuda_component(base_name(library.path))))
    return {.text = fmt::format("Take {} out of LD_LIBRARY_PATH.", directory)};
  if (way == "RPATH" || way == "RUNPATH")
    return {.text = fmt::format("Link the program without {} in its {}.", directory, way)};
  return {.text =
              fmt::format("Take {} off the loader's path: remove it from the image, or its directory from "
                          "LD_LIBRARY_PATH and /etc/ld.so.conf.d.",
                          library.path)};
}

std::optional<int64_t> last_cuda_for(const Node& node, const Gpu& gpu) {
  return generation_of(node, gpu).last_cuda;
}

void check_workloads(const Node& node, Findings& out) {
  bool saw_self = false;
  for (const ExaminedContainer& examined : *node->containers) {
    if (!examined.view.known()) continue;
    check_container_workload(node, examined, out);
    saw_self |= examined.is_self;
  }
  if (saw_self || node->target.is_named()) return;
  for (const Workload& workload : *node->workloads) {
    const std::string name = workload.is_named ? workload.python->interpreter : "this shell";
    const GpuProgram program{
        .subject = name, .label = name, .workload = &workload, .gpus = gpus_of(node, ContainerView())};
    if (!workload.pid) check_environment(node, program, out);
  }
}

}  // namespace gpunode
