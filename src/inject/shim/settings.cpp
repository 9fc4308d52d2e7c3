#include "inject/shim/settings.h"

#include "base/documents.h"
#include "base/environment.h"
#include "base/format.h"
#include "base/path.h"
#include "runtimes/engine.h"

namespace gpunode {

std::string shim_settings_path() {
  const std::string usual =
      join_path(own_variable("XDG_CONFIG_HOME", "/etc"), "nvidia-container-runtime/config.toml");
  return own_variable("NVIDIA_CTK_CONFIG_FILE_PATH", usual);
}

ShimSettings read_shim_settings(const Host& host, const std::string& path) {
  const Result<std::string> text = host.read(path);
  if (!text) return {.problem = text.error().is_absence() ? "" : text.error().message};
  const Result<Tree> document = parse_toml(*text);
  if (!document) return {.problem = fmt::format("{}: {}", path, document.error().message)};

  ShimSettings settings;
  const auto flag = [&](std::string_view key, bool usual) {
    const Tree& value = (*document)[key];
    if (!value.is_null() && !value.boolean().has_value())
      settings.problem = fmt::format("{}: {} is neither true nor false", path, key);
    return value.boolean().value_or(usual);
  };
  settings.accepts_variable = flag("accept-nvidia-visible-devices-envvar-when-unprivileged", true);
  settings.accepts_mounts = flag("accept-nvidia-visible-devices-as-volume-mounts", false);
  settings.checks_requirements = !flag("disable-require", false);
  const Tree& runtime = (*document)["nvidia-container-runtime"];
  if (Strings names = runtime["runtimes"].texts(); !names.empty()) settings.runtimes = std::move(names);
  if (const Tree& prefixes = runtime["modes"]["cdi"]["annotation-prefixes"]; prefixes.is_list())
    settings.annotation_prefixes = prefixes.texts();
  settings.is_legacy = has({"legacy", "csv"}, runtime["mode"].text());
  if (settings.is_legacy) settings.annotation_prefixes.clear();
  settings.swarm_variables = owned(words((*document)["swarm-resource"].text(), ", "));
  settings.cdi_directories = runtime["modes"]["cdi"]["spec-dirs"].texts();
  if (const std::string root = clean_path((*document)["nvidia-container-cli"]["root"].text()); root != "/")
    settings.driver_root = root;
  return settings;
}

std::string find_lower_runtime(const Host& host, const ShimSettings& settings, std::string_view search_path) {
  for (const std::string& name : settings.runtimes) {
    // Some engines start their runtime without a PATH, and CRI-O keeps its runtimes outside it.
    for (const std::string_view directories :
         {search_path, std::string_view(), std::string_view("/usr/libexec/crio")}) {
      std::string path = find_program(host, name, directories);
      if (!path.empty() && !is_nvidia_binary(host.resolve(path).value_or(path))) return path;
    }
  }
  return {};
}

}  // namespace gpunode
