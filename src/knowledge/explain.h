#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "knowledge/catalog.h"
#include "knowledge/clues.h"

namespace gpunode {

struct Cause {
  const CatalogEntry* entry = nullptr;  // never null
  std::string matched;                  // the text of the strongest clue
  bool decisive = false;                // that clue alone proves it
  bool is_old = false;                  // all of its clues are old
  std::optional<Severity> severity;     // a diagnosis can override the catalog's severity
  LogOrigin origin;                     // who logged it first
};

struct Explanation {
  std::vector<Cause> causes;  // the likeliest first
  std::vector<CodeNote> codes;
  Strings context;                        // the names of the contexts that bear on the causes
  std::optional<ErrorReporter> reporter;  // only when no message or code has a cause
  JobFailure job;
  PortListing listing;
};

Explanation explain_clues(const TextEvidence& evidence);
Explanation explain_text(std::string_view text);

// The finding id that `word` is a misspelling or a part of, or "".
std::string nearest_id(std::string_view word);

}  // namespace gpunode
