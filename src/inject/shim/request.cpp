#include "inject/shim/request.h"

#include <algorithm>
#include <array>

#include "base/format.h"
#include "base/path.h"

namespace gpunode {
namespace {

constexpr std::string_view kVisibleDevices = "NVIDIA_VISIBLE_DEVICES";
constexpr std::string_view kRequestDirectory = "/var/run/nvidia-container-devices/";

struct CapabilityWord {
  std::string_view word;
  Capabilities means;
};
constexpr std::array kCapabilityWords = {
    CapabilityWord{"compute", kCompute},
    CapabilityWord{"utility", kUtility},
    CapabilityWord{"video", kVideo},
    CapabilityWord{"graphics", kGraphics},
    CapabilityWord{"display", kDisplay | kGraphics},
    CapabilityWord{"ngx", kNgx},
    CapabilityWord{"compat32", 0},  // accepted, since images ask for it; 32-bit libraries are not injected
    CapabilityWord{"all", kAllCapabilities},
};

Strings items_of(std::string_view list) { return owned(words(list, ", ")); }

Variables read_variables(const Tree& config) {
  Variables variables;
  for (const Tree& entry : config["process"]["env"].items()) {
    const auto [name, value] = cut(entry.text(), "=");
    variables[std::string(name)] = value;
  }
  return variables;
}

// CUDA images from before these variables existed expect all GPUs and capabilities.
bool is_early_cuda_image(const Variables& variables) {
  return !variable(variables, "CUDA_VERSION").empty() && variable(variables, "NVIDIA_REQUIRE_CUDA").empty();
}

// Other vendors' devices are left to the engine.
Strings devices_in_annotations(const Tree& config, const Strings& prefixes) {
  Strings devices;
  for (const Tree::Member& note : config["annotations"].members()) {
    if (std::ranges::none_of(prefixes,
                             [&](const std::string& prefix) { return note.first.starts_with(prefix); }))
      continue;
    for (std::string& name : items_of(note.second.text())) {
      if (contains(cut(name, "=").first, "nvidia.com/")) add_once(devices, std::move(name));
    }
  }
  return devices;
}

// A request by mount is safer than one by variable: any pod can set a variable, but only the device plugin
// can mount the node's /dev/null.
void read_mounted_request(const Tree& config, GpuRequest& request) {
  for (const Tree& mount : config["mounts"].items()) {
    const std::string place = clean_path(mount["destination"].text());
    if (mount["source"].text() != "/dev/null" || !place.starts_with(kRequestDirectory)) continue;
    const std::string_view name = std::string_view(place).substr(kRequestDirectory.size());
    const Views parts = split(name, '/');
    if (parts.size() == 2 && parts[0] == "imex") {
      request.imex_channels.emplace_back(parts[1]);
    } else {
      const bool is_cdi = parts.size() == 4 && parts[0] == "cdi";
      add_once(request.devices,
               is_cdi ? fmt::format("{}/{}={}", parts[1], parts[2], parts[3]) : std::string(name));
    }
  }
}

Strings devices_in_variable(const Variables& variables) {
  if (!variables.contains(kVisibleDevices))
    return is_early_cuda_image(variables) ? Strings{"all"} : Strings();
  const Strings devices = items_of(variable(variables, kVisibleDevices));
  return has(devices, "void") ? Strings() : devices;
}

Owner owner_in_config(const Tree& config) {
  const Tree& notes = config["annotations"];
  const auto either = [&](std::string_view of_containerd, std::string_view of_crio) {
    return notes[notes[of_containerd].is_text() ? of_containerd : of_crio].text();
  };
  if (notes["io.container.manager"].text() == "libpod") return {.engine = EngineKind::podman};
  const bool is_docker = contains(config["linux"]["cgroupsPath"].text(), "docker");
  return {.engine = is_docker ? EngineKind::docker : EngineKind::unknown,
          .pod_namespace = either("io.kubernetes.cri.sandbox-namespace", "io.kubernetes.pod.namespace"),
          .pod_name = either("io.kubernetes.cri.sandbox-name", "io.kubernetes.pod.name")};
}

}  // namespace

std::string_view variable(const Variables& variables, std::string_view name) {
  const auto found = variables.find(name);
  return found != variables.end() ? std::string_view(found->second) : "";
}

bool may_hold_request(std::string_view config_text, const ShimSettings& settings) {
  return contains(config_text, kVisibleDevices) || contains(config_text, "CUDA_VERSION") ||
         contains(config_text, "nvidia") || !settings.swarm_variables.empty();
}

std::optional<GpuRequest> read_request(const Tree& config, const ShimSettings& settings) {
  const auto is_ipc = [](const Tree& one) { return one["type"].text() == "ipc"; };
  GpuRequest request{
      .variables = read_variables(config),
      .is_privileged = has(config["process"]["capabilities"]["bounding"].texts(), "CAP_SYS_ADMIN"),
      .shares_ipc = std::ranges::none_of(config["linux"]["namespaces"].items(), is_ipc),
      .owner = owner_in_config(config)};
  for (const Tree& mount : config["mounts"].items())
    request.volumes.push_back(clean_path(mount["destination"].text()));
  if (settings.accepts_mounts) read_mounted_request(config, request);
  if (Strings annotated = devices_in_annotations(config, settings.annotation_prefixes); !annotated.empty())
    request.devices = std::move(annotated);
  if (settings.accepts_variable || request.is_privileged) {
    for (const std::string& name : settings.swarm_variables) {
      if (request.devices.empty()) request.devices = items_of(variable(request.variables, name));
    }
    if (request.devices.empty()) request.devices = devices_in_variable(request.variables);
    if (request.imex_channels.empty())
      request.imex_channels = items_of(variable(request.variables, "NVIDIA_IMEX_CHANNELS"));
  }
  if (request.devices.empty()) return std::nullopt;
  if (has(request.devices, "none")) request.devices.clear();
  return request;
}

Result<Capabilities> wanted_capabilities(const Variables& variables) {
  constexpr std::string_view kName = "NVIDIA_DRIVER_CAPABILITIES";
  const Strings asked = items_of(variable(variables, kName));
  if (!variables.contains(kName) && is_early_cuda_image(variables)) return kAllCapabilities;
  Capabilities wanted = 0;
  for (const std::string& word : asked) {
    const auto* known = std::ranges::find(kCapabilityWords, word, &CapabilityWord::word);
    if (known == kCapabilityWords.end()) {
      return fail(
          fmt::format("{} holds '{}', which is none of compute, utility, video, graphics, display, "
                      "ngx, compat32 and all",
                      kName, shorten(word, 80)));
    }
    wanted |= known->means;
  }
  return wanted != 0 ? wanted : kCompute | kUtility;
}

}  // namespace gpunode
