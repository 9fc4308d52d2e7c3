#pragma once

#include <string>
#include <string_view>

#include "base/text.h"

namespace gpunode {

// Safe in an element, and in an attribute between double quotes.
inline std::string html_text(std::string_view text) {
  const std::string out = replace_all(printable(text), "&", "&amp;");
  return replace_all(replace_all(replace_all(out, "<", "&lt;"), ">", "&gt;"), "\"", "&quot;");
}

}  // namespace gpunode
