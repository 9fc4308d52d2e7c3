#include "cli/explain_json.h"

#include "cli/report_output.h"

namespace gpunode {
namespace {

Tree origin_to_json(const LogOrigin& origin) {
  return Tree::object({{"host", Tree::text_or_null(origin.host)},
                       {"rank", origin.rank},
                       {"gpu", Tree::text_or_null(origin.gpu)},
                       {"time", Tree::text_or_null(origin.time)},
                       {"adapter", Tree::text_or_null(origin.adapter)},
                       {"peer", Tree::text_or_null(origin.peer)}});
}

Tree ranks_to_json(const std::vector<int>& ranks) {
  Tree list = Tree::List();
  for (const int rank : ranks) list.push(rank);
  return list;
}

Tree job_to_json(const JobFailure& job) {
  if (!job.is_known()) return {};
  return Tree::object({{"first", job.first.is_placed() ? origin_to_json(job.first) : Tree()},
                       {"victims", ranks_to_json(job.victims)},
                       {"silent", ranks_to_json(silent_ranks(job))},
                       {"peer", Tree::text_or_null(job.peer)}});
}

Tree reporter_to_json(const std::optional<ErrorReporter>& reporter) {
  if (!reporter) return {};
  return Tree::object({{"program", reporter->program},
                       {"layer", name_of(reporter->layer)},
                       {"line", reporter->line},
                       {"next", reporter->next}});
}

Tree cause_to_json(const Cause& cause) {
  const CatalogEntry& entry = *cause.entry;
  return Tree::object({{"id", entry.id},
                       {"severity", name_of(cause.severity.value_or(entry.severity))},
                       {"layer", name_of(entry.layer)},
                       {"summary", entry.title},
                       {"matched", cause.matched},
                       {"decisive", cause.decisive},
                       {"old", cause.is_old},
                       {"origin", origin_to_json(cause.origin)},
                       {"why", entry.cause},
                       {"check", entry.confirm},
                       {"confirm", kConfirmCommand},
                       {"fix", steps_to_json(entry.fix)},
                       {"avoid", Tree::text_or_null(entry.avoid)}});
}

Tree code_to_json(const CodeNote& code) {
  return Tree::object({{"kind", lower(cut(code.kind, " ").first)},
                       {"number", code.number},
                       {"names", code.names},
                       {"message", Tree::text_or_null(code.message)},
                       {"meaning", code.meaning},
                       {"action", Tree::text_or_null(code.action)},
                       {"old", code.is_old}});
}

Tree listed_port_to_json(const ListedPort& port) {
  return Tree::object(
      {{"host", Tree::text_or_null(port.host)},
       {"adapter", port.adapter},
       {"port", port.number},
       {"state", name_of(port.state)},
       {"rate_gbps", port.rate > 0 && port.state != ListedState::down ? Tree(port.rate) : Tree()},
       {"link_layer", Tree::text_or_null(port.link_layer)},
       {"finding", Tree::text_or_null(std::string(port.finding))}});
}

}  // namespace

Tree explanation_to_json(const Explanation& explanation, const std::string& suggestion) {
  Tree causes = Tree::List();
  for (const Cause& cause : explanation.causes) causes.push(cause_to_json(cause));
  Tree codes = Tree::List();
  for (const CodeNote& code : explanation.codes) codes.push(code_to_json(code));
  Tree ports = Tree::List();
  for (const ListedPort& port : explanation.listing.ports) ports.push(listed_port_to_json(port));
  return Tree::object({{"schema", "gpunode.explain/1"},
                       {"causes", causes},
                       {"codes", codes},
                       {"context", explanation.context},
                       {"job", job_to_json(explanation.job)},
                       {"ports", ports},
                       {"ports_unread", explanation.listing.unread},
                       {"reporter", reporter_to_json(explanation.reporter)},
                       {"suggestion", Tree::text_or_null(suggestion)}});
}

}  // namespace gpunode
