#include <algorithm>
#include <set>

#include "base/documents.h"
#include "base/format.h"
#include "base/path.h"
#include "runtimes/containerd_schema.h"
#include "runtimes/engine_configs.h"
#include "runtimes/lenient_toml.h"

namespace gpunode {
namespace {

constexpr std::string_view kTableOfV1 = "cri";
constexpr std::string_view kTableOfV2 = "io.containerd.grpc.v1.cri";
constexpr std::string_view kTableOfV3 = "io.containerd.cri.v1.runtime";
constexpr std::string_view kImagesOfV3 = "io.containerd.cri.v1.images";
// Links can make the imports endless.
constexpr size_t kMaxFiles = 4096;

std::string binary_of(const Tree& handler) {
  for (const auto& [key, value] : handler["options"].members()) {
    if ((lower(key) == "binaryname" || key == "Runtime") && !value.text().empty()) return value.text();
  }
  return handler["runtime_engine"].text();
}

bool defines_nvidia(const Tree& table) {
  return std::ranges::any_of(table["containerd"]["runtimes"].members(), [](const Tree::Member& handler) {
    return is_nvidia_binary(binary_of(handler.second));
  });
}

Result<Tree> parse_lenient_toml(std::string_view bytes) { return parse_toml(standard_toml_of(bytes)); }

Result<Tree> parse_toml_without_mark(std::string_view bytes) {
  if (bytes.starts_with("\xef\xbb\xbf") || bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff"))
    return fail("line 1, column 1: a byte order mark, which containerd 2 refuses");
  return parse_toml(bytes);
}

void merge_into(Tree& into, const Tree& from) {
  if (!into.is_map() || !from.is_map()) {
    if (!from.is_null()) into = from;
    return;
  }
  for (const auto& [key, value] : from.members()) merge_into(into.at(key), value);
}

void add_missing_keys(Tree& into, const Tree& from) {
  for (const auto& [key, value] : from.members()) {
    if (into.find(key) == nullptr) into.append(key, value);
  }
}

// What containerd 2 takes over from the older table. The newer table's runtimes hide all of the older one's.
void migrate(CriTables& cri) {
  for (const char* key : {"containerd", "cni"}) {
    if (cri.server[key].is_map()) add_missing_keys(cri.runtime.at(key), cri.server[key]);
  }
  add_missing_keys(cri.runtime, cri.server);
  for (const auto& [key, value] : cri.server.members()) cri.images.at(key) = value;
}

struct TomlFile {
  std::string path;
  Tree document;
  size_t place = 0;  // in EngineConfig::files

  [[nodiscard]] int64_t version() const { return document["version"].integer().value_or(0); }
  [[nodiscard]] const Tree& table(std::string_view plugin) const { return document["plugins"][plugin]; }
};

class Merger {
 public:
  Merger(const Host& host, const std::string& version, const EditedFiles& edited)
      : host_(&host), edited_(&edited), release_(version) {}

  EngineConfig read(const std::string& root_file) {
    load(root_file);
    for (const TomlFile& file : files_) check_file(file);
    check_version();
    const CriTables cri = major_version() == 1 ? last_table() : merged_tables();
    read_settings(cri.runtime);
    note_unread_handlers();
    if (config_.is_valid() && config_.unreadable.empty() && loads_cri()) check_cri(cri);
    if (!config_.cdi && (major_version() > 0 || version_ >= 3)) config_.cdi = major_version() != 1;
    return config_;
  }

 private:
  [[nodiscard]] int64_t major_version() const { return release_.major_version(); }

  void reject(const TomlFile& file, std::string error, ConfigRefusal refusal = ConfigRefusal::at_start) {
    ConfigFile& listed = config_.files[file.place];
    if (!listed.error.empty()) return;
    listed.error = std::move(error);
    listed.refusal = refusal;
  }

  // As containerd does: breadth first, each file once.
  void load(const std::string& root_file) {
    const auto parse = major_version() >= 2 ? parse_toml_without_mark : parse_lenient_toml;
    Strings queue = {root_file};
    std::set<std::string> queued = {root_file};
    for (size_t at = 0; at < queue.size() && at < kMaxFiles; ++at) {
      Tree document = load_config_file(*host_, queue[at], parse, config_, *edited_);
      if (document.is_null()) continue;
      files_.push_back(
          {.path = queue[at], .document = std::move(document), .place = config_.files.size() - 1});
      for (std::string& import : imports_of(files_.back())) {
        if (queued.insert(import).second) queue.push_back(std::move(import));
      }
    }
    if (queue.size() > kMaxFiles)
      config_.unreadable = fmt::format("{}: more than {} imports", root_file, kMaxFiles);
  }

  [[nodiscard]] Strings matches_of(const std::string& pattern) const {
    Strings paths = host_->glob(pattern);
    for (const auto& [path, text] : *edited_) {
      if (matches_glob(pattern, path)) add_once(paths, path);
    }
    std::ranges::sort(paths);
    return paths;
  }

  Strings imports_of(const TomlFile& file) {
    Strings paths;
    for (const std::string& entry : file.document["imports"].texts()) {
      const std::string path = absolute_from(parent_of(file.path), entry);
      if (contains(entry, "*")) {
        for (std::string& match :
             matches_of(release_.globs_beside_the_file() ? path : clean_path("/" + entry)))
          paths.push_back(std::move(match));
        continue;
      }
      const Result<FileInfo> info = host_->stat(path);
      if (!info && info.error().is_absence() && !edited_->contains(path)) {
        reject(file, fmt::format("it imports {}, which does not exist", path), ConfigRefusal::missing_import);
      } else if (info && info->is_directory()) {
        reject(file, fmt::format("it imports {}, which is a directory", path));
      } else {
        paths.push_back(path);
      }
    }
    return paths;
  }

  void check_file(const TomlFile& file) {
    if (const auto refused = check_containerd_file(file.document))
      reject(file, fmt::format("{} {}", join(refused->key, "."), refused->why));
    if (first_version_ == 0) first_version_ = file.version();
    if (release_.refuses_newer_import() && file.version() > first_version_) {
      reject(file,
             fmt::format("version = {} is above the main file's version = {}, which containerd 2.3.0 to "
                         "2.3.4 refuse",
                         file.version(), first_version_));
    }
    // containerd 2 migrates a file of version 1 to the version so far, and so that does not change.
    if (file.version() == 0 || (file.version() == 1 && major_version() >= 2)) return;
    version_ = file.version();
    sets_version_ = &file;
  }

  // The files share one version: the last that any of them gives.
  void check_version() {
    if (sets_version_ == nullptr) return;
    if (const auto newest = release_.newest_file_version(); newest && version_ > *newest) {
      reject(*sets_version_,
             fmt::format("version = {} is for a later containerd; this one accepts at most {}", version_,
                         *newest));
    }
    for (const TomlFile& file : files_) {
      if (major_version() == 1 ? version_ >= 2 : file.version() >= 2) check_plugin_names(file);
    }
  }

  void check_plugin_names(const TomlFile& file) {
    Strings names = file.document["disabled_plugins"].texts();
    for (std::string& name : file.document["required_plugins"].texts()) names.push_back(std::move(name));
    for (const auto& [name, table] : file.document["plugins"].members()) {
      if (major_version() == 1) names.push_back(name);
    }
    const auto wrong =
        std::ranges::find_if(names, [&](const auto& name) { return !release_.is_plugin_name(name); });
    if (wrong == names.end()) return;
    // The later file is the one that brought the two together.
    const TomlFile& blamed = major_version() == 1 ? *std::max(&file, sets_version_) : file;
    reject(
        blamed,
        fmt::format("the plugin name \"{}\"{} is not a full one, such as {}, which version = {} needs",
                    shorten(*wrong, 60), &blamed == &file ? "" : " in " + file.path, kTableOfV2, version_));
  }

  [[nodiscard]] bool is_migrated(const TomlFile& file) const {
    if (release_.migrates_each_file()) return file.version() < 4;
    return version_ == 0 ? major_version() == 0 : version_ < 3;
  }

  [[nodiscard]] bool is_read(std::string_view table, const TomlFile& file) const {
    if (major_version() == 1) return table == (version_ <= 1 ? kTableOfV1 : kTableOfV2);
    return table == kTableOfV3 || (is_migrated(file) && (table == kTableOfV2 || file.version() <= 1));
  }

  // containerd 1.x takes a plugin's whole table from the last file that has it.
  [[nodiscard]] CriTables last_table() const {
    Tree last;
    for (const TomlFile& file : files_) {
      if (const Tree& table = file.table(version_ <= 1 ? kTableOfV1 : kTableOfV2); table.is_map())
        last = table;
    }
    return {.runtime = last, .images = last, .server = last};
  }

  [[nodiscard]] CriTables merged_tables() const {
    CriTables merged;
    for (const TomlFile& file : files_) {
      CriTables own{.runtime = file.table(kTableOfV3),
                    .images = file.table(kImagesOfV3),
                    .server = file.table(kTableOfV2)};
      if (file.version() <= 1) merge_into(own.server, file.table(kTableOfV1));
      if (release_.migrates_each_file() && is_migrated(file)) migrate(own);
      merge_into(merged.runtime, own.runtime);
      merge_into(merged.images, own.images);
      merge_into(merged.server, own.server);
    }
    if (!release_.migrates_each_file() && !files_.empty() && is_migrated(files_.front())) migrate(merged);
    return merged;
  }

  // The last file that has this key of the CRI plugin, or else the most of its path. There must be a file.
  [[nodiscard]] const TomlFile& file_with(const Strings& key) const {
    std::pair<size_t, const TomlFile*> best = {0, &files_.front()};
    for (const TomlFile& file : files_) {
      for (const std::string_view name : {kTableOfV1, kTableOfV2, kTableOfV3, kImagesOfV3}) {
        const Tree* value = file.document["plugins"].find(name);
        if (name != kImagesOfV3 && !is_read(name, file)) continue;
        for (size_t depth = 0; value != nullptr; ++depth) {
          best = std::max(best, {depth, &file});
          value = depth < key.size() ? value->find(key[depth]) : nullptr;
        }
      }
    }
    return *best.second;
  }

  void add_handler(const std::string& name, const Tree& handler, Strings key) {
    const std::string binary = binary_of(handler);
    if (is_nvidia_binary(binary) && handler["runtime_type"].text().empty() && name != "runc") untyped_ = key;
    if (!binary.empty()) key.insert(key.end(), {"options", "BinaryName"});
    config_.handlers.push_back({.name = name, .binary = binary, .file = file_with(key).path});
  }

  void read_settings(const Tree& table) {
    for (const TomlFile& file : files_) {
      if (!file.document["state"].text().empty()) config_.state_folder = file.document["state"].text();
      if (!file.document["root"].text().empty()) config_.data_folder = file.document["root"].text();
    }
    const Tree& containerd = table["containerd"];
    config_.cdi = table["enable_cdi"].boolean();
    config_.cdi_folders = table["cdi_spec_dirs"].texts();
    if (const std::string& name = containerd["default_runtime_name"].text(); !name.empty())
      config_.default_handler = name;
    for (const auto& [name, handler] : containerd["runtimes"].members())
      add_handler(name, handler, {"containerd", "runtimes", name});
    // The syntax that containerd 1.x had before default_runtime_name.
    if (major_version() < 2 && !containerd["default_runtime"]["runtime_type"].text().empty()) {
      add_handler("default", containerd["default_runtime"], {"containerd", "default_runtime"});
      config_.default_handler = "default";
    }
  }

  void note_unread_handlers() {
    const bool may_replace = major_version() < 2 && version_ <= 2;
    const TomlFile* defines = nullptr;
    for (const TomlFile& file : files_) {
      for (const std::string_view name : {kTableOfV1, kTableOfV2, kTableOfV3}) {
        const Tree& table = file.table(name);
        if (!is_read(name, file)) {
          if (defines_nvidia(table)) config_.ignored_table = describe_ignored(file, name);
        } else if (defines_nvidia(table)) {
          defines = &file;
          config_.displaced_by.clear();
        } else if (may_replace && table.is_map() && defines != nullptr && defines != &file) {
          config_.displaced_by = file.path;
        }
      }
    }
  }

  [[nodiscard]] std::string describe_ignored(const TomlFile& file, std::string_view table) const {
    return fmt::format("{}: plugins.\"{}\" is not read at version = {}", file.path, table,
                       std::max<int64_t>(version_, 1));
  }

  // Docker's package of containerd 1.x turns the plugin off, and then its table is not looked at.
  [[nodiscard]] bool loads_cri() const {
    return major_version() >= 2 || std::ranges::none_of(files_, [&](const TomlFile& file) {
             return has(file.document["disabled_plugins"].texts(), version_ <= 1 ? kTableOfV1 : kTableOfV2);
           });
  }

  void check_cri(const CriTables& cri) {
    if (const auto refused = check_cri_tables(cri, release_)) {
      reject(file_with(refused->key), fmt::format("{} {}", join(refused->key, "."), refused->why),
             refused->refusal);
    } else if (!untyped_.empty()) {
      reject(file_with(untyped_),
             fmt::format("the runtime \"{}\" has no runtime_type, so it cannot start containers",
                         untyped_.back()),
             ConfigRefusal::by_cri);
    }
  }

  const Host* host_;
  const EditedFiles* edited_;
  ContainerdRelease release_;
  std::vector<TomlFile> files_;
  int64_t first_version_ = 0, version_ = 0;  // 0 until a file gives one
  const TomlFile* sets_version_ = nullptr;
  EngineConfig config_{.default_handler = "runc"};
  Strings untyped_;  // the key of an nvidia handler that has no runtime_type
};

}  // namespace

EngineConfig read_containerd_config(const Host& host, const std::string& path, const std::string& version,
                                    const EditedFiles& edited) {
  return Merger(host, version, edited).read(path);
}

}  // namespace gpunode
