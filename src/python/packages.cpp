#include "python/packages.h"

#include <algorithm>

#include "base/path.h"
#include "base/pattern.h"

namespace gpunode {
namespace {

const PythonPackage* first_named(const std::vector<PythonPackage>& packages, std::string_view pattern) {
  const auto found = std::ranges::find_if(
      packages, [&](const PythonPackage& one) { return matches_glob(pattern, one.name); });
  return found != packages.end() ? &*found : nullptr;
}

std::string normal_name(std::string_view name) { return replace_all(lower(name), "_", "-"); }

Strings list_or_note(const Host& root, const std::string& directory, Strings& problems) {
  const Result<Strings> names = root.list(directory);
  if (!names && !names.error().is_absence()) problems.push_back(names.error().message);
  return names.value_or(Strings());
}

}  // namespace

std::string version_word(std::string_view text) {
  static const Pattern word(R"(^\d[\w.+]{0,63})");
  const std::optional<Views> found = word.find(text);
  return found ? std::string(found->front()) : "";
}

InstalledPackages::InstalledPackages(const Host& root, const PythonLayout& layout, Strings& problems)
    : root_(&root), sites_(layout.sites) {
  static const Pattern distribution(R"(^([\w.]+)-([^-]+)(?:-py[\d.]+)?\.(?:dist|egg)-info$)");
  static const Pattern conda_record(R"(^([\w.-]+)-([^-]+)-([\w.]+)\.json$)");
  for (const std::string& site : sites_) {
    for (const std::string& name : list_or_note(root, site, problems)) {
      const std::optional<Views> parts = name.ends_with("-info") ? distribution.find(name) : std::nullopt;
      if (!parts) continue;
      distributions_.push_back({.name = normal_name(parts->at(1)),
                                .version = version_word(parts->at(2)),
                                .site = site,
                                .record = join_path(site, name)});
    }
  }
  const std::string records = join_path(layout.prefix, "conda-meta");
  for (const std::string& name : list_or_note(root, records, problems)) {
    const std::optional<Views> parts = conda_record.find(name);
    if (!parts) continue;
    conda_.push_back({.name = normal_name(parts->at(1)),
                      .version = version_word(parts->at(2)),
                      .record = join_path(records, name),
                      .build = std::string(parts->at(3))});
  }
}

const PythonPackage* InstalledPackages::find(std::string_view pattern) const {
  return first_named(distributions_, pattern);
}

const PythonPackage* InstalledPackages::find_conda(std::string_view pattern) const {
  return first_named(conda_, pattern);
}

std::string InstalledPackages::find_module(std::string_view module) const {
  // A directory without __init__.py, such as an uninstall leaves, yields to any real package.
  for (const char* file : {"/__init__.py", "/version.py"}) {
    for (const std::string& site : sites_) {
      const Result<FileInfo> info = root_->stat(join_path(site, module) + file);
      if (info || info.error().is_denial()) return join_path(site, module);
    }
  }
  return {};
}

std::vector<Requirement> InstalledPackages::nvidia_requirements(const PythonPackage& package) const {
  static const Pattern named(R"(^Requires-Dist: *(nvidia[\w-]{1,40})[^;]*?(==|>=|~=) *(\d[\d.]{0,20}))");
  const std::string text = root_->read_text(package.record + "/METADATA").value_or("");
  std::vector<Requirement> requirements;
  for (const std::string_view line : lines(cut(text, "\n\n").first)) {
    const std::optional<Views> parts = named.find(line);
    if (!parts) continue;
    requirements.push_back({.name = normal_name(parts->at(1)),
                            .comparison = std::string(parts->at(2)),
                            .version = std::string(trim(parts->at(3), ".")),
                            .is_optional = contains(line, "extra")});
  }
  return requirements;
}

}  // namespace gpunode
