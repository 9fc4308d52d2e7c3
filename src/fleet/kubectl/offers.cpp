#include "fleet/kubectl/offers.h"

#include <algorithm>

#include "base/documents.h"
#include "base/format.h"

namespace gpunode {
namespace {

using Rows = std::vector<Strings>;

Tree tree_in_cell(std::string_view cell) { return parse_json(cell).value_or(Tree()); }

// The API server writes 1000 as "1k".
int64_t to_count(std::string_view quantity) {
  constexpr int64_t kMost = 1'000'000'000;
  const size_t digits = std::min(quantity.find_first_not_of("0123456789"), quantity.size());
  const int64_t number = std::min(to_integer(quantity.substr(0, digits)).value_or(kMost), kMost);
  const std::string_view unit = quantity.substr(digits);
  if (unit.empty()) return digits > 0 ? number : 0;
  return std::min(number * (unit == "k" ? 1000 : unit == "Ki" ? 1024 : 1'000'000), kMost);
}

Amounts extended_resources(const Tree& quantities) {
  Amounts amounts;
  for (const auto& [name, quantity] : quantities.members()) {
    if (contains(name, "/") && !contains(name, "kubernetes.io/")) amounts[name] = to_count(quantity.text());
  }
  return amounts;
}

// `running` are the limits of the containers that run side by side, and `first` those that run one by one.
Amounts reserved_for(const Tree::List& running, const Tree::List& first) {
  Amounts total;
  for (const Tree& limits : running) {
    for (const auto& [name, count] : extended_resources(limits)) total[name] += count;
  }
  for (const Tree& limits : first) {
    for (const auto& [name, count] : extended_resources(limits)) total[name] = std::max(total[name], count);
  }
  std::erase_if(total, [](const auto& entry) { return entry.second == 0; });
  return total;
}

// kubectl puts a blank between the objects, and limits have none inside.
Tree::List limits_in_cell(std::string_view cell) {
  Tree::List list;
  for (const std::string_view word : words(cell)) list.push_back(tree_in_cell(word));
  return list;
}

void record_use(NodeOffer* node, const std::string& resource, int64_t count, const std::string& user) {
  if (node == nullptr) return;
  node->used[resource] += count;
  add_once(node->users[resource], user);
}

void add_use_by_pods(const Kubectl& kubectl, ClusterOffer& offer) {
  const Result<Rows> pods = list_fields(
      kubectl,
      {"pods", "--all-namespaces",
       "--field-selector=spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"},
      {".spec.nodeName", ".metadata.namespace", ".metadata.name", ".spec.containers[*].resources.limits",
       R"(.spec.initContainers[?(@.restartPolicy=="Always")].resources.limits)",
       ".spec.initContainers[*].resources.limits"});
  if (!pods) return offer.unchecked.push_back("what is taken: " + pods.error().message);
  for (const Strings& pod : *pods) {
    for (const auto& [name, count] :
         reserved_for(limits_in_cell(pod[3] + " " + pod[4]), limits_in_cell(pod[5])))
      record_use(offer.find(pod[0]), name, count, pod[1] + "/" + pod[2]);
  }
}

}  // namespace

NodeOffer* ClusterOffer::find(const std::string& name) {
  const auto found = std::ranges::lower_bound(nodes, name, {}, &NodeOffer::name);
  return found != nodes.end() && found->name == name ? &*found : nullptr;
}

int64_t amount_of(const Amounts& amounts, const std::string& resource) {
  const auto found = amounts.find(resource);
  return found != amounts.end() ? found->second : 0;
}

Amounts resources_of_pod(const Tree& pod_spec) {
  Tree::List running;
  Tree::List first;
  for (const Tree& container : pod_spec["containers"].items())
    running.push_back(container["resources"]["limits"]);
  for (const Tree& container : pod_spec["initContainers"].items())
    (container["restartPolicy"].text() == "Always" ? running : first)
        .push_back(container["resources"]["limits"]);
  return reserved_for(running, first);
}

Result<ClusterOffer> read_cluster_offer(const Kubectl& kubectl, const std::string& selector) {
  Strings nodes = {"nodes"};
  if (!selector.empty()) nodes.push_back("--selector=" + selector);
  const Result<Rows> rows =
      list_fields(kubectl, nodes,
                  {".metadata.name", ".metadata.labels", ".spec", ".status.capacity", ".status.allocatable",
                   R"(.status.conditions[?(@.type=="GPUProblem")])"});
  if (!rows) return fail(rows.error());
  std::map<std::string_view, const Strings*> sorted;
  for (const Strings& row : *rows) sorted[row[0]] = &row;
  ClusterOffer offer;
  for (const auto& [name, row] : sorted) {
    const Tree condition = tree_in_cell(row->at(5));
    const std::string& message = condition[condition["message"].is_text() ? "message" : "type"].text();
    offer.nodes.push_back({.name = std::string(name),
                           .labels = tree_in_cell(row->at(1)),
                           .spec = tree_in_cell(row->at(2)),
                           .capacity = extended_resources(tree_in_cell(row->at(3))),
                           .allocatable = extended_resources(tree_in_cell(row->at(4))),
                           .problem = condition["status"].text() == "True" ? message : ""});
  }
  add_use_by_pods(kubectl, offer);
  return offer;
}

}  // namespace gpunode
