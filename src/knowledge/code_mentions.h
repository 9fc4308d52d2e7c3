#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "knowledge/phrase_finder.h"

namespace gpunode {

enum class CodeKind : uint8_t { xid, sxid, cuda, nvml };

struct Code {
  CodeKind kind = CodeKind::xid;
  int number = 0;
  bool is_benign = false;  // its line says "Nonfatal", or that the GPU has recovered
  std::strong_ordering operator<=>(const Code&) const = default;
};

struct CodeMention {
  Code code;
  Span span;
};

// The codes in text from a LogCleaner. A number counts only where the words around it say what it is.
std::vector<CodeMention> find_code_mentions(const FoldedText& log);
// Reads a whole query such as "cuda 35". Within a longer text, that could be a version or a device.
std::optional<Code> parse_code_query(std::string_view clean_text);

}  // namespace gpunode
