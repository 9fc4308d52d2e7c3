#include "host/journal.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <functional>
#include <utility>

#include "base/documents.h"
#include "base/format.h"
#include "base/path.h"
#include "base/process.h"

namespace gpunode {
namespace {

constexpr std::array kJournalctlPaths = {"/usr/bin/journalctl", "/bin/journalctl",
                                         "/run/current-system/sw/bin/journalctl"};

// Naming the files keeps journalctl under the root, and lets it skip old files and users' journals.
Strings find_journal_files(const Host& host, int64_t oldest) {
  Strings files;
  for (const char* pattern : {"/run/log/journal/*/system*.journal*", "/var/log/journal/*/system*.journal*"}) {
    for (const std::string& path : host.glob(pattern)) {
      const Result<FileInfo> info = host.stat(path);
      const Result<std::string> real = host.resolve(path);
      // journald writes through a mapping, so the modification time of the active file lags.
      if (info && real && info->is_regular() &&
          (info->modified >= oldest || base_name(path) == "system.journal"))
        files.push_back(*real);
    }
  }
  return files;
}

Result<void> run_journalctl(const Strings& arguments, Seconds timeout,
                            const std::function<void(const Tree&)>& take) {
  std::string last_error;
  const auto take_line = [&](std::string_view line) {
    if (const Result<Tree> entry = parse_json(line)) take(*entry);
    if (!line.starts_with('{')) last_error = shorten(trim(line), 200);
  };
  const Result<CommandResult> result =
      run_command({.program = arguments.front(), .arguments = arguments, .environment = Strings()},
                  {.timeout = timeout, .merge_errors = true, .on_line = take_line});
  if (!result) return fail(result.error());
  // It also exits 1, with no message, when no entry matches.
  if (result->exit_code == 0 || (result->exit_code == 1 && last_error.empty())) return {};
  return fail("journalctl failed" + (last_error.empty() ? "" : ": " + last_error));
}

// A message that is not UTF-8 comes as a list of bytes.
std::string message_of(const Tree& entry) {
  std::string text = entry["MESSAGE"].text();
  for (const Tree& byte : entry["MESSAGE"].items()) text += static_cast<char>(byte.integer().value_or(0));
  return text;
}

}  // namespace

Result<KernelMessages> read_journal(const Host& host, const std::string& root, const System& system,
                                    const JournalQuestion& question) {
  const Strings files = find_journal_files(host, question.oldest);
  if (files.empty()) return fail("there is no journal", ENOENT);
  if (const Result<UniqueFd> file = host.open_regular(files.back()); !file) return fail(file.error());
  const auto* program =
      std::ranges::find_if(kJournalctlPaths, [](const char* path) { return ::access(path, X_OK) == 0; });
  if (program == kJournalctlPaths.end())
    return fail("the journal was not read: there is no journalctl where gpunode runs");

  Strings sought = question.more_words;
  sought.insert(sought.end(), kKernelEventWords.begin(), kKernelEventWords.end());
  // Only journald can set _TRANSPORT, so no user can forge these entries. The priority is indexed, and
  // cheaply leaves out routine messages about bridges and mounts.
  Strings arguments = {*program,
                       "--output=json",
                       "--output-fields=MESSAGE,_SOURCE_MONOTONIC_TIMESTAMP",
                       "--all",
                       "--quiet",
                       "--case-sensitive",
                       "--grep=" + join(sought, "|"),
                       question.more_words.empty() ? "--priority=notice" : "--priority=info",
                       fmt::format("--since=@{}", std::max<int64_t>(question.oldest - 60, 0)),
                       "_TRANSPORT=kernel"};
  for (const std::string& file : files) arguments.push_back("--file=" + join_path(root, file));
  const std::string running = replace_all(host.value("/proc/sys/kernel/random/boot_id"), "-", "");
  KernelLogParser parser("journal", question.listener);
  std::string boot;
  bool is_running = false;
  bool has_earlier_boots = false;
  const Result<void> read = run_journalctl(arguments, question.timeout, [&](const Tree& entry) {
    const auto seconds = [&](const char* field) {
      return to_integer(entry[field].text()).value_or(0) / 1'000'000;
    };
    if (entry["_BOOT_ID"].text().empty()) return;
    if (std::exchange(boot, entry["_BOOT_ID"].text()) != entry["_BOOT_ID"].text()) parser.start_boot(boot);
    is_running = running.empty() ? seconds("__REALTIME_TIMESTAMP") >= system.boot_time : boot == running;
    has_earlier_boots |= !is_running;
    const bool by_kernel = entry.find("_SOURCE_MONOTONIC_TIMESTAMP") != nullptr;
    parser.add_record(
        fmt::format("[{}.0] {}", seconds(by_kernel ? "_SOURCE_MONOTONIC_TIMESTAMP" : "__MONOTONIC_TIMESTAMP"),
                    message_of(entry)),
        "", seconds("__REALTIME_TIMESTAMP"));
  });
  if (!read) return fail(read.error().message, EIO);
  KernelMessages messages =
      is_running ? parser.messages() : KernelMessages{.faults = parser.messages().faults};
  messages.has_earlier_boots = has_earlier_boots;
  return messages;
}

}  // namespace gpunode
