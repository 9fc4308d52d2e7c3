#include "host/journal.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "base/documents.h"
#include "base/format.h"
#include "base/path.h"
#include "base/text_stream.h"

namespace gpunode {
namespace {

constexpr unsigned kJournalSeconds = 3;
constexpr std::array kJournalctlPaths = {"/usr/bin/journalctl", "/bin/journalctl",
                                         "/run/current-system/sw/bin/journalctl"};

// Naming the files keeps journalctl under the root, and spares it the old ones and the users'.
Strings find_journal_files(const Host& host, int64_t oldest) {
  Strings files;
  for (const char* pattern : {"/run/log/journal/*/system*.journal*", "/var/log/journal/*/system*.journal*"}) {
    for (const std::string& path : host.glob(pattern)) {
      const Result<FileInfo> info = host.stat(path);
      const Result<std::string> real = host.resolve(path);
      // journald writes through a mapping, so the time of a file in use lags.
      if (info && real && info->is_regular() &&
          (info->modified >= oldest || base_name(path) == "system.journal"))
        files.push_back(*real);
    }
  }
  return files;
}

// The alarm outlives exec, and ends a slow journalctl.
[[noreturn]] void become_journalctl(const std::vector<char*>& arguments, int output) {
  std::array<char*, 1> no_variables = {nullptr};
  ::dup2(output, STDOUT_FILENO);
  ::dup2(output, STDERR_FILENO);
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  std::ignore = std::signal(SIGALRM, SIG_DFL);
  ::alarm(kJournalSeconds);
  ::execve(arguments.front(), arguments.data(), no_variables.data());
  ::_exit(127);
}

Result<void> run_journalctl(Strings arguments, const std::function<void(const Tree&)>& take) {
  const std::vector<char*> pointers = pointers_to(arguments);
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return fail_errno("cannot start journalctl");
  UniqueFd output(ends[0]);
  const pid_t pid = ::fork();
  if (pid == 0) become_journalctl(pointers, ends[1]);
  ::close(ends[1]);
  if (pid < 0) return fail_errno("cannot start journalctl");
  std::string complaint;
  const auto take_line = [&](std::string_view line) {
    if (const Result<Tree> entry = parse_json(line)) take(*entry);
    if (!line.starts_with('{')) complaint = shorten(trim(line), 200);
    return Result<void>();
  };
  const Result<void> read = TextStream::open(std::move(output)).and_then([&](TextStream stream) {
    return stream.for_each_line(take_line);
  });
  int status = 0;
  ::waitpid(pid, &status, 0);
  if (!read) return fail("journalctl's output: " + read.error().message);
  if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
    return fail(fmt::format("journalctl did not end in {} s", kJournalSeconds));
  // It also exits 1, in silence, when no entry matches.
  if (status == 0 || (WIFEXITED(status) && WEXITSTATUS(status) == 1 && complaint.empty())) return {};
  return fail("journalctl failed" + (complaint.empty() ? "" : ": " + complaint));
}

// A message that is not UTF-8 comes as a list of bytes.
std::string message_of(const Tree& entry) {
  std::string text = entry["MESSAGE"].text();
  for (const Tree& byte : entry["MESSAGE"].items()) text += static_cast<char>(byte.integer().value_or(0));
  return text;
}

}  // namespace

Result<KernelMessages> read_journal(const Host& host, const std::string& root, const System& system,
                                    int64_t oldest) {
  const Strings files = find_journal_files(host, oldest);
  if (files.empty()) return fail("there is no journal", ENOENT);
  if (const Result<UniqueFd> file = host.open_regular(files.back()); !file) return fail(file.error());
  const auto* program =
      std::ranges::find_if(kJournalctlPaths, [](const char* path) { return ::access(path, X_OK) == 0; });
  if (program == kJournalctlPaths.end())
    return fail("the journal was not read: there is no journalctl where gpunode runs");

  // Only journald sets the transport. The priority leaves out the chatter of bridges and mounts, by an index.
  Strings arguments = {*program,
                       "--output=json",
                       "--output-fields=MESSAGE,_SOURCE_MONOTONIC_TIMESTAMP",
                       "--all",
                       "--quiet",
                       "--case-sensitive",
                       "--grep=" + join(Strings(kKernelEventWords.begin(), kKernelEventWords.end()), "|"),
                       "--priority=notice",
                       fmt::format("--since=@{}", std::max<int64_t>(oldest - 60, 0)),
                       "_TRANSPORT=kernel"};
  for (const std::string& file : files) arguments.push_back("--file=" + join_path(root, file));
  const std::string running = replace_all(host.value("/proc/sys/kernel/random/boot_id"), "-", "");
  KernelLogParser parser("journal");
  std::string boot;
  bool is_running = false;
  bool has_earlier_boots = false;
  const Result<void> read = run_journalctl(std::move(arguments), [&](const Tree& entry) {
    const auto seconds = [&](const char* field) {
      return to_integer(entry[field].text()).value_or(0) / 1'000'000;
    };
    if (entry["_BOOT_ID"].text().empty()) return;
    if (std::exchange(boot, entry["_BOOT_ID"].text()) != entry["_BOOT_ID"].text()) parser.start_boot();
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
