#include <linux/capability.h>

#include <algorithm>

#include "base/format.h"
#include "base/path.h"
#include "diagnose/advice.h"
#include "diagnose/rules.h"
#include "driver/nvml_api.h"

// Whether each container got the driver and its devices, and may use them.
namespace gpunode {
namespace {

std::string how_to_ask(const Node& node, const ExaminedContainer& examined) {
  const Container& container = examined.container;
  const Owner& owner = container.owner;
  if (owner.engine == EngineKind::enroot && container.wants_gpu)
    return "Set NVIDIA_VISIBLE_DEVICES=all in the image or the job's environment. Enroot needs it, whatever "
           "Slurm allocated.";
  if (!owner.slurm_job.empty()) return "Ask Slurm for a GPU, with --gpus or --gres.";
  if (owner.is_pod() && running_dra_driver(*node) != nullptr && running_device_plugin(*node) == nullptr)
    return "Give the pod a ResourceClaim, name it in the container's resources.claims, and create the pod "
           "again.";
  if (owner.is_pod() || !container.variable("KUBERNETES_SERVICE_PORT").empty())
    return "Give the container a limit of nvidia.com/gpu: 1, and create the pod again.";
  if (node->system->tegra) return "Create the container again with --runtime nvidia, which a Jetson needs.";
  if (!container.compose_service.empty())
    return "Give the service \"gpus: all\", or a device under deploy.resources.reservations with "
           "\"capabilities: [gpu]\". Then run docker compose up again.";
  if (owner.engine == EngineKind::podman)
    return "Create the container again with --device nvidia.com/gpu=all.";
  return owner.engine == EngineKind::docker ? "Create the container again with --gpus all." : "";
}

void not_injected(const Node& node, const ExaminedContainer& examined, Findings& out) {
  const Container& container = examined.container;
  Draft& draft = out.raise("driver-libs-not-injected", subject_of(examined),
                           "a container asked for a GPU, and the runtime did not put the driver into it");
  add_lack_of_driver(draft, node, examined);
  const Engine* engine = node.engine_of(container);
  const Handler* handler = engine != nullptr ? engine->config.nvidia_handler() : nullptr;
  if (examined.is_self) {
    draft.fix("The cause is on the node, not in the image. Run doctor there.", "sudo gpunode doctor");
  } else if (container.owner.engine == EngineKind::enroot) {
    draft.fix(
        "Install libnvidia-container-tools on the node, and check that Enroot's hook 98-nvidia.sh is in "
        "/etc/enroot/hooks.d.");
  } else if (container.owner.engine == EngineKind::podman) {
    draft.fix(
        "Ask for the GPU with --device nvidia.com/gpu=all. Podman does not act on NVIDIA_VISIBLE_DEVICES.");
  } else if (handler != nullptr && !is_nvidia_binary(container.handler.value_or(""))) {
    draft.seen(handler->file, fmt::format("has the handler {}; the default is {}", handler->name,
                                          engine->config.default_handler));
    if (container.owner.is_pod()) {
      draft.fix(
          fmt::format("Give the pod \"runtimeClassName: nvidia\", with a RuntimeClass whose handler is {}{}.",
                      handler->name,
                      engine->config.defaults_to_nvidia() ? ", or drop the class that it has"
                                                          : "; or make that handler the default"));
    } else {
      draft.fix(engine->kind == EngineKind::docker
                    ? "Create it with --gpus all, or with --runtime " + handler->name + "."
                    : "Ask for the GPU through CDI, or with --gpus.");
    }
  } else if (is_nvidia_binary(container.handler.value_or(""))) {
    draft.seen(container.source, "it did run under " + container.handler.value_or(""))
        .fix(
            "Find out why the handler did nothing: set debug in the toolkit's config.toml, and read that log "
            "after the next start.");
  } else {
    draft.fix("Ask for the GPU through CDI, or run the container under the nvidia handler.");
  }
  draft.fix(recreate(examined));
}

void off_the_path(const ExaminedContainer& examined, Findings& out) {
  const ContainerView& view = *examined.view;
  for (const auto& [pick, soname] :
       {std::pair(&view.cuda, kCudaSoname), std::pair(&view.nvml, kNvmlSoname)}) {
    const DriverCopy* copy = view.find_copy(cut(soname, ".").first);
    if (!pick->is_absent() || copy == nullptr || view.holds_gpu) continue;
    const std::string directory = parent_of(copy->path);
    const std::string path = examined.container.variable("LD_LIBRARY_PATH");
    out.raise("ldcache-not-updated", subject_of(examined),
              "the driver is in the container, where its loader does not look")
        .seen(describe(examined), fmt::format("has {}; no {} is found through ld.so.cache{}", copy->path,
                                              soname, path.empty() ? "" : " or LD_LIBRARY_PATH=" + path))
        .fill("directory", directory);
    return;
  }
}

void capabilities(const Node& node, const ExaminedContainer& examined, Findings& out) {
  const ContainerView& view = *examined.view;
  const std::string given = examined.container.variable("NVIDIA_DRIVER_CAPABILITIES");
  const auto judge = [&](const char* capability, const char* library) {
    if (contains(given, capability) || contains(given, "all")) return;
    out.raise("driver-capability-missing", subject_of(examined),
              fmt::format("a container lacks the driver's {} libraries, because it did not ask for them",
                          capability))
        .seen(describe(examined), fmt::format("NVIDIA_DRIVER_CAPABILITIES={}; no {}", given, library))
        .fix(fmt::format("Create it again with NVIDIA_DRIVER_CAPABILITIES={},{}. Setting that in a running "
                         "container does nothing.",
                         given.empty() ? "compute,utility" : given, capability));
  };
  const bool lacks_cuda = view.find_copy("libcuda") == nullptr && (view.cuda.is_absent() || view.cuda->stub);
  if (lacks_cuda && (!view.cuda_runtime.empty() || node.is_focus(examined))) {
    if (!given.empty() && !contains(given, "compute") && !contains(given, "all")) {
      judge("compute", "libcuda.so.1");
    } else {
      out.raise("driver-libs-not-injected", subject_of(examined),
                "a container got part of the driver, without libcuda")
          .seen(describe(examined), "no libcuda.so.1 from the node")
          .fix(recreate(examined));
    }
  }
  const bool does_video = view.needs_video || view.process.name == "ffmpeg";
  const bool node_has_it =
      node.inside() || std::ranges::any_of(node->driver_files->libraries, [](const std::string& name) {
        return name.starts_with("libnvidia-encode");
      });
  if (does_video && node_has_it && view.find_copy("libnvidia-encode") == nullptr)
    judge("video", "libnvidia-encode.so.1");
}

// The spec of a DRA claim of this container, if none of the specs that it asks for has any device node.
const CdiSpec* claim_without_devices(const Node& node, const Container& container) {
  const CdiSpec* found = nullptr;
  for (const CdiSpec& spec : *node->cdi_specs) {
    const auto is_asked_for = [&](const std::string& name) {
      return has(container.cdi_devices, spec.kind + "=" + name);
    };
    if (std::ranges::none_of(spec.devices, is_asked_for)) continue;
    if (!spec.device_nodes.empty()) return nullptr;
    if (spec.kind.ends_with("/claim")) found = &spec;
  }
  return found;
}

void own_nodes(const Node& node, const ExaminedContainer& examined, Findings& out) {
  const ContainerView& view = *examined.view;
  if (node->system->wsl || node->system->tegra ||
      examined.container.variable("NVIDIA_VISIBLE_DEVICES") == "none")
    return;
  Strings missing;
  if (find_node(view.nodes, "/dev/nvidiactl") == nullptr) missing.emplace_back("no /dev/nvidiactl");
  if (count_gpu_nodes(view) == 0) missing.emplace_back("no GPU device");
  const DeviceNode* uvm = find_node(view.nodes, "/dev/nvidia-uvm");
  const auto live = node->module->majors.find("nvidia-uvm");
  if (uvm == nullptr && view.find_copy("libcuda") != nullptr) missing.emplace_back("no /dev/nvidia-uvm");
  if (uvm != nullptr && live != node->module->majors.end() && uvm->major_number != live->second) {
    missing.push_back(
        fmt::format("/dev/nvidia-uvm has major {}, and the module has {}", uvm->major_number, live->second));
  }
  if (missing.empty()) return;
  if (const CdiSpec* spec = claim_without_devices(node, examined.container)) {
    out.raise("cdi-spec-incomplete", subject_of(examined),
              "the CDI spec of a container's DRA claim names no device")
        .as(Impact::workload)
        .seen(spec->path, "has no deviceNodes")
        .seen(describe(examined), join(missing, "; "))
        .fix("Restart the DRA driver's pod on this node. Then delete the workload's pod and its claim.");
    return;
  }
  out.raise("device-nodes-missing", subject_of(examined),
            "a container has the driver's libraries, and lacks device nodes that they need")
      .as(Impact::workload)  // a tenant can delete them
      .seen(describe(examined), join(missing, "; "))
      .fix(
          find_node(*node->module->nodes, "/dev/nvidia-uvm") != nullptr
              ? FixStep{.text = "The node has them now. Either the container started before they existed, or "
                                "what started it left them out: a CDI spec, a list of --device flags, or "
                                "Apptainer's --contain."}
              : step_for("Make sure that the node has them before containers start, and that any CDI spec is "
                         "written after that.",
                         action::CreateDeviceNodes{.nodes = action::DeviceNodeSet::uvm}))
      .fix(recreate(examined));
}

bool may_open(const Process& process, const DeviceNode& device) {
  if (process.uid == 0 || process.can(CAP_DAC_OVERRIDE)) return true;
  const bool in_group = std::ranges::count(process.groups, device.gid) > 0;
  const unsigned shift = process.uid == device.uid ? 6U : (in_group ? 3U : 0U);
  return (device.mode >> shift & 6U) == 6U;
}

bool file_modes(const ExaminedContainer& examined, Findings& out) {
  const ContainerView& view = *examined.view;
  const auto shut = std::ranges::find_if(view.nodes, [&](const DeviceNode& device) {
    return cuda_needs(device.path) && !may_open(view.process, device);
  });
  if (shut == view.nodes.end() || view.holds_gpu) return false;
  out.raise("device-permissions", subject_of(examined),
            "a process is not allowed to open the GPU's device nodes")
      .seen(describe(examined), fmt::format("runs as uid {}; {} has mode {:04o}, owner {}:{}",
                                            view.process.uid, shut->path, shut->mode, shut->uid, shut->gid))
      .fix(fmt::format("Give the process group {0}: --group-add {0} in Docker, --group-add keep-groups in "
                       "rootless Podman, supplementalGroups in a pod.",
                       shut->gid));
  return true;
}

bool selinux(const Node& node, const ExaminedContainer& examined, bool was_refused, Findings& out) {
  const ContainerView& view = *examined.view;
  const Container& container = examined.container;
  const KernelEvent* denial = node.find_event(EventKind::selinux_denied);
  const bool confined = view.selinux_label.empty() ? view.own_root && !container.privileged
                                                   : contains(view.selinux_label, "container_t");
  const bool forbids = node->system->selinux_enforcing && node->system->selinux_allows_devices == false;
  // Device nodes that the runtime creates get the container's label. Bind-mounted ones keep the host's.
  const bool relabelled = view.device_label.empty()
                              ? container.devices_in_spec && container.owner.is_pod() && denial == nullptr
                              : contains(view.device_label, "container_file_t");
  if (!confined || view.holds_gpu || !(examined.is_self ? was_refused : forbids && !relabelled)) return false;
  Draft& draft = out.raise("selinux-denies-device", subject_of(examined),
                           "SELinux keeps a container from opening the GPU's devices");
  if (forbids) draft.seen("SELinux", "enforcing; container_use_devices is off");
  draft.seen(describe(examined),
             view.selinux_label.empty() ? "is not privileged" : "runs as " + view.selinux_label);
  if (denial != nullptr) draft.seen(node.source_of(*denial), denial->text);
  return true;
}

// The evidence that the container's cgroup denies it the devices; "" if there is none.
std::string cgroup_denial(const Node& node, const ExaminedContainer& examined) {
  const ContainerView& view = *examined.view;
  const Strings& denied = *view.denied_nodes;
  const auto denied_gpus = static_cast<size_t>(std::ranges::count_if(
      denied, [](const std::string& path) { return DeviceNode{.path = path}.is_gpu(); }));
  // A container can have the device nodes of other GPUs too, so some denials are normal.
  if (has(denied, "/dev/nvidiactl") || (denied_gpus > 0 && denied_gpus == count_gpu_nodes(view)))
    return "its cgroup denies " + join_some(denied);
  for (const LoggedError& error : examined.errors) {
    const bool is_evidence =
        !view.denied_nodes.known() && has(error.causes, "device-access-revoked") && node->driver.answered();
    if (is_evidence) return fmt::format("logged \"{}\", while NVML works on the node", error.text);
  }
  const std::optional<DriverFault>& fault = node->driver.fault;
  if (!examined.is_self || !fault ||
      !(fault->is_error(nvml::kUnknownError) || fault->is_error(nvml::kOperatingSystem)))
    return {};
  const std::string& refusal = node->driver.control_denied;
  return refusal.empty() && view.denied_nodes.known()
             ? ""
             : describe(*fault) + (refusal.empty() ? "" : "; " + refusal);
}

void access(const Node& node, const ExaminedContainer& examined, Findings& out) {
  const bool was_refused = node->driver.fault && node->driver.fault->is_error(nvml::kNoPermission);
  const Container& container = examined.container;
  const std::string denial = cgroup_denial(node, examined);
  if (denial.empty()) {
    const Fact<Strings>& denied = examined.view->denied_nodes;
    const bool explained = file_modes(examined, out) || selinux(node, examined, was_refused, out);
    // Inside the container, NVML's answer has already shown whether access works.
    if (!explained && !denied.known() && !examined.is_self) {
      out.unchecked("device-access", fmt::format("{}: {}", describe(examined),
                                                 denied.is_absent() ? "its cgroup is not under /sys/fs/cgroup"
                                                                    : denied.reason()));
    }
  } else if (!container.owner.slurm_job.empty() || !(examined.view->own_root || examined.is_self)) {
    raise_not_requested(node, examined, denial, out);
  } else {
    out.raise("device-access-revoked", subject_of(examined),
              "a container has the GPU's device nodes, and its cgroup no longer lets it open them")
        .as(examined.view->denied_nodes.known() ? Impact::node
                                                : Impact::workload)  // else only its log says so
        .seen(describe(examined), denial)
        .note(
            "systemd drops device rules that it does not know of when it reloads. Programs that have a GPU "
            "open go on; new ones get \"Unknown Error\".")
        .fix(recreate(examined))
        .fix(fmt::format(
            "Keep it from coming back: ask for GPUs through CDI{}.",
            container.owner.is_pod() ? ", or set PASS_DEVICE_SPECS=true on the device plugin" : ""))
        .fix("Create the links that systemd needs, now and at every boot.", action::CreateLinks{});
  }
}

void check_container(const Node& node, const ExaminedContainer& examined, Findings& out) {
  if (examined.view.is_unreadable())
    return out.unchecked("container", describe(examined) + ": " + examined.view.reason());
  if (has_unused_claim(node, examined)) return;  // see claim_rules.cpp
  if (node.lacks_driver(examined)) return not_injected(node, examined, out);
  if (!examined.view.known()) return;
  const ContainerView& view = *examined.view;
  const bool contained = view.own_root || examined.is_self;
  if (contained && !is_injected(view)) {
    raise_not_requested(node, examined, "no GPU request, no GPU device and no driver libraries", out);
    return;
  }
  for (const Fact<LibraryPick>* pick : {&view.cuda, &view.nvml}) {
    if (pick->is_unreadable()) out.unchecked("container", describe(examined) + ": " + pick->reason());
  }
  off_the_path(examined, out);
  if (contained) {
    capabilities(node, examined, out);
    own_nodes(node, examined, out);
  }
  access(node, examined, out);
}

}  // namespace

bool cuda_needs(const std::string& path) {
  return DeviceNode{.path = path}.is_gpu() || path == "/dev/nvidiactl" || path == "/dev/nvidia-uvm";
}

Draft& raise_not_requested(const Node& node, const ExaminedContainer& examined, const std::string& observed,
                           Findings& out) {
  return out
      .raise("gpu-not-requested", subject_of(examined),
             fmt::format("{} was not given a GPU, because it asked for none", describe(examined)))
      .seen(describe(examined), observed)
      .note(has(examined.container.visible_devices(), "all")
                ? "NVIDIA_VISIBLE_DEVICES=all comes with every CUDA image, and is no request by itself."
                : "")
      .fix(how_to_ask(node, examined));
}

void check_containers(const Node& node, Findings& out) {
  for (const ExaminedContainer& examined : *node->containers) check_container(node, examined, out);
}

}  // namespace gpunode
