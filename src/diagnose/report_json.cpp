#include "diagnose/report_json.h"

#include "base/codec.h"
#include "knowledge/fix_route.h"

namespace gpunode {
namespace {

Tree finding_to_json(const Finding& finding) {
  Tree evidence = Tree::List();
  for (const Evidence& one : finding.evidence)
    evidence.push(Tree::object({{"source", one.source}, {"observed", one.observed}}));
  return Tree::object({{"id", finding.id},
                       {"severity", name_of(finding.severity)},
                       {"layer", name_of(finding.layer)},
                       {"impact", name_of(finding.effect.impact)},
                       {"subjects", finding.subjects},
                       {"summary", finding.summary},
                       {"evidence", evidence},
                       {"notes", finding.notes},
                       {"fix", steps_to_json(finding.fix)},
                       {"explains", finding.explains},
                       {"elsewhere", finding.is_elsewhere}});
}

Tree chains_to_json(const std::vector<Chain>& chains) {
  Tree list = Tree::List();
  for (const Chain& chain : chains) {
    Tree links;
    for (const ChainLink& link : chain.links) links.append(link.name, name_of(link.state));
    list.push(Tree::object({{"name", chain.name},
                            {"state", name_of(chain.weakest().state)},
                            {"cause", Tree::text_or_null(chain.weakest().cause)},
                            {"links", links}}));
  }
  return list;
}

Tree target_to_json(const std::optional<TargetAnswer>& target) {
  if (!target) return {};
  return Tree::object(
      {{"name", target->name}, {"gpus", target->gpus}, {"cause", Tree::text_or_null(target->cause)}});
}

Tree network_to_json(const NetworkSummary& network) {
  return Tree::object({{"ports", ports_to_json(network.ports)},
                       {"gpudirect", Tree::text_or_null(network.gpudirect)},
                       {"cliques", encode(network.cliques)},
                       {"jobs", encode(network.jobs)}});
}

}  // namespace

Tree ports_to_json(const PlacedPorts& ports) {
  Tree list = Tree::List();
  for (const PlacedPort& port : ports) {
    const RdmaPort& link = port.link;
    list.push(Tree::object({{"adapter", port.adapter},
                            {"port", link.number},
                            {"pci_address", port.address == port.adapter ? Tree() : Tree(port.address)},
                            {"role", name_of(port.role)},
                            {"reason", port.reason},
                            {"rail", port.rail},
                            {"link_layer", name_of(link.link_layer)},
                            {"state", Tree::text_or_null(link.state)},
                            {"physical_state", Tree::text_or_null(link.physical_state)},
                            {"rate_gbps", link.gbps() > 0 ? Tree(link.gbps()) : Tree()},
                            {"guid", Tree::text_or_null(link.guid)},
                            {"partition_key", Tree::text_or_null(link.partition_key)},
                            {"board", Tree::text_or_null(port.board)},
                            {"firmware", Tree::text_or_null(port.firmware)},
                            {"nearest_gpu", Tree::text_or_null(port.gpu)},
                            {"distance", port.gpu.empty() ? Tree() : Tree(name_of(port.distance))}}));
  }
  return list;
}

Tree steps_to_json(const std::vector<FixStep>& steps) {
  Tree list = Tree::List();
  for (const FixStep& step : steps)
    list.push(Tree::object({{"text", step.text},
                            {"command", Tree::text_or_null(command_for_reader(step))},
                            {"action", step.action ? Tree(name_of(kind_of(*step.action))) : Tree()}}));
  return list;
}

Tree findings_to_json(const std::vector<Finding>& findings) {
  Tree list = Tree::List();
  for (const Finding& finding : findings) list.push(finding_to_json(finding));
  return list;
}

Tree gaps_to_json(const Gaps& gaps) {
  Tree list = Tree::List();
  for (const Gap& gap : gaps) list.push(Tree::object({{"area", gap.area}, {"reason", gap.reason}}));
  return list;
}

Tree report_to_json(const Report& report) {
  Tree layers;
  for (size_t at = 0; at < kLayerCount; ++at)
    layers.append(std::string(name_of(static_cast<Layer>(at))), name_of(report.layers.at(at)));
  return Tree::object({{"schema", kReportSchema},
                       {"node", Tree::text_or_null(report.node)},
                       {"verdict", name_of(report.verdict)},
                       {"layers", layers},
                       {"findings", findings_to_json(report.findings)},
                       {"unchecked", gaps_to_json(report.unchecked)},
                       {"kind", encode(report.kind)},
                       {"chains", chains_to_json(report.chains)},
                       {"target", target_to_json(report.target)},
                       {"network", network_to_json(report.network)}});
}

}  // namespace gpunode
