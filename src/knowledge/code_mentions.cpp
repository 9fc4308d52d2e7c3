#include "knowledge/code_mentions.h"

#include <algorithm>
#include <set>

#include "base/pattern.h"
#include "knowledge/error_codes.h"
#include "knowledge/xid_message.h"
#include "knowledge/xids.h"

namespace gpunode {
namespace {

using Mentions = std::vector<CodeMention>;

int number_in(std::string_view digits) { return static_cast<int>(to_integer(digits).value_or(0)); }
CodeKind kind_of(Api api) { return api == Api::cuda ? CodeKind::cuda : CodeKind::nvml; }

// How much of the line after a number is read.
constexpr size_t kLongestRest = 200;

// Whether the number before `rest` is only the start of a version, a time or a date.
bool continues_number(std::string_view rest) {
  return rest.size() > 1 && contains(".:-/", rest.substr(0, 1)) && rest[1] >= '0' && rest[1] <= '9';
}

// Where the words begin that can introduce a number: those that start with "cu", "nv" or "xi", in any case.
// A regular expression over the whole of a log would be slower than all the rest together.
struct CodeWords {
  std::vector<size_t> cuda, nvml, xid;
};

CodeWords find_code_words(const FoldedText& log) {
  CodeWords found;
  const char* const letters = log.letters().data();
  for (const size_t start : log.word_starts()) {
    // A FoldedText has spare bytes after its last letter.
    const int pair = letters[start] * 256 + letters[start + 1];
    if (pair == 'c' * 256 + 'u') found.cuda.push_back(log.place_of(start));
    if (pair == 'n' * 256 + 'v') found.nvml.push_back(log.place_of(start));
    if (pair == 'x' * 256 + 'i') found.xid.push_back(log.place_of(start));
  }
  return found;
}

// Calls `visit(groups, span, rest of the line)` for each match at one of `starts`. Every pattern is anchored,
// and ends in its number.
template <class Visit>
void for_each_number(const Pattern& pattern, std::string_view text, const std::vector<size_t>& starts,
                     Visit visit) {
  for (const size_t begin : starts) {
    const std::optional<Views> groups = pattern.find(text.substr(begin));
    if (!groups) continue;
    const size_t end = begin + groups->front().size();
    const std::string_view rest = cut(text.substr(end, kLongestRest), "\n").first;
    if (!continues_number(rest)) visit(*groups, Span{begin, end}, rest);
  }
}

bool reads_as_benign(std::string_view rest) {
  return contains(rest, "Nonfatal") || contains(rest, "Non-fatal") || contains(rest, "to 0x0 (None)");
}

void find_kernel_xids(std::string_view text, Mentions& mentions) {
  for (auto xid = find_xid_message(text); xid; xid = find_xid_message(text, xid->span.end)) {
    if (continues_number(xid->detail)) continue;
    // An SXid's further lines repeat its number without saying whether it was fatal.
    const bool is_benign =
        reads_as_benign(xid->detail.substr(0, kLongestRest)) || (xid->is_from_switch && !xid->is_fatal());
    mentions.push_back(
        {{xid->is_from_switch ? CodeKind::sxid : CodeKind::xid, xid->number, is_benign}, xid->span});
  }
}

// Databases and DHCP have xids too, so outside the kernel's form only NVIDIA's numbers count.
void find_quoted_xids(std::string_view text, const CodeWords& starts, Mentions& mentions) {
  static const Pattern pattern(
      R"((?i)^xids?(?:[ _]?(?:errors?|codes?|events?))?(?:\{[^{}\n]{0,900}\})?[ :=#_"-]{0,4})"
      R"((\d{1,3}(?:(?:, ?| and )\d{1,3}){0,15})\b)");
  for_each_number(pattern, text, starts.xid, [&](const Views& groups, Span span, std::string_view rest) {
    static const Pattern other_meaning(R"((?i)database|transaction|postgres|dhcp|\bwal\b)");
    if (other_meaning.find(line_around(text, span))) return;
    for (const std::string_view digits : words(groups[1], ", andAND")) {
      const int number = number_in(digits);
      if (find_xid(number) != nullptr)
        mentions.push_back({{CodeKind::xid, number, reads_as_benign(rest)}, span});
    }
  });
}

void find_numbered(Api api, const Pattern& pattern, std::string_view text, const std::vector<size_t>& starts,
                   Mentions& mentions) {
  for_each_number(pattern, text, starts, [&](const Views& groups, Span span, std::string_view /*rest*/) {
    const int number = number_in(groups[1]);
    if (find_error_code(api, number) != nullptr) mentions.push_back({{kind_of(api), number}, span});
  });
}

void find_numbered_errors(std::string_view text, const CodeWords& starts, Mentions& mentions) {
  // "cuda error 802", "CUDA failure: 35", "cuInit returned 999", "cudaGetDeviceCount(). Error 802"
  static const Pattern cuda(
      R"(^(?:(?i:cuda(?:rt| runtime| driver)?(?: library)?(?: init)?[ _]?(?:error|err|failure|status|result)(?:_t)?|curesult|cuinit err))"
      R"(|(?:cu|cuda)[A-Z]\w+(?:\(\w*\))?[.:,]? )"
      R"((?i:returned|returns|failed|error|->)(?: with)?(?i: error| status| result)?))"
      R"((?i:[ _]?code)?[ :=#(\[']{1,4}(\d{1,3})\b)");
  static const Pattern nvml(
      R"((?i)^nvml(?:[ _]?(?:error|err|return|status)(?:_t)?|\w*(?:\(\))?:? (?:returned|failed)(?: with)?(?: error)?))"
      R"((?:[ _]?code)?[ :=#(\[']{1,4}(\d{1,3})\b)");
  find_numbered(Api::cuda, cuda, text, starts.cuda, mentions);
  find_numbered(Api::nvml, nvml, text, starts.nvml, mentions);
}

// A short message, such as "out of memory", could come from any program, so it needs a prefix to match.
Strings phrases_of(const ErrorCode& code) {
  constexpr size_t kWordsOfDistinctMessage = 7;
  Strings phrases = code.names;
  const std::string& message = code.message;
  if (message.empty()) return phrases;
  if (code.api == Api::nvml) {
    // NVIDIA's Go bindings print the name without "NVML_".
    const std::string go_name = code.names.front().substr(std::string_view("NVML_").size());
    phrases.insert(phrases.end(), {"NVML: " + message, "NVML error: " + message, "NVML: " + go_name});
    return phrases;
  }
  phrases.insert(phrases.end(), {"CUDA error: " + message, "CUDA failure: " + message,
                                 "CUDA runtime error: " + message, "CUDA failed with error " + message,
                                 "Error " + std::to_string(code.number) + ": " + message});
  if (words(message).size() >= kWordsOfDistinctMessage) phrases.push_back(message);
  return phrases;
}

struct NamedCodes {
  std::vector<Code> codes;  // one for each phrase
  PhraseFinder finder;
};

NamedCodes index_named_codes() {
  std::vector<Code> codes;
  Strings phrases;
  std::set<std::string> seen;
  for (const ErrorCode& code : all_error_codes()) {
    for (std::string& phrase : phrases_of(code)) {
      // If two codes share a message, the first one gets it.
      if (!seen.insert(phrase).second) continue;
      codes.push_back({kind_of(code.api), code.number});
      phrases.push_back(std::move(phrase));
    }
  }
  return {std::move(codes), PhraseFinder(phrases)};
}

void find_named_errors(const FoldedText& log, Mentions& mentions) {
  static const NamedCodes named = index_named_codes();
  for (const PhraseMatch& match : outermost(named.finder.find(log))) {
    mentions.push_back({named.codes[match.phrase], match.span});
  }
}

}  // namespace

Mentions find_code_mentions(const FoldedText& log) {
  Mentions mentions;
  find_kernel_xids(log.text(), mentions);
  const CodeWords starts = find_code_words(log);
  find_quoted_xids(log.text(), starts, mentions);
  find_numbered_errors(log.text(), starts, mentions);
  find_named_errors(log, mentions);
  std::ranges::stable_sort(mentions, {}, [](const CodeMention& mention) { return mention.span.begin; });
  return mentions;
}

std::optional<Code> parse_code_query(std::string_view clean_text) {
  // A lower number, as in "error 2" or "error 404", is more likely an errno or an HTTP status.
  constexpr int kFirstDistinctCudaError = 700;
  static const Pattern pattern(R"(^\s*(s?xid|cuda|nvml|error)[ :=#-]*(\d{1,5})[\s:.]*$)");
  const std::string query = lower(clean_text);
  const std::optional<Views> groups = pattern.find(query);
  if (!groups) return std::nullopt;
  const std::string_view word = (*groups)[1];
  const int number = number_in((*groups)[2]);
  if (number == 0 || (word == "error" && number < kFirstDistinctCudaError)) return std::nullopt;
  if (word.ends_with("xid")) return Code{word == "xid" ? CodeKind::xid : CodeKind::sxid, number};
  const Api api = word == "nvml" ? Api::nvml : Api::cuda;
  if (find_error_code(api, number) == nullptr) return std::nullopt;
  return Code{kind_of(api), number};
}

}  // namespace gpunode
