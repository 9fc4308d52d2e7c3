#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/tree.h"
#include "base/version.h"
#include "runtimes/engine.h"

// The rules by which containerd and its CRI plugin accept or refuse their settings.
namespace gpunode {

// What differs between releases. A release that is not known is held only to what all of them refuse.
class ContainerdRelease {
 public:
  // "1.7.24", a major version alone, or "".
  explicit ContainerdRelease(std::string_view version)
      : version_(version), is_exact_(contains(version, ".")) {}

  [[nodiscard]] int64_t major_version() const { return version_.first(); }
  // Nothing if the release does not check.
  [[nodiscard]] std::optional<int64_t> newest_file_version() const;
  // Otherwise a pattern is relative to the daemon's working directory.
  [[nodiscard]] bool globs_beside_the_file() const;
  // Otherwise the files are merged first, and migrated only if the result has an old version.
  [[nodiscard]] bool migrates_each_file() const { return version_ >= Version("2.3"); }
  [[nodiscard]] bool refuses_newer_import() const {
    return migrates_each_file() && version_ <= Version("2.3.4");
  }
  [[nodiscard]] bool is_plugin_name(std::string_view name) const;
  [[nodiscard]] bool has_cdi() const;

 private:
  [[nodiscard]] bool has_backport(const char* to_1_6, const char* to_1_7) const;

  Version version_;
  bool is_exact_;
};

// containerd 2 splits the CRI plugin in three. For 1.x all three are the same table.
struct CriTables {
  Tree runtime, images, server;
};

struct RefusedSetting {
  Strings key;  // its path from the table that was checked
  std::string why;
  ConfigRefusal refusal = ConfigRefusal::at_start;
};

// Each gives the first setting that is refused.
std::optional<RefusedSetting> check_containerd_file(const Tree& document);
std::optional<RefusedSetting> check_cri_tables(const CriTables& cri, const ContainerdRelease& release);

}  // namespace gpunode
