#include "mig/instances.h"

#include <tuple>

#include "base/format.h"
#include "inject/repairs.h"

namespace gpunode {

Result<MigGpu> edit_by_executor(Executor& executor, const MigAccess& access, const std::string& address,
                                const MigEdit& edit) {
  std::optional<Result<MigGpu>> edited;
  const auto apply = [&] {
    return edited.emplace(edit_mig_gpu(access, address, edit)).map([](const MigGpu& /*gpu*/) {});
  };
  const Action action =
      edit.mode ? Action(action::SetMigMode{address, *edit.mode}) : action::ChangeMigInstances{address};
  const StepOutcome outcome =
      executor.run(action, [&](ChangeUse /*use*/) { return NodeChange{.apply = apply}; });
  return edited ? *edited : fail(outcome.error, EBUSY);
}

Result<void> create_capability_nodes(const std::string& root) {
  const NodeAccess node{.root = root};
  const Result<std::vector<MissingDeviceNode>> missing = missing_device_nodes(node);
  if (!missing) return fail(missing.error().message);
  for (const MissingDeviceNode& device : *missing) {
    if (!device.path.starts_with("/dev/nvidia-caps/")) continue;
    if (Result<void> created = create_device_node(root, device); !created) return created;
  }
  for (const MissingCharLink& link : missing_char_links(node).value_or(std::vector<MissingCharLink>())) {
    if (link.target.starts_with("../nvidia-caps/")) std::ignore = create_char_link(root, link);
  }
  return {};
}

Result<GpuInstance> create_mig_instance(const Host& host, const MigAccess& access, const std::string& address,
                                        const MigPlace& place) {
  Result<MigGpu> gpu = edit_mig_gpu(access, address, {});
  if (!gpu) return fail(gpu.error());
  const MigProfile* profile = gpu->find_profile(place.profile_id);
  if (profile == nullptr) return fail(fmt::format("GPU {} has no MIG profile {}", address, place.profile_id));
  Executor executor(host, {});
  if (const GpuInstance* found = gpu->find_instance(place); found == nullptr || found->devices.empty())
    gpu = edit_by_executor(executor, access, address, {.create = {{place, {profile->slices}}}});
  if (!gpu) return fail(gpu.error());
  const GpuInstance* instance = gpu->find_instance(place);
  if (instance == nullptr || instance->devices.empty())
    return fail("NVML does not list the new instance", EIO);
  return create_capability_nodes(access.root).map([&] { return *instance; });
}

Result<void> destroy_mig_instance(const Host& host, const MigAccess& access, const std::string& address,
                                  const MigPlace& place) {
  Executor executor(host, {});
  return edit_by_executor(executor, access, address, {.destroy = {place}}).map([](const MigGpu& /*gpu*/) {});
}

}  // namespace gpunode
