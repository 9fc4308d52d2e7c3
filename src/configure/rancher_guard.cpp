#include "configure/rancher_guard.h"

#include "base/format.h"
#include "configure/settings.h"

namespace gpunode {
namespace {

std::string condition(std::string_view name) {
  return fmt::format("{{{{ if not (index .ExtraRuntimes {}).BinaryName }}}}", quoted_literal(name));
}

std::string guarded(std::string_view name, std::string_view tables, std::string_view line_ending) {
  return replace_all(fmt::format("\n{}\n{}{{{{ end }}}}\n", condition(name), tables), "\n", line_ending);
}

}  // namespace

std::string append_guarded(std::string text, std::string_view name, std::string_view tables) {
  const std::string_view line_ending = line_ending_of(text);
  return text.append(guarded(name, tables, line_ending));
}

bool has_guard(std::string_view text, std::string_view name) { return contains(text, condition(name)); }

std::string without_empty_guard(std::string_view text, std::string_view name) {
  return replace_all(text, guarded(name, "", line_ending_of(text)), "");
}

}  // namespace gpunode
