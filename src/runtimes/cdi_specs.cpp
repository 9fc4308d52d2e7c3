#include "runtimes/cdi_specs.h"

#include <array>

#include "base/documents.h"
#include "base/format.h"
#include "base/path.h"
#include "base/version.h"
#include "host/device_nodes.h"

namespace gpunode {
namespace {

constexpr size_t kMaxSpecSize = 4 * kMebibyte;
constexpr size_t kMaxEntries = 4096;

// YAML reads a bare 0 as a number, and the CDI library takes it for the name "0".
std::string name_in(const Tree& value) {
  return value.integer() ? std::to_string(value.integer().value_or(0)) : value.text();
}

class SpecReader {
 public:
  explicit SpecReader(const Host& host) : host_(&host), majors_(read_device_majors(host)) {}

  CdiSpec read(const Tree& document) {
    spec_.kind = document["kind"].text();
    spec_.version = document["cdiVersion"].text();
    if (!document["annotations"].is_null()) needs("annotations", "0.6.0");
    read_edits(document["containerEdits"]);
    for (const Tree& device : document["devices"].items()) {
      const std::string name = name_in(device["name"]);
      if (name.empty()) spec_.error = "a device has no name";
      if (has(spec_.devices, name)) spec_.error = fmt::format("the device \"{}\" is defined twice", name);
      if (!device["annotations"].is_null()) needs("annotations", "0.6.0");
      note(spec_.devices, name);
      read_edits(device["containerEdits"]);
    }
    if (spec_.devices.empty()) spec_.error = "it defines no device";
    if (!contains(spec_.kind, "/")) spec_.error = "its kind is not of the form vendor/class";
    if (Version(spec_.version).first() > 1)
      spec_.error = fmt::format("there is no cdiVersion {}", spec_.version);
    if (!Version(spec_.version).known()) spec_.error = "it has no cdiVersion";
    if (!document.is_map()) spec_.error = document.is_null() ? "the file is empty" : "it is not a CDI spec";
    if (spec_.error.empty() && Version(spec_.newest_field_version) > Version(spec_.version)) {
      spec_.error = fmt::format("{} needs cdiVersion {}, and the file says {}", spec_.newest_field,
                                spec_.newest_field_version, spec_.version);
    }
    return spec_;
  }

 private:
  static void note(Strings& list, std::string item) {
    if (list.size() < kMaxEntries) add_once(list, std::move(item));
  }

  void needs(const char* field, const char* version) {
    if (Version(version) <= Version(spec_.newest_field_version)) return;
    spec_.newest_field = field;
    spec_.newest_field_version = version;
  }

  void expect_file(const std::string& path) {
    if (!path.starts_with('/')) return;
    const Result<FileInfo> info = host_->stat(path);
    if (!info && info.error().is_absence()) note(spec_.missing_paths, path);
  }

  void read_node(const Tree& node) {
    const std::string& path = node["path"].text();
    if (node["hostPath"].is_text()) needs("hostPath", "0.5.0");
    note(spec_.device_nodes, path);
    const std::optional<int64_t> pinned = node["major"].integer();
    // With a type and a major the runtime makes the node itself; otherwise it looks at the host's.
    if (!pinned || node["type"].text().empty())
      expect_file(node["hostPath"].is_text() ? node["hostPath"].text() : path);
    for (const char* name : {"nvidia-uvm", "nvidia-caps"}) {
      const auto live = majors_.find(name);
      const bool of_this_kind = path.starts_with(fmt::format("/dev/{}", name)) && !contains(path, "imex");
      if (pinned && *pinned != 0 && of_this_kind && live != majors_.end() &&
          std::cmp_not_equal(live->second, *pinned)) {
        note(spec_.wrong_majors,
             fmt::format("{} has major {} in the spec and {} in /proc/devices", path, *pinned, live->second));
      }
    }
  }

  void require(const Tree& edits, std::string_view list, std::string_view keys) {
    for (const Tree& entry : edits[list].items()) {
      for (const std::string_view key : words(keys)) {
        if (entry[key].text().empty()) spec_.error = fmt::format("an entry of {} has no {}", list, key);
      }
    }
  }

  void read_edits(const Tree& edits) {
    if (!edits["additionalGids"].is_null()) needs("additionalGids", "0.7.0");
    if (!edits["intelRdt"].is_null()) needs("intelRdt", "0.7.0");
    if (!edits["netDevices"].is_null()) needs("netDevices", "1.1.0");
    require(edits, "deviceNodes", "path");
    require(edits, "mounts", "hostPath containerPath");
    require(edits, "hooks", "hookName path");
    for (const Tree& node : edits["deviceNodes"].items()) read_node(node);
    for (const Tree& mount : edits["mounts"].items()) {
      const std::string& source = mount["hostPath"].text();
      expect_file(source);
      if (contains(base_name(source), ".so")) note(spec_.libraries, std::string(base_name(source)));
      // A spec may mount the driver's whole folder, as NixOS's does.
      for (const std::string& name :
           contains(source, ".so") ? Strings() : host_->list(source).value_or(Strings())) {
        if (contains(name, ".so")) note(spec_.libraries, name);
      }
    }
    for (const Tree& hook : edits["hooks"].items()) {
      expect_file(hook["path"].text());
      if (hook["env"].items().empty()) note(spec_.hooks_without_env, hook["path"].text());
    }
  }

  const Host* host_;
  std::map<std::string, uint32_t> majors_;
  CdiSpec spec_;
};

void add_spec(const Host& host, const std::string& path, std::vector<CdiSpec>& specs, Gaps& gaps) {
  const Result<std::string> text = host.read_text(path, kMaxSpecSize);
  if (!text) {
    if (!text.error().is_absence()) gaps.push_back({.area = "cdi", .reason = text.error().message});
    return;
  }
  // Engines read both kinds of file as YAML, of which JSON is nearly a subset.
  Result<Tree> document = parse_yaml(*text);
  if (!document && path.ends_with(".json")) document = parse_json(*text);
  CdiSpec spec = document ? describe_cdi_spec(host, *document) : CdiSpec{.error = document.error().message};
  spec.path = path;
  const bool nvidia = spec.kind.empty() ? contains(path, "nvidia") || contains(*text, "nvidia.com/")
                                        : contains(spec.kind, "nvidia.com/");
  if (nvidia) specs.push_back(std::move(spec));
}

}  // namespace

CdiSpec describe_cdi_spec(const Host& host, const Tree& document) { return SpecReader(host).read(document); }

std::string canonical_cdi_folder(std::string_view folder) {
  const std::string path = clean_path(folder);
  return is_under(path, "/run") ? "/var" + path : path;
}

Strings cdi_folders_or_default(const Strings& folders) {
  Strings canonical;
  for (const std::string& folder : folders) canonical.push_back(canonical_cdi_folder(folder));
  return canonical.empty() ? Strings{"/etc/cdi", "/var/run/cdi"} : canonical;
}

std::vector<CdiSpec> read_cdi_specs(const Host& host, const Strings& folders, Gaps& gaps) {
  Strings places = {"/etc/cdi", "/var/run/cdi", "/run/cdi"};
  places.insert(places.end(), folders.begin(), folders.end());
  for (const char* pattern :
       {"/etc/cdi/*", "/var/run/cdi/*", "/etc/cdi.d", "/etc/nvidia-container-toolkit", "/etc/nvidia/cdi",
        "/var/cdi", "/var/lib/cdi", "/usr/share/cdi", "/opt/cdi", "/etc/docker/cdi", "/etc/containers/cdi"}) {
    for (std::string& place : host.glob(pattern)) places.push_back(std::move(place));
  }
  std::vector<CdiSpec> specs;
  Strings visited;
  for (const std::string& folder : places) {
    const std::string real = host.resolve(folder).value_or(folder);
    if (has(visited, real)) continue;
    visited.push_back(real);
    const Result<Strings> names = host.list(folder);
    if (!names && !names.error().is_absence())
      gaps.push_back({.area = "cdi", .reason = names.error().message});
    for (const std::string& name : names.value_or(Strings())) {
      if (name.ends_with(".json") || name.ends_with(".yaml") || name.ends_with(".yml"))
        add_spec(host, join_path(folder, name), specs, gaps);
    }
  }
  return specs;
}

}  // namespace gpunode
