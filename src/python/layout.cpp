#include "python/layout.h"

#include <algorithm>

#include "base/format.h"
#include "base/path.h"
#include "base/pattern.h"
#include "base/version.h"

namespace gpunode {
namespace {

constexpr size_t kMaxSettingsSize = 65536;
constexpr size_t kMaxSites = 1024;

bool is_file(const Host& root, const std::string& path) {
  return root.stat(path).value_or(FileInfo()).is_regular();
}

bool is_directory(const Host& root, const std::string& path) {
  return root.stat(path).value_or(FileInfo()).is_directory();
}

std::string search_path(const Host& root, const PythonLaunch& launch, const Strings& names) {
  const std::string path = value_or_empty(launch.variables, "PATH");
  for (const std::string_view directory : words(path, ":")) {
    for (const std::string& name : names) {
      std::string candidate = join_path(absolute_from(launch.working_directory, directory), name);
      if (is_file(root, candidate)) return candidate;
    }
  }
  return {};
}

// The versions that pyenv has selected, the preferred one first.
std::string pyenv_versions(const Host& root, const PythonLaunch& launch, const std::string& pyenv) {
  std::string versions = value_or_empty(launch.variables, "PYENV_VERSION");
  for (std::string at = clean_path(launch.working_directory); versions.empty(); at = parent_of(at)) {
    versions = root.read_text(join_path(at, ".python-version"), kMaxSettingsSize).value_or("");
    if (at == "/") break;
  }
  return versions.empty() ? root.read_text(pyenv + "/version", kMaxSettingsSize).value_or("") : versions;
}

// A shim of pyenv is a script that starts the selected version.
std::string behind_shim(const Host& root, const PythonLaunch& launch, const std::string& path) {
  if (base_name(parent_of(path)) != "shims") return path;
  const std::string pyenv = parent_of(parent_of(path));
  if (!is_directory(root, pyenv + "/versions")) return path;
  const std::string versions = pyenv_versions(root, launch, pyenv);
  const Strings installed = root.list(pyenv + "/versions").value_or(Strings());
  for (const std::string_view selected : words(versions, ": \t\n")) {
    std::string best;
    for (const std::string& name : installed) {
      if (name.starts_with(fmt::format("{}.", selected)) && Version(name) > Version(best)) best = name;
    }
    if (has(installed, selected)) best = selected;
    if (!best.empty()) return fmt::format("{}/versions/{}/bin/{}", pyenv, best, base_name(path));
  }
  return "/usr/bin/python3";
}

Result<std::string> find_interpreter(const Host& root, const PythonLaunch& launch) {
  const std::string path = absolute_from(launch.working_directory, launch.path);
  const Result<FileInfo> info = root.stat(path);
  if (!info && !info.error().is_absence()) return fail(info.error());
  if (info && info->is_directory()) {
    for (const char* name : {"bin/python", "bin/python3", "python", "python3", ".venv/bin/python"}) {
      const Result<FileInfo> found = root.stat(join_path(path, name));
      if (found && found->is_regular()) return join_path(path, name);
      if (!found && found.error().is_denial()) return fail(found.error());
    }
    if (root.exists(path + "/pyvenv.cfg") || root.exists(path + "/conda-meta")) return path + "/bin/python";
    return fail_errno(path, ENOENT);
  }
  if (info) return behind_shim(root, launch, path);
  const std::string found = contains(launch.path, "/") ? "" : search_path(root, launch, {launch.path});
  if (found.empty()) return fail(info.error());
  return behind_shim(root, launch, found);
}

// "3.12", or "" if neither the settings nor the files say.
std::string python_version(const Host& root, std::string_view settings, const std::string& program,
                           const std::string& prefix) {
  Version version(
      value_of(settings, "version", '=').value_or(value_of(settings, "version_info", '=').value_or("")));
  if (version.second() == 0) version = Version(cut(base_name(program), "python").second);
  if (version.second() == 0) {
    for (const std::string& name : root.list(join_path(prefix, "lib")).value_or(Strings()))
      version = std::max(version, Version(name.starts_with("python") ? cut(name, "python").second : ""));
  }
  return version.second() > 0 ? fmt::format("{}.{}", version.first(), version.second()) : "";
}

// Under sudo or --root, HOME is not that of the environment's owner.
std::string home_of(const PythonLaunch& launch, const std::string& prefix) {
  std::string home = value_or_empty(launch.variables, "HOME");
  const Views parts = words(prefix, "/");
  if ((home.empty() || home == "/root") && parts.size() > 2 && parts[0] == "home")
    return fmt::format("/home/{}", parts[1]);
  return home;
}

class SiteList {
 public:
  SiteList(const Host& root, std::string version) : root_(&root), version_(std::move(version)) {}

  void add(const std::string& directory) {
    if (sites_.size() > kMaxSites) return;
    // One that cannot be examined is kept, so that listing it gives the reason.
    const Result<FileInfo> info = root_->stat(directory);
    if (info ? info->is_directory() : info.error().is_denial())
      add_once(sites_, root_->resolve(directory).value_or(directory));
  }

  void add_prefix(const std::string& prefix) {
    for (const char* library : {"lib", "lib64"}) {
      for (const char* threading : {"", "t"})
        add_site(join_path(prefix, fmt::format("{}/python{}{}/site-packages", library, version_, threading)));
    }
  }

  void add_user(const PythonLaunch& launch, const std::string& prefix) {
    if (!value_or_empty(launch.variables, "PYTHONNOUSERSITE").empty()) return;
    const std::string base = value_or_empty(launch.variables, "PYTHONUSERBASE");
    const std::string home = home_of(launch, prefix);
    if (!base.empty() || !home.empty()) add_prefix(base.empty() ? home + "/.local" : base);
  }

  // Distributions put what pip installs under /usr/local. Debian's Python reads dist-packages alone.
  void add_installation(const std::string& prefix) {
    if (prefix == "/usr") {
      add_site(fmt::format("/usr/local/lib/python{}/dist-packages", version_));
      add_site("/usr/lib/python3/dist-packages");
      if (!root_->exists("/etc/debian_version")) add_prefix("/usr/local");
    }
    add_prefix(prefix);
  }

  [[nodiscard]] const Strings& sites() const { return sites_; }

 private:
  // With the directories that its .pth files name. Their lines of code are not followed.
  void add_site(const std::string& directory) {
    add(directory);
    for (const std::string& name : root_->list(directory).value_or(Strings())) {
      if (!name.ends_with(".pth")) continue;
      const std::string text = root_->read_text(join_path(directory, name), kMaxSettingsSize).value_or("");
      for (const std::string_view line : lines(text)) {
        if (!line.starts_with('#') && !line.starts_with("import")) add(absolute_from(directory, trim(line)));
      }
    }
  }

  const Host* root_;
  std::string version_;
  Strings sites_;
};

// Where the process found its frameworks, whatever it did to sys.path.
void add_mapped_sites(const Strings& mapped, SiteList& list) {
  static const Pattern imported(
      R"(^(.*/(?:site|dist)-packages)/(?:torch|jaxlib|tensorflow|cupy|onnxruntime)/)");
  for (const std::string& file : mapped) {
    const std::optional<Views> found = imported.find(file);
    if (found && !has(list.sites(), found->at(1))) list.add(std::string(found->at(1)));
  }
}

}  // namespace

std::string find_default_python(const Host& root, const PythonLaunch& launch) {
  std::string found = search_path(root, launch, {"python", "python3"});
  // PATH decides. But sudo -E resets PATH and keeps the other variables.
  if (!found.empty() && !has({"/usr/bin", "/bin", "/usr/local/bin"}, parent_of(found))) return found;
  for (const char* name : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    const std::string prefix = value_or_empty(launch.variables, name);
    if (prefix.starts_with('/') && is_file(root, prefix + "/bin/python")) return prefix + "/bin/python";
  }
  return found;
}

Result<PythonLayout> find_python_layout(const Host& root, const PythonLaunch& launch) {
  const Result<std::string> interpreter = find_interpreter(root, launch);
  if (!interpreter) return fail(interpreter.error());
  const std::string program = root.resolve(*interpreter).value_or(*interpreter);
  if (!contains(base_name(program), "python") && !contains(base_name(*interpreter), "python"))
    return fail_errno(*interpreter, ENOENT);
  // Python looks for pyvenv.cfg before it follows any link.
  const std::string venv = parent_of(parent_of(*interpreter));
  const Result<std::string> read = root.read_text(join_path(venv, "pyvenv.cfg"), kMaxSettingsSize);
  if (!read && !read.error().is_absence()) return fail(read.error());
  const std::string settings = read.value_or("");
  const std::string_view home = value_of(settings, "home", '=').value_or("");
  const std::string base =
      home.starts_with('/') ? parent_of(clean_path(home)) : parent_of(parent_of(program));
  PythonLayout layout{.interpreter = *interpreter,
                      .prefix = read ? venv : base,
                      .made_by_uv = value_of(settings, "uv", '=').has_value()};

  SiteList list(root, python_version(root, settings, program, layout.prefix));
  add_mapped_sites(launch.mapped, list);
  const std::string python_path = value_or_empty(launch.variables, "PYTHONPATH");
  for (const std::string_view entry : words(python_path, ":"))
    list.add(absolute_from(launch.working_directory, entry));
  if (read) list.add_prefix(venv);
  if (!read || value_of(lower(settings), "include-system-site-packages", '=').value_or("true") == "true") {
    list.add_user(launch, layout.prefix);
    list.add_installation(base == "/" ? "/usr" : base);
  }
  if (list.sites().size() > kMaxSites)
    return fail(fmt::format("{}: its sys.path has more than {} directories", *interpreter, kMaxSites), E2BIG);
  layout.sites = list.sites();
  return layout;
}

}  // namespace gpunode
