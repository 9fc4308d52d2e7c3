#include "python/frameworks.h"

#include <algorithm>
#include <array>

#include "base/format.h"
#include "base/path.h"
#include "base/pattern.h"
#include "base/version.h"
#include "knowledge/compatibility.h"
#include "python/fatbin.h"

namespace gpunode {
namespace {

// The literal that Python source gives to a variable or a key, without quotes; "" if it gives none.
std::string literal_of(std::string_view source, std::string_view name) {
  const Pattern given(fmt::format(
      R"((?m)(?:^[ \t]*{0}[ \t]*(?::[^=\n]*)?=|\(['"]{0}['"],|['"]{0}['"] *:)[ \t]*(\[[^\]]*\]|['"]?[\w.+-]*))",
      name));
  const std::optional<Views> found = given.find(source);
  return found ? std::string(trim(found->at(1), "'\"")) : "";
}

// "12.1" for "2.4.0+cu121" or "cuda121_py311"; "12" for "cupy-cuda12x"; "" if the name has none.
std::string cuda_in_name(std::string_view name) {
  static const Pattern tag(R"(cu(?:da)?_?(1\d|[89])\.?(\d?))");
  const std::optional<Views> found = tag.find(name);
  if (!found) return {};
  return found->at(2).empty() ? std::string(found->at(1)) : fmt::format("{}.{}", found->at(1), found->at(2));
}

std::string release_text(const Version& version) {
  return fmt::format("{}.{}", version.first(), version.second());
}

// Reads one framework. The parts that they share come first.
class FrameworkReader {
 public:
  FrameworkReader(const Host& root, const PythonLayout& layout, const InstalledPackages& packages)
      : root_(&root), layout_(&layout), packages_(&packages) {}

  // Each name is a shell pattern. Returns whether the framework is installed.
  bool locate(std::string_view module, const Views& distributions, const Views& conda_packages) {
    framework_.name = module;
    framework_.directory = packages_->find_module(module);
    for (const std::string_view name : distributions) {
      const PythonPackage* found = packages_->find(name);
      const bool is_its_own = found != nullptr && (framework_.directory.empty() ||
                                                   found->site == parent_of(framework_.directory));
      if (is_its_own && package_.name.empty()) package_ = *found;
    }
    if (framework_.directory.empty() && !package_.name.empty())
      framework_.directory = join_path(package_.site, module);
    if (framework_.directory.empty()) return false;
    framework_.version = version_word(literal_of(text_of("version.py"), "_+version_*"));
    if (framework_.version.empty()) framework_.version = package_.version;
    find_installer(conda_packages);
    needs_.requirements = packages_->nvidia_requirements(package_);
    return true;
  }

  void read_torch() {
    const std::string source = text_of("version.py");
    const std::string cuda = literal_of(source, "cuda");
    if (cuda == "None" || (cuda.empty() && contains(framework_.version + conda_.build, "cpu"))) {
      const bool is_rocm = !version_word(literal_of(source, "hip")).empty();
      built_without_cuda(is_rocm ? "built for AMD's ROCm" : "built without CUDA");
    } else {
      set_cuda(version_word(cuda));
    }
    for (const char* name : {"torchvision", "torchaudio"}) {
      if (packages_->find(name) != nullptr) framework_.companions.emplace_back(name);
    }
    note_obstacles({"cpuonly", "pytorch-cpu", "pytorch-mutex", "pytorch-cuda"});
    needs_.library = first_file({"lib/libtorch_cuda_cu.so", "lib/libtorch_cuda.so"});
    read_code(needs_.library);
    needs_.library = path_of("lib/libtorch_cuda.so");
    needs_.finds_wheels = true;
    if (version() >= Version("2.6")) needs_.preloaded = {"libnvJitLink", "libnvrtc"};
  }

  void read_jax() {
    const PythonPackage* plugin = packages_->find("jax-cuda1[3-9]-plugin");
    if (plugin == nullptr) plugin = packages_->find("jax-cuda*-plugin");
    framework_.compiles_kernels = true;
    needs_ = {.library = path_of("xla_extension.so"),
              .opened = {"libcudart", "libcublas", "libcudnn"},
              .finds_wheels = true};
    if (plugin != nullptr && Version(plugin->version) == version()) return read_jax_plugin(*plugin);
    // An older jaxlib could have CUDA built in: "0.4.23+cuda12.cudnn89".
    if (contains(package_.version, "+cuda") || contains(conda_.build, "cuda")) {
      const std::string_view cudnn = cut(package_.version, ".cudnn").second;
      if (cudnn.size() == 2) needs_.cudnn = fmt::format("{}.{}", cudnn[0], cudnn[1]);
      return set_cuda("");
    }
    framework_.has_unused_gpu_package = plugin != nullptr;
    built_without_cuda(
        plugin == nullptr
            ? "no CUDA plugin is installed"
            : fmt::format("its CUDA plugin is version {}, so JAX does not use it", plugin->version));
  }

  void read_tensorflow() {
    const std::string source = text_of("python/platform/build_info.py");
    const std::string is_cuda = literal_of(source, "is_cuda_build");
    // Before 2.1, only tensorflow-gpu had CUDA.
    const bool is_named_for_cpu =
        contains(package_.name + conda_.build, "cpu") ||
        (package_.name == "tensorflow" && version() < Version("2.1") && !is_conda());
    note_obstacles({"tensorflow-cpu"});
    if (is_cuda == "False" || (is_cuda.empty() && is_named_for_cpu))
      return built_without_cuda("built without CUDA");
    set_cuda(version_word(literal_of(source, "cuda_version(?:_number)?")));
    const std::string cudnn = version_word(literal_of(source, "cudnn_version(?:_number)?"));
    if (!cudnn.empty() && Version(cudnn).first() != Version(needs_.cudnn).first()) needs_.cudnn = cudnn;
    static const Pattern code(R"(^(?:sm|compute)_(\d{2,3}[af]?)$)");
    const std::string capabilities = literal_of(source, "cuda_compute_capabilities");
    for (const std::string_view word : words(capabilities, "[]'\", \n")) {
      const std::optional<Views> found = code.find(word);
      if (!found) continue;
      // For TensorFlow's build, "compute" means both kinds.
      add_once(framework_.gpu_code, fmt::format("sm_{}", found->at(1)));
      add_once(framework_.gpu_code, std::string(word));
      framework_.gpu_code_source = path_of("python/platform/build_info.py");
    }
    needs_.library = path_of("libtensorflow_framework.so.2");
    needs_.opened = {"libcudart", "libcublas", "libcudnn"};
    needs_.finds_wheels = version() >= Version("2.14");
  }

  void read_cupy() {
    framework_.compiles_kernels = true;
    if (contains(package_.name, "rocm")) return built_without_cuda("built for AMD's ROCm");
    if (package_.name.starts_with("cupy-")) note_obstacles({package_.name});
    const Strings modules =
        root_->glob(parent_of(framework_.directory) + "/cupy_backends/cuda/libs/cublas*.so");
    needs_.library = modules.empty() ? path_of("__init__.py") : modules.front();
    set_cuda("");
    // From 14 on it searches many places of its own, which are not modelled.
    if (version() < Version("14")) {
      needs_.opened = {"libnvrtc"};
    } else {
      needs_.library = path_of("__init__.py");
    }
  }

  void read_onnxruntime() {
    const std::string source = text_of("capi/build_and_package_info.py");
    const std::string built_as = literal_of(source, "package_name");
    const std::string provider = first_file({"capi/libonnxruntime_providers_cuda.so"});
    const bool has_gpu_package = package_.name == "onnxruntime-gpu";
    note_obstacles({"onnxruntime", "onnxruntime-gpu"});
    // The two packages have the same files, and the one that was installed last wins.
    if (has_gpu_package && has(framework_.obstacles, "onnxruntime") && built_as != "onnxruntime-gpu") {
      framework_.has_unused_gpu_package = true;
      return built_without_cuda(
          "the package onnxruntime shares its files with onnxruntime-gpu, and hides it");
    }
    if (provider.empty() && !has_gpu_package && !contains(conda_.build, "cuda"))
      return built_without_cuda("built without the CUDA provider");
    needs_.library = path_of("capi/libonnxruntime_providers_cuda.so");
    set_cuda(version_word(literal_of(source, "cuda_version")));
    read_code(provider);
    // The provider is linked with them. The names are for a file that does not show it.
    if (read_elf(*root_, provider).value_or(Elf()).needed.empty()) needs_.opened = {"libcublas", "libcudnn"};
    // Only if the program imports torch first, or calls preload_dlls(). It is taken to do so.
    needs_.finds_wheels = version() >= Version("1.21") || packages_->find("torch") != nullptr;
  }

  FrameworkBuild finish() {
    needs_.cuda = *framework_.cuda;
    return {.framework = std::move(framework_), .needs = std::move(needs_)};
  }

 private:
  [[nodiscard]] std::string path_of(std::string_view file) const {
    return join_path(framework_.directory, file);
  }
  [[nodiscard]] Version version() const { return Version(framework_.version); }
  [[nodiscard]] bool is_conda() const { return framework_.installer == "conda"; }

  std::string text_of(std::string_view file) {
    const Result<std::string> text = root_->read_text(path_of(file));
    if (!text && !text.error().is_absence()) unread_ = text.error().message;
    return text.value_or("");
  }

  [[nodiscard]] std::string first_file(const Views& files) const {
    const auto found =
        std::ranges::find_if(files, [&](std::string_view file) { return root_->exists(path_of(file)); });
    return found != files.end() ? path_of(*found) : "";
  }

  // pip can replace what conda installed, and conda's record then stays behind.
  void find_installer(const Views& conda_packages) {
    const std::string recorded = package_.record.empty() ? "" : root_->value(package_.record + "/INSTALLER");
    const std::string prefix = root_->resolve(layout_->prefix).value_or(layout_->prefix);
    framework_.installer = recorded == "uv" || layout_->made_by_uv ? "uv" : "pip";
    if (!is_under(framework_.directory, prefix)) return;
    for (const std::string_view name : conda_packages) {
      const PythonPackage* found = packages_->find_conda(name);
      const bool is_replaced = found != nullptr && recorded != "conda" && version().known() &&
                               (Version(found->version) != version() || contains(framework_.version, "+c"));
      if (found == nullptr || is_replaced) continue;
      conda_ = *found;
      framework_.installer = "conda";
      if (framework_.version.empty()) framework_.version = found->version;
      return;
    }
  }

  void note_obstacles(const Views& names) {
    for (const std::string_view name : names) {
      const bool is_there = is_conda() ? packages_->find_conda(name) != nullptr && name != framework_.name
                                       : packages_->find(name) != nullptr;
      if (is_there) framework_.obstacles.emplace_back(name);
    }
  }

  void built_without_cuda(std::string reason) {
    framework_.cuda = Fact<std::string>::absent();
    framework_.why_no_cuda = std::move(reason);
  }

  [[nodiscard]] PublishedBuild published_build(const std::string& cuda) const {
    // A build from source has a tag of its own, such as "2.5.0a0+872d972e41.nv24.8".
    const std::string_view tag = cut(framework_.version, "+").second;
    const bool is_published = (tag.empty() || tag.starts_with("cu")) && !contains(framework_.version, "a0");
    // PyTorch's own conda builds had the wheels' architectures from CUDA 12 on. conda-forge's add PTX.
    const bool is_like_a_wheel =
        !is_conda() || (conda_.build.starts_with("py3.") && Version(cuda).first() >= 12);
    if (!is_published || !is_like_a_wheel || !multiarch_triplet().starts_with("x86_64")) return {};
    return find_published_build(framework_.name, version(), Version(cuda));
  }

  [[nodiscard]] std::string cuda_by_other_signs() const {
    for (const std::string& name : {framework_.version, package_.version, package_.name, conda_.build}) {
      if (!cuda_in_name(name).empty()) return cuda_in_name(name);
    }
    for (const std::string& soname : read_elf(*root_, needs_.library).value_or(Elf()).needed) {
      if (soname.starts_with("libcudart.so.") || soname.starts_with("libcublas.so."))
        return version_word(cut(soname, ".so.").second);
    }
    for (const Requirement& requirement : needs_.requirements) {
      if (requirement.name.starts_with("nvidia-cuda-runtime"))
        return release_text(Version(requirement.version));
    }
    for (const char* name : {"cuda-version", "cudatoolkit"}) {
      const PythonPackage* toolkit = packages_->find_conda(name);
      if (toolkit != nullptr && is_conda()) return release_text(Version(toolkit->version));
    }
    return std::string(published_build("").cuda);
  }

  // `stated` is what the build says of itself, if anything.
  void set_cuda(const std::string& stated) {
    const std::string cuda = stated.empty() ? cuda_by_other_signs() : stated;
    if (cuda.empty()) {
      framework_.cuda = Fact<std::string>::unreadable(
          unread_.empty() ? framework_.directory + ": its files do not say which CUDA it was built for"
                          : unread_);
      return;
    }
    const bool has_minor = contains(cuda, ".");
    framework_.cuda = has_minor ? release_text(Version(cuda)) : std::to_string(Version(cuda).first());
    const PublishedBuild published = published_build("");
    if (Version(published.cuda).first() == Version(cuda).first()) needs_.cudnn = published.cudnn;
  }

  void read_code(const std::string& library) {
    if (!framework_.cuda.known()) return;
    framework_.gpu_code = read_gpu_code(*root_, library);
    if (!framework_.gpu_code.empty()) {
      framework_.gpu_code_source = library;
    } else {
      framework_.gpu_code = published_build(*framework_.cuda).gpu_code;
    }
  }

  void read_jax_plugin(const PythonPackage& plugin) {
    const std::string cuda = cuda_in_name(plugin.name);
    const std::string directory = fmt::format("{}/jax_plugins/xla_cuda{}", plugin.site, cuda);
    set_cuda(cuda);
    needs_.library = directory + "/xla_cuda_plugin.so";
    needs_.requirements = packages_->nvidia_requirements(plugin);
    if (contains(root_->read(directory + "/__init__.py").value_or(""), "_load_nvidia_libraries"))
      needs_.preloaded = {"libcudart", "libcublas", "libcublasLt", "libcudnn", "libnccl", "libnvrtc"};
  }

  const Host* root_;
  const PythonLayout* layout_;
  const InstalledPackages* packages_;
  PythonPackage package_, conda_;
  Framework framework_;
  LibraryNeeds needs_;
  std::string unread_;  // why a file that describes the build could not be read
};

struct KnownFramework {
  std::string_view module, distributions, conda_packages;
  void (FrameworkReader::*read)();
};

constexpr auto kKnownFrameworks = std::to_array<KnownFramework>({
    {"torch", "torch", "pytorch", &FrameworkReader::read_torch},
    {"jaxlib", "jaxlib", "jaxlib", &FrameworkReader::read_jax},
    {"tensorflow", "tensorflow-gpu tensorflow-cpu tensorflow tf-nightly", "tensorflow-base tensorflow",
     &FrameworkReader::read_tensorflow},
    {"cupy", "cupy-cuda* cupy-rocm* cupy", "cupy-core cupy", &FrameworkReader::read_cupy},
    {"onnxruntime", "onnxruntime-gpu onnxruntime", "onnxruntime", &FrameworkReader::read_onnxruntime},
});

}  // namespace

std::vector<FrameworkBuild> read_frameworks(const Host& root, const PythonLayout& layout,
                                            const InstalledPackages& packages) {
  std::vector<FrameworkBuild> builds;
  for (const KnownFramework& known : kKnownFrameworks) {
    FrameworkReader reader(root, layout, packages);
    if (!reader.locate(known.module, words(known.distributions), words(known.conda_packages))) continue;
    (reader.*known.read)();
    builds.push_back(reader.finish());
  }
  return builds;
}

}  // namespace gpunode
