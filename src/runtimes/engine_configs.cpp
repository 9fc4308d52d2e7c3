#include "runtimes/engine_configs.h"

#include <algorithm>

#include "base/documents.h"
#include "base/format.h"
#include "base/path.h"

namespace gpunode {
namespace {

// dockerd treats an empty file as no settings.
Result<Tree> parse_daemon_json(std::string_view text) {
  if (trim(normalize_text(text)).empty()) return Tree::object();
  Result<Tree> tree = parse_json(text);
  if (tree && !tree->is_map()) return fail("line 1, column 1: expected an object");
  return tree;
}

void check_default_exists(EngineConfig& config, const Strings& built_in, const std::string& set_in) {
  if (has(built_in, config.default_handler) || config.find_handler(config.default_handler) != nullptr) return;
  if (!config.is_valid() || !config.unreadable.empty()) return;
  for (ConfigFile& file : config.files) {
    if (file.path == set_in)
      file.error = fmt::format("the default runtime \"{}\" is not defined", config.default_handler);
  }
}

// dockerd does not start with a setting that is both a flag and in its file.
void check_flags_against_file(const Strings& arguments, const Tree& document, EngineConfig& config) {
  for (const std::string& argument : arguments) {
    const std::string_view flag = cut(argument, "=").first;
    if (!flag.starts_with('-')) continue;
    std::string_view key = trim(flag, "-");
    if (key == "H" || key == "host") key = "hosts";
    if (key == "add-runtime") key = "runtimes";
    if (document.find(key) != nullptr)
      config.files.back().error = fmt::format("it sets \"{}\", and dockerd has the flag {} too", key, flag);
  }
}

}  // namespace

Tree load_config_file(const Host& host, const std::string& path, Result<Tree> (*parse)(std::string_view),
                      EngineConfig& config, const EditedFiles& edited) {
  const auto edit = edited.find(path);
  if (edit != edited.end() && !edit->second) return {};
  // A rootless engine's file is its user's, and may be a link to anything.
  const Result<std::string> text =
      edit != edited.end() ? edit->second.value_or("") : host.read_plain_file(path, kMebibyte);
  if (!text) {
    if (!text.error().is_absence()) config.unreadable = text.error().message;
    return {};
  }
  Result<Tree> tree = parse(*text);
  if (!tree && tree.error().code == EFBIG) {
    config.unreadable = path + ": " + tree.error().message;
    return {};
  }
  config.files.push_back({.path = path,
                          .modified = host.stat(path).value_or(FileInfo()).modified,
                          .error = tree ? "" : tree.error().message,
                          .names_nvidia = contains(normalize_text(*text), "nvidia"),
                          .is_parsed = tree.has_value()});
  return tree ? std::move(*tree) : Tree();
}

void merge_handler(EngineConfig& config, const std::string& name, const std::string& binary,
                   const std::string& file) {
  auto handler = std::ranges::find(config.handlers, name, &Handler::name);
  if (handler == config.handlers.end())
    handler = config.handlers.insert(handler, {.name = name, .file = file});
  if (!binary.empty()) *handler = {.name = name, .binary = binary, .file = file};
}

EngineConfig read_crio_config(const Host& host, const std::string& path,
                              const std::string& drop_in_directory) {
  EngineConfig config{.default_handler = "crun", .cdi = true};
  Strings paths = {path};
  // Every file there is read, whatever its name.
  for (const std::string& file : host.glob(join_path(drop_in_directory, "*"))) {
    if (!host.stat(file).value_or(FileInfo()).is_directory()) paths.push_back(file);
  }
  std::string default_set_in;
  for (const std::string& file : paths) {
    const Tree document = load_config_file(host, file, parse_toml, config);
    const Tree& runtime = document["crio"]["runtime"];
    if (!runtime["default_runtime"].text().empty()) {
      config.default_handler = runtime["default_runtime"].text();
      default_set_in = file;
    }
    if (runtime["cdi_spec_dirs"].is_list()) config.cdi_folders = runtime["cdi_spec_dirs"].texts();
    if (document["crio"]["runroot"].is_text()) config.state_folder = document["crio"]["runroot"].text();
    for (const auto& [name, handler] : runtime["runtimes"].members())
      merge_handler(config, name, handler["runtime_path"].text(), file);
  }
  // Without a path, CRI-O looks for a program with the handler's name.
  for (Handler& handler : config.handlers) {
    if (handler.binary.empty()) handler.binary = handler.name;
  }
  check_default_exists(config, {"runc", "crun"}, default_set_in);
  return config;
}

EngineConfig read_docker_config(const Host& host, const std::string& path, const Strings& arguments) {
  EngineConfig config;
  const Tree document = load_config_file(host, path, parse_daemon_json, config);
  check_flags_against_file(arguments, document, config);
  const auto setting = [&](const std::string& name, const char* fallback) {
    std::string flag = option_value(arguments, {"--" + name});
    if (!flag.empty()) return flag;
    return document[name].text().empty() ? fallback : document[name].text();
  };
  config.default_handler = setting("default-runtime", "runc");
  config.data_folder = setting("data-root", "/var/lib/docker");
  config.cdi = document["features"]["cdi"].boolean();
  config.cdi_folders = document["cdi-spec-dirs"].texts();
  for (const auto& [name, handler] : document["runtimes"].members()) {
    const Tree& binary = handler["path"].is_text() ? handler["path"] : handler["options"]["BinaryName"];
    merge_handler(config, name, binary.text(), path);
  }
  for (size_t at = 0; at < arguments.size(); ++at) {
    const bool attached = arguments[at].starts_with("--add-runtime=");
    if (!attached && (at == 0 || arguments[at - 1] != "--add-runtime")) continue;
    const auto [name, binary] = cut(attached ? cut(arguments[at], "=").second : arguments[at], "=");
    merge_handler(config, std::string(name), std::string(binary), "dockerd's command line");
  }
  if (!contains(config.default_handler, "."))
    check_default_exists(config, {"runc"}, path);  // a dotted name is a shim
  return config;
}

EngineConfig read_podman_config(const Host& host, uint32_t uid, const std::string& user_file) {
  EngineConfig config{.default_handler = "crun", .cdi = true};
  Strings paths = {"/usr/share/containers/containers.conf", "/etc/containers/containers.conf"};
  const auto add_drop_ins = [&](const std::string& directory) {
    for (std::string& file : host.glob(directory + "/*.conf")) paths.push_back(std::move(file));
  };
  add_drop_ins(paths.back() + ".d");
  if (uid != 0) {
    const std::string rootless = "/etc/containers/containers.rootless.conf";
    paths.push_back(rootless);
    add_drop_ins(rootless + ".d");
    add_drop_ins(fmt::format("{}.d/{}", rootless, uid));
    paths.push_back(user_file);
    add_drop_ins(user_file + ".d");
  }
  for (const std::string& file : paths) {
    const Tree document = load_config_file(host, file, parse_toml, config);
    if (document["engine"]["cdi_spec_dirs"].is_list())
      config.cdi_folders = document["engine"]["cdi_spec_dirs"].texts();
  }
  return config;
}

std::string backup_name_of(std::string_view config_path) {
  return fmt::format(".{}.gpunode-backup", base_name(config_path));
}

}  // namespace gpunode
