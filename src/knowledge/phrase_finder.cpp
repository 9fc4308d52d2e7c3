#include "knowledge/phrase_finder.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <optional>

namespace gpunode {
namespace {

using Fragment = PhraseFinder::Fragment;

constexpr std::string_view kGap = " ... ";
// Counted in letters and digits. A container's root path with its 64-digit id must fit.
constexpr size_t kLongestGap = 200;
constexpr size_t kLongestWord = 160;
constexpr std::string_view kWordEnds = " \n\"'`,;()[]{}<>+";
// A phrase is hashed by the longest of these that it has. Hundreds begin with "cuda error".
constexpr size_t kShortKey = 3;
constexpr size_t kMiddleKey = 6;
constexpr size_t kLongKey = 12;
constexpr size_t kBuckets = size_t{1} << 16U;
// Set in the bucket of the first three letters of every phrase. Most words need no other look-up.
constexpr uint16_t kStartsPhrase = 0x8000;
constexpr uint16_t kPhraseNumber = kStartsPhrase - 1;

// The lower case of each letter or digit, and zero for everything else.
constexpr std::array<char, 256> kFolded = [] {
  std::array<char, 256> table{};
  for (size_t c = '0'; c <= '9'; ++c) table.at(c) = static_cast<char>(c);
  for (size_t c = 'a'; c <= 'z'; ++c) table.at(c) = table.at(c - 'a' + 'A') = static_cast<char>(c);
  return table;
}();

char folded(char character) { return kFolded[static_cast<unsigned char>(character)]; }

size_t key_length_of(const Fragment& first) {
  if (first.letters.size() >= kLongKey) return kLongKey;
  return first.letters.size() >= kMiddleKey ? kMiddleKey : kShortKey;
}

struct StartHashes {
  size_t of_short, of_middle, of_long;
};

// `letters` has kLongKey readable bytes.
inline StartHashes hash_start(const char* letters) {
  static_assert(std::endian::native == std::endian::little);
  constexpr uint64_t kMultiplier = 0x9e3779b97f4a7c15;
  uint64_t head = 0;
  uint32_t tail = 0;
  std::memcpy(&head, letters, sizeof head);
  std::memcpy(&tail, letters + sizeof head, sizeof tail);
  return {.of_short = (head & 0xffffffU) * kMultiplier >> 48U,
          .of_middle = (head & 0xffffffffffffU) * kMultiplier >> 48U,
          .of_long = (head + tail * kMultiplier) * kMultiplier >> 48U};
}

StartHashes hashes_of(const Fragment& first) {
  std::array<char, kLongKey> start{};
  first.letters.copy(start.data(), start.size());
  return hash_start(start.data());
}

size_t bucket_of(const Fragment& first) {
  const StartHashes hashes = hashes_of(first);
  if (key_length_of(first) == kLongKey) return hashes.of_long;
  return key_length_of(first) == kMiddleKey ? hashes.of_middle : hashes.of_short;
}

std::vector<Fragment> parse_phrase(std::string_view phrase) {
  std::vector<Fragment> fragments;
  for (bool follows_gap = false; !phrase.empty();) {
    const std::string_view written = phrase.substr(0, std::min(phrase.find('*'), phrase.find(kGap)));
    Fragment& fragment = fragments.emplace_back(Fragment{.written = std::string(written)});
    fragment.letters = written;
    std::ranges::transform(fragment.letters, fragment.letters.begin(), folded);
    std::erase(fragment.letters, '\0');
    fragment.follows_gap = follows_gap;
    fragment.is_open = phrase.substr(written.size()).starts_with('*');
    phrase.remove_prefix(written.size() + (fragment.is_open ? 1 : 0));
    follows_gap = phrase.starts_with(kGap);
    phrase.remove_prefix(follows_gap ? kGap.size() : 0);
  }
  // A closing quote after a "*".
  std::erase_if(fragments, [](const Fragment& fragment) { return fragment.letters.empty(); });
  return fragments;
}

bool has_at(const FoldedText& log, size_t at, const Fragment& fragment) {
  return log.letters().substr(at).starts_with(fragment.letters) && log.word_breaks_before(at) &&
         (fragment.is_open || log.word_breaks_before(at + fragment.letters.size()));
}

// The text that a fragment's "*" stands for. `end` is the position after the fragment's last letter.
std::string_view rest_of_word(std::string_view text, size_t end, const Fragment& fragment) {
  std::string_view rest = text.substr(end, kLongestWord);
  // The fragment's own closing punctuation, as in "gpu=*", is not part of the rest.
  const std::string_view punctuation(
      std::find_if(fragment.written.rbegin(), fragment.written.rend(), folded).base(),
      fragment.written.end());
  if (rest.starts_with(punctuation)) rest.remove_prefix(punctuation.size());
  rest = rest.substr(0, rest.find_first_of(kWordEnds));
  return rest.substr(0, rest.find_last_not_of(".:") + 1);
}

std::optional<size_t> find_after_gap(const FoldedText& log, size_t from, const Fragment& fragment) {
  const std::string_view reach = log.letters().substr(0, from + kLongestGap + fragment.letters.size());
  for (size_t at = reach.find(fragment.letters, from); at != std::string_view::npos;
       at = reach.find(fragment.letters, at + 1)) {
    if (has_at(log, at, fragment)) return at;
  }
  return std::nullopt;
}

// `from` is the letter after an open fragment.
std::optional<size_t> find_after_word(const FoldedText& log, size_t from, const Fragment& fragment) {
  const std::string_view rest = log.text().substr(log.place_of(from - 1) + 1, kLongestWord);
  const size_t at = from + static_cast<size_t>(
                               std::ranges::count_if(rest.substr(0, rest.find_first_of(kWordEnds)), folded));
  return has_at(log, at, fragment) ? std::optional(at) : std::nullopt;
}

std::optional<PhraseMatch> match_from(const FoldedText& log, size_t start,
                                      const std::vector<Fragment>& fragments) {
  PhraseMatch match{.span = {.begin = log.place_of(start)}};
  match.is_verbatim = log.text().substr(match.span.begin).starts_with(fragments.front().written);
  size_t next = start;
  for (const Fragment& fragment : fragments) {
    std::optional<size_t> at = start;
    if (next != start) at = (fragment.follows_gap ? find_after_gap : find_after_word)(log, next, fragment);
    if (!at) return std::nullopt;
    next = *at + fragment.letters.size();
    match.span.end = log.place_of(next - 1) + 1;
    match.text.append(fragment.follows_gap ? kGap : "").append(fragment.written);
    if (fragment.is_open) match.text += rest_of_word(log.text(), match.span.end, fragment);
  }
  return match;
}

}  // namespace

void FoldedText::assign(std::string_view text) {
  text_ = text;
  if (letters_.size() < text.size() + kLongKey) {
    letters_.resize(text.size() + kLongKey);
    places_.resize(letters_.size());
    starts_.resize(letters_.size());
  }
  // Every byte of a log passes here, so the loop has no branch, and no bounds checks.
  const char* const table = kFolded.data();
  const char* const in = text.data();
  char* const letters = letters_.data();
  uint32_t* const places = places_.data();
  uint32_t* const starts = starts_.data();
  size_t count = 0;
  size_t words = 0;
  size_t is_in_word = 0;
  for (size_t at = 0, end = text.size(); at < end; ++at) {
    const char letter = table[static_cast<unsigned char>(in[at])];
    letters[count] = letter;
    places[count] = static_cast<uint32_t>(at);
    starts[words] = static_cast<uint32_t>(count);
    words += (static_cast<size_t>(letter) >> 6U) & ~is_in_word;  // only letters have this bit
    is_in_word = (static_cast<size_t>(letter) >> 5U) & 1U;       // letters and digits have this one
    count += is_in_word;
  }
  count_ = count;
  words_ = words;
}

PhraseFinder::PhraseFinder(const Strings& phrases) : phrases_(phrases.size()), buckets_(kBuckets) {
  // Backwards, so that each bucket is in the order of the phrases.
  for (size_t number = phrases.size(); number > 0; --number) {
    Phrase& phrase = phrases_[number - 1];
    phrase.fragments = parse_phrase(phrases[number - 1]);
    if (phrase.fragments.empty() || phrase.fragments.front().letters.size() < kShortKey) continue;
    uint16_t& bucket = buckets_[bucket_of(phrase.fragments.front())];
    phrase.next = bucket & kPhraseNumber;
    bucket = static_cast<uint16_t>((bucket & kStartsPhrase) | number);
    buckets_[hashes_of(phrase.fragments.front()).of_short] |= kStartsPhrase;
  }
}

void PhraseFinder::try_bucket(const FoldedText& log, size_t start, size_t key_length, uint16_t first,
                              std::vector<PhraseMatch>& matches) const {
  for (size_t number = first; number != 0; number = phrases_[number - 1].next) {
    const std::vector<Fragment>& fragments = phrases_[number - 1].fragments;
    if (key_length_of(fragments.front()) != key_length || !has_at(log, start, fragments.front())) continue;
    if (std::optional<PhraseMatch> match = match_from(log, start, fragments)) {
      match->phrase = number - 1;
      matches.push_back(std::move(*match));
    }
  }
}

std::vector<PhraseMatch> PhraseFinder::find(const FoldedText& log) const {
  std::vector<PhraseMatch> matches;
  const char* const letters = log.letters().data();
  const uint16_t* const buckets = buckets_.data();
  // The first loop keeps the words that may start a phrase. It has no branch for the processor to mispredict.
  std::vector<uint32_t> kept(log.word_starts().size());
  uint32_t* last = kept.data();
  for (const uint32_t start : log.word_starts()) {
    *last = start;
    last += buckets[hash_start(letters + start).of_short] / kStartsPhrase;
  }
  for (const size_t start : std::span(kept.data(), last)) {
    const StartHashes hashes = hash_start(letters + start);
    const uint16_t by_short = buckets[hashes.of_short] & kPhraseNumber;
    const uint16_t by_middle = buckets[hashes.of_middle] & kPhraseNumber;
    const uint16_t by_long = buckets[hashes.of_long] & kPhraseNumber;
    if ((by_short | by_middle | by_long) == 0) continue;
    if (by_short != 0) try_bucket(log, start, kShortKey, by_short, matches);
    if (by_middle != 0) try_bucket(log, start, kMiddleKey, by_middle, matches);
    if (by_long != 0) try_bucket(log, start, kLongKey, by_long, matches);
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

std::string_view line_around(std::string_view text, const Span& span) {
  constexpr size_t kReach = 400;
  const size_t from = span.begin - std::min(span.begin, kReach);
  const size_t begin = from + (text.substr(from, span.begin - from).rfind('\n') + 1);
  const size_t end = span.end + cut(text.substr(span.end, kReach), "\n").first.size();
  return text.substr(begin, end - begin);
}

}  // namespace gpunode
