#include "diagnose/findings.h"

#include <stdexcept>
#include <utility>

#include "base/format.h"

namespace gpunode {
namespace {

const CatalogEntry& entry_of(std::string_view id) {
  const CatalogEntry* entry = find_entry(id);
  if (entry == nullptr) throw std::logic_error(fmt::format("{} is not in the catalog", id));
  return *entry;
}

}  // namespace

Draft::Draft(std::string_view id, std::string subject, std::string summary)
    : finding_{.id = std::string(id),
               .severity = entry_of(id).severity,
               .layer = entry_of(id).layer,
               .summary = std::move(summary),
               .effect = entry_of(id).effect} {
  if (subject.empty() && finding_.effect.impact == Impact::gpu) finding_.effect.impact = Impact::node;
  if (!subject.empty()) finding_.subjects.push_back(std::move(subject));
}

Draft& Draft::as(Severity severity) {
  finding_.severity = severity;
  return *this;
}

Draft& Draft::as(Impact impact) {
  finding_.effect.impact = impact;
  return *this;
}

Draft& Draft::as(Stops stops) {
  finding_.effect.stops = stops;
  return *this;
}

Draft& Draft::as(Layer layer) {
  finding_.layer = layer;
  return *this;
}

Draft& Draft::unverified() {
  is_unverified_ = true;
  return as(Severity::warning);
}

Draft& Draft::cured_by(Cure cure) {
  finding_.effect.cure = cure;
  return *this;
}

Draft& Draft::on_instance(std::optional<unsigned> gpu_instance) {
  finding_.gpu_instance = gpu_instance;
  return *this;
}

Draft& Draft::seen(std::string source, std::string observed) {
  finding_.evidence.push_back({.source = std::move(source), .observed = std::move(observed)});
  return *this;
}

Draft& Draft::note(std::string text) {
  if (!text.empty()) finding_.notes.push_back(std::move(text));
  return *this;
}

Draft& Draft::fix(std::string text, std::string command) {
  return fix(FixStep{.text = std::move(text), .command = std::move(command)});
}

Draft& Draft::fix(std::string text, const Action& action) { return fix(step_for(std::move(text), action)); }

Draft& Draft::fix(const FixStep& step) {
  if (!step.text.empty()) finding_.fix.push_back(step);
  return *this;
}

Draft& Draft::usual_fix() {
  for (const FixStep& step : entry_of(finding_.id).fix) fix(step);
  return *this;
}

Draft& Draft::fill(std::string_view blank, std::string_view value) {
  if (finding_.fix.empty()) usual_fix();
  if (value.empty()) return *this;
  for (FixStep& step : finding_.fix) {
    if (step.action) fill_blank(*step.action, blank, value);
    step.command = step.action ? command_of(*step.action)
                               : replace_all(step.command, fmt::format("<{}>", blank), shell_word(value));
  }
  return *this;
}

Finding Draft::finish(const Policy& policy) const {
  Finding finding = finding_;
  if (finding.fix.empty()) finding.fix = entry_of(finding.id).fix;
  // Automation acts on these two cures, so they must never differ from the advice.
  Cure& cure = finding.effect.cure;
  if (finding.severity == Severity::error && (cure == Cure::reset || cure == Cure::reboot))
    cure = disruptive_cure_in(finding.fix).value_or(Cure::person);
  const Severity wanted = policy.severity_of(finding.id, finding.severity);
  if (wanted != finding.severity && (!is_unverified_ || wanted != Severity::error)) {
    finding.notes.push_back(
        fmt::format("{} changes its severity from {} to {}.", policy.file, finding.severity, wanted));
    finding.severity = wanted;
  }
  return finding;
}

Draft& Findings::raise(std::string_view id, std::string subject, std::string summary) {
  return drafts_.emplace_back(id, std::move(subject), std::move(summary));
}

void Findings::unchecked(std::string area, std::string reason) {
  gaps_.push_back({.area = std::move(area), .reason = std::move(reason)});
}

std::vector<Finding> Findings::finish(const Policy& policy) const {
  std::vector<Finding> findings;
  findings.reserve(drafts_.size());
  for (const Draft& draft : drafts_) findings.push_back(draft.finish(policy));
  return findings;
}

}  // namespace gpunode
