#include "knowledge/phrase_finder.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <span>

namespace gpunode {
namespace {

using Fragment = PhraseFinder::Fragment;

constexpr std::string_view kGap = " ... ";
// Counted in letters and digits. A container's root path with its 64-digit id must fit.
constexpr size_t kLongestGap = 200;
constexpr size_t kLongestWord = 160;
// A phrase is hashed by its first 12 letters, because hundreds begin with "cuda error". One that is shorter
// is hashed by its first 4.
constexpr size_t kShortStart = 4;
constexpr size_t kLongStart = 12;
constexpr size_t kBucketsPerPhrase = 16;

// The lower case of each letter or digit, and zero for everything else.
constexpr std::array<char, 256> kFolded = [] {
  std::array<char, 256> table{};
  for (size_t c = '0'; c <= '9'; ++c) table.at(c) = static_cast<char>(c);
  for (size_t c = 'a'; c <= 'z'; ++c) table.at(c) = table.at(c - 'a' + 'A') = static_cast<char>(c);
  return table;
}();

// A text's letters and digits, and where each stands in it.
struct Letters {
  explicit Letters(std::string_view whole) : text(whole), letters(whole.size(), ' '), places(whole.size()) {
    const char* const folded = kFolded.data();
    const char* const in = whole.data();
    char* const out = letters.data();
    uint32_t* const out_places = places.data();
    size_t count = 0;
    for (size_t at = 0, end = whole.size(); at < end; ++at) {
      const char letter = folded[static_cast<unsigned char>(in[at])];
      out[count] = letter;
      out_places[count] = static_cast<uint32_t>(at);
      count += letter != 0 ? 1 : 0;
    }
    letters.resize(count);
  }

  [[nodiscard]] bool word_breaks_before(size_t at) const {
    return at == 0 || at == letters.size() || places[at] != places[at - 1] + 1;
  }

  [[nodiscard]] bool has_at(size_t at, const Fragment& fragment) const {
    return std::string_view(letters).substr(at).starts_with(fragment.letters) && word_breaks_before(at) &&
           (fragment.is_open || word_breaks_before(at + fragment.letters.size()));
  }

  std::string_view text;
  std::string letters;
  std::vector<uint32_t> places;
};

size_t hash_of_start(const char* letters, size_t length, size_t buckets) {
  uint32_t head = 0;
  uint32_t tail = 0;
  std::memcpy(&head, letters, sizeof head);
  std::memcpy(&tail, letters + length - sizeof tail, sizeof tail);
  return (head * 2654435761U + tail * 2246822519U) * uint64_t{buckets} >> 32U;
}

std::vector<Fragment> parse_phrase(std::string_view phrase) {
  std::vector<Fragment> fragments;
  while (!phrase.empty()) {
    auto [written, rest] = cut(phrase, kGap);
    const bool is_open = written.ends_with('*');
    written.remove_suffix(is_open ? 1 : 0);
    fragments.push_back({std::string(written), Letters(written).letters, is_open});
    phrase = rest;
  }
  return fragments;
}

// The text that a fragment's "*" stands for. `end` is the position after the fragment's last letter.
std::string_view rest_of_word(std::string_view text, size_t end, const Fragment& fragment) {
  std::string_view rest = text.substr(end, kLongestWord);
  // The fragment's own closing punctuation, as in "gpu=*", is not part of the rest.
  const size_t last_letter = Letters(fragment.written).places.at(fragment.letters.size() - 1);
  const std::string_view punctuation = std::string_view(fragment.written).substr(last_letter + 1);
  if (rest.starts_with(punctuation)) rest.remove_prefix(punctuation.size());
  rest = rest.substr(0, rest.find_first_of(" \n\"'`,;()[]{}<>"));
  return rest.substr(0, rest.find_last_not_of(".:") + 1);
}

std::optional<size_t> find_after_gap(const Letters& log, size_t from, const Fragment& fragment) {
  const std::string_view reach =
      std::string_view(log.letters).substr(0, from + kLongestGap + fragment.letters.size());
  for (size_t at = reach.find(fragment.letters, from); at != std::string_view::npos;
       at = reach.find(fragment.letters, at + 1)) {
    if (log.has_at(at, fragment)) return at;
  }
  return std::nullopt;
}

std::optional<PhraseMatch> match_at(const Letters& log, size_t start,
                                    const std::vector<Fragment>& fragments) {
  if (!log.has_at(start, fragments.front())) return std::nullopt;
  PhraseMatch match{.span = {.begin = log.places[start]}};
  match.is_verbatim = log.text.substr(match.span.begin).starts_with(fragments.front().written);
  size_t next = start;
  for (const Fragment& fragment : fragments) {
    const std::optional<size_t> at = next == start ? start : find_after_gap(log, next, fragment);
    if (!at) return std::nullopt;
    next = *at + fragment.letters.size();
    match.span.end = log.places[next - 1] + 1;
    match.text.append(match.text.empty() ? "" : kGap).append(fragment.written);
    if (fragment.is_open) match.text += rest_of_word(log.text, match.span.end, fragment);
  }
  return match;
}

}  // namespace

PhraseFinder::PhraseFinder(const Strings& phrases) : by_start_(kBucketsPerPhrase * phrases.size() + 1) {
  for (const std::string& phrase : phrases) {
    const std::vector<Fragment>& fragments = phrases_.emplace_back(parse_phrase(phrase));
    if (fragments.empty() || fragments.front().letters.size() < kShortStart) continue;
    const std::string& letters = fragments.front().letters;
    const size_t length = letters.size() < kLongStart ? kShortStart : kLongStart;
    by_start_[hash_of_start(letters.data(), length, by_start_.size())].push_back(
        static_cast<uint32_t>(phrases_.size() - 1));
  }
}

std::vector<PhraseMatch> PhraseFinder::find(std::string_view text) const {
  const Letters log(text);
  std::vector<PhraseMatch> matches;
  const auto try_phrases = [&](size_t at, size_t hash) {
    for (const uint32_t phrase : by_start_[hash]) {
      if (std::optional<PhraseMatch> match = match_at(log, at, phrases_[phrase])) {
        match->phrase = phrase;
        matches.push_back(std::move(*match));
      }
    }
  };
  for (size_t at = 0; at + kShortStart <= log.letters.size(); ++at) {
    if (!log.word_breaks_before(at)) continue;
    const size_t short_hash = hash_of_start(&log.letters[at], kShortStart, by_start_.size());
    try_phrases(at, short_hash);
    if (at + kLongStart > log.letters.size()) continue;
    const size_t long_hash = hash_of_start(&log.letters[at], kLongStart, by_start_.size());
    if (long_hash != short_hash) try_phrases(at, long_hash);
  }
  return matches;
}

std::vector<PhraseMatch> outermost(std::vector<PhraseMatch> matches, MayHide may_hide) {
  std::ranges::stable_sort(matches, [](const PhraseMatch& a, const PhraseMatch& b) {
    return a.span.begin != b.span.begin ? a.span.begin < b.span.begin : a.span.end > b.span.end;
  });
  std::vector<PhraseMatch> kept;
  size_t first_open = 0;  // the kept matches before this one have ended
  for (PhraseMatch& inner : matches) {
    while (first_open < kept.size() && kept[first_open].span.end <= inner.span.begin) ++first_open;
    const auto hides = [&](const PhraseMatch& outer) {
      return outer.span.covers(inner.span) && !inner.span.covers(outer.span) &&
             (may_hide == nullptr || may_hide(outer, inner));
    };
    if (std::ranges::none_of(std::span(kept).subspan(first_open), hides)) kept.push_back(std::move(inner));
  }
  return kept;
}

}  // namespace gpunode
