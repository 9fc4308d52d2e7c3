#include "cli/doctor_fix.h"

#include <algorithm>

#include "base/format.h"
#include "base/path.h"
#include "cli/runtime_command.h"
#include "configure/node_files.h"
#include "diagnose/advice.h"
#include "inject/repairs.h"

namespace gpunode {
namespace {

constexpr std::string_view kGpuKind = "nvidia.com/gpu";

// A finding that only follows from another is not listed, and needs no repair of its own.
bool lists(const Report& report, std::string_view ids, const std::string& subject = "") {
  return std::ranges::any_of(report.findings, [&](const Finding& finding) {
    return has(owned(words(ids)), finding.id) && (subject.empty() || has(finding.subjects, subject));
  });
}

bool advises(const Report& report, std::string_view command) {
  return std::ranges::any_of(report.findings, [&](const Finding& finding) {
    return std::ranges::any_of(finding.fix, [&](const FixStep& step) { return step.command == command; });
  });
}

NodeAccess access_to(const NodeOptions& options) {
  return access_for(options.root, options.driver_root, options.timeout());
}

// `look` runs again when the repair is made, since an earlier repair may have added to what it finds.
template <class Look, class Create>
void add_missing(const NodeOptions& options, std::string_view noun, Look look, Create create, Repairs& out) {
  const auto missing = look(access_to(options));
  if (!missing) out.obstacles.push_back(missing.error().message);
  if (!missing || missing->empty()) return;
  Strings paths;
  for (const auto& one : *missing) paths.push_back(one.path);
  const auto make = [=]() -> Result<void> {
    const auto still_missing = look(access_to(options));
    if (!still_missing) return fail(still_missing.error());
    for (const auto& one : *still_missing) {
      if (Result<void> created = create(options.root, one); !created) return created;
    }
    return {};
  };
  out.possible.push_back(
      {.summary = fmt::format("Create {}: {}.", count_of(paths.size(), noun), join_some(paths)),
       .make = make});
}

// A spec that cannot be parsed has no kind, and may be another program's.
bool is_for_gpus(const CdiSpec& spec) {
  return spec.kind == kGpuKind || (spec.kind.empty() && base_name(spec.path).starts_with("nvidia"));
}

Strings specs_to_write(const Snapshot& snapshot, const Report& report) {
  Strings paths;
  for (const CdiSpec& spec : *snapshot.cdi_specs) {
    // Of two valid specs that clash, only the operator knows which to keep.
    const bool is_damaged = !spec.error.empty() && lists(report, "cdi-spec-invalid", spec.path);
    const bool is_unfit =
        lists(report, "cdi-spec-stale cdi-spec-incomplete cdi-spec-too-new cdi-hook-inherits-env", spec.path);
    if (is_for_gpus(spec) && (is_damaged || is_unfit)) paths.push_back(spec.path);
  }
  const auto wants_new_spec = [](const Finding& finding) {
    return finding.id == "cdi-spec-missing" && std::ranges::any_of(finding.fix, [](const FixStep& step) {
             return contains(step.command, "cdi generate");
           });
  };
  if (paths.empty() && !Node(snapshot).plugin_uses_cdi() &&
      std::ranges::any_of(report.findings, wants_new_spec))
    paths.emplace_back(kDefaultSpecPath);
  return paths;
}

Repair spec_repair(const NodeOptions& options, const std::string& path) {
  const auto make = [=]() -> Result<void> {
    const Result<SpecText> spec = generate_spec_text(access_to(options), path);
    if (!spec) return fail(spec.error());
    for (const std::string& warning : spec->warnings) warn(warning);
    return write_spec(options.root, path, spec->text);
  };
  return {.summary = fmt::format("Write the CDI spec {}.", path), .make = make};
}

Result<void> carry_out_locked(const std::string& root, const Plan& plan) {
  const Result<Host> host = Host::open(root);
  if (!host) return fail(host.error());
  const Result<UniqueFd> lock = lock_node(*host);
  return lock ? carry_out(*host, plan) : fail(lock.error());
}

// The rules decide which engine needs what: this makes exactly the edit that their steps advise.
void add_engine_repair(const NodeOptions& options, const Report& report, const Engine& engine, Repairs& out) {
  const bool mends_handler = advises(report, configure_command(engine, ""));
  ConfigureRequest request{.runtime = engine.kind,
                           .config = engine.config_path,
                           .as_default = advises(report, configure_command(engine, "--set-as-default")),
                           .enables_cdi = advises(report, configure_command(engine, "--enable-cdi"))};
  request.adds_handler = mends_handler || request.as_default;
  if (!request.adds_handler && !request.enables_cdi) return;
  const Result<Plan> plan =
      Host::open(options.root).and_then([&](const Host& host) { return plan_configuration(host, request); });
  if (!plan) out.obstacles.push_back(plan.error().message);
  if (!plan || !plan->changes_anything()) return;
  if (request.adds_handler && !plan->binary_is_there) {
    out.obstacles.push_back(fmt::format("{} is not on the node: install gpunode there first", plan->binary));
    return;
  }
  const std::string summary = request.adds_handler
                                  ? fmt::format("Register the nvidia handler with {}{}.", engine.label(),
                                                request.as_default ? ", as the default" : "")
                                  : fmt::format("Turn CDI on in {}.", engine.label());
  out.possible.push_back(
      {.summary = summary,
       .details = render_plan(Terminal(), *plan),
       .make = [root = options.root, made = *plan] { return carry_out_locked(root, made); },
       .afterwards = plan->edits.empty() ? std::vector<FixStep>() : std::vector{restart(engine)}});
}

}  // namespace

Repairs find_repairs(const NodeOptions& options, const Snapshot& snapshot, const Report& report) {
  Repairs repairs;
  if (Node(snapshot).inside()) return repairs;
  if (lists(report, "device-nodes-missing"))
    add_missing(options, "device node", missing_device_nodes, create_device_node, repairs);
  if (lists(report, "device-access-revoked"))
    add_missing(options, "link", missing_char_links, create_char_link, repairs);
  for (const std::string& path : specs_to_write(snapshot, report))
    repairs.possible.push_back(spec_repair(options, path));
  for (const Engine& engine : *snapshot.engines) {
    if (engine.pid) add_engine_repair(options, report, engine, repairs);
  }
  return repairs;
}

}  // namespace gpunode
