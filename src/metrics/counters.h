#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "base/text.h"
#include "metrics/fields.h"

// dcgm-exporter's counters file: rows of "FIELD, type, help".
namespace gpunode {

struct Counter {
  std::string name;  // as the file has it, which may be an alias
  std::string type, help;
  const Field* field = nullptr;

  [[nodiscard]] bool is_label() const { return type == "label"; }
};

struct Counters {
  std::vector<Counter> rows;
  Strings warnings;  // one for each row that was left out
};

std::vector<Counter> default_counters();
// `file` is used only in messages.
[[nodiscard]] Result<Counters> parse_counters(std::string_view bytes, std::string_view file);

}  // namespace gpunode
