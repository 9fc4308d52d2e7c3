#include "knowledge/signatures.h"

#include <set>

#include "knowledge/log_cleaner.h"
#include "knowledge/table.h"

namespace gpunode {
namespace {

std::vector<Signature> read_signatures() {
  std::vector<Signature> signatures;
  for (const Views& row : read_table("signatures.tsv")) {
    signatures.push_back({.phrase = std::string(row[0]),
                          .strength = strength_named(row[1]),
                          .causes = owned(words(row[2], ",")),
                          .source = std::string(row[3])});
  }
  return signatures;
}

PhraseFinder make_finder() {
  Strings phrases;
  for (const Signature& signature : all_signatures()) phrases.push_back(signature.phrase);
  return PhraseFinder(phrases);
}

// A stronger message stands even where it happens to lie in the gap of a weaker one.
bool is_as_strong(const PhraseMatch& outer, const PhraseMatch& inner) {
  return all_signatures()[outer.phrase].strength <= all_signatures()[inner.phrase].strength;
}

}  // namespace

Strength strength_named(std::string_view name) {
  if (name == "decisive") return Strength::decisive;
  return name == "likely" ? Strength::likely : Strength::weak;
}

const std::vector<Signature>& all_signatures() {
  static const std::vector<Signature> signatures = read_signatures();
  return signatures;
}

std::vector<PhraseMatch> locate_signatures(std::string_view clean_text) {
  static const PhraseFinder finder = make_finder();
  return outermost(finder.find(clean_text), is_as_strong);
}

std::vector<SignatureMatch> match_signatures(std::string_view log) {
  std::vector<SignatureMatch> matches;
  std::set<size_t> seen;
  for (PhraseMatch& match : locate_signatures(clean_log(log))) {
    if (!seen.insert(match.phrase).second) continue;
    const Signature& signature = all_signatures()[match.phrase];
    matches.push_back({.text = std::move(match.text),
                       .causes = signature.causes,
                       .decisive = signature.strength == Strength::decisive,
                       .telling = signature.strength <= Strength::likely});
  }
  return matches;
}

}  // namespace gpunode
