#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/documents.h"
#include "base/format.h"

namespace gpunode {
namespace {

using Json = nlohmann::ordered_json;

// Strips the library's message of its prefix, and of its quotation from the document.
std::string cause_of(std::string_view message) {
  if (contains(message, " - ")) message = cut(message, " - ").second;
  if (message.starts_with("number overflow") || contains(message, "] number overflow"))
    return "number out of range";
  return std::string(cut(message, "; last read").first);
}

class TreeBuilder : public nlohmann::json_sax<Json> {
 public:
  explicit TreeBuilder(std::string_view text) : text_(text) {}

  bool null() override { return add({}); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override {
    return value > std::numeric_limits<int64_t>::max() ? add(static_cast<double>(value)) : add(value);
  }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return add(value); }
  bool string(string_t& value) override { return add(value); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(size_t /*size*/) override { return open(Tree::Map()); }
  bool start_array(size_t /*size*/) override { return open(Tree::List()); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }
  bool key(string_t& value) override {
    key_ = value;
    return true;
  }
  bool parse_error(size_t position, const std::string& /*token*/, const Json::exception& error) override {
    const std::string_view before = text_.substr(0, std::max<size_t>(position, 1) - 1);
    error_ = fmt::format("line {}, column {}: {}", std::ranges::count(before, '\n') + 1,
                         before.size() - (before.rfind('\n') + 1) + 1, cause_of(error.what()));
    return false;
  }

  Result<Tree> build() {
    if (!Json::sax_parse(text_, this)) return fail(error_);
    return std::move(root_);
  }

 private:
  Tree& place(Tree value) {
    if (open_.empty()) return root_ = std::move(value);
    Tree& parent = *open_.back();
    return parent.is_map() ? parent.append(std::move(key_), std::move(value)) : parent.push(std::move(value));
  }
  bool add(Tree value) {
    place(std::move(value));
    return true;
  }
  bool open(Tree container) {
    if (open_.size() >= kMaxTreeDepth) {
      error_ = fmt::format("nested more than {} levels deep", kMaxTreeDepth);
      return false;
    }
    open_.push_back(&place(std::move(container)));
    return true;
  }
  bool close() {
    open_.pop_back();
    return true;
  }

  std::string_view text_;
  Tree root_;
  std::vector<Tree*> open_;
  std::string key_, error_;
};

Json convert(const Tree& tree) {
  if (tree.is_text()) return tree.text();
  if (const auto flag = tree.boolean()) return *flag;
  if (const auto whole = tree.integer()) return *whole;
  if (const auto real = tree.number()) return *real;
  if (tree.is_null()) return nullptr;
  Json out = tree.is_list() ? Json::array() : Json::object();
  for (const Tree& item : tree.items()) out.push_back(convert(item));
  if (tree.is_map()) {
    auto& members = out.get_ref<Json::object_t&>();
    members.reserve(tree.members().size());  // growing would copy every member
    for (const auto& [key, value] : tree.members()) members[key] = convert(value);
  }
  return out;
}

Result<void> edit_list(Json& document, const ListEdit& edit) {
  Json* place = &document;
  for (const std::string& key : edit.keys) {
    if (!place->is_object() && !place->is_null())
      return fail(fmt::format("what should hold {} is not an object", join(edit.keys, ".")));
    place = &(*place)[key];
  }
  if (!place->is_array() && !place->is_null()) return fail(join(edit.keys, ".") + " is not a list");
  Json list = Json::array();
  for (size_t at = 0; at < place->size(); ++at) {
    if (std::ranges::count(edit.dropped, at) == 0) list.push_back(std::move((*place)[at]));
  }
  for (const Tree& item : edit.appended) list.push_back(convert(item));
  *place = std::move(list);
  return {};
}

}  // namespace

Result<std::string> edit_json_lists(std::string_view bytes, const std::vector<ListEdit>& edits) {
  // parse_json() limits the depth, which the library does not, and gives the place of an error.
  if (const Result<Tree> checked = parse_json(bytes); !checked) return fail(checked.error());
  Json document = Json::parse(normalize_text(bytes), nullptr, false);
  for (const ListEdit& edit : edits) {
    if (edit.dropped.empty() && edit.appended.empty()) continue;
    if (const Result<void> done = edit_list(document, edit); !done) return fail(done.error());
  }
  return document.dump();
}

Result<Tree> parse_json(std::string_view bytes) { return TreeBuilder(normalize_text(bytes)).build(); }

std::string to_json(const Tree& tree, JsonStyle style) {
  const bool indented = style == JsonStyle::indented;
  return convert(tree).dump(indented ? 2 : -1, ' ', indented, Json::error_handler_t::replace);
}

}  // namespace gpunode
