#include "inject/container_cli/commands.h"

#include <algorithm>

#include "base/format.h"
#include "base/path.h"
#include "base/version.h"
#include "inject/brands.h"
#include "inject/inventory.h"
#include "inject/prestart/device_grant.h"
#include "inject/prestart/late_edits.h"
#include "inject/shim/grant.h"

namespace gpunode {
namespace {

Failure fail_as_cli(const Refusal& refusal, const ShimSettings& settings) {
  const std::string cause = explain_refusal(refusal, settings);
  if (!refusal.cli_words.empty()) return fail(fmt::format("{}; {}", refusal.cli_words, cause));
  return fail(fmt::format("{} error: {}", refusal.blames_node ? "initialization" : "device", cause));
}

// Root loads the libraries there, so nobody else may be able to replace them.
Result<void> check_driver_root(const Host& host, const std::string& root) {
  const Result<std::string> real = host.resolve(root);
  if (!real) return fail("input error: " + real.error().message);
  for (const std::string& start : {root, *real}) {
    for (std::string path = start; path != "/"; path = parent_of(path)) {
      const Result<FileInfo> info = host.stat(path);
      if (!info || info->uid != 0 || (info->mode & (S_IWGRP | S_IWOTH)) != 0)
        return fail(fmt::format("permission error: --root: others than root can write to {}", path));
    }
  }
  return {};
}

// The request comes from the arguments alone, never from this process's environment.
GpuRequest request_of(const ContainerCliCall& call) {
  GpuRequest request{.devices = call.devices, .imex_channels = call.imex_channels, .is_privileged = true};
  Strings capabilities;
  for (const char* word : {"compute", "utility", "video", "graphics", "display", "ngx"}) {
    if (has(call.flags, word)) capabilities.emplace_back(word);
  }
  request.variables["NVIDIA_DRIVER_CAPABILITIES"] = call.command == "list" ? "all"
                                                    : capabilities.empty() ? "utility"
                                                                           : join(capabilities, ",");
  for (size_t at = 0; at < call.requirements.size(); ++at)
    request.variables[at == 0 ? "NVIDIA_REQUIRE_CUDA" : fmt::format("NVIDIA_REQUIRE_{}", at)] =
        call.requirements[at];
  if (has(call.flags, "mig-config")) request.variables["NVIDIA_MIG_CONFIG_DEVICES"] = "all";
  if (has(call.flags, "mig-monitor")) request.variables["NVIDIA_MIG_MONITOR_DEVICES"] = "all";
  return request;
}

// The option of `list` that selects a mount.
std::string_view kind_of_mount(const Tree& mount) {
  const std::string& path = mount["containerPath"].text();
  if (path.starts_with("/run/")) return "ipcs";
  if (path.starts_with("/lib/firmware/")) return "firmwares";
  if (path.starts_with("/usr/bin/")) return "binaries";
  return contains(base_name(path), ".so.") ? "libraries" : "";
}

bool is_turned_off(const ContainerCliCall& call, const Tree& mount) {
  const std::string& path = mount["containerPath"].text();
  return (has(call.flags, "no-persistenced") && path == "/run/nvidia-persistenced/socket") ||
         (has(call.flags, "no-fabricmanager") && path == "/run/nvidia-fabricmanager/socket") ||
         (has(call.flags, "no-gsp-firmware") && kind_of_mount(mount) == "firmwares");
}

Tree without_turned_off(const ContainerCliCall& call, const Tree& edits) {
  Tree kept = Tree::object();
  if (!has(call.flags, "no-devbind")) kept.append("deviceNodes", edits["deviceNodes"]);
  for (const Tree& mount : edits["mounts"].items()) {
    if (!is_turned_off(call, mount)) kept.at("mounts").push(mount);
  }
  for (Tree hook : edits["hooks"].items()) {
    // Without the driver's version, the hook takes no compat library.
    if (has(call.flags, "no-cntlibs")) hook.at("args").push("--host-driver-version=");
    kept.at("hooks").push(std::move(hook));
  }
  return kept;
}

std::string list_paths(const ContainerCliCall& call, const Tree::List& edits, bool lists_all) {
  Strings paths;
  for (const Tree& one : edits) {
    for (const Tree& node : one["deviceNodes"].items()) {
      if (!call.devices.empty() || !call.imex_channels.empty() || lists_all)
        add_once(paths, node[node["hostPath"].is_text() ? "hostPath" : "path"].text());
    }
  }
  for (const std::string_view kind : {"binaries", "libraries", "ipcs", "firmwares"}) {
    for (const Tree& mount : edits.front()["mounts"].items()) {
      if (kind_of_mount(mount) == kind && (lists_all || has(call.flags, kind)))
        paths.push_back(mount["hostPath"].text());
    }
  }
  return paths.empty() ? "" : join(paths, "\n") + "\n";
}

// Incus reads the CSV form by position.
std::string describe_gpus(const Inventory& inventory, bool as_csv) {
  using Row = std::vector<std::pair<std::string_view, std::string>>;
  std::vector<Row> rows = {{{"NVRM version", inventory.driver_version},
                            {"CUDA version", cuda_version_text(inventory.cuda_version.value_or(0))}}};
  for (const GpuDevice& gpu : inventory.devices) {
    if (gpu.address.empty() || !gpu.minor_number) continue;
    rows.push_back(
        {{"Device Index", gpu.index},
         {"Device Minor", std::to_string(*gpu.minor_number)},
         {"Model", replace_all(printable(gpu.name), ",", " ")},
         {"Brand", std::string(brand_label(gpu.brand))},
         {"GPU UUID", printable(gpu.uuid)},
         {"Bus Location", std::string(16 - std::min<size_t>(gpu.address.size(), 16), '0') + gpu.address},
         {"Architecture", gpu.compute_capability}});
  }
  std::string text;
  for (size_t at = 0; at < rows.size(); ++at) {
    Strings labels;
    Strings values;
    for (const auto& [label, value] : rows[at]) {
      labels.emplace_back(label);
      values.push_back(as_csv ? value : fmt::format("{:<15} {}", std::string(label) + ":", value));
    }
    if (at == 1 || (at > 1 && !as_csv)) text += "\n";
    if (as_csv && at < 2) text += join(labels, ",") + "\n";
    text += join(values, as_csv ? "," : "\n") + "\n";
  }
  return text;
}

Result<ContainerCliAnswer> configure(const Host& host, const ContainerCliCall& call,
                                     const Tree::List& edits) {
  const Result<Strings> warnings =
      call.pid ? apply_edits_late(host, Tree::object({{"pid", *call.pid}, {"root", call.rootfs}}), edits,
                                  has(call.flags, "no-cgroups") ? Cgroups::left_alone : Cgroups::edited)
               : apply_edits_here(host, call.rootfs, edits);
  if (warnings) return ContainerCliAnswer{.warnings = *warnings};
  const bool is_read_only = warnings.error().code == EROFS;
  return fail(
      fmt::format("mount error: {}{}", warnings.error().message,
                  is_read_only ? ". The container's root has to be writable while it is set up" : ""));
}

}  // namespace

Result<ContainerCliAnswer> run_container_cli_call(const ContainerCliCall& call) {
  const Result<Host> host = Host::open("/");
  if (!host) return fail("initialization error: " + host.error().message);
  if (call.driver_root && is_real_root(*host)) {
    if (const Result<void> safe = check_driver_root(*host, *call.driver_root); !safe)
      return fail(safe.error());
  }
  const ShimSettings settings{.driver_root = call.driver_root, .is_legacy = true};
  if (call.command == "info") {
    const Result<Inventory> inventory = take_inventory({.driver_root = call.driver_root}, kUtility);
    if (!inventory) return fail_as_cli({.reason = inventory.error().message, .blames_node = true}, settings);
    return ContainerCliAnswer{describe_gpus(*inventory, has(call.flags, "csv")), inventory->warnings};
  }

  GpuRequest request = request_of(call);
  const auto is_selector = [](const std::string& flag) {
    return has({"binaries", "libraries", "ipcs", "firmwares"}, flag);
  };
  const bool lists_all =
      call.command == "list" && call.devices.empty() && std::ranges::none_of(call.flags, is_selector);
  if (lists_all) request.devices = {"all"};
  if (const std::string names = join(request.devices, ","); contains(names, "="))
    return fail(fmt::format("device error: {}: unknown device; it takes no CDI names", shorten(names, 200)));
  tl::expected<Tree::List, Refusal> edits = grant(*host, settings, request);
  if (!edits) return fail_as_cli(edits.error(), settings);
  for (Tree& one : *edits) one = without_turned_off(call, one);
  if (call.command == "list") return ContainerCliAnswer{.output = list_paths(call, *edits, lists_all)};
  return configure(*host, call, *edits);
}

}  // namespace gpunode
