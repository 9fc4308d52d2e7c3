#pragma once

#include <string>
#include <string_view>

#include "base/result.h"
#include "base/tree.h"

// The rules by which the CDI library, and so every engine, accepts or rejects a spec.
namespace gpunode {

constexpr std::string_view kGpuKind = "nvidia.com/gpu";

struct CdiVerdict {
  std::string error;                               // "" if engines accept the spec
  std::string newest_field, newest_field_version;  // the field that needs the latest spec version
};

// Normalizes each key to the specification's spelling, since engines ignore the case of keys.
[[nodiscard]] Result<Tree> parse_cdi_spec(std::string_view text, std::string_view path);
CdiVerdict judge_cdi_spec(const Tree& document);

// True for a 1.x version newer than any that gpunode knows. Such a spec may have unknown fields.
bool is_later_cdi_version(std::string_view version);
// Whether `name` is valid as the vendor or the class of a kind.
bool is_cdi_kind_part(std::string_view name);
// YAML parses a bare 0 or true as a number or a boolean. Like the CDI library, these convert it to a string.
std::string cdi_text(const Tree& value);
Strings cdi_texts(const Tree& list);

}  // namespace gpunode
