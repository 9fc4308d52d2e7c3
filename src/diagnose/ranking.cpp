#include <algorithm>
#include <array>
#include <map>
#include <set>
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

// Merges the findings of one id. It indexes what it has, since there can be thousands.
class FindingMerger {
 public:
  explicit FindingMerger(const Finding& first) : merged_(first) {
    merged_.subjects.clear();
    merged_.notes.clear();
    add_texts(first);
    for (const FixStep& step : first.fix) append_step(step, true);
    for (const Evidence& one : first.evidence) evidence_.emplace(one.source, one.observed);
  }

  // A milder subject stays apart, so that no reader takes it for one of the graver.
  [[nodiscard]] bool takes_in(const Finding& finding) const {
    return merged_.id == finding.id &&
           (merged_.severity == finding.severity || finding.severity == Severity::info ||
            finding.subjects.empty() || subjects_.contains(finding.subjects.front()));
  }

  void add(const Finding& more) {
    if (more.severity == Severity::info && merged_.severity != Severity::info) return;
    add_texts(more);
    for (const std::string& id : more.explains) add_once(merged_.explains, id);
    for (const Evidence& one : more.evidence) {
      if (!evidence_.emplace(one.source, one.observed).second) continue;
      if (merged_.evidence.size() < kMostEvidence) {
        merged_.evidence.push_back(one);
      } else {
        ++evidence_left_out_;
      }
    }
    // A warning's advice, such as to do nothing, would contradict that for an error of the same subject.
    if (more.severity > merged_.severity) return;
    merged_.effect.impact = std::min(merged_.effect.impact, more.effect.impact);
    for (const FixStep& step : more.fix) append_step(step, false);
  }

  [[nodiscard]] Finding finish() const {
    Finding finding = merged_;
    finding.fix.clear();
    for (const std::vector<const FixStep*>& group : groups_) {
      for (const FixStep* step : group) finding.fix.push_back(*step);
    }
    if (evidence_left_out_ > 0)
      finding.notes.push_back(fmt::format("{} more lines of evidence are not shown.", evidence_left_out_));
    return finding;
  }

 private:
  static constexpr size_t kMostEvidence = 64;

  void add_texts(const Finding& finding) {
    for (const std::string& subject : finding.subjects) {
      if (subjects_.insert(subject).second) merged_.subjects.push_back(subject);
    }
    for (const std::string& note : finding.notes) {
      if (notes_.insert(note).second) merged_.notes.push_back(note);
    }
  }

  // Steps that say the same for different subjects stay together. The first finding's keep their order.
  void append_step(const FixStep& step, bool is_of_first) {
    if (!steps_.emplace(step.text, step.command).second && !is_of_first) return;
    if (is_of_first || !group_of_text_.contains(step.text)) {
      group_of_text_[step.text] = groups_.size();
      groups_.emplace_back();
    }
    groups_[group_of_text_[step.text]].push_back(&step);
  }

  // The views and pointers lead into the findings that were given.
  Finding merged_;
  std::set<std::string_view> subjects_, notes_;
  std::set<std::pair<std::string_view, std::string_view>> evidence_, steps_;
  std::vector<std::vector<const FixStep*>> groups_;
  std::map<std::string_view, size_t> group_of_text_;
  size_t evidence_left_out_ = 0;
};

// A finding is large and its entry has to be looked up, so only their keys are sorted.
void sort_by_gravity(std::vector<Finding>& findings) {
  std::vector<std::tuple<Severity, Layer, const CatalogEntry*, size_t>> keys;
  keys.reserve(findings.size());
  for (const Finding& one : findings)
    keys.emplace_back(one.severity, one.layer, find_entry(one.id), keys.size());
  std::ranges::sort(keys);
  std::vector<Finding> sorted;
  sorted.reserve(keys.size());
  for (const auto& key : keys) sorted.push_back(std::move(findings[std::get<size_t>(key)]));
  findings = std::move(sorted);
}

void find_root_causes(std::vector<Finding>& findings) {
  sort_by_gravity(findings);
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
  std::vector<FindingMerger> mergers;  // one for each id and severity at most
  for (const Finding& finding : findings) {
    if (!finding.is_root()) break;
    const auto same =
        std::ranges::find_if(mergers, [&](const FindingMerger& one) { return one.takes_in(finding); });
    if (same == mergers.end()) {
      mergers.emplace_back(finding);
    } else {
      same->add(finding);
    }
  }
  std::vector<Finding> ranked;
  ranked.reserve(mergers.size());
  for (const FindingMerger& merger : mergers) ranked.push_back(merger.finish());
  return ranked;
}

}  // namespace gpunode
