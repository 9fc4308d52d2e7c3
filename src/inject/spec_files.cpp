#include "inject/spec_files.h"

#include <algorithm>
#include <map>

#include "base/format.h"
#include "base/path.h"
#include "runtimes/cdi_schema.h"
#include "runtimes/cdi_specs.h"

namespace gpunode {
namespace {

constexpr size_t kMaxSpecSize = 4 * kMebibyte;

bool is_spec_name(std::string_view name) { return name.ends_with(".yaml") || name.ends_with(".json"); }

std::string qualified_name(const Tree& spec, const Tree& device) {
  return fmt::format("{}={}", spec["kind"].text(), cdi_text(device["name"]));
}

Result<Tree> read_spec(const Host& host, const std::string& path) {
  const Result<std::string> text = host.read(path, kMaxSpecSize);
  if (!text) return fail(text.error());
  Result<Tree> document = parse_cdi_spec(*text, path);
  const std::string error = document ? judge_cdi_spec(*document).error : document.error().message;
  if (!error.empty()) return fail(fmt::format("{}: {}", path, error));
  return document;
}

std::vector<SpecFile> read_directory(const Host& host, const std::string& directory, Strings& problems) {
  const Result<Strings> names = host.list(directory);
  if (!names && !names.error().is_absence()) problems.push_back(names.error().message);
  std::vector<SpecFile> files;
  for (const std::string& name : names.value_or(Strings())) {
    if (!is_spec_name(name)) continue;
    const std::string path = join_path(directory, name);
    Result<Tree> document = read_spec(host, path);
    if (document) files.push_back({.path = path, .document = std::move(*document)});
    if (!document) problems.push_back(document.error().message);
  }
  return files;
}

// /var/run is a link to /run, which a root seen from a pod may lack.
std::string existing_form(const Host& host, const std::string& directory) {
  return is_under(directory, "/var/run") && !host.exists(directory)
             ? std::string(cut(directory, "/var").second)
             : directory;
}

}  // namespace

const CdiDevice* CdiDevices::find(std::string_view name) const {
  const auto found = std::ranges::find(devices, name, &CdiDevice::name);
  return found != devices.end() ? &*found : nullptr;
}

CdiDevices read_cdi_devices(const Host& host, const Strings& directories) {
  CdiDevices found;
  std::map<std::string, CdiDevice> by_name;
  Strings in_conflict;
  for (const std::string& directory : directories.empty() ? cdi_directories_or_default({}) : directories) {
    std::map<std::string, std::string> first_file;
    for (SpecFile& file : read_directory(host, existing_form(host, directory), found.problems)) {
      for (const Tree& device : file.document["devices"].items()) {
        const std::string name = qualified_name(file.document, device);
        by_name[name] = {.name = name, .file = found.files.size(), .edits = device["containerEdits"]};
        const auto [first, is_first] = first_file.emplace(name, file.path);
        if (is_first) continue;
        in_conflict.push_back(name);
        found.problems.push_back(
            fmt::format("{} and {} both define {}, so engines drop it", first->second, file.path, name));
      }
      found.files.push_back(std::move(file));
    }
  }
  for (const std::string& name : in_conflict) by_name.erase(name);
  for (auto& [name, device] : by_name) found.devices.push_back(std::move(device));
  return found;
}

Result<void> check_no_rival(const Host& host, const std::string& path, const Tree& spec) {
  if (!is_spec_name(path)) return {};
  Strings ours;
  for (const Tree& device : spec["devices"].items()) ours.push_back(qualified_name(spec, device));
  Strings unreadable;
  for (const SpecFile& other : read_directory(host, parent_of(path), unreadable)) {
    if (base_name(other.path) == base_name(path)) continue;
    for (const Tree& device : other.document["devices"].items()) {
      const std::string name = qualified_name(other.document, device);
      if (!has(ours, name)) continue;
      return fail(
          fmt::format("{} already defines {}, and engines drop a device that two files of one directory "
                      "define. Write to that file, or remove it first",
                      other.path, name),
          EEXIST);
    }
  }
  return {};
}

}  // namespace gpunode
