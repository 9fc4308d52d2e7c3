#include "snapshot/fabric_log.h"

#include "base/version.h"

namespace gpunode {

void parse_fabric_log(std::string_view text, std::string_view path, Fabric& fabric) {
  for (const std::string_view line : lines(text)) {
    const auto [before, after] = cut(line, "don't match with driver version");
    if (after.empty()) continue;
    fabric.log_path = path;
    fabric.logged_version = find_driver_version(cut(before, "version").second);
    fabric.logged_driver_version = find_driver_version(after);
  }
}

}  // namespace gpunode
