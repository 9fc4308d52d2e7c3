#include "slurm/job_gpus.h"

#include <algorithm>

#include "base/format.h"
#include "diagnose/coverage.h"
#include "slurm/gres.h"
#include "snapshot/snapshot.h"

namespace gpunode {
namespace {

using GpuList = std::vector<const Gpu*>;

// AutoDetect=nvml makes Slurm name MIG instances by UUID.
std::optional<JobGpus> named_by_uuid(const Snapshot& snapshot, const Views& names) {
  JobGpus found;
  for (const Gpu& gpu : snapshot.driver.gpus) {
    Strings uuids = {gpu.uuid};
    for (const MigInstance& instance : *gpu.mig_instances) uuids.push_back(instance.uuid);
    for (const std::string& uuid : uuids) {
      if (std::ranges::count(names, uuid) == 0) continue;
      found.uuids.push_back(uuid);
      add_once(found.addresses, gpu.address);
    }
  }
  return !names.empty() && found.uuids.size() == names.size() ? std::optional(found) : std::nullopt;
}

// A GPU that NVML no longer lists keeps its place, as a null.
GpuList listed_in_gres_conf(const Snapshot& snapshot) {
  GpuList list;
  const std::vector<Gpu>& gpus = snapshot.driver.gpus;
  for (const std::string& file : snapshot.slurm->gpu_files) {
    const auto gpu =
        std::ranges::find(gpus, file, [](const Gpu& one) { return device_file_of(one.minor_number); });
    list.push_back(gpu == gpus.end() ? nullptr : &*gpu);
  }
  return list;
}

// Slurm keeps as many as slurm.conf promises, by file name, and sorts those by PCI address if NVML found
// them.
Result<GpuList> detected_by_slurm(const Snapshot& snapshot) {
  const SlurmConfig& slurm = *snapshot.slurm;
  GpuList list = listed_in_gres_conf(snapshot);
  if (list.empty()) {
    for (const Gpu& gpu : snapshot.driver.gpus) list.push_back(&gpu);
  }
  const auto promised = static_cast<size_t>(slurm.configured_gpus.value_or(0));
  const auto is_lost = [](const Gpu* gpu) {
    return gpu == nullptr || !gpu->minor_number || gpu->address.empty();
  };
  if (count_unlisted_gpus(snapshot) > 0 || list.size() < promised || std::ranges::any_of(list, is_lost))
    return fail("the driver no longer lists every GPU that Slurm has counted");
  std::ranges::sort(list, {}, &Gpu::minor_number);
  if (promised > 0) list.resize(promised);
  if (!slurm.detects_with_nvml && !std::ranges::is_sorted(list, {}, &Gpu::address))
    return fail("with this AutoDetect, Slurm's order of the GPUs is not known");
  std::ranges::sort(list, {}, &Gpu::address);
  return list;
}

Result<GpuList> in_slurms_order(const Snapshot& snapshot, size_t wanted) {
  const std::vector<Gpu>& gpus = snapshot.driver.gpus;
  if (!snapshot.slurm.known()) return fail("Slurm's configuration could not be read");
  if (std::ranges::any_of(gpus, [](const Gpu& gpu) { return gpu.mig_enabled == true; }))
    return fail("on a node with MIG, that needs AutoDetect=nvml and a job on MIG instances");
  if (snapshot.slurm->detects) return detected_by_slurm(snapshot);
  GpuList list = listed_in_gres_conf(snapshot);
  // Slurm regroups gres.conf's lines by the order of the types in slurm.conf.
  const auto is_other_model = [&](const Gpu& gpu) {
    return !gpu.name.empty() && gpu.name != gpus.front().name;
  };
  if (wanted < list.size() && std::ranges::any_of(gpus, is_other_model))
    return fail("on a node with several models, that needs AutoDetect=nvml");
  return list;
}

}  // namespace

Result<JobGpus> find_job_gpus(const Snapshot& snapshot, std::string_view slurm_job_gpus,
                              std::string_view cuda_visible_devices) {
  if (std::optional<JobGpus> named = named_by_uuid(snapshot, words(cuda_visible_devices, ","))) return *named;
  const Views places = words(slurm_job_gpus, ",");
  const Result<GpuList> list = in_slurms_order(snapshot, places.size());
  if (!list) return fail(list.error());
  JobGpus found;
  for (const std::string_view text : places) {
    const uint64_t place = to_unsigned(text).value_or(list->size());
    const Gpu* gpu = place < list->size() ? (*list)[place] : nullptr;
    if (gpu == nullptr || gpu->uuid.empty())
      return fail(fmt::format("SLURM_JOB_GPUS has '{}', which {} leads to no GPU that answers",
                              shorten(text, 20), snapshot.slurm->gres_conf));
    add_once(found.uuids, gpu->uuid);
    add_once(found.addresses, gpu->address);
  }
  return found;
}

}  // namespace gpunode
