#include "inject/hook/cuda_compat.h"

#include <algorithm>

#include "base/documents.h"
#include "base/path.h"
#include "base/version.h"
#include "driver/discovery.h"
#include "host/elf.h"

namespace gpunode {
namespace {

constexpr size_t kMaxNoteSize = 65536;

// The note's description is a JSON object, padded with zeros.
Tree description_in(std::string_view note) {
  const std::string_view after_owner = cut(note, "NVIDIA Corporation").second;
  const std::string_view text = trim(after_owner, std::string_view("\0", 1));
  return parse_json(text).value_or(Tree());
}

}  // namespace

bool compat_serves(std::string_view compat_version, std::string_view note, std::string_view driver_version) {
  const Version compat(compat_version);
  const Version driver(driver_version);
  if (!driver.known()) return false;
  const Tree description = description_in(note);
  if (!description["Driver"].is_list()) return compat.first() > driver.first();
  const auto is_this_branch = [&](const Tree& branch) { return branch.integer() == driver.first(); };
  return compat > driver && std::ranges::any_of(description["Driver"].items(), is_this_branch);
}

bool has_usable_compat(const Host& image, const std::string& directory, std::string_view driver_version) {
  // With the directory as the root, no link in it can lead to another file of the container.
  const Result<Host> compat = image.enter(directory);
  const Strings found = compat ? compat->glob("/libcuda.so.*.*") : Strings();
  if (found.size() != 1 || !compat->open_plain_file(found.front())) return false;
  if (!read_elf(*compat, found.front()).value_or(Elf()).native) return false;
  const std::string note =
      read_elf_section(*compat, found.front(), ".note.cuda.fwd_compatibility", kMaxNoteSize);
  return compat_serves(version_in_file_name(found.front()), note, driver_version);
}

}  // namespace gpunode
