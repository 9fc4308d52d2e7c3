#include "base/file.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>

#include "base/unique_fd.h"
#include "support/scratch_root.h"

namespace gpunode {
namespace {

namespace fs = std::filesystem;

TEST(WriteAtomically, KeepsTheModeAndALinkToTheFile) {
  const ScratchRoot root;
  root.write("/file", "old");
  root.link("/link", "file");
  fs::permissions(root.real("/file"), fs::perms{0640});
  ASSERT_TRUE(write_atomically(root.real("/link"), "new"));
  EXPECT_EQ(read_input(root.real("/file"), 10).value(), "new");
  EXPECT_TRUE(fs::is_symlink(root.real("/link")));
  EXPECT_EQ(fs::status(root.real("/file")).permissions(), fs::perms{0640});
}

TEST(WriteAtomically, AFailedWriteLeavesTheOldFileAndNothingElse) {
  const ScratchRoot root;
  root.write("/file", "old");
  rlimit usual{};
  ::getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit four_bytes{.rlim_cur = 4, .rlim_max = usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  ::setrlimit(RLIMIT_FSIZE, &four_bytes);
  const Result<void> written = write_atomically(root.real("/file"), "more than four bytes");
  ::setrlimit(RLIMIT_FSIZE, &usual);
  std::ignore = std::signal(SIGXFSZ, handler);
  EXPECT_EQ(code_of(written), EFBIG);
  EXPECT_EQ(read_input(root.real("/file"), 10).value(), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(root.real()), {}), 1);
}

TEST(WriteAtomically, FollowsOwnLinksInEveryComponent) {
  const ScratchRoot root;
  root.write("/a/b/other", "");
  root.link("/absolute", root.real("/a/b"));
  root.link("/a/dangling", "b/file");
  ASSERT_TRUE(write_atomically(root.real("/absolute/../dangling"), "new"));
  EXPECT_EQ(read_input(root.real("/a/b/file"), 10).value(), "new");
}

TEST(WriteAtomically, NamesWhatIsWrongWithAPath) {
  const ScratchRoot root;
  root.write("/file", "old");
  root.link("/loop", "loop");
  for (const auto& [path, code] :
       {std::pair("/loop", ELOOP), std::pair("/file/", ENOTDIR), std::pair("/", EISDIR),
        std::pair("/file/below", ENOTDIR), std::pair("/a/b/file", ENOENT)})
    EXPECT_EQ(message_of(write_atomically(root.real(path), "")),
              fail_errno(root.real(path), code).value().message);
  EXPECT_TRUE(write_atomically(root.real("/a/b/file"), "", MakeParents::yes));
}

TEST(WriteAtomically, WritesAPipeInPlace) {
  const ScratchRoot root;
  ASSERT_EQ(::mkfifo(root.real("/fifo").c_str(), 0600), 0);
  const UniqueFd reader(::open(root.real("/fifo").c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  ASSERT_TRUE(write_atomically(root.real("/fifo"), "named, "));
  ASSERT_TRUE(write_atomically("/proc/self/fd/" + std::to_string(reader.get()), "by descriptor"));
  EXPECT_EQ(read_all(reader.get(), "", 100).value(), "named, by descriptor");
}

TEST(ReadInput, StopsAtItsLimitAndWaitsForNoWriter) {
  const ScratchRoot root;
  root.write("/file", "12345");
  EXPECT_EQ(code_of(read_input(root.real("/file"), 5)), 0);
  EXPECT_EQ(code_of(read_input(root.real("/file"), 4)), EFBIG);
  ASSERT_EQ(::mkfifo(root.real("/fifo").c_str(), 0600), 0);
  EXPECT_EQ(read_input(root.real("/fifo"), 5).value(), "");
}

}  // namespace
}  // namespace gpunode
