#include <algorithm>
#include <array>
#include <map>
#include <tuple>

#include "base/format.h"
#include "diagnose/findings.h"

namespace gpunode {
namespace {

enum class Reach : uint8_t {
  subject,  // the same GPU or container, or a finding about the whole node
  node,
};

// Each id with the ids that can cause it.
using CauseIndex = std::map<std::string_view, std::vector<std::pair<std::string_view, Reach>>>;

CauseIndex index_causes() {
  CauseIndex index;
  for (const CatalogEntry& cause : catalog()) {
    for (const std::string& id : cause.explains) index[id].emplace_back(cause.id, Reach::node);
    for (const std::string& id : cause.explains_on_same_subject)
      index[id].emplace_back(cause.id, Reach::subject);
  }
  return index;
}

class CauseFinder {
 public:
  explicit CauseFinder(const std::vector<Finding>& sorted) : findings_(&sorted), causes_(index_causes()) {
    for (size_t at = 0; at < sorted.size(); ++at) {
      if (sorted[at].severity == Severity::info) continue;
      first_.emplace(sorted[at].id, at);
      first_about_.emplace(std::pair(std::string_view(sorted[at].id), subject_of(sorted[at])), at);
    }
  }

  // The place of the finding at the start of its chain of causes; its own, if nothing explains it.
  [[nodiscard]] size_t root_of(size_t at) const {
    for (size_t steps = 0; steps < catalog().size(); ++steps) {
      const size_t cause = cause_of(at);
      if (cause == findings_->size()) break;
      at = cause;
    }
    return at;
  }

 private:
  static std::string_view subject_of(const Finding& finding) {
    return finding.subjects.empty() ? std::string_view() : finding.subjects.front();
  }

  [[nodiscard]] size_t cause_of(size_t at) const {
    const Finding& finding = (*findings_)[at];
    size_t best = findings_->size();
    const auto consider = [&](const auto& places, const auto& key) {
      const auto found = places.find(key);
      if (found != places.end() && (*findings_)[found->second].severity <= finding.severity)
        best = std::min(best, found->second);
    };
    const auto candidates = causes_.find(finding.id);
    if (candidates == causes_.end()) return best;
    for (const auto& [cause, reach] : candidates->second) {
      if (reach == Reach::node || finding.subjects.empty()) consider(first_, cause);
      consider(first_about_, std::pair(cause, subject_of(finding)));
      consider(first_about_, std::pair(cause, std::string_view()));
    }
    return best;
  }

  const std::vector<Finding>* findings_;
  CauseIndex causes_;
  std::map<std::string_view, size_t> first_;
  std::map<std::pair<std::string_view, std::string_view>, size_t> first_about_;
};

// Steps that say the same for different subjects stay together.
void merge_step(std::vector<FixStep>& steps, const FixStep& step) {
  if (std::ranges::find(steps, step) != steps.end()) return;
  const auto alike = std::find_if(steps.rbegin(), steps.rend(),
                                  [&](const FixStep& other) { return other.text == step.text; });
  steps.insert(alike != steps.rend() ? alike.base() : steps.end(), step);
}

void merge(Finding& into, const Finding& more) {
  constexpr size_t kMostEvidence = 64;
  // A warning's advice, such as to do nothing, would contradict that for an error of the same subject.
  const bool is_outweighed = more.severity > into.severity;
  if (!is_outweighed) into.effect.impact = std::min(into.effect.impact, more.effect.impact);
  for (const std::string& subject : more.subjects) add_once(into.subjects, subject);
  for (const std::string& note : more.notes) add_once(into.notes, note);
  for (const std::string& id : more.explains) add_once(into.explains, id);
  for (const FixStep& step : more.fix) {
    if (!is_outweighed) merge_step(into.fix, step);
  }
  for (const Evidence& evidence : more.evidence) {
    if (into.evidence.size() < kMostEvidence &&
        std::ranges::find(into.evidence, evidence) == into.evidence.end()) {
      into.evidence.push_back(evidence);
    }
  }
}

void find_root_causes(std::vector<Finding>& findings) {
  std::ranges::stable_sort(findings, {}, [](const Finding& one) {
    return std::tuple(one.severity, one.layer, find_entry(one.id));
  });
  const CauseFinder finder(findings);
  for (size_t at = 0; at < findings.size(); ++at) {
    Finding& root = findings[finder.root_of(at)];
    findings[at].root_cause = root.id;
    if (&root == &findings[at]) continue;
    add_once(root.explains, findings[at].id);
    // A consequence goes with its cause, unless its rule saw that it takes more, as when the driver asks for
    // a reboot.
    Cure& cure = findings[at].effect.cure;
    cure =
        cure > find_entry(findings[at].id)->effect.cure ? std::max(cure, root.effect.cure) : root.effect.cure;
  }
  std::ranges::stable_partition(findings, &Finding::is_root);
}

}  // namespace

std::vector<Finding> rank(std::vector<Finding>& findings) {
  if (findings.empty()) return {};  // spares a healthy node the reading of the catalog
  find_root_causes(findings);
  std::vector<Finding> ranked;
  for (const Finding& finding : findings) {
    if (!finding.is_root()) break;
    const auto takes_it_in = [&](const Finding& graver) {
      if (graver.id != finding.id) return false;
      // A milder subject stays apart, so that no reader takes it for one of the graver.
      return graver.severity == finding.severity || finding.severity == Severity::info ||
             finding.subjects.empty() || has(graver.subjects, finding.subjects.front());
    };
    const auto same = std::ranges::find_if(ranked, takes_it_in);
    if (same == ranked.end()) {
      ranked.push_back(finding);
    } else if (finding.severity != Severity::info || same->severity == Severity::info) {
      merge(*same, finding);
    }
  }
  return ranked;
}

}  // namespace gpunode
