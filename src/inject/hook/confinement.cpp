#include "inject/hook/confinement.h"

#include <fcntl.h>
#include <sys/mount.h>

#include "base/file.h"
#include "base/format.h"
#include "base/path.h"
#include "host/device_nodes.h"
#include "host/pci_address.h"
#include "host/write.h"

namespace gpunode {
namespace {

constexpr std::string_view kParameters = "/proc/driver/nvidia/params";
constexpr std::string_view kMayModify = "ModifyDeviceFiles: 1";
constexpr size_t kMaxParametersSize = 65536;

}  // namespace

Result<void> forbid_new_device_nodes(const Host& image) {
  // The runtime has mounted /proc by now, so the image cannot redirect this path.
  const Result<UniqueFd> original = image.open_regular(kParameters);
  if (!original) return original.error().is_absence() ? Result<void>() : fail(original.error());
  const Result<std::string> text = read_all(original->get(), kParameters, kMaxParametersSize);
  if (!text) return fail(text.error());
  if (!contains(*text, kMayModify)) return {};
  // The copy needs a name only until it is mounted, and /dev is the container's own tmpfs.
  const Result<UniqueFd> directory = image.open_directory("/dev");
  if (!directory) return fail(directory.error());
  const Result<TemporaryFile> copy = TemporaryFile::create(*directory, "/dev");
  if (!copy) return fail(copy.error());
  const Result<void> written =
      write_all(copy->file().get(), "/dev", replace_all(*text, kMayModify, "ModifyDeviceFiles: 0"));
  if (!written) return fail(written.error());
  if (::fchmod(copy->file().get(), 0644) != 0 ||
      ::mount(descriptor_path(copy->file()).c_str(), descriptor_path(*original).c_str(), nullptr, MS_BIND,
              nullptr) != 0) {
    const int error = errno;
    return fail_errno(fmt::format("cannot mount over {}", kParameters), error);
  }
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

bool shares_devices(const Host& image) {
  const Result<FileInfo> inside = image.stat("/dev");
  const Result<FileInfo> outside = Host::open("/").and_then([](const Host& own) { return own.stat("/dev"); });
  return inside && outside && inside->same_file(*outside);
}

Result<void> link_drm_nodes_by_path(const Host& image) {
  const Result<Strings> names = image.list("/dev/dri");
  if (!names || image.exists("/dev/dri/by-path") || shares_devices(image)) return {};
  for (const std::string& name : *names) {
    const FileInfo node = image.stat("/dev/dri/" + name).value_or(FileInfo());
    const std::string device =
        fmt::format("/sys/dev/char/{}:{}/device", node.device_major, node.device_minor);
    const std::string address =
        pci_address_in(base_name(read_link_at(AT_FDCWD, device, device).value_or("")));
    if (!node.is_character_device() || address.empty()) continue;
    const std::string link =
        fmt::format("/dev/dri/by-path/pci-{}-{}", address, name.starts_with("card") ? "card" : "render");
    if (Result<void> made = replace_link(image, link, "../" + name); !made) return made;
  }
  return {};
}

Result<void> open_up_device_directory(const Host& image, const std::string& path, mode_t mode) {
  const std::string cleaned = clean_path(path);
  if (!cleaned.starts_with("/dev/")) return fail(path + ": only directories below /dev are changed");
  const Result<UniqueFd> directory = image.enter("/dev").and_then(
      [&](const Host& devices) { return devices.open_directory(cut(cleaned, "/dev").second); });
  if (!directory)
    return directory.error().is_absence() ? Result<void>() : fail_errno(path, directory.error().code);
  if (::fchmod(directory->get(), mode) != 0) return fail_errno(path);
  return {};
}

}  // namespace gpunode
