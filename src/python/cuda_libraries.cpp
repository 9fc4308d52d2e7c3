#include "python/cuda_libraries.h"

#include <algorithm>
#include <array>
#include <deque>
#include <map>

#include "base/format.h"
#include "base/path.h"
#include "base/pattern.h"
#include "base/version.h"
#include "knowledge/compatibility.h"

namespace gpunode {
namespace {

constexpr size_t kMaxLibraries = 64;

bool is_cuda_symbol(std::string_view name) {
  return name.starts_with("cu") || name.starts_with("nccl") || name.starts_with("__nvJitLink");
}

// "libcudnn" for "libcudnn.so.9"
std::string_view stem_of(std::string_view soname) { return cut(soname, ".so").first; }

// "" if the versions do not tell.
std::string soname_for(std::string_view stem, const Version& cuda, const Version& cudnn) {
  if (stem == "libnccl") return "libnccl.so.2";
  if (stem == "libcudnn") return cudnn.known() ? fmt::format("libcudnn.so.{}", cudnn.first()) : "";
  if (cuda.first() >= 12) return fmt::format("{}.so.{}", stem, cuda.first());
  if (stem == "libcublas") return cuda >= Version("10.1") ? fmt::format("libcublas.so.{}", cuda.first()) : "";
  if (stem == "libnvrtc") return cuda >= Version("11.2") || cuda == Version("11") ? "libnvrtc.so.11.2" : "";
  if (stem != "libcudart" || !cuda.known()) return {};
  return cuda.first() == 11 ? "libcudart.so.11.0"
                            : fmt::format("libcudart.so.{}.{}", cuda.first(), cuda.second());
}

class LibraryResolver {
 public:
  LibraryResolver(const LibrarySearch& search, const LibraryNeeds& needs) : search_(search), needs_(&needs) {
    for (const std::string& site : search.layout->sites) {
      for (const std::string& name : root().list(site + "/nvidia").value_or(Strings()))
        own_directories_.push_back(fmt::format("{}/nvidia/{}/lib", site, name));
      if (root().exists(site + "/cusparselt")) own_directories_.push_back(site + "/cusparselt/lib");
    }
    own_directories_.push_back(parent_of(needs.library));
    // Activating a conda environment can set LD_LIBRARY_PATH, and its scripts are not run here.
    if (search.packages->find_conda("*") != nullptr)
      conda_directory_ = join_path(search.layout->prefix, "lib");
  }

  std::vector<CudaLibrary> run(Strings& problems) {
    start();
    std::vector<CudaLibrary> libraries;
    // Breadth first, as in the loader: the first to ask for a name decides which copy everyone gets.
    for (; !queue_.empty(); queue_.pop_front()) {
      const Request& request = queue_.front();
      if (std::ranges::count(libraries, request.soname, &CudaLibrary::soname) > 0) continue;
      if (libraries.size() == kMaxLibraries) {
        problems.push_back(
            fmt::format("{} needs more than {} of CUDA's libraries", needs_->library, kMaxLibraries));
        break;
      }
      CudaLibrary library = examine(request);
      if (library.pick.known()) follow(request, library);
      if (!request.is_optional || !library.pick.is_absent()) libraries.push_back(std::move(library));
    }
    return libraries;
  }

 private:
  struct Request {
    std::string soname, needed_by;
    const SearchPaths* paths = nullptr;
    bool is_linked = false, is_optional = false;
  };

  [[nodiscard]] const Host& root() const { return *search_.root; }

  [[nodiscard]] const Requirement* requirement_of(const CudaComponent& component) const {
    const auto found = std::ranges::find_if(needs_->requirements, [&](const Requirement& one) {
      return cut(one.name, "-cu1").first == component.wheel;
    });
    return found != needs_->requirements.end() ? &*found : nullptr;
  }

  void add_linked(const Elf& elf, const std::string& path, const SearchPaths& paths) {
    for (const std::string& soname : elf.needed) {
      if (find_cuda_component(soname) && !contains(soname, "/"))
        queue_.push_back({.soname = soname, .needed_by = path, .paths = &paths, .is_linked = true});
    }
  }

  void start() {
    const Elf elf = read_elf(root(), needs_->library).value_or(Elf());
    // conda links the file into site-packages, and its search path is meant from where it really is.
    const std::string real = root().resolve(needs_->library).value_or(needs_->library);
    const bool is_condas = !conda_directory_.empty() && parent_of(real) == conda_directory_;
    SearchPaths& paths = paths_.emplace_back(search_.loader->paths_of(
        elf, parent_of(is_condas ? real : needs_->library), search_.loader->program_paths()));
    if (needs_->finds_wheels && elf.rpath.empty() && elf.runpath.empty()) paths.runpath = own_directories_;
    add_linked(elf, needs_->library, paths);

    Strings stems = needs_->opened;
    // Where the library does not show what it is linked with, the package's requirements do.
    if (queue_.empty()) {
      for (const char* stem : {"libcudart", "libcublas", "libcudnn", "libnccl", "libnvJitLink"}) {
        const Requirement* requirement = requirement_of(find_cuda_component(stem).value_or(CudaComponent()));
        if (requirement != nullptr && !requirement->is_optional) stems.emplace_back(stem);
      }
    }
    // JAX and TensorFlow open it too, and it fails on an older nvJitLink.
    if (has(needs_->opened, "libcudart") && Version(needs_->cuda).first() >= 12) {
      queue_.push_back({.soname = "libcusparse.so.12",
                        .needed_by = needs_->library,
                        .paths = &paths,
                        .is_optional = true});
    }
    for (const std::string& stem : stems) {
      const std::string soname = soname_for(stem, Version(needs_->cuda), Version(wanted_version("libcudnn")));
      if (!soname.empty())
        queue_.push_back({.soname = soname, .needed_by = needs_->library, .paths = &paths});
    }
  }

  void follow(const Request& request, const CudaLibrary& library) {
    const std::string& path = library.pick->path;
    const Elf elf = read_elf(root(), path).value_or(Elf());
    const SearchPaths& paths =
        paths_.emplace_back(search_.loader->paths_of(elf, parent_of(path), *request.paths));
    add_linked(elf, path, paths);
    // libcudnn is a shim that opens its parts by name, so they can come from another copy.
    for (const auto& [shim, part] : {std::pair("libcudnn.so.8", "libcudnn_ops_infer.so.8"),
                                     std::pair("libcudnn.so.9", "libcudnn_graph.so.9")}) {
      if (library.soname == shim)
        queue_.push_back({.soname = part, .needed_by = path, .paths = &paths, .is_optional = true});
    }
  }

  [[nodiscard]] std::string wanted_version(std::string_view soname) const {
    const CudaComponent component = find_cuda_component(soname).value_or(CudaComponent());
    if (const Requirement* requirement = requirement_of(component)) return requirement->version;
    if (soname.starts_with("libcudnn")) return needs_->cudnn;
    return soname.starts_with("libnvJitLink") ? needs_->cuda : "";
  }

  [[nodiscard]] std::string own_copy(const std::string& soname) const {
    for (const std::string& directory : own_directories_) {
      if (root().exists(join_path(directory, soname))) return join_path(directory, soname);
    }
    const std::string condas = join_path(conda_directory_, soname);
    return !conda_directory_.empty() && root().exists(condas) ? condas : "";
  }

  [[nodiscard]] std::string other_copy(const std::string& soname) const {
    const Strings exact = root().glob("/usr/local/cuda*/lib64/" + soname);
    if (!exact.empty()) return exact.front();
    Strings directories = own_directories_;
    for (const std::string& directory : Strings{conda_directory_, "/usr/local/cuda/lib64", "/usr/lib64",
                                                fmt::format("/usr/lib/{}", multiarch_triplet())}) {
      if (!directory.empty()) directories.push_back(directory);
    }
    for (const std::string& directory : directories) {
      for (const std::string& name : root().list(directory).value_or(Strings())) {
        if (name != soname && name.starts_with(fmt::format("{}.so.", stem_of(soname))))
          return join_path(directory, name);
      }
    }
    return {};
  }

  [[nodiscard]] LoadedLibrary library_at(const std::string& path, std::string found_by) const {
    return {.path = path, .real_path = root().resolve(path).value_or(path), .found_by = std::move(found_by)};
  }

  [[nodiscard]] Result<LoadedLibrary> pick(const Request& request, const std::string& own) const {
    for (const std::string& file : *search_.mapped) {
      if (base_name(file).starts_with(request.soname) && !file.ends_with(" (deleted)"))
        return library_at(file, "its memory map");
    }
    Result<LoadedLibrary> found = search_.loader->find(request.soname, *request.paths);
    if (found) found->path = clean_path(found->path);
    if (own.empty() || (found && found->found_by == "LD_PRELOAD")) return found;
    const bool is_preloaded = has(needs_->preloaded, stem_of(request.soname));
    const bool is_reached = needs_->finds_wheels || parent_of(own) == conda_directory_;
    if (is_preloaded || (!found && found.error().is_absence() && is_reached))
      return library_at(own, "the framework's own search");
    return found;
  }

  // A wheel's files have no version in their names, and a toolkit's have.
  [[nodiscard]] std::string version_of(const std::string& real_path, const CudaComponent& component) const {
    const std::string_view number = cut(base_name(real_path), ".so.").second;
    if (words(number, ".").size() >= 3) return version_word(number);
    const std::string site(cut(real_path, "/nvidia/").first);
    for (const std::string& name : {fmt::format("{}-cu{}", component.wheel, Version(needs_->cuda).first()),
                                    std::string(component.wheel)}) {
      const PythonPackage* wheel = search_.packages->find(name);
      if (wheel != nullptr && wheel->site == site) return wheel->version;
    }
    return {};
  }

  const Result<ElfSymbols>& symbols_of(const std::string& path) {
    auto found = symbols_.find(path);
    if (found == symbols_.end())
      found = symbols_.emplace(path, read_elf_symbols(root(), path, is_cuda_symbol)).first;
    return found->second;
  }

  std::optional<std::string> find_missing_symbol(const Request& request, const std::string& path,
                                                 const CudaComponent& component) {
    if (!request.is_linked || component.symbols.empty()) return std::nullopt;
    const Result<ElfSymbols>& user = symbols_of(request.needed_by);
    const Result<ElfSymbols>& provider = symbols_of(path);
    if (!user || !provider) return std::nullopt;
    const Pattern belongs(component.symbols);
    for (const std::string& name : user->undefined) {
      if (belongs.find(name) && !std::ranges::binary_search(provider->defined, name)) return name;
    }
    return "";
  }

  [[nodiscard]] std::string requirement_for(const std::string& soname, const CudaComponent& component) const {
    if (const Requirement* asked = requirement_of(component))
      return asked->name + asked->comparison + asked->version;
    const int64_t cuda = Version(needs_->cuda).first();
    if (cuda < 11) return {};
    const bool has_suffix = cuda < 13 || !component.is_in_toolkit;
    const std::string name =
        fmt::format("{}{}", component.wheel, has_suffix ? fmt::format("-cu{}", cuda) : "");
    return fmt::format("{}=={}.*", name, Version(cut(soname, ".so.").second).first());
  }

  CudaLibrary examine(const Request& request) {
    const CudaComponent component = find_cuda_component(request.soname).value_or(CudaComponent());
    CudaLibrary library{.soname = request.soname,
                        .needed_by = request.needed_by,
                        .wanted = wanted_version(request.soname),
                        .requirement = requirement_for(request.soname, component),
                        .own = own_copy(request.soname)};
    library.pick = pick(request, library.own);
    if (library.pick.known()) {
      library.version = version_of(library.pick->real_path, component);
      library.missing_symbol = find_missing_symbol(request, library.pick->path, component);
    } else if (!request.is_optional) {
      library.other = other_copy(request.soname);
    }
    return library;
  }

  LibrarySearch search_;
  const LibraryNeeds* needs_;
  Strings own_directories_;
  std::string conda_directory_;
  std::deque<Request> queue_;
  std::deque<SearchPaths> paths_;  // the requests point into it
  std::map<std::string, Result<ElfSymbols>> symbols_;
};

}  // namespace

std::vector<CudaLibrary> resolve_cuda_libraries(const LibrarySearch& search, const LibraryNeeds& needs,
                                                Strings& problems) {
  return LibraryResolver(search, needs).run(problems);
}

}  // namespace gpunode
