#include "cli/shim_command.h"

#include <algorithm>
#include <csignal>

#include "base/documents.h"
#include "base/environment.h"
#include "base/file.h"
#include "base/format.h"
#include "base/path.h"
#include "base/worker.h"
#include "cli/options.h"
#include "cli/terminal.h"
#include "health/health.h"
#include "inject/prestart/late_edits.h"
#include "inject/shim/grant.h"
#include "inject/shim/oci_edits.h"
#include "inject/shim/runtime_call.h"
#include "snapshot/collect.h"

namespace gpunode {
namespace {

constexpr size_t kMaxConfigSize = 64 * kMebibyte;
// Without persistence mode NVML takes seconds for each GPU. The kubelet waits two minutes.
constexpr std::chrono::seconds kDriverPatience{45};
constexpr std::chrono::seconds kTimeToFindTheCause{10};

std::string settings_path() {
  const std::string usual =
      join_path(own_variable("XDG_CONFIG_HOME", "/etc"), "nvidia-container-runtime/config.toml");
  return own_variable("NVIDIA_CTK_CONFIG_FILE_PATH", usual);
}

// On one line, since engines show no more.
std::string as_finding(std::string_view id, std::string_view summary, const std::vector<FixStep>& fix) {
  std::string line = fmt::format("error[{}]: {}. Fix:", id, summary);
  for (const FixStep& step : fix)
    line += " " + step.text + (step.command.empty() ? "" : fmt::format(" (`{}`)", step.command));
  return line;
}

std::string explain(const Refusal& refusal, const ShimSettings& settings) {
  if (const CatalogEntry* entry = find_entry(refusal.finding))
    return as_finding(entry->id, refusal.reason, entry->fix);
  if (!refusal.blames_node) return refusal.reason;
  const Snapshot snapshot =
      collect({.driver_root = settings.driver_root.value_or(""), .timeout = kTimeToFindTheCause});
  const Report report = diagnose(snapshot);
  const Health health = assess(snapshot, report);
  // The runtime has called the shim, so its configuration is not the cause.
  const auto fault = std::ranges::find_if(health.faults, [](const Fault& one) {
    return one.layer <= Layer::driver || one.effect.cure == Cure::write_cdi_spec;
  });
  if (fault == health.faults.end()) {
    const std::string unchecked =
        health.unchecked.empty() ? "" : fmt::format(" Not checked: {}.", health.unchecked_areas());
    return fmt::format("{}. `gpunode doctor` examines the node.{}", refusal.reason, unchecked);
  }
  const Finding& cause = finding_of(*fault, report);
  return as_finding(cause.id, fmt::format("{} ({})", cause.summary, refusal.reason), cause.fix);
}

NodeAccess this_node(const ShimSettings& settings) {
  return {.driver_root = settings.driver_root, .limits = DriverLimits::until(Clock::now() + kDriverPatience)};
}

// A config.json that cannot be read is the runtime's to report.
tl::expected<void, Refusal> add_gpus(const Host& host, const ShimSettings& settings,
                                     const std::string& path) {
  const std::string text = read_input(path, kMaxConfigSize).value_or("");
  if (!may_hold_request(text)) return {};
  const Tree config = parse_json(text).value_or(Tree());
  const std::optional<GpuRequest> request = read_request(config, settings);
  if (!request) return {};

  const tl::expected<Tree::List, Refusal> edits = grant(host, this_node(settings), settings, *request);
  if (!edits) return tl::unexpected(edits.error());
  const Result<std::string> edited = apply_edits(host, text, config, *edits);
  if (!edited) {
    return tl::unexpected(Refusal{.reason = fmt::format("{}: {}", path, edited.error().message),
                                  .blames_node = edited.error().is_absence()});
  }
  return write_atomically(path, *edited).map_error([](const Error& error) {
    return Refusal{.reason = error.message};
  });
}

Error become(const std::string& program, Strings words) {
  words.insert(words.begin(), program);
  std::ignore = std::signal(SIGPIPE, SIG_DFL);  // an ignored signal would stay so in the container
  ::execv(program.c_str(), pointers_to(words).data());
  return fail_errno(program).value();
}

Result<Tree> read_json_input(const std::string& path, const std::string& name) {
  return read_input(path, kMaxConfigSize).and_then([&](const std::string& text) {
    return parse_json(text).map_error(
        [&](const Error& error) { return Error{.message = name + ": " + error.message}; });
  });
}

int add_gpus_before_start(const Host& host, const Tree& state, const Tree& config) {
  const ShimSettings settings = read_shim_settings(host, settings_path());
  const std::optional<GpuRequest> request = read_request(config, settings);
  if (!request) return kExitFine;
  // A spec can set variables and groups, and it is too late for those.
  if (const std::string names = join_some(request->devices); contains(join(request->devices), "=")) {
    return print_error(fmt::format("--gpus takes indexes and UUIDs, not CDI names ({}). Use --device or "
                                   "--runtime=nvidia for those.",
                                   shorten(names, 200)),
                       kExitProblem);
  }
  const tl::expected<Tree::List, Refusal> edits = grant(host, this_node(settings), settings, *request);
  if (!edits) return print_error(explain(edits.error(), settings), kExitProblem);
  const Result<Strings> warnings = apply_edits_late(host, state, *edits);
  if (!warnings) return print_error(warnings.error().message, kExitProblem);
  for (const std::string& warning : *warnings) warn(warning);
  return kExitFine;
}

}  // namespace

int run_prestart_hook(const Strings& words) {
  if (has(words, "--version") || has(words, "-version")) return print_version();
  if (has(words, "poststart") || has(words, "poststop")) return kExitFine;
  if (!has(words, "prestart"))
    return print_error("usage: nvidia-container-runtime-hook prestart", kExitUsage);
  const Result<Tree> state = read_json_input("-", "the container's state on standard input");
  if (!state) return print_error(state.error().message, kExitUsage);
  const std::string path = join_path((*state)["bundle"].text(), "config.json");
  const Result<Tree> config = read_json_input(path, path);
  if (!config) return print_error(config.error().message, kExitUsage);
  const Result<Host> host = Host::open("/");
  return host ? add_gpus_before_start(*host, *state, *config)
              : print_error(host.error().message, kExitProblem);
}

int run_shim(const Strings& words) {
  const RuntimeCall call = parse_runtime_call(words);
  const auto refuse = [&](const std::string& message) {
    log_error(call, "gpunode: " + printable(message));
    return print_error(message, kExitProblem);
  };
  const Result<Host> host = Host::open("/");
  if (!host) return refuse(host.error().message);
  const ShimSettings settings = read_shim_settings(*host, settings_path());
  const std::string runtime = find_lower_runtime(*host, settings, own_variable("PATH"));
  if (runtime.empty())
    return refuse("the shim runs on top of one of these, and found none: " + join(settings.runtimes));
  if (call.creates) {
    const auto added = add_gpus(*host, settings, join_path(call.bundle, "config.json"));
    if (!added) return refuse(explain(added.error(), settings));
  }
  return refuse(become(runtime, words).message);
}

}  // namespace gpunode
