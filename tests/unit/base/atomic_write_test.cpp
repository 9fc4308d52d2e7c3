#include "base/atomic_write.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <filesystem>
#include <thread>
#include <vector>

#include "base/file.h"
#include "base/text.h"
#include "support/scratch_root.h"

namespace gpunode {
namespace {

class AtomicWrite : public testing::Test {
 protected:
  [[nodiscard]] Result<void> write(std::string_view data, const WriteOptions& options = {}) const {
    return replace_file_at(directory, "file", "/file", data, options);
  }
  [[nodiscard]] std::string text(std::string_view path = "/file") const {
    return read_input(root.real(path), size_t{1} << 20U).value_or("unreadable");
  }
  [[nodiscard]] mode_t mode() const {
    return static_cast<mode_t>(std::filesystem::symlink_status(root.real("/file")).permissions());
  }
  [[nodiscard]] Strings entries() const {
    Strings names;
    for (const auto& entry : std::filesystem::directory_iterator(root.real()))
      names.push_back(entry.path().filename());
    std::ranges::sort(names);
    return names;
  }
  // Runs `work` in a child process, which has to kill itself.
  static void die_in(const std::function<void()>& work) {
    const pid_t child = ::fork();
    ASSERT_GE(child, 0);
    if (child == 0) {
      work();
      ::_exit(0);
    }
    int status = 0;
    ::waitpid(child, &status, 0);
    ASSERT_EQ(status, SIGKILL);
  }

  ScratchRoot root;
  UniqueFd directory{::open(root.real().c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)};
};

TEST_F(AtomicWrite, KeepsTheOldModeOnlyWhenAskedTo) {
  ASSERT_TRUE(write("1", {.mode = 0640, .keep_attributes = KeepAttributes::yes}));
  EXPECT_EQ(mode(), 0640U);
  ASSERT_TRUE(write("2", {.mode = 0600, .keep_attributes = KeepAttributes::yes}));
  EXPECT_EQ(mode(), 0640U);
  ASSERT_TRUE(write("3", {.mode = 0755, .flush = true}));
  EXPECT_EQ(mode(), 0755U);
  EXPECT_EQ(text(), "3");
}

TEST_F(AtomicWrite, NeverFollowsALinkAtTheName) {
  root.write("/other", "kept");
  root.link("/file", "other");
  EXPECT_EQ(message_of(write("new", {.keep_attributes = KeepAttributes::yes})), "/file: not a regular file");
  ASSERT_TRUE(write("new"));
  EXPECT_EQ(text("/other"), "kept");
  EXPECT_EQ(entries(), (Strings{"file", "other"}));
}

TEST_F(AtomicWrite, ClearsWhatKilledWritersLeft) {
  die_in([&] {
    const Result<TemporaryFile> first = TemporaryFile::create(directory, "");
    std::ignore = replace_entry_at(directory, "link", "", [&](const char* temporary) {
      return ::symlinkat("target", directory.get(), temporary) == 0 && std::raise(SIGKILL) == 0;
    });
  });
  ASSERT_EQ(entries(), (Strings{".gpunode-new", ".gpunode-new-1", ".gpunode-new-1.entry"}));
  ASSERT_TRUE(write("new"));
  EXPECT_EQ(entries(), Strings{"file"});
}

TEST_F(AtomicWrite, LeavesARunningWritersFileAlone) {
  Result<TemporaryFile> slow = TemporaryFile::create(directory, "");
  ASSERT_TRUE(slow);
  ASSERT_TRUE(write_all(slow->file().get(), "", "slow"));
  ASSERT_TRUE(write("fast"));
  ASSERT_TRUE(slow->rename_to(directory, "file", ""));
  EXPECT_EQ(text(), "slow");
  EXPECT_EQ(entries(), Strings{"file"});
}

TEST_F(AtomicWrite, StepsAroundEntriesThatTakeTheTemporaryName) {
  root.write("/other", "kept");
  root.link("/.gpunode-new", "other");
  root.write("/.gpunode-new-1/inside", "");
  ASSERT_EQ(::mkfifo(root.real("/.gpunode-new-2").c_str(), 0600), 0);
  ASSERT_TRUE(write("new"));
  EXPECT_EQ(text(), "new");
  EXPECT_EQ(text("/other"), "kept");
}

TEST_F(AtomicWrite, ConcurrentWritersAllSucceedWithWholeFiles) {
  constexpr size_t kSize = 20'000;
  std::atomic<int> failures = 0;
  std::vector<std::jthread> writers;
  for (const char letter : {'a', 'b', 'c', 'd'}) {
    writers.emplace_back([&, letter] {
      for (int round = 0; round < 200; ++round) {
        const bool is_written = write(std::string(kSize, letter)).has_value();
        const std::string seen = text();
        if (!is_written || seen.empty() || seen != std::string(kSize, seen[0])) ++failures;
      }
    });
  }
  writers.clear();
  EXPECT_EQ(failures, 0);
  EXPECT_EQ(entries(), Strings{"file"});
}

TEST_F(AtomicWrite, AFailedEntryLeavesNothing) {
  root.write("/taken/inside", "");
  const Result<void> replaced = replace_entry_at(directory, "taken", "/taken", [&](const char* temporary) {
    return ::symlinkat("target", directory.get(), temporary) == 0;
  });
  EXPECT_EQ(message_of(replaced), "/taken: Is a directory");
  EXPECT_EQ(entries(), Strings{"taken"});
}

}  // namespace
}  // namespace gpunode
