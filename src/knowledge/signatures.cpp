#include "knowledge/signatures.h"

#include <algorithm>
#include <set>
#include <stdexcept>

#include "knowledge/log_cleaner.h"
#include "knowledge/table.h"

namespace gpunode {
namespace {

// The second cell of the row with this name.
std::string_view cell_named(const std::vector<Views>& table, std::string_view name) {
  const auto row = std::ranges::find(table, name, [](const Views& each) { return each.front(); });
  // The tables are compiled in, so a mistake in them is a bug.
  if (row == table.end()) throw std::logic_error("no table in data/ defines " + std::string(name));
  return row->at(1);
}

std::vector<Signature> read_signatures() {
  std::vector<Signature> signatures;
  for (const std::string_view table : {"kernel_messages.tsv", "signatures.tsv"}) {
    for (const Views& row : read_table(table)) {
      if (row[1].empty()) continue;  // a kernel message that is only an event
      const Strings causes = causes_named(row[2]);
      std::string phrase(row[0]);
      std::erase_if(phrase, [](char each) { return each == '{' || each == '}'; });
      for (std::string& wording : wordings_of(phrase)) {
        signatures.push_back({.phrase = std::move(wording),
                              .strength = strength_named(row[1]),
                              .causes = causes,
                              .source = row[3],
                              .is_symptom = contains(row[2], "@")});
      }
    }
  }
  return signatures;
}

// A weaker message must not hide a stronger one that happens to lie in its gap.
bool is_as_strong(const PhraseMatch& outer, const PhraseMatch& inner) {
  return all_signatures()[outer.phrase].strength <= all_signatures()[inner.phrase].strength;
}

// Where two rows match the same text through a "*" or a gap, the one that spells out more of it decides.
std::vector<PhraseMatch> most_specific(std::vector<PhraseMatch> matches) {
  const auto detail = [](const PhraseMatch& match) { return all_signatures()[match.phrase].phrase.size(); };
  std::vector<PhraseMatch> kept;
  for (PhraseMatch& match : matches) {
    const bool is_rival =
        !kept.empty() && kept.back().span.covers(match.span) && match.span.covers(kept.back().span);
    if (is_rival && detail(kept.back()) > detail(match) && is_as_strong(kept.back(), match)) continue;
    if (is_rival && detail(match) > detail(kept.back()) && is_as_strong(match, kept.back())) kept.pop_back();
    kept.push_back(std::move(match));
  }
  return kept;
}

}  // namespace

Strength strength_named(std::string_view name) {
  if (name == "decisive") return Strength::decisive;
  if (name == "victim") return Strength::victim;
  if (name == "incidental") return Strength::incidental;
  return name == "likely" ? Strength::likely : Strength::weak;
}

Strings causes_named(std::string_view cell) {
  static const std::vector<Views> symptoms = read_table("symptoms.tsv");
  Strings causes;
  for (const std::string_view word : words(cell, ",")) {
    const std::string_view ids = word.starts_with('@') ? cell_named(symptoms, word.substr(1)) : word;
    for (const std::string_view id : words(ids, ",")) add_once(causes, std::string(id));
  }
  return causes;
}

Strings wordings_of(std::string_view phrase) {
  static const std::vector<Views> named = read_table("wordings.tsv");
  Strings wordings = {""};
  while (!phrase.empty()) {
    const auto [fixed, rest] = cut(phrase, "<");
    const auto [choice, after] = cut(rest, ">");
    const Views options =
        split(choice.empty() || contains(choice, "|") ? choice : cell_named(named, choice), '|');
    Strings longer;
    for (const std::string& start : wordings) {
      for (const std::string_view option : options) longer.emplace_back(start).append(fixed).append(option);
    }
    wordings = std::move(longer);
    phrase = after;
  }
  return wordings;
}

const std::vector<Signature>& all_signatures() {
  static const std::vector<Signature> signatures = read_signatures();
  return signatures;
}

std::vector<PhraseMatch> locate_signatures(const FoldedText& log) {
  static const PhraseFinder finder = PhraseFinder::of_rows(all_signatures());
  return most_specific(outermost(finder.find(log), is_as_strong));
}

std::vector<SignatureMatch> match_signatures(std::string_view log) {
  std::vector<SignatureMatch> matches;
  std::set<size_t> seen;
  const std::string clean = clean_log(log);
  for (PhraseMatch& match : locate_signatures(FoldedText(clean))) {
    const Signature& signature = all_signatures()[match.phrase];
    if (signature.strength == Strength::incidental || !seen.insert(match.phrase).second) continue;
    matches.push_back({.text = std::move(match.text),
                       .causes = signature.causes,
                       .decisive = signature.strength == Strength::decisive,
                       .telling = signature.strength <= Strength::likely && !signature.is_symptom});
  }
  return matches;
}

}  // namespace gpunode
