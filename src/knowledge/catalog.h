#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>
#include "base/fields.h"
#include "base/result.h"
#include "base/text.h"
#include "knowledge/effect.h"
#include "knowledge/fix_step.h"

namespace gpunode {

// In the order in which a GPU reaches a program. No GPU depends on the network, so no layer after it does.
enum class Layer : uint8_t { hardware, kernel, driver, runtime, network, container, workload };
// The gravest first.
enum class Severity : uint8_t { error, warning, info };

constexpr auto names_of(Layer /*tag*/) {
  return std::to_array<std::string_view>(
      {"hardware", "kernel", "driver", "runtime", "network", "container", "workload"});
}
constexpr auto names_of(Severity /*tag*/) {
  return std::to_array<std::string_view>({"error", "warning", "info"});
}

// One finding id, from data/findings.yaml.
struct CatalogEntry {
  std::string id;
  Layer layer = Layer::hardware;
  Severity severity = Severity::error;
  Effect effect;
  Strings explains;                  // ids that only follow from this finding, whatever their subject
  Strings explains_on_same_subject;  // those that follow only on the same GPU or container
  std::string title;                 // one line that stands alone
  std::string cause;                 // what happens, and why
  std::string confirm;               // how to tell it from its look-alikes
  std::string avoid;                 // common advice that does harm; may be empty
  std::vector<FixStep> fix;          // holds on any node: names no package manager
};

// An error names the entry, the step and the cause.
[[nodiscard]] Result<std::vector<CatalogEntry>> parse_catalog(std::string_view bytes);
// Within a layer, likelier root causes come first.
const std::vector<CatalogEntry>& catalog();
const CatalogEntry* find_entry(std::string_view id);

}  // namespace gpunode
