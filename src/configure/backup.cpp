#include "configure/backup.h"

#include "base/format.h"
#include "base/path.h"
#include "configure/node_files.h"
#include "runtimes/engine_configs.h"

namespace gpunode {
namespace {

constexpr std::string_view kBefore = ".before";
constexpr std::string_view kAfter = ".after";
constexpr std::string_view kCheck = ".check";

std::string to_name(std::string_view path) { return replace_all(replace_all(path, "%", "%25"), "/", "%2F"); }
std::string to_path(std::string_view name) { return replace_all(replace_all(name, "%2F", "/"), "%25", "%"); }

// The old text's size and FNV-1a hash, to detect a backup that was truncated, changed or removed.
std::optional<std::string> check_of(const FileEdit& backup) {
  if (!backup.after) return std::nullopt;
  if (!backup.before) return "no file\n";
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : *backup.before) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return fmt::format("{} {:016x}\n", backup.before->size(), hash);
}

std::string file_of(const std::string& directory, const std::string& path, std::string_view suffix) {
  return join_path(directory, to_name(path).append(suffix));
}

}  // namespace

std::string backup_directory_of(const Host& host, const std::string& config_path) {
  const std::string directory = outside_drop_ins(real_path(host, parent_of(config_path)));
  return join_path(directory, backup_name_of(config_path));
}

Result<std::vector<FileEdit>> read_backups(const Host& host, const std::string& directory) {
  std::vector<FileEdit> backups;
  const Result<FileInfo> info = host.stat(directory);
  if (!info) return info.error().is_absence() ? Result<std::vector<FileEdit>>(backups) : fail(info.error());
  // A backup says which file to write, so root must not trust another user's backup.
  if (::geteuid() == 0 && info->uid != 0)
    return fail(fmt::format("{}: it belongs to uid {}; run this as that user", directory, info->uid), EPERM);
  const Result<Strings> names = host.list(directory);
  if (!names) return fail(names.error());
  for (const std::string& name : *names) {
    if (!name.ends_with(kAfter)) continue;
    const std::string path = to_path(name.substr(0, name.size() - kAfter.size()));
    auto before = read_if_present(host, file_of(directory, path, kBefore));
    auto after = read_if_present(host, file_of(directory, path, kAfter));
    if (!before || !after) return fail(before ? after.error() : before.error());
    backups.push_back({path, std::move(*before), std::move(*after)});
    if (read_if_present(host, file_of(directory, path, kCheck)).value_or(std::nullopt) !=
        check_of(backups.back())) {
      return fail(fmt::format("{}: its backup is damaged; to go on without one, remove {}", path, directory));
    }
  }
  return backups;
}

std::vector<FileEdit> backup_files(const std::string& directory, const FileEdit& stored,
                                   const FileEdit& wanted) {
  const FileEdit before{file_of(directory, wanted.path, kBefore), stored.before, wanted.before};
  const FileEdit after{file_of(directory, wanted.path, kAfter), stored.after, wanted.after};
  const FileEdit check{file_of(directory, wanted.path, kCheck), check_of(stored), check_of(wanted)};
  // The .after file marks a complete backup, so it is written last and removed first.
  return wanted.after ? std::vector{before, check, after} : std::vector{after, check, before};
}

}  // namespace gpunode
