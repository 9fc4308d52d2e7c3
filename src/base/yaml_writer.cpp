#include <yaml.h>

#include <algorithm>
#include <stdexcept>

#include "base/documents.h"

namespace gpunode {
namespace {

// Whether a key needs no quotes. Any other key could be read as a number, a boolean or null.
bool is_plain_key(std::string_view key) {
  const auto is_letter = [](char one) { return (one >= 'a' && one <= 'z') || (one >= 'A' && one <= 'Z'); };
  static const Strings reserved = {"", "y", "n", "yes", "no", "on", "off", "true", "false", "null"};
  return std::ranges::all_of(key, is_letter) && !has(reserved, lower(key));
}

// NOLINTBEGIN(cppcoreguidelines-pro-type-reinterpret-cast): libyaml's C API
class Writer {
 public:
  Writer() {
    yaml_emitter_initialize(&emitter_);
    yaml_emitter_set_width(&emitter_, -1);
    yaml_emitter_set_output(&emitter_, &Writer::take, &text_);
  }
  Writer(const Writer&) = delete;
  Writer(Writer&&) = delete;
  Writer& operator=(const Writer&) = delete;
  Writer& operator=(Writer&&) = delete;
  ~Writer() { yaml_emitter_delete(&emitter_); }

  std::string document(const Tree& tree) {
    emit(yaml_stream_start_event_initialize(&event_, YAML_UTF8_ENCODING));
    emit(yaml_document_start_event_initialize(&event_, nullptr, nullptr, nullptr, 1));
    value(tree);
    emit(yaml_document_end_event_initialize(&event_, 1));
    emit(yaml_stream_end_event_initialize(&event_));
    return std::move(text_);
  }

 private:
  // NOLINTNEXTLINE(readability-non-const-parameter): libyaml fixes the signature
  static int take(void* text, unsigned char* bytes, size_t size) {
    static_cast<std::string*>(text)->append(reinterpret_cast<const char*>(bytes), size);
    return 1;
  }

  // The events are in order and their text is valid, so this can fail only when memory runs out.
  void emit(int initialized) {
    if (initialized == 0 || yaml_emitter_emit(&emitter_, &event_) == 0)
      throw std::runtime_error("cannot write YAML");
  }

  void scalar(std::string_view raw, bool plain) {
    const std::string text = valid_utf8(raw);
    emit(yaml_scalar_event_initialize(&event_, nullptr, nullptr,
                                      reinterpret_cast<const yaml_char_t*>(text.data()),
                                      static_cast<int>(text.size()), 1, 1,
                                      plain ? YAML_PLAIN_SCALAR_STYLE : YAML_DOUBLE_QUOTED_SCALAR_STYLE));
  }

  void value(const Tree& tree) {
    if (tree.is_map()) {
      emit(yaml_mapping_start_event_initialize(&event_, nullptr, nullptr, 1, YAML_BLOCK_MAPPING_STYLE));
      for (const auto& [key, member] : tree.members()) {
        scalar(key, is_plain_key(key));
        value(member);
      }
      emit(yaml_mapping_end_event_initialize(&event_));
    } else if (tree.is_list()) {
      emit(yaml_sequence_start_event_initialize(&event_, nullptr, nullptr, 1, YAML_BLOCK_SEQUENCE_STYLE));
      for (const Tree& item : tree.items()) value(item);
      emit(yaml_sequence_end_event_initialize(&event_));
    } else {
      scalar(tree.is_text() ? tree.text() : to_json(tree), !tree.is_text());
    }
  }

  yaml_emitter_t emitter_{};
  yaml_event_t event_{};
  std::string text_;
};
// NOLINTEND(cppcoreguidelines-pro-type-reinterpret-cast)

}  // namespace

std::string to_yaml(const Tree& tree) { return Writer().document(tree); }

}  // namespace gpunode
