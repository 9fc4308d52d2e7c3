#pragma once

#include <elf.h>

#include <array>
#include <bit>
#include <string>
#include <utility>
#include <vector>

#include "host/ld_cache.h"

// The smallest ELF files and loader caches that glibc's formats allow.
namespace gpunode {

template <class Record>
std::string bytes_of(const Record& record) {
  const auto bytes = std::bit_cast<std::array<char, sizeof(Record)>>(record);
  return {bytes.begin(), bytes.end()};
}

struct ElfPlan {
  std::vector<std::pair<uint64_t, std::string>> dynamic;  // DT_SONAME and the like, with their text
  std::string interpreter;
#ifdef __aarch64__
  uint16_t machine = EM_AARCH64;
#else
  uint16_t machine = EM_X86_64;
#endif
};

inline std::string make_elf(const ElfPlan& plan) {
  constexpr uint64_t kBase = 0x400000;
  constexpr uint64_t kTableAt = sizeof(Elf64_Ehdr) + 3 * sizeof(Elf64_Phdr);
  const uint64_t strings_at = kTableAt + (plan.dynamic.size() + 2) * sizeof(Elf64_Dyn);
  std::string strings = plan.interpreter + '\0';
  std::string table = bytes_of(std::array<uint64_t, 2>{DT_STRTAB, kBase + strings_at});
  for (const auto& [tag, text] : plan.dynamic) {
    table += bytes_of(std::array<uint64_t, 2>{tag, strings.size()});
    strings += text + '\0';
  }
  table.append(sizeof(Elf64_Dyn), '\0');
  return bytes_of(Elf64_Ehdr{.e_ident = {ELFMAG0, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                             .e_type = ET_DYN,
                             .e_machine = plan.machine,
                             .e_version = EV_CURRENT,
                             .e_phoff = sizeof(Elf64_Ehdr),
                             .e_ehsize = sizeof(Elf64_Ehdr),
                             .e_phentsize = sizeof(Elf64_Phdr),
                             .e_phnum = 3}) +
         bytes_of(Elf64_Phdr{.p_type = PT_LOAD, .p_vaddr = kBase, .p_filesz = strings_at + strings.size()}) +
         bytes_of(Elf64_Phdr{.p_type = PT_DYNAMIC,
                             .p_offset = kTableAt,
                             .p_vaddr = kBase + kTableAt,
                             .p_filesz = table.size()}) +
         bytes_of(Elf64_Phdr{.p_type = plan.interpreter.empty() ? 0U : PT_INTERP, .p_offset = strings_at}) +
         table + strings;
}

inline std::string make_library(const std::string& soname) {
  return make_elf({.dynamic = {{DT_SONAME, soname}}});
}

inline std::string make_ld_cache(const LdCache& libraries) {
  std::string file = "glibc-ld.so.cache1.1" + bytes_of(std::array{static_cast<uint32_t>(libraries.size())});
  file.resize(48);
  std::string strings;
  const auto add = [&](const std::string& text) {
    const size_t at = 48 + 24 * libraries.size() + strings.size();
    strings += text + '\0';
    return static_cast<uint32_t>(at);
  };
  for (const auto& [soname, path] : libraries)
    file += bytes_of(std::array<uint32_t, 6>{0x303, add(soname), add(path)});
  return file + strings;
}

}  // namespace gpunode
