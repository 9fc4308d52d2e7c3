#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/fields.h"
#include "host/elf.h"
#include "host/ld_cache.h"
#include "host/process.h"

namespace gpunode {

struct LoadedLibrary {
  std::string path;       // as the loader finds it
  std::string real_path;  // without links
  // "LD_PRELOAD", "RPATH", "LD_LIBRARY_PATH", "RUNPATH", "ld.so.cache" or "default directories"
  std::string found_by;
  std::string damage;  // why loading it would fail, if it would
  GPUNODE_FIELDS(path, real_path, found_by, damage)
};

// The directories that a program or a library adds to the search for what it loads.
struct SearchPaths {
  Strings rpath;    // its own and those of whatever loaded it; searched before LD_LIBRARY_PATH
  Strings runpath;  // searched after LD_LIBRARY_PATH; with any, `rpath` is not used
};

// Finds a library as glibc's or musl's dynamic loader would, reading files only as data.
class Loader {
 public:
  // `program` is the path of the executable under `root`; it may be empty.
  Loader(const Host& root, const Environment& environment, std::string_view program = "",
         std::string_view working_directory = "/");

  // ENOENT if the loader would find none; another error if the answer cannot be known.
  [[nodiscard]] Result<LoadedLibrary> find(std::string_view soname) const { return find(soname, program_); }
  // The same for a library that another library loads.
  [[nodiscard]] Result<LoadedLibrary> find(std::string_view soname, const SearchPaths& paths) const;
  // `origin` is the directory of the library.
  [[nodiscard]] SearchPaths paths_of(const Elf& elf, std::string_view origin,
                                     const SearchPaths& loaded_by) const;
  [[nodiscard]] const SearchPaths& program_paths() const { return program_; }
  [[nodiscard]] const Result<LdCache>& cache() const { return cache_; }
  // The libraries that the program is linked with.
  [[nodiscard]] const Strings& needed() const { return needed_; }

 private:
  [[nodiscard]] Strings expand(std::string_view list, std::string_view origin) const;
  [[nodiscard]] Result<LoadedLibrary> search(const Strings& directories, std::string_view soname,
                                             std::string_view found_by) const;
  [[nodiscard]] Result<LoadedLibrary> try_file(const std::string& path, std::string_view found_by) const;
  [[nodiscard]] Result<LoadedLibrary> find_preloaded(std::string_view soname) const;

  const Host* root_;
  std::string working_directory_;
  bool musl_ = false;
  Strings needed_, preloads_;
  SearchPaths program_;
  Strings library_path_, default_directories_;
  Result<LdCache> cache_;
};

// The directories that /etc/ld.so.conf and the files that it includes name, in order.
struct LoaderConfig {
  Strings directories;
  bool is_cut = false;  // it has over 256 files or directories, or took too long, and the rest was not read
};
LoaderConfig read_ld_so_conf(const Host& root);

// "x86_64-linux-gnu"
std::string_view multiarch_triplet();

}  // namespace gpunode
