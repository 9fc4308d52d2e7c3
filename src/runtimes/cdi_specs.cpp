#include "runtimes/cdi_specs.h"

#include <map>
#include <set>

#include "base/format.h"
#include "base/path.h"
#include "host/device_nodes.h"
#include "runtimes/cdi_schema.h"

namespace gpunode {
namespace {

constexpr size_t kMaxSpecSize = 4 * kMebibyte;

// The runtime makes a node that has a type and a major number. That serves for the driver's own nodes, which
// need not be on the host; a GPU's or a display's number leads nowhere once its node is gone.
bool needs_host_node(const Tree& node) {
  const std::string& path = node["path"].text();
  const bool is_pinned = node["major"].integer().value_or(0) != 0 && !node["type"].text().empty();
  const bool is_gpu =
      path.starts_with("/dev/dri/") || to_unsigned(cut(path, "/dev/nvidia").second).has_value();
  return node["type"].text() != "p" && (!is_pinned || is_gpu);
}

// Thousands of specs, one for each DRA claim, can name the same files. So each is looked at once.
class SpecReader {
 public:
  explicit SpecReader(const Host& host) : host_(&host), majors_(read_device_majors(host)) {}

  CdiSpec read(const Tree& document) {
    CdiVerdict verdict = judge_cdi_spec(document);
    spec_ = {.error = std::move(verdict.error),
             .kind = document["kind"].text(),
             .version = document["cdiVersion"].text(),
             .newest_field = std::move(verdict.newest_field),
             .newest_field_version = std::move(verdict.newest_field_version)};
    listed_.clear();
    mounted_.clear();
    read_edits(document["containerEdits"]);
    for (const Tree& device : document["devices"].items()) {
      add(spec_.devices, cdi_text(device["name"]));
      read_edits(device["containerEdits"]);
    }
    return spec_;
  }

 private:
  void add(Strings& list, const std::string& item) {
    if (listed_[&list].insert(item).second) list.push_back(item);
  }

  void expect_file(const std::string& path) {
    if (!path.starts_with('/')) return;
    const auto [known, is_new] = is_gone_.try_emplace(path);
    if (is_new) {
      const Result<FileInfo> info = host_->stat(path);
      known->second = !info && info.error().is_absence();
    }
    if (known->second) add(spec_.missing_paths, path);
  }

  void read_node(const Tree& node) {
    const std::string& path = node["path"].text();
    add(spec_.device_nodes, path);
    const std::optional<int64_t> pinned = node["major"].integer();
    if (needs_host_node(node)) expect_file(node["hostPath"].text().empty() ? path : node["hostPath"].text());
    for (const char* name : {"nvidia-uvm", "nvidia-caps"}) {
      const auto live = majors_.find(name);
      const bool of_this_kind = path.starts_with(fmt::format("/dev/{}", name)) && !contains(path, "imex");
      if (pinned && *pinned != 0 && of_this_kind && live != majors_.end() &&
          std::cmp_not_equal(live->second, *pinned)) {
        add(spec_.wrong_majors,
            fmt::format("{} has major {} in the spec and {} in /proc/devices", path, *pinned, live->second));
      }
    }
  }

  void read_edits(const Tree& edits) {
    for (const Tree& node : edits["deviceNodes"].items()) read_node(node);
    for (const Tree& mount : edits["mounts"].items()) {
      const std::string& source = mount["hostPath"].text();
      if (!mounted_.insert(source).second) continue;
      expect_file(source);
      if (contains(base_name(source), ".so")) add(spec_.libraries, std::string(base_name(source)));
      // A spec may mount the driver's whole directory, as NixOS's does.
      for (const std::string& name :
           contains(source, ".so") ? Strings() : host_->list(source).value_or(Strings())) {
        if (contains(name, ".so")) add(spec_.libraries, name);
      }
    }
    for (const Tree& hook : edits["hooks"].items()) {
      expect_file(hook["path"].text());
      spec_.runs_gpunode |= base_name(hook["path"].text()) == "gpunode";
      if (hook["env"].items().empty()) add(spec_.hooks_without_env, hook["path"].text());
    }
  }

  const Host* host_;
  std::map<std::string, uint32_t> majors_;
  std::map<std::string, bool> is_gone_;
  CdiSpec spec_;
  std::map<const Strings*, std::set<std::string>> listed_;  // what each list of spec_ has
  std::set<std::string> mounted_;
};

void add_spec(const Host& host, SpecReader& reader, const std::string& path, std::vector<CdiSpec>& specs,
              Gaps& gaps) {
  const Result<std::string> text = host.read_plain_file(path, kMaxSpecSize).map(normalize_text);
  if (!text) {
    if (!text.error().is_absence()) gaps.push_back({.area = "cdi", .reason = text.error().message});
    return;
  }
  const Result<Tree> document = parse_cdi_spec(*text, path);
  CdiSpec spec = document ? reader.read(*document) : CdiSpec{.error = document.error().message};
  spec.path = path;
  const bool nvidia = spec.kind.empty() ? contains(path, "nvidia") || contains(*text, "nvidia.com/")
                                        : contains(spec.kind, "nvidia.com/");
  spec.folder_is_link = nvidia && host.link_target(parent_of(path)).has_value();
  if (nvidia) specs.push_back(std::move(spec));
}

}  // namespace

std::string canonical_cdi_directory(std::string_view directory) {
  const std::string path = clean_path(directory);
  return is_under(path, "/run") ? "/var" + path : path;
}

Strings cdi_directories_or_default(const Strings& directories) {
  Strings canonical;
  for (const std::string& directory : directories) canonical.push_back(canonical_cdi_directory(directory));
  return canonical.empty() ? Strings{"/etc/cdi", "/var/run/cdi"} : canonical;
}

std::vector<CdiSpec> read_cdi_specs(const Host& host, const Strings& directories, Gaps& gaps) {
  Strings searched = {"/etc/cdi", "/var/run/cdi", "/run/cdi"};
  searched.insert(searched.end(), directories.begin(), directories.end());
  for (const char* pattern :
       {"/etc/cdi/*", "/var/run/cdi/*", "/etc/cdi.d", "/etc/nvidia-container-toolkit", "/etc/nvidia/cdi",
        "/var/cdi", "/var/lib/cdi", "/usr/share/cdi", "/opt/cdi", "/etc/docker/cdi", "/etc/containers/cdi"}) {
    for (std::string& directory : host.glob(pattern)) searched.push_back(std::move(directory));
  }
  std::vector<CdiSpec> specs;
  SpecReader reader(host);
  std::set<std::string> visited;
  for (const std::string& directory : searched) {
    if (!visited.insert(host.resolve(directory).value_or(directory)).second) continue;
    const Result<Strings> names = host.list(directory);
    if (!names && !names.error().is_absence())
      gaps.push_back({.area = "cdi", .reason = names.error().message});
    for (const std::string& name : names.value_or(Strings())) {
      if (name.ends_with(".json") || name.ends_with(".yaml") || name.ends_with(".yml"))
        add_spec(host, reader, join_path(directory, name), specs, gaps);
    }
  }
  return specs;
}

}  // namespace gpunode
