#include <algorithm>

#include "base/format.h"
#include "base/path.h"
#include "base/version.h"
#include "configure/cri_table.h"
#include "configure/planners.h"
#include "runtimes/containerd_schema.h"
#include "runtimes/engine_configs.h"

namespace gpunode {
namespace {

// The root file and its imports, in the order in which containerd merges them.
class Configuration {
 public:
  Configuration(std::vector<Document> documents, const ContainerdRelease& release)
      : documents_(std::move(documents)), daemon_(release.major_version()) {
    Document& root = documents_.front();
    if (root.settings.empty()) root.set({"version"}, daemon_ >= 2 ? "3" : "2");
    // A fragment has no version of its own, and only containerd 2 reads this table.
    version_ = version_of(root, daemon_ == 0 && root.mentions(cri_table_of(3)) ? 3 : 1);
    int64_t last_version = 3;
    for (const Document& document : documents_) {
      if (const int64_t version = version_of(document, 1); version > 1) last_version = version;
    }
    reads_only_newest_table_ = daemon_ >= 2 && !release.migrates_each_file() && last_version >= 3;
  }

  [[nodiscard]] const std::vector<Document>& documents() const { return documents_; }
  [[nodiscard]] int64_t version() const { return version_; }
  // containerd 1.x takes the plugin's whole table from the last file that has it. An edit that works for 1.x
  // works for 2.x too.
  [[nodiscard]] bool merges() const { return daemon_ >= 2 || (daemon_ == 0 && version_ >= 3); }

  [[nodiscard]] Settings cri() const {
    Settings merged;
    for (const Document& document : documents_) {
      if (!has_cri(document)) continue;
      if (daemon_ == 1) merged.clear();
      for (const KeyPath& table : {own_table_of(document), table_in(document)}) {
        for (Setting& setting : values_within(document.settings, table)) merged.push_back(std::move(setting));
      }
    }
    return merged;
  }

  // The file for new settings: the one with the handler, if there is one.
  Document& home_of(const std::string& handler, const std::string& preferred) {
    Document* home = &documents_.front();
    for (Document& document : documents_) {
      if (document.path == preferred) home = &document;
    }
    for (Document& document : documents_) {
      const bool has_handler = document.mentions(joined(table_in(document), handler_path(handler)));
      if (has_cri(document) && (!merges() || (has_handler && preferred.empty()))) home = &document;
    }
    if (home->settings.empty()) home->set({"version"}, std::to_string(version_));
    return *home;
  }

  void set(Document& home, const Setting& wanted) {
    Document* target = &home;
    for (Document& document : documents_) {
      const bool has_key = has_cri(document) && document.mentions(joined(table_in(document), wanted.path));
      if (has_key && &document > &home) target = &document;
    }
    const Settings present = merges() ? cri() : Settings();
    const Setting* in_force = find_setting(present, wanted.path);
    if (in_force == nullptr || !same_value(in_force->literal, wanted.literal))
      target->set(joined(table_in(*target), wanted.path), wanted.literal);
  }

  [[nodiscard]] KeyPath table_in(const Document& document) const {
    return reads_only_newest_table_ ? cri_table_of(3) : cri_table_in(document, version_in(document), daemon_);
  }

 private:
  // Early releases of containerd 1.x take any later version for 2.
  [[nodiscard]] int64_t version_in(const Document& document) const {
    const int64_t version = version_of(document, version_);
    return daemon_ == 1 ? std::min<int64_t>(version, 2) : version;
  }

  [[nodiscard]] KeyPath own_table_of(const Document& document) const {
    return cri_table_of(reads_only_newest_table_ ? 3 : version_in(document));
  }

  [[nodiscard]] bool has_cri(const Document& document) const {
    return document.mentions(table_in(document)) || document.mentions(own_table_of(document));
  }

  std::vector<Document> documents_;
  int64_t daemon_, version_ = 1;
  // containerd 2.0 to 2.2 migrate the older tables only if the last version that a file gives is 2.
  bool reads_only_newest_table_ = false;
};

// MicroK8s writes its file anew from a template at each start.
std::string root_file_of(const ConfigureRequest& request, const Engine& engine) {
  if (engine.flavour == Flavour::microk8s)
    return join_path(parent_of(engine.config_path), "containerd-template.toml");
  return request.config.ends_with("-template.toml") ? request.config : engine.config_path;
}

bool imports_file(const Document& root, const std::string& path) {
  const Setting* imports = find_setting(root.settings, {"imports"});
  return imports != nullptr &&
         std::ranges::any_of(value_of_literal(imports->literal).texts(), [&](const std::string& pattern) {
           return matches_glob(absolute_from(parent_of(root.path), pattern), path);
         });
}

Result<std::vector<Document>> load_files(const Host& host, const std::string& root,
                                         const std::string& drop_in, const Engine& engine) {
  Strings paths = {root};
  const EngineConfig config = read_containerd_config(host, root, engine.version);
  if (!config.unreadable.empty()) return fail(config.unreadable);
  for (const ConfigFile& file : config.files) add_once(paths, file.path);
  if (!drop_in.empty() && !has(paths, drop_in)) {
    const auto is_later = [&](const std::string& path) {
      return parent_of(path) == parent_of(drop_in) && path > drop_in;
    };
    paths.insert(std::find_if(paths.begin() + 1, paths.end(), is_later), drop_in);
  }
  return load_toml_documents(host, paths);
}

void add_warnings(const Configuration& configuration, const ConfigureRequest& request, Plan& plan) {
  const Document& root = configuration.documents().front();
  const Version daemon(plan.engine.version);
  const Setting* disabled = find_setting(root.settings, {"disabled_plugins"});
  const auto is_cri = [](const std::string& name) { return name == "cri" || name.ends_with(".cri"); };
  if (disabled != nullptr && std::ranges::any_of(value_of_literal(disabled->literal).texts(), is_cri)) {
    plan.warnings.push_back(
        fmt::format("{} disables the CRI plugin, which alone uses handlers. For Kubernetes, take it out of "
                    "disabled_plugins; for Docker, use --runtime docker.",
                    root.path));
  }
  if (daemon.first() == 0 && byte_order_mark_size(root.text.value_or("")) > 0)
    plan.warnings.push_back(root.path + " starts with a byte order mark, which containerd 2 refuses.");
  if (request.enables_cdi && contains(plan.engine.version, ".") && daemon < Version("1.7"))
    plan.warnings.push_back(fmt::format("containerd {} has no CDI; it came with 1.7.", plan.engine.version));
}

// With a table of runtimes in the file, containerd 1.x forgets its built-in runc.
void keep_runc(Configuration& configuration, Document& home, const std::string& name) {
  const KeyPath table = configuration.table_in(home);
  if (!configuration.merges() && name != "runc" && !home.mentions(table / "containerd" / "runtimes"))
    configuration.set(home, {handler_path("runc") / "runtime_type", quoted_literal(kRuncShim)});
}

// In files of mixed versions, a table of runtimes can hide another.
Result<void> check_no_handler_is_lost(const Host& host, const std::string& root, const Plan& plan) {
  EditedFiles edited;
  for (const FileEdit& edit : plan.edits) edited[edit.path] = edit.after;
  const EngineConfig after = read_containerd_config(host, root, plan.engine.version, edited);
  for (const Handler& handler : read_containerd_config(host, root, plan.engine.version).handlers) {
    if (after.find_handler(handler.name) != nullptr) continue;
    return fail(fmt::format(
        "{}: the edit would hide its runtime \"{}\"; give all of containerd's files one version first",
        handler.file, handler.name));
  }
  return {};
}

}  // namespace

Result<void> plan_containerd(const Host& host, const ConfigureRequest& request, Plan& plan) {
  const std::string root = root_file_of(request, plan.engine);
  if (plan.engine.flavour == Flavour::microk8s && !host.exists(root))
    return fail(root + ": MicroK8s makes its configuration from this template, and it is not there");
  Result<std::vector<Document>> documents = load_files(host, root, request.drop_in, plan.engine);
  if (!documents) return fail(documents.error());
  Configuration configuration(std::move(*documents), ContainerdRelease(plan.engine.version));
  if (configuration.version() > 4)
    return fail(fmt::format("{}: version = {} is newer than gpunode knows", root, configuration.version()));

  const bool uses_drop_in =
      configuration.merges() && imports_file(configuration.documents().front(), request.drop_in);
  Document& home = configuration.home_of(request.name, uses_drop_in ? request.drop_in : "");
  if (!request.drop_in.empty() && !uses_drop_in) {
    plan.notes.push_back(fmt::format("The handler goes into {}: {}.", home.path,
                                     configuration.merges()
                                         ? "containerd does not import " + request.drop_in
                                         : "on containerd 1.x a drop-in would replace all CRI settings"));
  }
  const Settings wanted = requested_settings(configuration.cri(), request, plan);
  for (const Setting& setting : wanted) {
    if (is_within(setting.path, handler_path(request.name))) keep_runc(configuration, home, request.name);
    configuration.set(home, setting);
  }
  add_warnings(configuration, request, plan);
  return add_edits(configuration.documents(), plan).and_then([&] {
    return check_no_handler_is_lost(host, root, plan);
  });
}

}  // namespace gpunode
