#include "knowledge/policy.h"

#include "base/documents.h"
#include "base/format.h"

namespace gpunode {
namespace {

Result<Treatment> read_treatment(const std::string& id, const Tree& value) {
  const CatalogEntry* entry = find_entry(id);
  if (entry == nullptr) return fail("no finding has this id");
  const std::optional<Treatment> treatment = from_name<Treatment>(value.text());
  if (!treatment) return fail("expected unfit, warn or ignore");
  if (treatment == Treatment::unfit && entry->effect.impact == Impact::workload)
    return fail("a workload's own fault cannot make a node unfit");
  return *treatment;
}

Result<Policy> policy_in(const Tree& document) {
  const Tree& findings = document["findings"];
  if (!document.is_null() && !document.is_map()) return fail("expected the key `findings`");
  for (const auto& [key, value] : document.members()) {
    if (key != "findings") return fail(fmt::format("{}: unknown key; expected `findings`", shorten(key, 60)));
  }
  if (document.members().size() > 1) return fail("findings: the key is given twice");
  if (!findings.is_null() && !findings.is_map())
    return fail("findings: expected lines of `ID: unfit|warn|ignore`");
  Policy policy;
  for (const auto& [id, value] : findings.members()) {
    Result<Treatment> treatment = read_treatment(id, value);
    if (treatment && policy.findings.emplace(id, *treatment).first->second != *treatment)
      treatment = fail("it is given twice, with different values");
    if (!treatment) return fail(fmt::format("findings.{}: {}", shorten(id, 60), treatment.error().message));
  }
  return policy;
}

}  // namespace

std::optional<Treatment> Policy::treatment_of(const std::string& id) const {
  const auto found = findings.find(id);
  return found != findings.end() ? std::optional(found->second) : std::nullopt;
}

Severity Policy::severity_of(const std::string& id, Severity usual) const {
  const std::optional<Treatment> treatment = treatment_of(id);
  if (!treatment) return usual;
  if (treatment == Treatment::unfit) return Severity::error;
  return treatment == Treatment::warn ? Severity::warning : Severity::info;
}

Result<Policy> parse_policy(std::string_view bytes, const std::string& file) {
  Result<Policy> policy = parse_yaml(bytes).and_then(policy_in);
  // YAML's reader stops after the first document.
  const std::string text = normalize_text(bytes);
  if (policy && contains(cut(cut(text, "findings:").second, "\n---").second, "\nfindings:"))
    policy = fail("findings: the key is given again in a second document");
  if (!policy) return fail(fmt::format("{}: {}", file, policy.error().message));
  policy->file = file;
  return policy;
}

}  // namespace gpunode
