#include <algorithm>
#include <map>

#include "base/documents.h"
#include "base/format.h"
#include "base/path.h"
#include "base/version.h"
#include "runtimes/engine_configs.h"

namespace gpunode {
namespace {

constexpr std::string_view kTableOfV1 = "cri";
constexpr std::string_view kTableOfV2 = "io.containerd.grpc.v1.cri";
constexpr std::string_view kTableOfV3 = "io.containerd.cri.v1.runtime";
constexpr size_t kMaxFiles = 256;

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

class Merger {
 public:
  Merger(const Host& host, const std::string& version)
      : host_(&host), major_version_(Version(version).first()) {}

  EngineConfig read(const std::string& root_file) {
    // As containerd does: breadth first, each file once.
    Strings queue = {root_file};
    for (size_t at = 0; at < queue.size() && at < kMaxFiles; ++at) {
      const std::string path = queue[at];
      const Tree document = load_config_file(*host_, path, parse_toml, config_);
      if (document.is_null()) continue;
      if (at == 0) root_version_ = document["version"].integer().value_or(1);
      merge(document, path);
      for (std::string& import : imports_of(document, path)) add_once(queue, std::move(import));
    }
    if (queue.size() > kMaxFiles)
      config_.unreadable = fmt::format("{}: more than {} imports", root_file, kMaxFiles);
    if (config_.is_valid() && config_.unreadable.empty()) check_handlers();
    if (!config_.cdi && (major_version_ > 0 || root_version_ >= 3)) config_.cdi = major_version_ != 1;
    return config_;
  }

 private:
  void reject(const std::string& path, std::string error) {
    const auto file = std::ranges::find(config_.files, path, &ConfigFile::path);
    if (file != config_.files.end() && file->error.empty()) file->error = std::move(error);
  }

  Strings imports_of(const Tree& document, const std::string& path) {
    Strings paths;
    for (const std::string& entry : document["imports"].texts()) {
      const std::string pattern = absolute_from(parent_of(path), entry);
      if (contains(pattern, "*")) {
        for (std::string& match : host_->glob(pattern)) paths.push_back(std::move(match));
      } else if (const Result<FileInfo> info = host_->stat(pattern); !info && info.error().is_absence()) {
        reject(path, fmt::format("it imports {}, which does not exist", pattern));
      } else {
        paths.push_back(pattern);
      }
    }
    return paths;
  }

  // Whether containerd reads this table. 2.x migrates older files, and also reads newer table names in them.
  [[nodiscard]] bool is_read(std::string_view table, int64_t version) const {
    if (table == kTableOfV1) return version <= 1;
    if (table == kTableOfV2) return version == 2 || (version <= 1 && major_version_ != 1);
    return major_version_ != 1;
  }

  void merge(const Tree& document, const std::string& path) {
    const int64_t version = document["version"].integer().value_or(root_version_);
    if (!document["version"].is_null() && !document["version"].integer())
      reject(path, "version is not a whole number");
    if (major_version_ == 1 && version > 2)
      reject(path,
             fmt::format("version = {} is for containerd 2; containerd 1.x accepts at most 2", version));
    if (document["state"].is_text()) config_.state_folder = document["state"].text();
    if (document["root"].is_text()) config_.data_folder = document["root"].text();
    for (const std::string_view name : {kTableOfV1, kTableOfV2, kTableOfV3}) {
      const Tree& table = document["plugins"][name];
      if (!table.is_map()) continue;
      if (is_read(name, version)) {
        merge_table(table, path, version);
      } else if (defines_nvidia(table)) {
        config_.ignored_table =
            fmt::format("{}: plugins.\"{}\" is not read at version = {}", path, name, version);
      }
    }
  }

  void merge_table(const Tree& table, const std::string& path, int64_t version) {
    const Handler* nvidia = config_.nvidia_handler();
    if (major_version_ < 2 && version <= 2 && root_version_ <= 2) {
      if (nvidia != nullptr && nvidia->file != path) config_.displaced_by = path;
      if (defines_nvidia(table)) config_.displaced_by.clear();
    }
    if (major_version_ == 1) {
      config_.handlers.clear();
      config_.default_handler = "runc";
      config_.cdi.reset();
      config_.cdi_folders.clear();
    }
    const Tree& containerd = table["containerd"];
    if (const auto cdi = table["enable_cdi"].boolean()) config_.cdi = cdi;
    if (table["cdi_spec_dirs"].is_list()) config_.cdi_folders = table["cdi_spec_dirs"].texts();
    if (!containerd["default_runtime_name"].text().empty()) {
      config_.default_handler = containerd["default_runtime_name"].text();
      default_set_in_ = path;
    }
    for (const auto& [name, handler] : containerd["runtimes"].members()) add_handler(name, handler, path);
    // The syntax that containerd used before default_runtime_name.
    if (!containerd["default_runtime"]["runtime_type"].text().empty()) {
      add_handler("default", containerd["default_runtime"], path);
      config_.default_handler = "default";
    }
  }

  void add_handler(const std::string& name, const Tree& handler, const std::string& path) {
    merge_handler(config_, name, binary_of(handler), path);
    if (!handler["runtime_type"].text().empty() || name == "runc") add_once(typed_, name);
  }

  void check_handlers() {
    const std::string& name = config_.default_handler;
    // MicroK8s fills in ${...} when it copies its template.
    if (name != "runc" && !contains(name, "${") && config_.find_handler(name) == nullptr) {
      reject(default_set_in_,
             fmt::format("default_runtime_name is \"{}\", and no such runtime is defined", name));
    }
    for (const Handler& handler : config_.handlers) {
      if (is_nvidia_binary(handler.binary) && !has(typed_, handler.name)) {
        reject(handler.file,
               fmt::format("the runtime \"{}\" has no runtime_type, so it cannot start containers",
                           handler.name));
      }
    }
  }

  const Host* host_;
  int64_t major_version_;  // containerd's major version; 0 if it is not known
  int64_t root_version_ = 1;
  EngineConfig config_{.default_handler = "runc"};
  std::string default_set_in_;
  Strings typed_;
};

}  // namespace

EngineConfig read_containerd_config(const Host& host, const std::string& path, const std::string& version) {
  return Merger(host, version).read(path);
}

}  // namespace gpunode
