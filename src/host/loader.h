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

// Finds a library as glibc's or musl's dynamic loader would, reading files only as data.
class Loader {
 public:
  // `program` is the path of the executable under `root`; it may be empty.
  Loader(const Host& root, const Environment& environment, std::string_view program = "",
         std::string_view working_directory = "/");

  // ENOENT if the loader would find none; another error if the answer cannot be known.
  [[nodiscard]] Result<LoadedLibrary> find(std::string_view soname) const;
  [[nodiscard]] const Result<LdCache>& cache() const { return cache_; }
  // The libraries that the program is linked with.
  [[nodiscard]] const Strings& needed() const { return needed_; }

 private:
  struct Directory {
    std::string path, named_by;
  };

  void add_directories(std::string_view list, std::string_view named_by, std::string_view origin);
  [[nodiscard]] Result<LoadedLibrary> try_file(const std::string& path, std::string_view found_by) const;
  [[nodiscard]] Result<LoadedLibrary> find_preloaded(std::string_view soname) const;

  const Host* root_;
  std::string working_directory_;
  bool musl_ = false;
  Strings needed_, preloads_;
  std::vector<Directory> directories_;
  Strings default_directories_;
  Result<LdCache> cache_;
};

// The directories that /etc/ld.so.conf and the files that it includes name, in order.
Strings ld_so_conf_directories(const Host& root);

// "x86_64-linux-gnu"
std::string_view multiarch_triplet();

}  // namespace gpunode
