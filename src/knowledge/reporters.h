#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "knowledge/catalog.h"
#include "knowledge/phrase_finder.h"

namespace gpunode {

// The program of the GPU stack that reported an error, from data/reporters.tsv.
struct ErrorReporter {
  std::string_view program;
  Layer layer = Layer::workload;
  std::string_view next;  // the command to run next
  std::string line;       // the line that names the program and a failure
  size_t row = 0;
  Strings causes;  // finding ids, where any failure of this program is a finding
};

// Looks for lines that name such a program beside a word of failure. The earliest row of the table wins, also
// over one that `found` already holds.
void find_reporter(const FoldedText& log, std::optional<ErrorReporter>& found);

}  // namespace gpunode
