#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/fact.h"
#include "base/text.h"
#include "knowledge/catalog.h"

namespace gpunode {

struct Snapshot;

struct Evidence {
  std::string source, observed;
  bool operator==(const Evidence&) const = default;
};

struct Finding {
  std::string id;
  Severity severity = Severity::error;
  Layer layer = Layer::hardware;
  Strings subjects;
  std::string summary;
  std::vector<Evidence> evidence;
  Strings notes;
  std::vector<FixStep> fix;
  Strings explains;
  Effect effect;
  // Only before ranking: the id at the start of its chain of causes, which is its own if nothing explains it.
  std::string root_cause;

  [[nodiscard]] bool is_root() const { return root_cause == id; }
};

enum class Verdict : uint8_t { healthy, degraded, unknown, broken };
enum class LayerState : uint8_t { fine, warning, error, unchecked, not_examined };
constexpr size_t kLayerCount = 6;

struct Report {
  std::string node;
  Verdict verdict = Verdict::unknown;
  std::array<LayerState, kLayerCount> layers{};
  std::vector<Finding> findings;  // the root cause first
  // One for each subject, with the consequences that `findings` folds into their causes. Root causes come
  // first.
  std::vector<Finding> unranked;
  Gaps unchecked;
};

constexpr auto names_of(Verdict /*tag*/) {
  return std::to_array<std::string_view>({"healthy", "degraded", "unknown", "broken"});
}
constexpr auto names_of(LayerState /*tag*/) {
  return std::to_array<std::string_view>({"fine", "warning", "error", "unchecked", "not-examined"});
}

// Whether the driver, the fabric and at least one GPU were seen, and no part of the scan was cut short.
bool saw_the_gpus(const Snapshot& snapshot, const Gaps& unchecked);

// A pure function: the same snapshot gives the same report anywhere.
Report diagnose(const Snapshot& snapshot);

}  // namespace gpunode
