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

struct Causation {
  std::string_view causes;
  Reach reach;
  std::string_view consequences;
};

constexpr std::string_view kNoDriver =
    "no-gpu pci-bar-unassigned nouveau-loaded gpu-bound-to-vfio gpu-unsupported-by-driver "
    "proprietary-module-required "
    "open-module-required secure-boot-rejects-module driver-not-built-for-kernel driver-not-loaded";
constexpr std::string_view kGpuIsGone =
    "gpu-fell-off-bus gpu-init-failed pci-bar-unassigned gsp-firmware-failure driver-hung nouveau-loaded "
    "gpu-unsupported-by-driver proprietary-module-required open-module-required";
constexpr std::string_view kNoHandler =
    "runtime-config-invalid engine-cannot-see-host-driver runtime-binary-missing runtime-config-wrong-file "
    "runtime-config-overwritten runtime-not-configured runtime-restart-needed";

// Which findings only follow from which. A cause also explains the consequences of its consequences.
constexpr std::array kCausations = {
    Causation{
        "gpu-fell-off-bus pci-bar-unassigned gpu-unsupported-by-driver proprietary-module-required "
        "open-module-required "
        "gsp-firmware-failure",
        Reach::subject,
        "gpu-init-failed driver-hung gpu-xid-fault gpu-reset-pending pcie-link-degraded application-fault"},
    Causation{"gpu-fell-off-bus", Reach::subject,
              "pci-bar-unassigned gsp-firmware-failure driver-not-loaded"},
    Causation{"open-module-required proprietary-module-required", Reach::subject,
              "gsp-firmware-failure gpu-unsupported-by-driver"},
    Causation{"gpu-memory-ecc-fault", Reach::subject, "gpu-xid-fault gpu-reset-pending application-fault"},
    Causation{"gpu-xid-fault gpu-init-failed", Reach::subject, "driver-hung application-fault"},
    Causation{"gpu-xid-fault", Reach::subject, "nvlink-down"},
    Causation{"nvlink-down gpu-xid-fault", Reach::subject, "nvlink-fabric-degraded"},
    Causation{kGpuIsGone, Reach::node,
              "nvlink-down fabric-manager-not-running cuda-init-failed uvm-hmm-init-failure "
              "device-nodes-missing device-id-stale "
              "plugin-health-stuck slurm-gres-mismatch"},
    Causation{"gpu-memory-ecc-fault gpu-xid-fault", Reach::node,
              "plugin-health-stuck cuda-init-failed uvm-hmm-init-failure"},
    Causation{kNoDriver, Reach::node, "driver-not-loaded"},
    Causation{"nvlink-down", Reach::subject, "plugin-health-stuck"},
    Causation{"fabric-manager-not-running cuda-init-failed uvm-not-loaded", Reach::node,
              "plugin-health-stuck"},
    Causation{"inotify-exhausted", Reach::node, "plugin-health-stuck"},
    Causation{"no-gpu gpu-bound-to-vfio driver-not-loaded driver-libs-missing", Reach::node,
              "driver-root-empty cdi-spec-stale cdi-spec-missing cdi-spec-incomplete device-id-stale "
              "slurm-gres-mismatch "
              "plugin-health-stuck driver-libs-not-injected gpu-not-requested driver-capability-missing "
              "device-nodes-missing"},
    Causation{"uvm-not-loaded", Reach::node, "device-nodes-missing cdi-spec-stale cdi-spec-incomplete"},
    Causation{"device-nodes-missing", Reach::node,
              "cuda-init-failed uvm-broken-after-suspend cdi-spec-stale slurm-gres-mismatch"},
    Causation{"driver-version-mismatch", Reach::node,
              "fabric-manager-not-running fabric-manager-version-mismatch cuda-compat-unusable"},
    Causation{"fabric-manager-version-mismatch nvlsm-missing", Reach::node, "fabric-manager-not-running"},
    Causation{"fabric-manager-not-running mig-without-instances vgpu-unlicensed", Reach::node,
              "cuda-init-failed"},
    Causation{"mig-without-instances", Reach::node, "device-id-stale"},
    Causation{"driver-root-empty", Reach::node, "ldconfig-hook-failed driver-libs-not-injected"},
    Causation{kNoHandler, Reach::node,
              "driver-libs-not-injected container-predates-runtime plugin-health-stuck"},
    Causation{
        "container-predates-runtime device-list-strategy-mismatch runtime-lacks-cdi-support cdi-spec-missing "
        "cdi-device-name-unknown device-id-stale",
        Reach::subject, "driver-libs-not-injected"},
    Causation{"cdi-spec-invalid cdi-spec-too-new cdi-spec-dir-not-searched", Reach::node,
              "cdi-spec-missing cdi-device-name-unknown"},
    Causation{"no-cgroups-misset", Reach::node, "device-access-revoked"},
};

// Each id with the ids that can cause it.
using CauseIndex = std::map<std::string_view, std::vector<std::pair<std::string_view, Reach>>>;

CauseIndex index_causes() {
  CauseIndex index;
  for (const Causation& row : kCausations) {
    for (const std::string_view consequence : words(row.consequences)) {
      for (const std::string_view cause : words(row.causes)) {
        if (cause != consequence) index[consequence].emplace_back(cause, row.reach);
      }
    }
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
    for (size_t steps = 0; steps < kCausations.size(); ++steps) {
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
  const bool is_outweighed =
      more.severity > into.severity && !more.subjects.empty() && into.is_fully_about(more.subjects.front());
  for (const std::string& subject : more.subjects) {
    if (more.severity > into.severity && !has(into.subjects, subject))
      into.lesser_subjects.push_back(subject);
    add_once(into.subjects, subject);
  }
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

}  // namespace

std::vector<Finding> rank(std::vector<Finding> findings) {
  std::ranges::stable_sort(findings, {}, [](const Finding& one) {
    return std::tuple(one.severity, one.layer, find_entry(one.id));
  });
  const CauseFinder finder(findings);
  std::vector<size_t> roots;
  for (size_t at = 0; at < findings.size(); ++at) {
    roots.push_back(finder.root_of(at));
    if (roots[at] != at) add_once(findings[roots[at]].explains, findings[at].id);
  }
  std::vector<Finding> ranked;
  for (size_t at = 0; at < findings.size(); ++at) {
    if (roots[at] != at) continue;
    const Finding& finding = findings[at];
    const auto same = std::ranges::find(ranked, finding.id, &Finding::id);
    if (same == ranked.end()) {
      ranked.push_back(finding);
    } else if (finding.severity != Severity::info || same->severity == Severity::info) {
      merge(*same, finding);
    }
  }
  return ranked;
}

}  // namespace gpunode
