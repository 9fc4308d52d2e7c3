#pragma once

#include <cstdint>
#include <span>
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

// A text's letters and digits in lower case, and where each stands in it. Several finders can share one.
// The text has no escapes or colour codes; LogCleaner removes them. It must outlive this.
class FoldedText {
 public:
  FoldedText() = default;
  explicit FoldedText(std::string_view text) { assign(text); }
  // Keeps the memory of the last text.
  void assign(std::string_view text);

  [[nodiscard]] std::string_view text() const { return text_; }
  [[nodiscard]] std::string_view letters() const { return {letters_.data(), count_}; }
  // Where each word that starts with a letter begins in letters().
  [[nodiscard]] std::span<const uint32_t> word_starts() const { return {starts_.data(), words_}; }
  [[nodiscard]] size_t place_of(size_t letter) const { return places_[letter]; }
  [[nodiscard]] bool word_breaks_before(size_t letter) const {
    return letter == 0 || letter == count_ || places_[letter] != places_[letter - 1] + 1;
  }

 private:
  std::string_view text_;
  std::string letters_;
  std::vector<uint32_t> places_, starts_;
  size_t count_ = 0, words_ = 0;
};

// Finds many phrases in one pass. Only letters and digits are compared, in any case, so quoting and line
// wrapping do not matter. In a phrase, " ... " stands for a short gap, and "*" for the rest of a word or a
// file's name. These split it into fragments, each of which starts and ends where a word does.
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

  // Matches are in the order of their starts.
  [[nodiscard]] std::vector<PhraseMatch> find(const FoldedText& log) const;
  [[nodiscard]] std::vector<PhraseMatch> find(std::string_view text) const { return find(FoldedText(text)); }

  // No match of a phrase in data/ is longer, unless punctuation pads it out.
  static constexpr size_t kLongestMatch = 2048;

  struct Fragment {
    std::string written, letters;
    bool is_open = false;  // it ends in "*"
    bool follows_gap = false;
  };

 private:
  struct Phrase {
    std::vector<Fragment> fragments;
    uint16_t next = 0;  // the next phrase in its bucket
  };
  void try_bucket(const FoldedText& log, size_t start, size_t key_length, uint16_t first,
                  std::vector<PhraseMatch>& matches) const;

  std::vector<Phrase> phrases_;
  // A hash table of phrases, by their first letters. It counts them from 1, so 0 is an empty bucket.
  std::vector<uint16_t> buckets_;
};

using MayHide = bool (*)(const PhraseMatch& outer, const PhraseMatch& inner);
// Drops each match that lies within a longer one, if `may_hide` agrees.
std::vector<PhraseMatch> outermost(std::vector<PhraseMatch> matches, MayHide may_hide = nullptr);

// The line that holds `span`, or the part of a long one that is near it.
std::string_view line_around(std::string_view text, const Span& span);

}  // namespace gpunode
