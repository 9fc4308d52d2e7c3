#include "fleet/kubectl/placement.h"

#include <algorithm>

#include "base/format.h"

namespace gpunode {
namespace {

// `value` is null if the node lacks the label.
bool meets_requirement(const Tree& requirement, const Tree& value) {
  const std::string& operation = requirement["operator"].text();
  const Strings values = requirement["values"].texts();
  const bool is_listed = value.is_text() && has(values, value.text());
  if (operation == "In" || operation == "NotIn") return is_listed == (operation == "In");
  if (operation == "Exists" || operation == "DoesNotExist") return value.is_text() == (operation == "Exists");
  const std::optional<int64_t> number = to_integer(value.text());
  const std::optional<int64_t> bound = to_integer(join(values));
  return number && bound && (operation == "Gt" ? *number > *bound : *number < *bound);
}

std::string find_unmet_in_term(const Tree& term, std::string_view node_name, const Tree& labels) {
  const Tree fields = Tree::object({{"metadata.name", node_name}});
  for (const auto& [list, values] :
       {std::pair("matchExpressions", &labels), std::pair("matchFields", &fields)}) {
    for (const Tree& requirement : term[list].items()) {
      const std::string& key = requirement["key"].text();
      if (meets_requirement(requirement, (*values)[key])) continue;
      return std::string(trim(fmt::format("{} {} {}", key, requirement["operator"].text(),
                                          join_some(requirement["values"].texts()))));
    }
  }
  return term["matchExpressions"].items().empty() && term["matchFields"].items().empty() ? "an empty term"
                                                                                         : "";
}

bool tolerates(const Tree& toleration, const Tree& taint) {
  const auto fits = [&](std::string_view field) {
    return toleration[field].text().empty() || toleration[field].text() == taint[field].text();
  };
  return fits("key") && fits("effect") &&
         (toleration["operator"].text() == "Exists" || toleration["value"].text() == taint["value"].text());
}

}  // namespace

std::string find_unmet_selector(const Tree& pod_spec, std::string_view node_name, const Tree& labels) {
  for (const auto& [key, value] : pod_spec["nodeSelector"].members()) {
    if (!labels[key].is_text() || labels[key].text() != value.text()) return key + "=" + value.text();
  }
  const Tree& required =
      pod_spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
  Strings unmet;
  for (const Tree& term : required["nodeSelectorTerms"].items()) {
    unmet.push_back(find_unmet_in_term(term, node_name, labels));
    if (unmet.back().empty()) return {};
  }
  return join(unmet, ", or ");
}

Tree::List find_untolerated_taints(const Tree& pod_spec, const Tree& node_spec) {
  Tree::List taints = node_spec["taints"].items();
  const auto is_cordon = [](const Tree& taint) { return taint["key"].text() == kCordonTaint; };
  if (node_spec["unschedulable"].boolean() == true && std::ranges::none_of(taints, is_cordon))
    taints.push_back(Tree::object({{"key", kCordonTaint}, {"effect", "NoSchedule"}}));
  std::erase_if(taints, [&](const Tree& taint) {
    return has({"PreferNoSchedule", "None"}, taint["effect"].text()) ||
           std::ranges::any_of(pod_spec["tolerations"].items(),
                               [&](const Tree& toleration) { return tolerates(toleration, taint); });
  });
  return taints;
}

std::string describe_taint(const Tree& taint) {
  const std::string& value = taint["value"].text();
  return fmt::format("{}{}:{}", taint["key"].text(), value.empty() ? "" : "=" + value,
                     taint["effect"].text());
}

}  // namespace gpunode
