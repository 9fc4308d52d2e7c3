#include "cli/pending_output.h"

#include <algorithm>

#include "base/format.h"
#include "cli/options.h"
#include "cli/terminal.h"
#include "diagnose/report_json.h"
#include "fleet/host_range.h"
#include "knowledge/fix_route.h"

namespace gpunode {
namespace {

constexpr size_t kPendingIndent = 9;
constexpr size_t kMostGroupsShown = 10;

std::string fold_node_names(const Strings& nodes) {
  Views names(nodes.begin(), nodes.end());
  std::ranges::sort(names, host_comes_before);
  return shorten(fold_hosts(names), 80);
}

std::string message_of_scheduler(const Tree& pod) {
  for (const Tree& condition : pod["status"]["conditions"].items()) {
    if (condition["type"].text() == "PodScheduled") return condition["message"].text();
  }
  return {};
}

Tree pending_to_json(const std::string& name, const PendingPod& pending, const std::string& scheduler) {
  Tree groups = Tree::List();
  for (const BlockedNodes& group : pending.groups)
    groups.push(Tree::object({{"nodes", group.nodes}, {"obstacle", group.obstacle}}));
  Tree offers = Tree::List();
  for (const OfferedResource& offer : pending.offers) {
    offers.push(Tree::object({{"resource", offer.name},
                              {"nodes", offer.nodes},
                              {"total", offer.total},
                              {"free", offer.free},
                              {"most_on_a_node", offer.most_on_a_node}}));
  }
  return Tree::object({{"schema", "gpunode.pending/1"},
                       {"pod", name},
                       {"cause", Tree::text_or_null(pending.cause)},
                       {"summary", pending.summary},
                       {"fix", pending.cause.empty() ? Tree::List() : steps_to_json({pending.fix})},
                       {"groups", groups},
                       {"offers", offers},
                       {"scheduler", Tree::text_or_null(scheduler)},
                       {"unchecked", pending.unchecked}});
}

std::string render_offers(const std::vector<OfferedResource>& offers) {
  std::vector<Strings> rows = {{"THE CLUSTER OFFERS", "TOTAL", "FREE", "MOST ON A NODE", "NODES"}};
  for (const OfferedResource& offer : offers) {
    rows.push_back({printable(offer.name), std::to_string(offer.total),
                    offer.free ? std::to_string(*offer.free) : "?", std::to_string(offer.most_on_a_node),
                    printable(fold_node_names(offer.nodes))});
  }
  return offers.empty() ? "" : "\n" + format_table(rows);
}

std::string render_pending(const std::string& name, const PendingPod& pending, const std::string& scheduler) {
  const Terminal terminal = Terminal::detect();
  std::string out = terminal.paint(Tone::red, fmt::format("pending[{}]", pending.cause)) + ": " +
                    terminal.paint(Tone::bold, printable(fmt::format("pod {}: {}", name, pending.summary))) +
                    "\n";
  const auto add_row = [&](std::string_view label, std::string_view text) {
    out += terminal.paint(Tone::dim, pad(fmt::format("  {}", label), kPendingIndent)) +
           terminal.wrap(text, kPendingIndent) + "\n";
  };
  const std::vector<BlockedNodes>& groups = pending.groups;
  for (size_t at = 0; at < std::min(groups.size(), kMostGroupsShown); ++at)
    add_row(at == 0 ? "nodes" : "", fold_node_names(groups[at].nodes) + ": " + groups[at].obstacle);
  if (groups.size() > kMostGroupsShown)
    add_row("", fmt::format("and {} more, which --output json lists", groups.size() - kMostGroupsShown));
  // Where the cause is not certain, the scheduler may know more.
  if (pending.cause == "claim-unallocated" && !scheduler.empty())
    add_row("note", "The scheduler says: " + scheduler);
  add_row("fix", pending.fix.text);
  if (!pending.fix.command.empty())
    out += std::string(kPendingIndent + 2, ' ') +
           terminal.paint(Tone::cyan, printable(command_for_reader(pending.fix))) + "\n";
  out += render_offers(pending.offers);
  for (const std::string& gap : pending.unchecked) out += terminal.wrap("not checked: " + gap, 0) + "\n";
  return out;
}

}  // namespace

int show_pending(const Tree& pod, const PendingPod& pending, bool as_json) {
  const std::string name = pod["metadata"]["namespace"].text() + "/" + pod["metadata"]["name"].text();
  const std::string scheduler = message_of_scheduler(pod);
  const int code = pending.cause.empty() ? kExitUnknown : kExitProblem;
  if (as_json) return print_json(pending_to_json(name, pending, scheduler), code);
  if (!pending.cause.empty()) return print(render_pending(name, pending, scheduler), code);
  std::string message =
      fmt::format("pod {} is on no node yet, and no cause was found in the GPUs: {}.", name, pending.summary);
  if (!scheduler.empty()) message += " The scheduler says: " + scheduler;
  if (!pending.unchecked.empty()) message += " Not checked: " + join(pending.unchecked, "; ");
  return print_error(message, code);
}

}  // namespace gpunode
