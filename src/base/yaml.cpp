#include <yaml.h>

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <utility>

#include "base/documents.h"
#include "base/format.h"

namespace gpunode {
namespace {

// Aliases can expand a small file into gigabytes. The weight estimates the bytes of the expanded document.
constexpr size_t kMaxWeight = size_t{32} << 20U;
constexpr size_t kWeightOfValue = 64;

// NOLINTBEGIN(cppcoreguidelines-pro-type-union-access, cppcoreguidelines-pro-type-reinterpret-cast):
// libyaml's C API
std::string text_of(const yaml_char_t* text) {
  return text == nullptr ? "" : reinterpret_cast<const char*>(text);
}

struct Event {
  yaml_event_type_t type = YAML_NO_EVENT;
  std::string text, anchor;
  bool plain = false;
};

Event copy_of(const yaml_event_t& raw) {
  Event event{.type = raw.type};
  if (raw.type == YAML_SCALAR_EVENT) {
    event.text.assign(reinterpret_cast<const char*>(raw.data.scalar.value), raw.data.scalar.length);
    event.anchor = text_of(raw.data.scalar.anchor);
    event.plain = raw.data.scalar.style == YAML_PLAIN_SCALAR_STYLE && raw.data.scalar.tag == nullptr;
  }
  if (raw.type == YAML_ALIAS_EVENT) event.text = text_of(raw.data.alias.anchor);
  if (raw.type == YAML_SEQUENCE_START_EVENT) event.anchor = text_of(raw.data.sequence_start.anchor);
  if (raw.type == YAML_MAPPING_START_EVENT) event.anchor = text_of(raw.data.mapping_start.anchor);
  return event;
}

void set_input(yaml_parser_t& parser, std::string_view text) {
  yaml_parser_set_input_string(&parser, reinterpret_cast<const unsigned char*>(text.data()), text.size());
}
// NOLINTEND(cppcoreguidelines-pro-type-union-access, cppcoreguidelines-pro-type-reinterpret-cast)

Tree scalar_of(const Event& event) {
  if (!event.plain) return event.text;
  const std::string word = lower(event.text);
  if (word.empty() || word == "~" || word == "null") return {};
  if (word == "true" || word == "false") return word == "true";
  // Go's readers follow YAML 1.1, where 0666 is octal.
  if (const auto octal = word.starts_with('0') ? to_integer(word, 8) : std::nullopt) return *octal;
  if (const auto number = to_integer(word)) return *number;
  return event.text;
}

// The maps that the value of a merge key ("<<") names: it is one map, or a list of them.
std::span<const Tree> maps_to_merge(const Tree& value) {
  if (value.is_map()) return {&value, 1};
  return std::ranges::all_of(value.items(), &Tree::is_map) ? value.items() : std::span<const Tree>();
}

// A map's own keys win wherever the merge key stands, and an earlier source wins over a later one.
Tree merge_maps(const Tree& own, const Tree::List& sources) {
  std::set<std::string_view> taken;
  for (const Tree::Member& member : own.members()) taken.insert(member.first);
  Tree::Map merged;
  for (const Tree& source : sources) {
    for (const Tree::Member& member : source.members()) {
      if (!taken.contains(member.first)) merged.push_back(member);
    }
    for (const Tree::Member& member : source.members()) taken.insert(member.first);
  }
  merged.insert(merged.end(), own.members().begin(), own.members().end());
  return merged;
}

class Reader {
 public:
  explicit Reader(const std::string& text) : text_(text) {
    yaml_parser_initialize(&parser_);
    set_input(parser_, text);
  }
  Reader(const Reader&) = delete;
  Reader(Reader&&) = delete;
  Reader& operator=(const Reader&) = delete;
  Reader& operator=(Reader&&) = delete;
  ~Reader() { yaml_parser_delete(&parser_); }

  Result<Tree> document() {
    Result<Event> event = next();
    while (event && (event->type == YAML_STREAM_START_EVENT || event->type == YAML_DOCUMENT_START_EVENT))
      event = next();
    if (!event) return fail(event.error());
    if (event->type == YAML_STREAM_END_EVENT) return Tree();
    Result<Tree> tree = value(*event, 0);
    if (const Result<Event> end = tree ? next() : event; !end) return fail(end.error());
    return tree;
  }

 private:
  struct Anchored {
    Tree tree;
    size_t weight = 0, height = 0;
  };

  static Failure refuse(const yaml_mark_t& mark, std::string_view cause) {
    return fail(fmt::format("line {}, column {}: {}", mark.line + 1, mark.column + 1, cause));
  }

  // For a byte that is not text, libyaml gives only an offset.
  [[nodiscard]] yaml_mark_t problem_mark() const {
    if (parser_.error != YAML_READER_ERROR) return parser_.problem_mark;
    const std::string_view before = text_.substr(0, parser_.problem_offset);
    return {.line = static_cast<size_t>(std::ranges::count(before, '\n')),
            .column = before.size() - (before.rfind('\n') + 1)};
  }

  Result<Event> next() {
    yaml_event_t raw{};
    if (yaml_parser_parse(&parser_, &raw) == 0) {
      return refuse(problem_mark(), parser_.problem != nullptr ? parser_.problem : "invalid YAML");
    }
    mark_ = raw.start_mark;
    Event event = copy_of(raw);
    yaml_event_delete(&raw);
    weight_ += kWeightOfValue + event.text.size();
    if (weight_ > kMaxWeight) return refuse(mark_, "the document expands to more than 32 MiB");
    return event;
  }

  Result<Tree> value(const Event& event, size_t depth) {
    if (depth >= kMaxTreeDepth) return refuse(mark_, "nested too deeply");
    deepest_ = std::max(deepest_, depth);
    if (event.type == YAML_ALIAS_EVENT) return alias(event.text, depth);
    const size_t weight_before = weight_ - event.text.size();
    Result<Tree> tree = event.type == YAML_SCALAR_EVENT ? scalar_of(event) : collection(event, depth);
    if (tree && !event.anchor.empty()) {
      const size_t weight = weight_ - weight_before;
      anchors_[event.anchor] = {.tree = *tree, .weight = weight, .height = deepest_ - depth};
      weight_ += weight;
    }
    return tree;
  }

  Result<Tree> alias(const std::string& name, size_t depth) {
    const auto found = anchors_.find(name);
    if (found == anchors_.end()) return refuse(mark_, "an alias has no anchor");
    weight_ += found->second.weight;
    deepest_ = std::max(deepest_, depth + found->second.height);
    if (deepest_ >= 2 * kMaxTreeDepth) return refuse(mark_, "nested too deeply");
    return found->second.tree;
  }

  Result<Event> event_after_key(const Event& key) {
    if (key.type != YAML_SCALAR_EVENT) return refuse(mark_, "a key is not text");
    return next();
  }

  Result<Tree> collection(const Event& start, size_t depth) {
    const bool is_map = start.type == YAML_MAPPING_START_EVENT;
    Tree tree = is_map ? Tree(Tree::Map()) : Tree(Tree::List());
    Tree::List merged;
    while (true) {
      Result<Event> event = next();
      if (!event) return fail(event.error());
      if (event->type == YAML_MAPPING_END_EVENT || event->type == YAML_SEQUENCE_END_EVENT) break;
      const std::string key = event->text;
      const bool is_merge = event->plain && key == "<<";
      if (is_map) event = event_after_key(*event);
      if (!event) return fail(event.error());
      Result<Tree> item = value(*event, depth + 1);
      if (!item) return item;
      if (!is_map) {
        tree.push(std::move(*item));
      } else if (const auto maps = is_merge ? maps_to_merge(*item) : std::span<const Tree>(); !maps.empty()) {
        merged.insert(merged.end(), maps.begin(), maps.end());
      } else {
        tree.append(key, std::move(*item));
      }
    }
    if (merged.empty()) return tree;
    return merge_maps(tree, merged);
  }

  std::string_view text_;
  yaml_parser_t parser_{};
  yaml_mark_t mark_{};
  std::map<std::string, Anchored> anchors_;
  size_t weight_ = 0, deepest_ = 0;
};

}  // namespace

Result<Tree> parse_yaml(std::string_view bytes) { return Reader(normalize_text(bytes)).document(); }

}  // namespace gpunode
