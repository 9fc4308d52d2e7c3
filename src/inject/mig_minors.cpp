#include "inject/mig_minors.h"

#include "base/format.h"

namespace gpunode {

MigMinors read_mig_minors(const Host& host) {
  const std::string text = host.read(kMigMinorsPath).value_or("");
  MigMinors minors;
  for (const std::string_view line : lines(text)) {
    const auto [capability, minor] = cut(line, " ");
    if (const auto number = to_unsigned(minor)) minors.emplace(capability, static_cast<unsigned>(*number));
  }
  return minors;
}

std::string capability_node(unsigned minor) { return fmt::format("/dev/nvidia-caps/nvidia-cap{}", minor); }

}  // namespace gpunode
