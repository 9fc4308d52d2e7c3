#include "base/plain_json.h"

#include <algorithm>
#include <charconv>
#include <iterator>

namespace gpunode {
namespace {

class PlainJsonReader {
 public:
  explicit PlainJsonReader(std::string_view text) : rest_(text) {}

  std::optional<Tree> read_document() {
    Tree root = read_value(0);
    skip_blanks();
    return is_plain_ && rest_.empty() ? std::optional(std::move(root)) : std::nullopt;
  }

 private:
  // With nothing left to read, every loop ends.
  void give_up() {
    is_plain_ = false;
    rest_ = {};
  }

  void skip_blanks() {
    while (!rest_.empty() && (rest_[0] == ' ' || rest_[0] == '\n' || rest_[0] == '\t' || rest_[0] == '\r'))
      rest_.remove_prefix(1);
  }

  bool take(char sign) {
    skip_blanks();
    if (!rest_.starts_with(sign)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  void expect(char sign) {
    if (!take(sign)) give_up();
  }

  bool take_word(std::string_view word) {
    if (!rest_.starts_with(word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  Tree read_value(size_t depth) {
    if (take('"')) return read_text();
    if (depth < kMaxTreeDepth && take('{')) return read_map(depth + 1);
    if (depth < kMaxTreeDepth && take('[')) return read_list(depth + 1);
    if (take_word("true")) return true;
    if (take_word("false")) return false;
    return take_word("null") ? Tree() : Tree(read_integer());
  }

  // A fraction or an exponent is left unread, so the caller gives up.
  int64_t read_integer() {
    int64_t number = 0;
    const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), number);
    const std::string_view digits(rest_.begin(), end);
    rest_.remove_prefix(digits.size());
    if (error != std::errc() || digits.starts_with("-0") || (digits.starts_with('0') && digits != "0"))
      give_up();
    return number;
  }

  std::string_view take_unescaped() {
    const std::string_view run(rest_.begin(), std::ranges::find_if_not(rest_, is_plain_in_json));
    rest_.remove_prefix(run.size());
    return run;
  }

  // From after the opening quote.
  std::string read_text() {
    constexpr std::string_view kEscapes = "\"\\/nrt";
    constexpr std::string_view kMeanings = "\"\\/\n\r\t";
    std::string text(take_unescaped());
    while (rest_.size() > 1 && rest_[0] == '\\' && kEscapes.find(rest_[1]) != std::string_view::npos) {
      text += kMeanings[kEscapes.find(rest_[1])];
      rest_.remove_prefix(2);
      text += take_unescaped();
    }
    if (!take_word("\"")) give_up();
    return text;
  }

  // Entries wait on a stack, so that each map or list is allocated once, at its final size.
  template <class Entries>
  static Tree pop_from(size_t first, Entries& stack) {
    const auto start = stack.begin() + static_cast<ptrdiff_t>(first);
    Entries entries(std::make_move_iterator(start), std::make_move_iterator(stack.end()));
    stack.erase(start, stack.end());
    return entries;
  }

  Tree read_map(size_t depth) {
    if (take('}')) return Tree::Map();
    const size_t first = members_.size();
    do {
      expect('"');
      std::string key = read_text();
      expect(':');
      members_.emplace_back(std::move(key), read_value(depth));
    } while (take(','));
    expect('}');
    return pop_from(first, members_);
  }

  Tree read_list(size_t depth) {
    if (take(']')) return Tree::List();
    const size_t first = items_.size();
    do {
      items_.push_back(read_value(depth));
    } while (take(','));
    expect(']');
    return pop_from(first, items_);
  }

  std::string_view rest_;
  bool is_plain_ = true;
  Tree::Map members_;
  Tree::List items_;
};

}  // namespace

std::optional<Tree> parse_plain_json(std::string_view text) { return PlainJsonReader(text).read_document(); }

}  // namespace gpunode
