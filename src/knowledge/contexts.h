#pragma once

#include <set>
#include <string_view>
#include <vector>

#include "base/text.h"
#include "knowledge/phrase_finder.h"

namespace gpunode {

// One row of data/contexts.tsv: words that say where or when an error happened.
struct ErrorContext {
  std::string_view name;
  Strings phrases;
  double weight = 1;
  Strings likelier, unlikelier;  // finding ids
};

const std::vector<ErrorContext>& all_contexts();

// Indexes into all_contexts().
using Contexts = std::set<size_t>;

// Adds those that the text mentions outside of `messages`.
void add_contexts(const FoldedText& log, const std::vector<PhraseMatch>& messages, Contexts& contexts);

// Reorders a message's causes. A cause that a context favours joins them if, by the catalog, it explains one.
Strings rank_in_context(const Strings& causes, const Contexts& contexts);

// The names of those that favour or disfavour one of the causes.
Strings contexts_bearing_on(const Strings& causes, const Contexts& contexts);

}  // namespace gpunode
