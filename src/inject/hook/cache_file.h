#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "base/text.h"

// A full model of glibc's ld.so.cache, so that it can be changed and written back.
namespace gpunode {

// How ldconfig marks a 64-bit library of this processor.
#ifdef __aarch64__
constexpr uint32_t kNativeLibrary = 0x0a03;
#elif defined(__powerpc64__)
constexpr uint32_t kNativeLibrary = 0x0503;
#else
constexpr uint32_t kNativeLibrary = 0x0303;
#endif

struct CacheEntry {
  std::string name, path;
  uint32_t flags = kNativeLibrary;
  uint32_t os_version = 0;
  uint64_t hwcap = 0;
  bool operator==(const CacheEntry&) const = default;
};

struct CacheFile {
  std::vector<CacheEntry> entries;  // in the order that the loader's binary search expects
  Strings hwcaps_directories;       // "x86-64-v3"; an entry's hwcap may hold an index into these
};

[[nodiscard]] Result<CacheFile> parse_cache_file(std::string_view bytes);
// In the format that every glibc since 2.2 reads.
std::string serialize(const CacheFile& cache);

// Of several entries with one name, the loader takes the first.
void add_overriding(CacheFile& cache, std::vector<CacheEntry> entries);
void add_as_last_resort(CacheFile& cache, std::vector<CacheEntry> entries);

// The loader's order: runs of digits count as numbers, and sort after any other character.
int compare_library_names(std::string_view left, std::string_view right);

}  // namespace gpunode
