#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"

namespace gpunode {

struct Span {
  size_t begin = 0, end = 0;

  [[nodiscard]] bool covers(const Span& other) const { return begin <= other.begin && other.end <= end; }
  [[nodiscard]] bool overlaps(const Span& other) const { return begin < other.end && other.begin < end; }
};

struct PhraseMatch {
  size_t phrase = 0;  // its index among those given
  Span span;
  std::string text;          // the phrase, each "*" replaced by what it stood for; never what lay in a gap
  bool is_verbatim = false;  // the text spells the first fragment exactly, with its case and punctuation
};

// Finds many phrases in one pass. Only letters and digits are compared, in any case, so quoting and line
// wrapping do not matter. A phrase is fragments joined by " ... ", which stands for a short gap. A fragment
// starts and ends where a word does, unless it ends in "*", which takes in the rest of the word.
class PhraseFinder {
 public:
  explicit PhraseFinder(const Strings& phrases);
  // Finds the `phrase` of each row of a table.
  template <class Row>
  static PhraseFinder of_rows(const std::vector<Row>& rows) {
    Strings phrases;
    for (const Row& row : rows) phrases.push_back(row.phrase);
    return PhraseFinder(phrases);
  }

  // `text` has no escapes or colour codes; LogCleaner removes them. Matches are in the order of their starts.
  [[nodiscard]] std::vector<PhraseMatch> find(std::string_view text) const;

  // No match of a phrase in data/ is longer, unless punctuation pads it out.
  static constexpr size_t kLongestMatch = 2048;

  struct Fragment {
    std::string written, letters;
    bool is_open = false;  // it ends in "*"
  };

 private:
  std::vector<std::vector<Fragment>> phrases_;
  std::vector<std::vector<uint32_t>> by_start_;  // a hash table of phrases, by their first letters
};

using MayHide = bool (*)(const PhraseMatch& outer, const PhraseMatch& inner);
// Drops each match that lies within a longer one, if `may_hide` agrees.
std::vector<PhraseMatch> outermost(std::vector<PhraseMatch> matches, MayHide may_hide = nullptr);

}  // namespace gpunode
