#pragma once

#include <string>
#include <string_view>

#include "base/result.h"
#include "base/tree.h"

// The rules by which the CDI library, and so every engine, takes or drops a spec.
namespace gpunode {

struct CdiVerdict {
  std::string error;                               // "" if engines take it
  std::string newest_field, newest_field_version;  // the field that needs the latest spec version
};

// With each key spelt as the specification does, since engines ignore the case of keys.
[[nodiscard]] Result<Tree> parse_cdi_spec(std::string_view text, std::string_view path);
CdiVerdict judge_cdi_spec(const Tree& document);

// One that may have been released since, with fields of its own.
bool is_later_cdi_version(std::string_view version);
// A vendor or a class.
bool is_cdi_kind_part(std::string_view name);
// YAML reads a bare 0 or true as a number or a flag, and the library takes it for text where it wants that.
std::string cdi_text(const Tree& value);
Strings cdi_texts(const Tree& list);

}  // namespace gpunode
