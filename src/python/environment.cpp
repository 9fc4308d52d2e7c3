#include "python/environment.h"

#include <algorithm>

#include "base/path.h"
#include "python/frameworks.h"

namespace gpunode {
namespace {

// The program that last changed a conda environment, which is the one that its user has.
std::string conda_program(const Host& root, const std::string& prefix) {
  constexpr size_t kHistorySize = kMebibyte;
  const std::string history = root.read_tail(prefix + "/conda-meta/history", kHistorySize).value_or("");
  const size_t last = history.rfind("# cmd: ");
  const std::string_view command = last == std::string::npos ? "" : std::string_view(history).substr(last);
  const std::string_view program = base_name(cut(cut(command, ": ").second, " ").first);
  return std::string(program == "mamba" || program == "micromamba" ? program : "conda");
}

// What a running program has not imported cannot be what fails it.
void keep_imported(std::vector<FrameworkBuild>& builds, const Strings& mapped) {
  const auto is_imported = [&](const FrameworkBuild& build) {
    const std::string directory = "-packages/" + build.framework.name + "/";
    return std::ranges::any_of(mapped, [&](const std::string& file) { return contains(file, directory); });
  };
  if (std::ranges::any_of(builds, is_imported))
    std::erase_if(builds, [&](const FrameworkBuild& build) { return !is_imported(build); });
}

}  // namespace

Result<PythonEnvironment> read_python_environment(const Host& root, const PythonLaunch& launch) {
  const Result<PythonLayout> layout = find_python_layout(root, launch);
  if (!layout) return fail(layout.error());
  PythonEnvironment environment{.interpreter = layout->interpreter, .prefix = layout->prefix};
  const InstalledPackages packages(root, *layout, environment.problems);
  if (packages.find_conda("*") != nullptr) environment.conda = conda_program(root, layout->prefix);
  std::vector<FrameworkBuild> builds = read_frameworks(root, *layout, packages);
  keep_imported(builds, launch.mapped);
  if (builds.empty()) return environment;

  const Loader loader(root, launch.variables, layout->interpreter, launch.working_directory);
  const LibrarySearch search{
      .root = &root, .layout = &*layout, .packages = &packages, .loader = &loader, .mapped = &launch.mapped};
  for (auto& [framework, needs] : builds) {
    if (framework.cuda.known())
      framework.libraries = resolve_cuda_libraries(search, needs, environment.problems);
    environment.frameworks.push_back(std::move(framework));
  }
  return environment;
}

}  // namespace gpunode
