#include "cli/kubectl_relay.h"

#include <unistd.h>

#include <algorithm>
#include <tuple>

#include "base/documents.h"
#include "base/file.h"
#include "base/format.h"
#include "base/parallel.h"
#include "cli/dialogue.h"
#include "cli/options.h"
#include "fleet/host_range.h"
#include "kube/api_client.h"

namespace gpunode {
namespace {

// A node's output is untrusted, and must not send control characters to the terminal.
std::string printable_lines(std::string_view text) {
  std::string kept;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find_first_of("\n\t", start), text.size());
    kept.append(printable(text.substr(start, end - start))).append(text.substr(end, 1));
    start = end + 1;
  }
  return kept;
}

Result<ClusterNode> find_named_node(const PluginOptions& options, const std::string& typed,
                                    std::string_view sought) {
  const auto [kind, rest] = cut(typed, "/");
  const std::string name(contains(typed, "/") && (kind == "node" || kind == "nodes") ? rest : typed);
  if (!is_object_name(name)) return fail(fmt::format("'{}' is not the name of a {}", name, sought));
  if (!options.nodes.selector.empty()) return fail("name a node or give --selector, but not both");
  const Result<std::vector<ClusterNode>> nodes =
      find_cluster_nodes(options.kubectl, {.name = name, .agent_namespace = options.nodes.agent_namespace});
  if (!nodes) return fail(nodes.error());
  if (nodes->empty()) return fail(fmt::format("there is no {} named {}", sought, name));
  return nodes->front();
}

// Shows the output as it comes, after `reword`.
Result<RelayResult> stream_from_node(const PluginOptions& options, const ClusterNode& node, RelayCall call,
                                     const std::function<std::string(const std::string&)>& reword) {
  std::optional<Interruption> interruption;
  if (!call.is_brief) call.interruption = &interruption.emplace();
  call.request.caller = options.caller();
  call.request.caller.has_terminal = call.request.outlives_caller && can_ask();
  Result<void> written;
  call.on_output = [&](const std::string& text) {
    if (written) written = write_all(STDOUT_FILENO, "standard output", printable_lines(reword(text)));
    return written.has_value();
  };
  call.on_errors = [&](const std::string& text) {
    print_dialogue(printable_lines(reword(text)));
    return true;
  };
  Result<RelayResult> result = relay_to_agent(options.kubectl, node, std::move(call));
  if (!result)
    return fail(fmt::format("node {}: {}", node.name, result.error().message), result.error().code);
  if (!written && written.error().code != EPIPE) return fail(written.error().message, EIO);
  return result;
}

void print_left_out(const Strings& nodes, std::string_view why) {
  if (nodes.empty()) return;
  Views names(nodes.begin(), nodes.end());
  std::ranges::sort(names, host_comes_before);
  std::ignore = print_error(fmt::format("left out, {}: {}", why, fold_hosts(names)), kExitFine);
}

Result<std::vector<ClusterNode>> nodes_to_ask(const PluginOptions& options) {
  Result<std::vector<ClusterNode>> nodes = find_cluster_nodes(options.kubectl, options.nodes);
  if (!nodes) return nodes;
  if (nodes->empty()) return fail("no node matches");
  print_left_out(remove_unrelated_nodes(*nodes), "with no gpunode agent and no sign of a GPU");
  if (nodes->empty()) return fail("no node has a gpunode agent", EIO);
  return nodes;
}

struct NodeSection {
  Tree document;
  std::string text, problem;
  int code = kExitUnknown;
};

NodeSection section_of(const RelayedLine& line, const ClusterNode& node, const Result<RelayResult>& answer) {
  if (!answer) {
    const std::string& why = answer.error().message;
    return {.text = "did not answer: " + why + "\n", .problem = why};
  }
  const std::string errors = line.with_own_names(answer->errors);
  // On a node with no GPU, a command fails for lack of a driver, which is expected.
  const bool counts = node.claims_gpus || answer->exit_code == kExitUsage;
  NodeSection section{.text = errors + line.with_own_names(answer->output),
                      .code = counts ? std::min(answer->exit_code, kExitUnknown) : kExitFine};
  if (line.value("--output") != "json") return section;
  if (const Result<Tree> document = parse_json(answer->output)) {
    section.document = *document;
  } else {
    section.problem = errors.empty() ? document.error().message : std::string(trim(errors));
    if (section.code == kExitFine) section.code = kExitUnknown;
  }
  return section;
}

int show_sections(const RelayedLine& line, const std::vector<ClusterNode>& nodes,
                  const std::vector<NodeSection>& sections) {
  int code = kExitFine;
  for (const int graver : {kExitUnknown, kExitProblem, kExitUsage}) {
    if (std::ranges::count(sections, graver, &NodeSection::code) > 0) code = graver;
  }
  const std::string name = replace_all(line.kind().name, " ", "-");
  Strings texts;
  Tree list = Tree::List();
  for (size_t at = 0; at < sections.size(); ++at) {
    list.push(Tree::object({{"node", nodes[at].name},
                            {name, sections[at].document},
                            {"error", Tree::text_or_null(sections[at].problem)}}));
    texts.push_back(Terminal::detect().paint(Tone::bold, "node/" + printable(nodes[at].name)) + "\n" +
                    printable_lines(sections[at].text));
  }
  if (line.value("--output") != "json") return print(join(texts, "\n"), code);
  return print_json(Tree::object({{"schema", fmt::format("gpunode.cluster-{}/1", name)}, {"nodes", list}}),
                    code);
}

}  // namespace

int print_plugin_failure(const Error& error) {
  return print_error(error.message, error.code == EINVAL ? kExitUsage : kExitUnknown);
}

Result<int> relay_to_node(const PluginOptions& options, RelayedLine& line, const std::string& typed,
                          std::string_view sought) {
  Result<RelayCall> call = line.prepare();
  const Result<ClusterNode> node = call ? find_named_node(options, typed, sought) : fail(call.error());
  if (!node) return fail(node.error());
  line.fit_to_node(*node, timeout_on_node(options.kubectl), *call);
  const Result<RelayResult> result = stream_from_node(
      options, *node, std::move(*call), [&](const std::string& text) { return line.with_own_names(text); });
  if (!result) return fail(result.error());
  const int code = std::min(result->exit_code, kExitUnknown);
  const Result<void> written = line.write_files(result->files);
  return written ? code : print_error(written.error().message, code == kExitFine ? kExitUnknown : code);
}

Result<int> relay_to_nodes(const PluginOptions& options, RelayedLine& line) {
  Result<RelayCall> call = line.prepare();
  if (!call) return fail(call.error());
  if (line.writes_files() || !line.value("--watch").empty())
    return fail(fmt::format("{} is of one node: name it", line.writes_files() ? "the file" : "--watch"));
  const Result<std::vector<ClusterNode>> nodes = nodes_to_ask(options);
  if (!nodes) return fail(nodes.error());
  std::optional<Interruption> interruption;
  if (!call->is_brief) call->interruption = &interruption.emplace();
  call->request.caller = options.caller();
  std::vector<NodeSection> sections(nodes->size());
  for_each_in_parallel(nodes->size(), options.parallel, [&](size_t at) {
    const ClusterNode& node = (*nodes)[at];
    RelayCall own = *call;
    line.fit_to_node(node, timeout_on_node(options.kubectl), own);
    sections[at] = section_of(
        line, node,
        is_interrupted(own.interruption) ? fail("interrupted") : relay_to_agent(options.kubectl, node, own));
  });
  return show_sections(line, *nodes, sections);
}

Result<int> run_on_node(const PluginOptions& options, const std::string& typed, const Strings& command) {
  const RelayCall call{
      .command = command, .request = {.outlives_caller = true, .on_node = NodeEntry()}, .is_brief = false};
  const Result<ClusterNode> node = find_named_node(options, typed, "node");
  if (!node) return fail(node.error());
  const Result<RelayResult> result =
      stream_from_node(options, *node, call, [](const std::string& text) { return text; });
  if (!result) return fail(result.error());
  return result->exit_code;
}

Result<int> show_grouped_answers(const PluginOptions& options, const Strings& command) {
  const Result<std::vector<ClusterNode>> nodes = nodes_to_ask(options);
  if (!nodes) return fail(nodes.error());
  ClusterReports reports = collect_cluster_reports(options.kubectl, *nodes, options.parallel, command);
  print_left_out(reports.without_gpu, "with no GPU");
  if (reports.without_gpu.size() == nodes->size())
    return print_error("no node has an NVIDIA GPU", kExitProblem);
  return show_fleet(group_fleet(std::move(reports.roll), {}, Policy()), options.fleet);
}

int run_relay(const Strings& command) {
  // Not kExitUsage, which is how an agent without a relay answers.
  const Result<void> served = serve_relay(command);
  return served ? kExitFine : print_error(served.error().message, kExitUnknown);
}

}  // namespace gpunode
