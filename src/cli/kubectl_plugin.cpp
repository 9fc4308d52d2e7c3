#include <algorithm>
#include <map>
#include <memory>

#include "base/file.h"
#include "base/format.h"
#include "cli/commands.h"
#include "cli/history_output.h"
#include "cli/kubectl_pod.h"
#include "cli/network_job_command.h"
#include "cli/options.h"
#include "cli/repairs_view.h"

namespace gpunode {
namespace {

constexpr size_t kMaxParallel = 128;

using SharedPluginOptions = std::shared_ptr<PluginOptions>;

Program gpunode_with(std::string_view command) {
  return {.name = "kubectl gpunode", .declare = declaration_for(cut(command, " ").first)};
}

int run_without_cluster(const RelayedLine& line) {
  Strings typed = line.local_words();
  typed.insert(typed.begin(), "gpunode");
  return run_program(gpunode_with(line.kind().name), static_cast<int>(typed.size()),
                     pointers_to(typed).data());
}

// Without a node, the histories are joined into one.
Result<int> run_plugin_history(const PluginOptions& options, RelayedLine& line, const std::string& node) {
  if (node.empty()) {
    line.set("--output", "json");
    const Result<RelayCall> call = line.prepare();
    if (!call) return fail(call.error());
    return show_grouped_answers(options, {call->command.begin() + 1, call->command.end()});
  }
  if (options.fleet.format == "html" || !options.fleet.html_file.empty())
    return fail("the page is of many nodes: name none");
  line.set("--output", options.fleet.format);
  return relay_to_node(options, line, node);
}

Result<int> run_relayed_line(const PluginOptions& options, RelayedLine& line) {
  const RelayedCommand& kind = line.kind();
  if (kind.reach == RelayedCommand::Reach::local || !line.value("--from").empty())
    return run_without_cluster(line);
  const std::string target = line.take_target();
  if (const std::string pod = line.value("--pod"); !pod.empty()) {
    if (!target.empty()) return fail(fmt::format("name '{}' or give --pod, but not both", target));
    return relay_for_pod(options, line, contains(pod, "/") ? pod : "pod/" + pod);
  }
  if (kind.name == "history") return run_plugin_history(options, line, target);
  const bool is_doctor = kind.name == "doctor";
  if (!target.empty()) {
    const bool may_be_pod = is_doctor && !target.starts_with("node/") && !target.starts_with("nodes/");
    return may_be_pod ? relay_for_pod(options, line, target) : relay_to_node(options, line, target);
  }
  if (kind.reach == RelayedCommand::Reach::all ||
      (kind.reach == RelayedCommand::Reach::selected && !options.nodes.selector.empty()))
    return relay_to_nodes(options, line);
  return fail(fmt::format("name {}a node. See `kubectl gpunode {} --help`.", is_doctor ? "a pod or " : "",
                          kind.name));
}

Arguments::Action plugin_action(const SharedPluginOptions& options, const std::function<Result<int>()>& run) {
  return [options, run] {
    set_remote_caller(options->caller());
    const Result<int> code = run();
    return code ? *code : print_plugin_failure(code.error());
  };
}

// As with kubectl itself, these may come before the command or after it.
Arguments with_access_flags(Arguments command, PluginOptions& options) {
  command.text("-n,--namespace", "NAME", options.pod_namespace, "The namespace of POD, or of the Job");
  command.text("--context", "NAME", options.kubectl.context, "The kubeconfig's context to use");
  command.text("--kubeconfig", "FILE", options.kubectl.kubeconfig, "The kubeconfig to use");
  command.text("--agent-namespace", "NAME", options.nodes.agent_namespace,
               "Where the agents are (default: any)");
  return command;
}

Arguments with_cluster_flags(Arguments command, PluginOptions& options) {
  with_access_flags(command, options)
      .seconds("--timeout", options.kubectl.timeout_seconds, "Time allowed for each node (default: 60)");
  return command;
}

void declare_selector(Arguments command, PluginOptions& options) {
  command.text("-l,--selector", "LABELS", options.nodes.selector, "Only the nodes with these labels");
}

void declare_many_nodes(Arguments command, PluginOptions& options) {
  const auto take = [&options](const std::string& text) {
    options.parallel = to_unsigned(text).value_or(0);
    const bool fits = options.parallel >= 1 && options.parallel <= kMaxParallel;
    return fits ? "" : fmt::format("'{}' is not a number from 1 to {}", text, kMaxParallel);
  };
  command.custom("--parallel", "N", take, "How many nodes are asked at a time (default: 16)");
  declare_selector(command, options);
}

Arguments declare_relayed(Arguments parent, const SharedPluginOptions& options, const RelayedCommand& kind,
                          const CommandOutline& outline) {
  const auto line = std::make_shared<RelayedLine>(kind, outline);
  const Arguments command =
      parent.command(outline.name, outline.description,
                     plugin_action(options, [options, line] { return run_relayed_line(*options, *line); }));
  // A command that is not brief keeps its own --timeout.
  (kind.length == RelayedCommand::Length::brief ? with_cluster_flags : with_access_flags)(command, *options);
  if (kind.reach >= RelayedCommand::Reach::selected) declare_many_nodes(command, *options);
  if (kind.name == "history") {
    declare_since(command, [line](const std::string& text, const HistoryQuestion& /*parsed*/) {
      line->set("--since", text);
    });
    declare_fleet_output(command, options->fleet);
  }
  line->declare(command);
  return command;
}

void declare_all_relayed(Arguments program, const SharedPluginOptions& options) {
  std::map<std::string, Arguments> groups;
  for (const RelayedCommand& kind : relayed_commands()) {
    const CommandOutline whole = outline_of(gpunode_with(kind.name));
    const CommandOutline* outline = find_outline(whole, kind.name);
    if (outline == nullptr) continue;
    const CommandOutline& top = *find_outline(whole, cut(kind.name, " ").first);
    if (&top != outline && !groups.contains(top.name))
      groups.emplace(top.name, program.command(top.name, top.description));
    const Arguments command =
        declare_relayed(&top == outline ? program : groups.at(top.name), options, kind, *outline);
    if (kind.name != "check") continue;
    const auto cluster = [options] {
      return ClusterChoice{options->kubectl, options->nodes, options->pod_namespace};
    };
    declare_selector(with_access_flags(declare_network_job(command, cluster), *options), *options);
  }
}

void declare_plugin_exec(Arguments program, const SharedPluginOptions& options) {
  struct ExecOperands {
    std::string node;
    Strings program;
  };
  const auto typed = std::make_shared<ExecOperands>();
  const auto run = [options, typed]() -> Result<int> {
    // The parser would take "[a,b]" for a list, and a command that runs as root must arrive as it was typed.
    Strings all = owned(split(read_input("/proc/self/cmdline", kMaxRelayedSize).value_or(""), '\0'));
    if (!all.empty()) all.pop_back();
    const auto mark = std::ranges::find(all, "--");
    if (all.end() - mark < 2 || mark[1] != typed->program.front())
      return fail("put -- between the node and the program: kubectl gpunode exec NODE -- PROGRAM");
    return run_on_node(*options, typed->node, {mark + 1, all.end()});
  };
  Arguments command =
      with_access_flags(program.command("exec", "Run a program as root on a node, as a fix asks you to",
                                        plugin_action(options, run)),
                        *options);
  command.text("NODE", "NAME", typed->node, "The node, as NAME or node/NAME").required();
  command.list("PROGRAM", "WORD", typed->program, "After --, the program and its arguments").required();
}

}  // namespace

void declare_kubectl_plugin(Arguments program) {
  const auto options = std::make_shared<PluginOptions>();
  const auto add = [&](const char* name, const char* description, const std::function<Result<int>()>& run) {
    return with_cluster_flags(program.command(name, description, plugin_action(options, run)), *options);
  };
  with_cluster_flags(program, *options);
  declare_all_relayed(program, options);

  const Arguments fleet =
      add("fleet", "Group all nodes' faults by cause, and show the odd nodes out", [options] {
        return show_grouped_answers(*options, {"doctor", "--output=json"});
      });
  declare_many_nodes(fleet, *options);
  declare_fleet_output(fleet, options->fleet);

  const auto as_json = std::make_shared<bool>();
  const Arguments repairs = add("repairs", "Show each node's repair, and the breaker", [options, as_json] {
    return show_repairs(options->kubectl, options->nodes, *as_json);
  });
  declare_selector(repairs, *options);
  declare_output(repairs, *as_json);

  declare_plugin_exec(program, options);
}

}  // namespace gpunode
