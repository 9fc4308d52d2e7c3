#include "inject/hook/confinement.h"

#include <fcntl.h>
#include <sys/mount.h>

#include "base/file.h"
#include "base/format.h"
#include "base/path.h"
#include "host/device_nodes.h"
#include "inject/rooted_write.h"

namespace gpunode {
namespace {

constexpr std::string_view kParameters = "/proc/driver/nvidia/params";
constexpr std::string_view kMayModify = "ModifyDeviceFiles: 1";
constexpr size_t kMaxParametersSize = 65536;

}  // namespace

Result<void> forbid_new_device_nodes(const Host& image) {
  // The runtime has mounted /proc by now, so the image has no say in this path.
  const Result<UniqueFd> original = image.open_regular(kParameters);
  if (!original) return original.error().is_absence() ? Result<void>() : fail(original.error());
  const Result<std::string> text = read_all(original->get(), kParameters, kMaxParametersSize);
  if (!text) return fail(text.error());
  if (!contains(*text, kMayModify)) return {};
  // The copy needs a name only until it is mounted, and /dev is the container's own memory.
  const Result<UniqueFd> folder = image.open_folder("/dev");
  if (!folder) return fail(folder.error());
  const Result<NewFile> copy =
      create_file_in(*folder, "/dev", replace_all(*text, kMayModify, "ModifyDeviceFiles: 0"));
  if (!copy) return fail(copy.error());
  const bool mounted = ::mount(descriptor_path(copy->file).c_str(), descriptor_path(*original).c_str(),
                               nullptr, MS_BIND, nullptr) == 0;
  const int error = errno;
  ::unlinkat(folder->get(), copy->name.c_str(), 0);
  if (!mounted) return fail_errno(fmt::format("cannot mount over {}", kParameters), error);
  return {};
}

Result<void> limit_graphics_to_own_gpus(const Host& image) {
  constexpr uint32_t kMaskBits = 64;
  uint64_t minors = 0;
  for (const DeviceNode& node : read_device_nodes(image).value_or(DeviceNodes())) {
    if (node.is_gpu() && node.minor_number < kMaskBits) minors |= uint64_t{1} << node.minor_number;
  }
  const std::string profile = fmt::format(
      R"({{"profiles": [{{"name": "_container_", "settings": ["EGLVisibleDGPUDevices", {:#x}]}}],)"
      R"( "rules": [{{"pattern": [], "profile": "_container_"}}]}})"
      "\n",
      minors);
  return replace_file(image, "/etc/nvidia/nvidia-application-profiles-rc.d/10-container.conf", profile);
}

Result<void> open_up_device_folder(const Host& image, const std::string& path, mode_t mode) {
  const std::string cleaned = clean_path(path);
  if (!cleaned.starts_with("/dev/")) return fail(path + ": only folders below /dev are changed");
  const Result<UniqueFd> folder = image.enter("/dev").and_then(
      [&](const Host& devices) { return devices.open_folder(cut(cleaned, "/dev").second); });
  if (!folder) return folder.error().is_absence() ? Result<void>() : fail_errno(path, folder.error().code);
  if (::fchmod(folder->get(), mode) != 0) return fail_errno(path);
  return {};
}

}  // namespace gpunode
