#include <algorithm>

#include "base/format.h"
#include "base/version.h"
#include "diagnose/program.h"

// CUDA reads CUDA_VISIBLE_DEVICES up to its first entry that names no GPU, and ignores the rest.
namespace gpunode {
namespace {

// CUDA numbers the GPUs that a process may open from 0.
size_t count_usable_gpus(const Node& node, const GpuProgram& program) {
  if (program.examined == nullptr) return node->driver.gpus.size();
  const ContainerView& view = *program.examined->view;
  if (find_node(view.nodes, "/dev/dxg") != nullptr)
    return program.workload != nullptr ? node->driver.gpus.size() : 0;
  const bool knows_access = program.workload != nullptr;
  return static_cast<size_t>(std::ranges::count_if(view.nodes, [&](const DeviceNode& one) {
    return one.is_gpu() && !(knows_access && has(*view.denied_nodes, one.path));
  }));
}

size_t count_mig_instances(const GpuProgram& program) {
  size_t count = 0;
  for (const Gpu* gpu : program.gpus) count += gpu->mig_instances->size();
  return count;
}

// CUDA reads an index with strtoul(), so "1x" is 1.
std::optional<uint64_t> index_in(std::string_view entry) {
  if (entry.starts_with('+')) entry.remove_prefix(1);
  return to_unsigned(entry.substr(0, entry.find_first_not_of("0123456789")));
}

// The start of a UUID is enough.
bool may_be_known_uuid(const Node& node, const GpuProgram& program, std::string_view entry) {
  const std::string wanted = lower(entry.starts_with("MIG-GPU-") ? cut(entry.substr(4), "/").first : entry);
  const auto fits = [&](const std::string& uuid) { return uuid.empty() || lower(uuid).starts_with(wanted); };
  const auto has_it = [&](const Gpu* gpu) {
    if (fits(gpu->uuid)) return true;
    if (gpu->mig_enabled != true) return false;
    return gpu->mig_instances.is_unreadable() ||
           std::ranges::any_of(*gpu->mig_instances, fits, &MigInstance::uuid);
  };
  return !node->driver.answered() || std::ranges::any_of(program.gpus, has_it);
}

// Why the entry names no GPU; "" if it names one.
std::string fault_of(const Node& node, const GpuProgram& program, std::string_view entry, size_t count) {
  if (entry.starts_with("GPU-") || entry.starts_with("MIG-"))
    return may_be_known_uuid(node, program, entry) ? "" : "none of its GPUs has that UUID";
  if (const std::optional<uint64_t> index = index_in(entry)) {
    const bool exists =
        *index < std::max(count, program.workload != nullptr ? count_mig_instances(program) : 0);
    return exists ? "" : fmt::format("it has {}, numbered from 0", count_of(count, "GPU"));
  }
  if (entry.empty()) return "an empty value hides every GPU";
  if (entry.starts_with('"') || entry.starts_with('\'')) return "the quotes are part of the value";
  if (entry == "NoDevFiles") return "Slurm sets that for a job that was given no GPU";
  return entry.starts_with('-') ? "a negative index hides every GPU" : "that is neither an index nor a UUID";
}

std::string chosen_devices(const GpuProgram& program) {
  return program.workload != nullptr ? program.workload->visible_devices.value_or("")
                                     : program.examined->container.variable("CUDA_VISIBLE_DEVICES");
}

void no_device_is_visible(const GpuProgram& program, const std::string& fault, Findings& out) {
  const std::string chosen = chosen_devices(program);
  Draft& draft =
      out.raise("cuda-visible-devices-wrong", program.subject,
                program.workload == nullptr
                    ? "CUDA_VISIBLE_DEVICES names a GPU that the container does not have, so CUDA sees none"
                    : "CUDA_VISIBLE_DEVICES hides every GPU from CUDA")
          .seen(program.label, fmt::format("CUDA_VISIBLE_DEVICES={}; {}", chosen, fault));
  // Without the variable, a job could use the GPUs of other jobs.
  if (program.examined != nullptr && !program.examined->container.owner.slurm_job.empty()) {
    draft.fix(
        "Take any assignment out of the job's script. If Slurm set this value, set ConstrainDevices=yes in "
        "cgroup.conf, so that Slurm and the container both count from 0.");
    return;
  }
  if (program.is_in_image() || program.workload == nullptr) return;
  draft.fix("Unset the variable where the program is started, or give it indexes from 0.",
            "unset CUDA_VISIBLE_DEVICES");
}

void invalid_entry(const Node& node, const GpuProgram& program, Findings& out) {
  const std::string chosen = chosen_devices(program);
  const size_t count = count_usable_gpus(node, program);
  if (program.holds_gpu() || count == 0) return;
  // A container that nobody asked about may hide its GPUs on purpose. An index that it lacks is a mistake.
  const bool is_judged = program.workload != nullptr ? program.workload->visible_devices.has_value()
                                                     : to_unsigned(cut(chosen, ",").first).has_value();
  if (!is_judged) return;
  Strings seen;
  for (const std::string_view whole : split(chosen, ',')) {
    const std::string entry(trim(whole));
    const std::string fault = fault_of(node, program, entry, count);
    if (!fault.empty() && seen.empty()) return no_device_is_visible(program, fault, out);
    if (!fault.empty() || program.workload == nullptr) return;
    if (has(seen, entry)) return no_device_is_visible(program, "CUDA refuses a list that repeats a GPU", out);
    seen.push_back(entry);
  }
}

void several_mig_instances(const Node& node, const GpuProgram& program, Findings& out) {
  constexpr int64_t kFirstBranchWithSeveral = 570;
  const Version driver(node.driver_version());
  if (program.workload == nullptr || !driver.known() || driver.first() >= kFirstBranchWithSeveral) return;
  const std::string chosen = chosen_devices(program);
  Strings devices = owned(words(chosen, ", "));
  std::string source = "CUDA_VISIBLE_DEVICES names";
  if (!program.workload->visible_devices && program.is_in_image()) {
    const Container& container = program.examined->container;
    devices = container.allocated.empty() ? container.visible_devices() : container.allocated;
    source = "it was given";
  }
  // "0:1" is the second instance of the first GPU. Shared devices repeat a UUID with "::" and a number.
  Strings instances;
  for (const std::string& device : devices) {
    const std::string_view name = cut(device, "::").first;
    if (name.starts_with("MIG-") || contains(name, ":") || contains(name, "/gi"))
      add_once(instances, std::string(name));
  }
  if (instances.size() < 2) return;
  out.raise("several-mig-instances-visible", program.subject,
            fmt::format("with driver {}, a process uses only the first of its {} MIG instances",
                        node.driver_version(), instances.size()))
      .seen(program.label, fmt::format("{} {}", source, join_some(instances)));
}

}  // namespace

void check_visible_devices(const Node& node, const GpuProgram& program, Findings& out) {
  invalid_entry(node, program, out);
  several_mig_instances(node, program, out);
}

}  // namespace gpunode
