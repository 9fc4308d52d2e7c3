#include "knowledge/contexts.h"

#include <algorithm>
#include <map>

#include "knowledge/catalog.h"
#include "knowledge/signatures.h"
#include "knowledge/table.h"

namespace gpunode {
namespace {

std::vector<ErrorContext> read_contexts() {
  std::vector<ErrorContext> contexts;
  for (const Views& row : read_table("contexts.tsv")) {
    contexts.push_back({.name = row[0],
                        .phrases = owned(words(row[1], "|")),
                        .weight = static_cast<double>(to_integer(row[2]).value_or(1)),
                        .likelier = causes_named(row[3]),
                        .unlikelier = causes_named(row[4])});
  }
  return contexts;
}

struct ContextWord {
  std::string phrase;
  size_t context = 0;
};

std::vector<ContextWord> list_context_words() {
  std::vector<ContextWord> list;
  for (size_t at = 0; at < all_contexts().size(); ++at) {
    for (const std::string& phrase : all_contexts()[at].phrases) list.push_back({phrase, at});
  }
  return list;
}

// The first cause weighs 1, the second 1/2, and so on. One that is not listed weighs a third of the first
// that it explains, or nothing.
double prior_of(const std::string& id, const Strings& causes) {
  const auto weight_at = [&](Strings::const_iterator place) {
    return place == causes.end() ? 0 : 1.0 / static_cast<double>(place - causes.begin() + 1);
  };
  if (has(causes, id)) return weight_at(std::ranges::find(causes, id));
  const CatalogEntry& entry = *find_entry(id);
  return weight_at(std::ranges::find_if(causes,
                                        [&](const std::string& effect) {
                                          return has(entry.explains, effect) ||
                                                 has(entry.explains_on_same_subject, effect);
                                        })) /
         3;
}

double weight_of(const std::string& id, const Strings& causes, const Contexts& contexts) {
  double weight = prior_of(id, causes);
  for (const size_t at : contexts) {
    const ErrorContext& context = all_contexts()[at];
    if (has(context.likelier, id)) weight *= context.weight;
    if (has(context.unlikelier, id)) weight /= context.weight;
  }
  return weight;
}

}  // namespace

const std::vector<ErrorContext>& all_contexts() {
  static const std::vector<ErrorContext> contexts = read_contexts();
  return contexts;
}

void add_contexts(const FoldedText& log, const std::vector<PhraseMatch>& messages, Contexts& contexts) {
  static const std::vector<ContextWord> list = list_context_words();
  static const PhraseFinder finder = PhraseFinder::of_rows(list);
  auto message = messages.begin();
  for (const PhraseMatch& match : finder.find(log)) {
    while (message != messages.end() && message->span.end <= match.span.begin) ++message;
    if (message == messages.end() || !message->span.overlaps(match.span))
      contexts.insert(list[match.phrase].context);
  }
}

Strings rank_in_context(const Strings& causes, const Contexts& contexts) {
  Strings candidates = causes;
  for (const size_t at : contexts) {
    for (const std::string& id : all_contexts()[at].likelier) add_once(candidates, id);
  }
  std::multimap<double, std::string> by_weight;  // keeps the order of equals
  for (const std::string& id : candidates) {
    if (const double weight = weight_of(id, causes, contexts); weight > 0) by_weight.emplace(-weight, id);
  }
  Strings ranked;
  for (const auto& [weight, id] : by_weight) ranked.push_back(id);
  return ranked;
}

Strings contexts_bearing_on(const Strings& causes, const Contexts& contexts) {
  Strings names;
  for (const size_t at : contexts) {
    const ErrorContext& context = all_contexts()[at];
    const auto bears = [&](const std::string& id) {
      return has(context.likelier, id) || has(context.unlikelier, id);
    };
    if (std::ranges::any_of(causes, bears)) names.emplace_back(context.name);
  }
  return names;
}

}  // namespace gpunode
