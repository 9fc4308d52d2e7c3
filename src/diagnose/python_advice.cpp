#include "diagnose/python_advice.h"

#include <algorithm>
#include <array>

#include "base/format.h"
#include "knowledge/compatibility.h"

namespace gpunode {
namespace {

// `verb` has the subcommand and its options.
std::string installer_command(const PythonEnvironment& python, const Framework& framework,
                              std::string_view verb, const Strings& arguments) {
  std::string command = fmt::format("{} -m pip {}", shell_word(python.interpreter), verb);
  if (framework.installer == "uv")
    command = fmt::format("uv pip {} --python {}", verb, shell_word(python.interpreter));
  if (framework.installer == "conda")
    command = fmt::format("{} {} --prefix {}", shell_word(python.conda), verb, shell_word(python.prefix));
  for (const std::string& argument : arguments) command += " " + shell_word(argument);
  return command;
}

std::string where_to_install(const GpuProgram& program) {
  return program.is_in_image() ? " Put this in the image's build, so that it lasts." : "";
}

// These open more of CUDA's libraries than are checked, and have an extra that brings them all.
std::string extra_with_libraries(const Framework& framework) {
  const Version version(framework.version);
  if (framework.name == "tensorflow" && version >= Version("2.14"))
    return "tensorflow[and-cuda]==" + framework.version;
  if (framework.name == "jaxlib" && version >= Version("0.4.30"))
    return fmt::format("jax[cuda{}]=={}", Version(*framework.cuda).first(), framework.version);
  return {};
}

bool suits(const FrameworkInstall& install, const Gpu& gpu) {
  const Version capability(gpu.compute_capability);
  return !capability.known() || (capability >= install.oldest_gpu &&
                                 (!install.newest_gpu.known() || capability <= install.newest_gpu));
}

}  // namespace

std::string title_of(const Framework& framework) {
  constexpr auto kTitles =
      std::to_array<std::pair<std::string_view, std::string_view>>({{"torch", "PyTorch"},
                                                                    {"jaxlib", "JAX"},
                                                                    {"tensorflow", "TensorFlow"},
                                                                    {"cupy", "CuPy"},
                                                                    {"onnxruntime", "ONNX Runtime"}});
  std::string title = framework.name;
  for (const auto& [name, known] : kTitles) {
    if (name == framework.name) title = known;
  }
  return framework.version.empty() ? title : title + " " + framework.version;
}

void advise_other_build(Draft& draft, const GpuProgram& program, const Framework& framework, int64_t cuda) {
  const PythonEnvironment& python = *program.workload->python;
  const bool is_conda = framework.installer == "conda";
  const std::vector<FrameworkInstall> installs = framework_installs(framework.name);
  const auto chosen = std::ranges::find_if(installs, [&](const FrameworkInstall& one) {
    return one.cuda.first() <= cuda && !(is_conda && one.conda.empty()) &&
           std::ranges::all_of(program.gpus, [&](const Gpu* gpu) { return suits(one, *gpu); });
  });
  if (chosen == installs.end()) {
    draft.fix(
        "No current build suits both this driver and this GPU. Use an older release that does, or build one "
        "from source.");
    return;
  }
  Strings removed = framework.obstacles;
  Strings arguments = owned(words(is_conda ? chosen->conda : chosen->pip));
  arguments.insert(arguments.begin() + 1, framework.companions.begin(), framework.companions.end());
  // pip takes any build of the same version for the one that it is asked for.
  if (!is_conda && framework.name == "torch") {
    removed = framework.companions;
    removed.insert(removed.begin(), framework.name);
  }
  const std::string text =
      fmt::format("Install a build for CUDA {}.{}", chosen->cuda.first(), where_to_install(program));
  const std::string_view remove = framework.installer == "uv" ? "uninstall" : "uninstall --yes";
  if (!removed.empty())
    draft.fix(text, installer_command(python, framework, is_conda ? "remove --force" : remove, removed));
  draft.fix(text,
            installer_command(python, framework,
                              is_conda ? "install --channel conda-forge" : "install --upgrade", arguments));
}

FixStep install_libraries(const GpuProgram& program, const Framework& framework,
                          const std::vector<const CudaLibrary*>& libraries) {
  const bool is_conda = framework.installer == "conda";
  const int64_t cuda = Version(*framework.cuda).first();
  const std::string text =
      fmt::format("Install what {} needs.{}", title_of(framework), where_to_install(program));
  const std::string extra = is_conda ? "" : extra_with_libraries(framework);
  if (!extra.empty())
    return {.text = text,
            .command = installer_command(*program.workload->python, framework, "install", {extra})};
  Strings packages;
  for (const CudaLibrary* library : libraries) {
    const CudaComponent component = find_cuda_component(library->soname).value_or(CudaComponent());
    std::string package = library->requirement;
    // Before CUDA 12, conda has the toolkit as one package.
    if (is_conda && component.is_in_toolkit && cuda < 12) {
      package = "cudatoolkit=" + *framework.cuda;
    } else if (is_conda) {
      package = fmt::format("{}={}", component.conda, Version(cut(library->soname, ".so.").second).first());
    }
    if (!package.empty()) add_once(packages, package);
  }
  if (packages.empty())
    return {.text = fmt::format("Install them for CUDA {}, or use a newer release.", *framework.cuda)};
  if (is_conda) packages.push_back(fmt::format("cuda-version={}", cuda));
  // The files of a package can be gone while its record stays.
  const std::string_view verb =
      is_conda ? "install --channel conda-forge" : "install --force-reinstall --no-deps";
  return {.text = text, .command = installer_command(*program.workload->python, framework, verb, packages)};
}

}  // namespace gpunode
