#include "knowledge/fix_route.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/codec.h"
#include "base/documents.h"
#include "base/environment.h"
#include "base/format.h"

namespace gpunode {
namespace {

constexpr const char* kCallerVariable = "GPUNODE_REMOTE_CALLER";

constexpr auto kRelayedCommands = std::to_array<RelayedCommand>({
    {.name = "doctor", .on_node = "--fix"},
    {.name = "gpus", .reach = RelayedCommand::Reach::all},
    {.name = "ps", .reach = RelayedCommand::Reach::all},
    {.name = "nics", .reach = RelayedCommand::Reach::all},
    {.name = "history", .reach = RelayedCommand::Reach::all},
    {.name = "snapshot"},
    {.name = "explain", .reach = RelayedCommand::Reach::local},
    {.name = "validate",
     .reach = RelayedCommand::Reach::all,
     .left_out = "--ready-folder --no-ready-file",
     .added = "--no-ready-file"},
    {.name = "metrics", .left_out = "--listen"},
    {.name = "cdi list", .reach = RelayedCommand::Reach::all},
    {.name = "mig assert", .reach = RelayedCommand::Reach::all},
    {.name = "mig export", .left_out = "--config-file"},
    {.name = "check",
     .reach = RelayedCommand::Reach::selected,
     .length = RelayedCommand::Length::open,
     .on_node = "container",
     .left_out = "--slurm-job"},
    {.name = "repair", .length = RelayedCommand::Length::changing},
});

// Advice runs these on the node without sudo.
constexpr std::string_view kProgramsOfNode =
    "gpunode nvidia-smi nvidia-imex-ctl lspci modinfo journalctl systemctl cat grep dpkg rpm docker crictl";

// Whether it is more than a program and its arguments. A <blank> is no redirection.
bool needs_a_shell(std::string_view command) {
  for (size_t at = 0; at < command.size(); ++at) {
    const size_t end = command.find_first_not_of("abcdefghijklmnopqrstuvwxyz-", at + 1);
    if (command[at] == '<' && end < command.size() && command[end] == '>') {
      at = end;
    } else if (contains("|&;<>$`*?~(\n", command.substr(at, 1))) {
      return true;
    }
  }
  return false;
}

// The relay is root already, and a node need not have sudo.
std::string without_sudo(const std::string& command) {
  std::string text = command.starts_with("sudo ") ? std::string(cut(command, " ").second) : command;
  for (const std::string_view before : {"| ", "& ", "; ", "("})
    text = replace_all(text, fmt::format("{}sudo ", before), before);
  return text;
}

const RelayedCommand* find_relayed(const std::string& command) {
  const auto* const found = std::ranges::find_if(kRelayedCommands, [&](const RelayedCommand& relayed) {
    return (command + " ").starts_with(fmt::format("gpunode {} ", relayed.name));
  });
  return found != kRelayedCommands.end() ? found : nullptr;
}

}  // namespace

std::span<const RelayedCommand> relayed_commands() { return kRelayedCommands; }

void set_remote_caller(const RemoteCaller& caller) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread runs yet
  ::setenv(kCallerVariable, to_json(encode(caller), JsonStyle::one_line).c_str(), 1);
}

std::optional<RemoteCaller> remote_caller() {
  const std::string text = own_variable(kCallerVariable);
  RemoteCaller caller;
  if (text.empty() || !parse_json(text).and_then([&](const Tree& tree) { return decode(tree, caller); }))
    return std::nullopt;
  return caller;
}

std::string route_command(const RemoteCaller& caller, const FixStep& step) {
  const std::string node = caller.node.empty() ? "<node>" : shell_word(caller.node);
  // The rules know only the host name, which need not be the Node's.
  const bool is_drain = step.action && kind_of(*step.action) == ActionKind::drain && step.is_remote;
  const std::string given = is_drain && !caller.node.empty()
                                ? command_of(action::Drain{action::Scheduler::kubernetes, caller.node})
                                : replace_all(step.command, "<node>", node);
  std::string flags;
  for (const std::string& flag : caller.kubectl_flags) flags += " " + shell_word(flag);
  if (given.starts_with("kubectl ") && !given.starts_with("kubectl gpunode "))
    return "kubectl" + flags + " " + std::string(cut(given, " ").second);
  if (!caller.agent_namespace.empty()) flags += " --agent-namespace=" + shell_word(caller.agent_namespace);
  if (given.starts_with("kubectl gpunode ")) return given + flags;

  std::string command = without_sudo(given);
  if (command == given && !has(owned(words(kProgramsOfNode)), cut(command, " ").first)) return command;
  const bool is_plain = !needs_a_shell(command);
  if (const RelayedCommand* relayed = is_plain ? find_relayed(command) : nullptr) {
    if (relayed->reach == RelayedCommand::Reach::local) return "kubectl " + command;
    return fmt::format("kubectl {} node/{}{}", command, node, flags);
  }
  return fmt::format("kubectl gpunode exec node/{}{} -- {}", node, flags,
                     is_plain ? command : "sh -c " + shell_word(command));
}

std::string command_for_reader(const FixStep& step) {
  const std::optional<RemoteCaller> caller = remote_caller();
  return caller ? route_command(*caller, step) : step.command;
}

}  // namespace gpunode
