#include "runtimes/engine_configs.h"

#include <algorithm>

#include "base/documents.h"
#include "base/format.h"
#include "base/path.h"

namespace gpunode {
namespace {

// dockerd treats an empty file as no settings.
Result<Tree> parse_daemon_json(std::string_view text) {
  if (trim(text).empty()) return Tree::object();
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

}  // namespace

Tree load_config_file(const Host& host, const std::string& path, Result<Tree> (*parse)(std::string_view),
                      EngineConfig& config) {
  const Result<std::string> text = host.read_text(path);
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
                          .names_nvidia = contains(*text, "nvidia")});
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

EngineConfig read_podman_config(const Host& host) {
  EngineConfig config{.default_handler = "crun", .cdi = true};
  Strings paths = {"/usr/share/containers/containers.conf", "/etc/containers/containers.conf"};
  for (std::string& file : host.glob("/etc/containers/containers.conf.d/*.conf"))
    paths.push_back(std::move(file));
  for (const std::string& file : paths) {
    const Tree document = load_config_file(host, file, parse_toml, config);
    if (document["engine"]["cdi_spec_dirs"].is_list())
      config.cdi_folders = document["engine"]["cdi_spec_dirs"].texts();
  }
  return config;
}

}  // namespace gpunode
