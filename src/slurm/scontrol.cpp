#include "slurm/scontrol.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/format.h"
#include "base/path.h"
#include "base/process.h"

namespace gpunode {
namespace {

// A node takes about a kilobyte.
constexpr size_t kMostScontrolOutput = size_t{64} << 20U;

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
  const std::string verb = arguments.at(arguments.front().starts_with('-') ? 1 : 0);
  arguments.insert(arguments.begin(), scontrol.program);
  // A bare name is a file in the working directory, and must not be looked up in PATH.
  const std::string program = contains(scontrol.program, "/") ? scontrol.program : "./" + scontrol.program;
  Result<CommandResult> result = run_command(
      {.program = program, .arguments = std::move(arguments), .environment = environment_for(scontrol)},
      {.timeout = Scontrol::kPatience, .max_output = kMostScontrolOutput, .merge_errors = true});
  if (!result && result.error().code == ETIMEDOUT)
    return fail(fmt::format("scontrol {} did not end in {} s", verb, Scontrol::kPatience.count()), ETIMEDOUT);
  if (!result) return fail(result.error());
  if (result->exit_code == 0) return std::move(result->output);
  const Views printed = lines(result->output);
  return fail(fmt::format("scontrol {} failed: {}", verb,
                          printed.empty() ? "it said nothing" : shorten(printed.back(), 200)));
}

Result<void> tell_slurm(const Scontrol& scontrol, Strings arguments) {
  return run_scontrol(scontrol, std::move(arguments)).map([](const std::string& /*output*/) {});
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

SlurmNode parse_node(std::string_view text) {
  const auto field = [&](std::string_view name) {
    const std::string_view rest = cut(text, fmt::format("\n   {}=", name)).second;
    return rest.substr(0, rest.find_first_of(" \n"));
  };
  SlurmNode node{.name = std::string(cut(text, " ").first),
                 .states = owned(words(field("State"), "+*~#!%$@^-"))};
  node.has_gpus = std::ranges::any_of(words(field("Gres"), ","),
                                      [](std::string_view gres) { return cut(gres, ":").first == "gpu"; });
  read_reason(cut(text, "\n   Reason=").second, node);
  return node;
}

// Only a node's first line is not indented. Warnings may come before it.
std::vector<SlurmNode> parse_nodes(std::string_view text) {
  constexpr std::string_view kStart = "\nNodeName=";
  std::vector<SlurmNode> nodes;
  std::string_view rest =
      text.starts_with(kStart.substr(1)) ? text.substr(kStart.size() - 1) : cut(text, kStart).second;
  while (!rest.empty()) {
    const auto [first, others] = cut(rest, kStart);
    if (SlurmNode node = parse_node(first); !node.states.empty()) nodes.push_back(std::move(node));
    rest = others;
  }
  return nodes;
}

}  // namespace

bool SlurmNode::is_out_of_service() const {
  return has(states, "DRAIN") || has(states, "DOWN") || has(states, "FAIL");
}

Result<SlurmNode> Scontrol::show() const {
  const Result<std::string> text = run_scontrol(*this, {"show", "node", node});
  if (!text) return fail(text.error());
  for (SlurmNode& found : parse_nodes(*text)) {
    if (found.name == node) return std::move(found);
  }
  return fail(fmt::format("scontrol show node {} did not show that node's state", node));
}

Result<std::vector<SlurmNode>> Scontrol::show_all() const {
  // Without --all, it leaves out the nodes of hidden partitions.
  Result<std::vector<SlurmNode>> nodes = run_scontrol(*this, {"--all", "show", "node"}).map(parse_nodes);
  if (nodes && std::ranges::count(*nodes, node, &SlurmNode::name) == 0)
    return fail(fmt::format("scontrol show node did not list {}", node));
  return nodes;
}

Result<void> Scontrol::drain(const std::string& reason) const {
  return tell_slurm(*this, {"update", "NodeName=" + node, "State=DRAIN", "Reason=" + reason});
}

Result<void> Scontrol::undrain() const {
  return tell_slurm(*this, {"update", "NodeName=" + node, "State=UNDRAIN"});
}

Result<void> Scontrol::resume() const {
  return tell_slurm(*this, {"update", "NodeName=" + node, "State=RESUME"});
}

Result<void> Scontrol::reboot(const std::string& reason) const {
  return tell_slurm(*this, {"reboot", "ASAP", "nextstate=DOWN", "reason=" + reason, node});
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
