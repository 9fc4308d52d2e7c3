#include <fcntl.h>
#include <sys/statvfs.h>

#include <cstdio>

#include "base/file.h"
#include "base/format.h"
#include "base/path.h"
#include "cli/prepare_steps.h"
#include "host/write.h"

namespace gpunode {
namespace {

constexpr size_t kLargestProgram = 512 * kMebibyte;
// Fixed, so that the next run clears what a killed one left. The node's lock makes that safe.
constexpr const char* kStagedProgram = ".gpunode-new";

// A hook that runs meanwhile gets the old program or the new one, whole.
Result<void> replace_program(const UniqueFd& directory, const std::string& path, std::string_view program) {
  ::unlinkat(directory.get(), kStagedProgram, 0);
  UniqueFd file(::openat(directory.get(), kStagedProgram, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file) return fail_errno(path);
  Result<void> written = write_all(file.get(), path, program);
  if (written && (::fchmod(file.get(), 0755) != 0 || ::fsync(file.get()) != 0)) written = fail_errno(path);
  file = UniqueFd();  // a program that is open for writing cannot be run
  if (written && ::renameat(directory.get(), kStagedProgram, directory.get(), "gpunode") != 0)
    written = fail_errno(path);
  if (!written) ::unlinkat(directory.get(), kStagedProgram, 0);
  return written;
}

}  // namespace

Result<void> install_self(const Host& host, const std::string& directory) {
  const Result<std::string> program = read_input("/proc/self/exe", kLargestProgram);
  if (!program) return fail(program.error());
  const Result<UniqueFd> opened = make_directories(host, directory);
  if (!opened) return fail(opened.error());
  struct statvfs mount {};
  if (::fstatvfs(opened->get(), &mount) == 0 && (mount.f_flag & ST_NOEXEC) != 0)
    return fail(directory + ": it is mounted noexec", EACCES);

  const std::string path = join_path(directory, "gpunode");
  if (!find_program(host, path).empty() && host.read(path, program->size()) == *program) {
    tell_step(fmt::format("{} is current.", path));
  } else {
    if (Result<void> replaced = replace_program(*opened, path, *program); !replaced) return replaced;
    tell_step(fmt::format("Installed {}.", path));
  }
  return replace_link(host, path + "-runtime", "gpunode");
}

}  // namespace gpunode
