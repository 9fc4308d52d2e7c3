#include "knowledge/signatures.h"

#include <set>

#include "knowledge/log_cleaner.h"
#include "knowledge/table.h"

namespace gpunode {
namespace {

std::vector<Signature> read_signatures() {
  std::vector<Signature> signatures;
  for (const std::string_view table : {"kernel_messages.tsv", "signatures.tsv"}) {
    for (const Views& row : read_table(table)) {
      if (row[1].empty()) continue;  // a kernel message that is only an event
      signatures.push_back({.phrase = replace_all(replace_all(row[0], "{", ""), "}", ""),
                            .strength = strength_named(row[1]),
                            .causes = owned(words(row[2], ",")),
                            .source = std::string(row[3])});
    }
  }
  return signatures;
}

// A weaker message must not hide a stronger one that happens to lie in its gap.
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
  static const PhraseFinder finder = PhraseFinder::of_rows(all_signatures());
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
