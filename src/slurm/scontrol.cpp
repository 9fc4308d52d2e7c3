#include "slurm/scontrol.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/format.h"
#include "base/path.h"
#include "base/process.h"

namespace gpunode {
namespace {

Strings environment_for(const Scontrol& scontrol) {
  Strings variables = {"SLURM_TIME_FORMAT=%s"};
  bool has_conf = scontrol.slurm_conf.empty();
  for (char* const* at = environ; *at != nullptr; ++at) {
    const std::string_view name = cut(*at, "=").first;
    has_conf |= name == "SLURM_CONF";
    // These would change what it prints, or which cluster it asks.
    if (name != "SLURM_TIME_FORMAT" && name != "SLURM_CLUSTERS" && !name.starts_with("SCONTROL_"))
      variables.emplace_back(*at);
  }
  if (!has_conf) variables.push_back("SLURM_CONF=" + scontrol.slurm_conf);
  return variables;
}

Result<std::string> run_scontrol(const Scontrol& scontrol, Strings arguments) {
  if (scontrol.program.empty()) return fail("scontrol was not found; name it with --scontrol");
  const std::string verb = arguments.front();
  arguments.insert(arguments.begin(), scontrol.program);
  // A bare name is a file in the working directory, and must not be looked up in PATH.
  const std::string program = contains(scontrol.program, "/") ? scontrol.program : "./" + scontrol.program;
  Result<CommandResult> result = run_command(
      {.program = program, .arguments = std::move(arguments), .environment = environment_for(scontrol)},
      {.timeout = Scontrol::kPatience, .merge_errors = true});
  if (!result && result.error().code == ETIMEDOUT)
    return fail(fmt::format("scontrol {} did not end in {} s", verb, Scontrol::kPatience.count()));
  if (!result) return fail(result.error());
  if (result->exit_code == 0) return std::move(result->output);
  const Views printed = lines(result->output);
  return fail(fmt::format("scontrol {} failed: {}", verb,
                          printed.empty() ? "it said nothing" : shorten(printed.back(), 200)));
}

// A reason reads "text [user@time]". Its further lines are indented more deeply than the fields.
void read_reason(std::string_view rest, SlurmNode& node) {
  auto [first, more] = cut(rest, "\n");
  if (const size_t stamp = first.rfind(" ["); first.ends_with(']') && stamp != std::string_view::npos) {
    node.reason_time = to_integer(trim(first.substr(first.rfind('@') + 1), "]"));
    first = first.substr(0, stamp);
  }
  node.reason = first;
  for (; more.starts_with("      "); more = cut(more, "\n").second)
    node.reason.append("\n").append(trim(cut(more, "\n").first));
}

}  // namespace

bool SlurmNode::is_out_of_service() const {
  return has(states, "DRAIN") || has(states, "DOWN") || has(states, "FAIL");
}

Result<SlurmNode> Scontrol::show() const {
  const Result<std::string> text = run_scontrol(*this, {"show", "node", node});
  if (!text) return fail(text.error());
  const auto field = [&](std::string_view name) {
    const std::string_view rest = cut(*text, fmt::format("\n   {}=", name)).second;
    return rest.substr(0, rest.find_first_of(" \n"));
  };
  SlurmNode found{.states = owned(words(field("State"), "+*~#!%$@^-"))};
  if (found.states.empty() || !contains(*text, fmt::format("NodeName={} ", node)))
    return fail(fmt::format("scontrol show node {} did not show that node's state", node));
  found.has_gpus = std::ranges::any_of(words(field("Gres"), ","),
                                       [](std::string_view gres) { return cut(gres, ":").first == "gpu"; });
  read_reason(cut(*text, "\n   Reason=").second, found);
  return found;
}

Result<void> Scontrol::drain(const std::string& reason) const {
  return run_scontrol(*this, {"update", "NodeName=" + node, "State=DRAIN", "Reason=" + reason})
      .map([](const std::string&) {});
}

Result<void> Scontrol::undrain() const {
  return run_scontrol(*this, {"update", "NodeName=" + node, "State=UNDRAIN"}).map([](const std::string&) {});
}

bool is_one_slurm_name(std::string_view name) {
  return !name.empty() && !name.starts_with('-') && lower(name) != "all" &&
         lower(name).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-") == std::string::npos;
}

std::string find_scontrol(std::string_view search_path) {
  Views directories = words(search_path, ":");
  directories.insert(directories.end(), {"/usr/local/bin", "/usr/bin", "/opt/slurm/bin"});
  for (const std::string_view directory : directories) {
    std::string program = join_path(directory, "scontrol");
    if (directory.starts_with('/') && ::access(program.c_str(), X_OK) == 0) return program;
  }
  return {};
}

}  // namespace gpunode
