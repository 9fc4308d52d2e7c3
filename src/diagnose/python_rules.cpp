#include <algorithm>

#include "base/format.h"
#include "base/path.h"
#include "diagnose/python_advice.h"
#include "knowledge/compatibility.h"

// Whether the frameworks of a Python environment fit the driver, the GPUs and their own libraries.
namespace gpunode {
namespace {

bool is_missing(const CudaLibrary& library) { return library.pick.is_absent(); }

// Why the copy that is found does not fit; "" if it does.
std::string misfit_of(const CudaLibrary& library) {
  if (!library.pick.known()) return {};
  if (!library.pick->damage.empty()) return library.pick->damage;
  const std::string symbol = library.missing_symbol.value_or("");
  if (!symbol.empty()) return fmt::format("it lacks {}, which {} uses", symbol, base_name(library.needed_by));
  const Version found(library.version);
  const Version wanted(library.wanted);
  if (!found.known() ||
      std::pair(found.first(), found.second()) >= std::pair(wanted.first(), wanted.second()))
    return {};
  const CudaComponent component = find_cuda_component(library.soname).value_or(CudaComponent());
  // The frameworks check cuDNN's version themselves. For the others, the symbols have the last word.
  const bool is_refused = component.older_fails && (!library.missing_symbol || !component.is_in_toolkit);
  const bool is_in_doubt = component.older_may_fail && !library.missing_symbol && !library.own.empty();
  return is_refused || is_in_doubt
             ? fmt::format("version {}; {} is asked for", library.version, library.wanted)
             : "";
}

bool surely_fails(const CudaLibrary& library) {
  return !library.pick->damage.empty() || library.missing_symbol ||
         find_cuda_component(library.soname).value_or(CudaComponent()).older_fails;
}

std::string component_name(const CudaLibrary& library) {
  return std::string(
      find_cuda_component(library.soname).value_or(CudaComponent{.name = library.soname}).name);
}

bool has_its_libraries(const Framework& framework) {
  return framework.cuda.known() && std::ranges::none_of(framework.libraries, is_missing);
}

class FrameworkJudge {
 public:
  FrameworkJudge(const Node& node, const GpuProgram& program, const Framework& framework, Findings& out)
      : node_(&node), program_(&program), framework_(&framework), out_(&out), offered_(node.driver_cuda()) {
    // A forward-compatibility library carries a CUDA version of its own.
    const Fact<LibraryPick>& pick = program.workload->cuda;
    if (pick->compat && Version(pick->version) > Version(node.driver_version())) {
      has_compat_ = true;
      offered_ = Version(std::to_string(newest_cuda_for(Version(pick->version))));
    }
  }

  void run() {
    out_->unchecked_if_unreadable("python", framework_->cuda);
    if (framework_->cuda.is_absent()) return cpu_only();
    if (!framework_->cuda.known() || cuda_is_too_new() || lacks_gpu_code()) return;
    for (const CudaLibrary& library : framework_->libraries) {
      out_->unchecked_if_unreadable("python", library.pick);
      wrong_copy(library);
    }
    missing_libraries();
  }

 private:
  [[nodiscard]] const Workload& workload() const { return *program_->workload; }
  [[nodiscard]] std::string title() const { return title_of(*framework_); }

  // Packages bring frameworks along that nobody means to run on a GPU, as ONNX Runtime comes with many.
  [[nodiscard]] bool is_incidental() const {
    return !framework_->has_unused_gpu_package &&
           (program_->holds_gpu() || std::ranges::any_of(workload().python->frameworks, has_its_libraries));
  }

  // Whoever runs doctor to check the node must not be told that it is broken because of their own shell.
  Draft& raise(std::string_view id, std::string summary, Severity severity = Severity::error) {
    Draft& draft = out_->raise(id, program_->subject, std::move(summary));
    if (workload().is_named) return draft.as(severity);
    return draft.as(std::max(severity, Severity::warning))
        .note(fmt::format("This concerns {}, the Python of the shell that ran gpunode, and not the node.",
                          workload().python->interpreter));
  }

  Draft& describe_build(Draft& draft) const {
    return draft.seen(framework_->directory,
                      fmt::format("{}, built for CUDA {}", title(), *framework_->cuda));
  }

  void advise(Draft& draft) const {
    // With no driver to ask, the most widely supported version is the best guess.
    constexpr int64_t kUsualCuda = 12;
    advise_other_build(draft, *program_, *framework_, offered_.known() ? offered_.first() : kUsualCuda);
  }

  void cpu_only() {
    if (!node_->may_have_gpus()) return;
    const bool was_chosen = workload().is_named || workload().is_active || node_->inside();
    advise(raise("framework-cpu-only", title() + " cannot use a GPU: " + framework_->why_no_cuda,
                 was_chosen && !is_incidental() ? Severity::error : Severity::info)
               .seen(framework_->directory, fmt::format("{}, from {}", title(), framework_->installer)));
  }

  void raise_too_new(const std::string& reason) {
    const Version needed(*framework_->cuda);
    const std::string_view oldest =
        needed.first() > offered_.first() ? oldest_driver_for(needed.first()) : "";
    Draft& draft = raise("cuda-too-new", fmt::format("{} needs CUDA {}, which is too new for driver {}",
                                                     title(), *framework_->cuda, node_->driver_version()));
    describe_build(draft).seen("driver " + node_->driver_version(), reason);
    advise(draft);
    draft.fix(oldest.empty()
                  ? fmt::format("Or upgrade the node's driver to one for CUDA {}.", *framework_->cuda)
                  : fmt::format("Or upgrade the node's driver to at least {}.", oldest));
  }

  // The driver's exact CUDA version is known, and lower than the build's.
  [[nodiscard]] bool is_minor_version_newer() const {
    return !has_compat_ && (*node_)->driver.cuda_version && Version(*framework_->cuda) > offered_;
  }

  bool cuda_is_too_new() {
    constexpr int64_t kFirstWithMinorCompatibility = 11;
    const int64_t needed = Version(*framework_->cuda).first();
    const bool is_too_new = (offered_.known() && needed > offered_.first()) ||
                            (needed < kFirstWithMinorCompatibility && is_minor_version_newer());
    if (is_too_new)
      raise_too_new("runs CUDA up to " + (needed > offered_.first() ? fmt::format("{}.x", offered_.first())
                                                                    : node_->driver_cuda()));
    return is_too_new;
  }

  [[nodiscard]] GpuFit fit_on(const Gpu& gpu) const {
    const Version capability(gpu.compute_capability);
    const int64_t cuda = Version(*framework_->cuda).first();
    if (cuda > last_cuda_for(*node_, gpu).value_or(cuda)) return GpuFit::none;
    return framework_->gpu_code.empty() || !capability.known() ? GpuFit::native
                                                               : fit_of(framework_->gpu_code, capability);
  }

  bool lacks_gpu_code() {
    const std::vector<const Gpu*>& gpus = program_->gpus;
    const auto count = [&](GpuFit fit) {
      return static_cast<size_t>(
          std::ranges::count_if(gpus, [&](const Gpu* gpu) { return fit_on(*gpu) == fit; }));
    };
    const size_t lacking = count(GpuFit::none);
    if (lacking == 0) {
      if (framework_->gpu_code.empty() && !framework_->compiles_kernels)
        out_->unchecked("python",
                        framework_->directory + ": its files do not show which GPUs it has code for");
      // Compatibility between minor versions does not extend to PTX.
      const bool cannot_compile = count(GpuFit::through_ptx) > 0 && is_minor_version_newer();
      if (cannot_compile)
        raise_too_new(fmt::format("compiles PTX of CUDA {} at most, and the build has only PTX for this GPU",
                                  node_->driver_cuda()));
      return cannot_compile;
    }
    raise_no_code(lacking == gpus.size());
    return lacking == gpus.size();
  }

  void raise_no_code(bool for_all) {
    Draft& draft =
        raise("gpu-arch-not-in-binary",
              fmt::format("{} has no code for {}", title(), for_all ? "this GPU" : "some of the GPUs"),
              for_all ? Severity::error : Severity::warning);
    describe_build(draft);
    if (!framework_->gpu_code.empty()) {
      const std::string& source = framework_->gpu_code_source;
      draft.seen(source.empty() ? "the published build" : source, "has " + join(framework_->gpu_code, " "));
    }
    for (const Gpu* gpu : program_->gpus) {
      if (fit_on(*gpu) == GpuFit::none)
        draft.seen(gpu->address,
                   fmt::format("{}, compute capability {}", gpu->name, gpu->compute_capability));
    }
    advise(draft);
    if (!for_all) draft.fix("Or leave those GPUs out of CUDA_VISIBLE_DEVICES.");
  }

  void wrong_copy(const CudaLibrary& library) {
    const std::string misfit = misfit_of(library);
    if (misfit.empty()) return;
    const LoadedLibrary& pick = *library.pick;
    const bool is_shadowed =
        !library.own.empty() && library.own != pick.path && library.own != pick.real_path;
    // PyTorch checks cuDNN's version only in some calls, so an older wheel often goes unnoticed.
    const bool is_tolerated = framework_->name == "torch" && !is_shadowed && pick.damage.empty() &&
                              library.missing_symbol.value_or("").empty() &&
                              library.soname.starts_with("libcudnn");
    Draft& draft = raise("cuda-library-mismatch",
                         fmt::format("{} gets a copy of {} that does not fit it{}", title(),
                                     component_name(library), is_shadowed ? ", in place of its own" : ""),
                         surely_fails(library) && !is_tolerated ? Severity::error : Severity::warning)
                       .seen(library.soname, how_found(pick))
                       .seen(library.soname, misfit);
    if (!is_shadowed) draft.fix(install_libraries(*program_, *framework_, {&library}));
    if (is_shadowed) draft.seen(library.soname, "the environment has " + library.own);
    if (is_shadowed || pick.found_by.starts_with("LD_")) draft.fix(take_off_the_path(pick));
  }

  void missing_libraries() {
    std::vector<const CudaLibrary*> missing;
    std::vector<const CudaLibrary*> to_install;
    Strings names;
    Strings directories;
    for (const CudaLibrary& library : framework_->libraries) {
      if (!is_missing(library)) continue;
      missing.push_back(&library);
      add_once(names, component_name(library));
      const std::string& copy = library.own.empty() ? library.other : library.own;
      if (base_name(copy) == library.soname) {
        add_once(directories, parent_of(copy));
      } else {
        to_install.push_back(&library);
      }
    }
    if (missing.empty() || !node_->may_have_gpus()) return;
    // The plain tensorflow package is a CUDA build too, and comes along with others.
    const bool is_beside_the_point = framework_->name == "tensorflow" && is_incidental();
    Draft& draft = raise("cuda-library-mismatch", fmt::format("{} cannot find {}", title(), join_some(names)),
                         is_beside_the_point ? Severity::info : Severity::error);
    describe_build(draft);
    for (const CudaLibrary* library : missing) {
      const std::string& copy = library->own.empty() ? library->other : library->own;
      draft.seen(library->soname, "not on the loader's path" + (copy.empty() ? "" : "; there is " + copy));
    }
    if (!workload().pid && !workload().has_library_path)
      draft.note(
          "This was judged without LD_LIBRARY_PATH. If the program is started with one, run doctor with the "
          "same.");
    if (!to_install.empty()) draft.fix(install_libraries(*program_, *framework_, to_install));
    if (!directories.empty())
      draft.fix("Put the copies that are installed on the loader's path.",
                fmt::format("export LD_LIBRARY_PATH={}${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}",
                            shell_word(join(directories, ":"))));
    if (!to_install.empty() && framework_->installer != "conda" &&
        has({"tensorflow", "cupy", "onnxruntime"}, framework_->name))
      draft.fix(
          "Run doctor again. If this release does not look in those packages, it says what to put in "
          "LD_LIBRARY_PATH.");
  }

  const Node* node_;
  const GpuProgram* program_;
  const Framework* framework_;
  Findings* out_;
  Version offered_;
  bool has_compat_ = false;
};

}  // namespace

void check_python(const Node& node, const GpuProgram& program, Findings& out) {
  const Workload& workload = *program.workload;
  out.unchecked_if_unreadable("python", workload.python);
  if (!workload.python.known()) return;
  const PythonEnvironment& python = *workload.python;
  for (const std::string& problem : python.problems) out.unchecked("python", problem);
  if (python.frameworks.empty() && workload.is_named && !workload.pid)
    out.unchecked("python",
                  python.interpreter + ": no PyTorch, JAX, TensorFlow, CuPy or ONNX Runtime was found");
  for (const Framework& framework : python.frameworks) FrameworkJudge(node, program, framework, out).run();
}

}  // namespace gpunode
