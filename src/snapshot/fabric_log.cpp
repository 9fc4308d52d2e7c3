#include "snapshot/fabric_log.h"

#include <algorithm>
#include <ctime>

#include "base/version.h"
#include "host/pci_address.h"

namespace gpunode {
namespace {

// "[Feb 27 2025 15:10:02] [ERROR] …", in local time.
bool predates_boot(std::string_view line, const System& system) {
  const std::string stamp(cut(line, "]").first);
  std::tm parts{};
  if (::strptime(stamp.c_str(), "[%b %d %Y %T", &parts) == nullptr) return false;
  parts.tm_isdst = -1;
  return std::mktime(&parts) < system.boot_time;
}

}  // namespace

void find_fabric_errors(std::string_view text, const std::string& path, const System& system,
                        Fabric& fabric) {
  constexpr size_t kLongestText = 240;
  std::vector<FabricError> errors;
  for (const std::string_view line : lines(text)) {
    // A reset of the GPUs and switches ends with a start of Fabric Manager.
    if (contains(line, "Log initializing") || contains(line, "Successfully configured all the available"))
      errors.clear();
    if (contains(line, "successfully setup multicast team"))
      std::erase_if(errors, [](const FabricError& one) { return !one.sxid; });
    FabricError error{.sxid = to_integer(cut(cut(line, "detected NVSwitch fatal error ").second, " ").first)};
    const bool of_multicast = contains(line, "failed to find the GPU handle") && contains(line, "multicast");
    if ((!error.sxid && !of_multicast) || predates_boot(line, system)) continue;
    error.source = path;
    error.text = shorten(trim(line), kLongestText);
    error.address = pci_address_in(cut(line, "bus id").second);
    std::erase_if(errors, [&](const FabricError& one) {
      return one.sxid == error.sxid && one.address == error.address;
    });
    errors.push_back(std::move(error));
  }
  fabric.errors.insert(fabric.errors.end(), errors.begin(), errors.end());
}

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
