#include "host/host.h"

#include <gtest/gtest.h>
#include <sys/sysmacros.h>

#include "host/process.h"
#include "support/scratch_root.h"

namespace gpunode {
namespace {

struct HostTest : testing::TestWithParam<Host::Resolver> {
  HostTest() {
    scratch.write("/secret", "outside");
    scratch.write("/root/secret", "inside");
  }
  [[nodiscard]] Host host() const { return Host::open(scratch.real("/root"), GetParam()).value(); }

  ScratchRoot scratch;
};

TEST_P(HostTest, NoLinkLeadsOutOfTheRoot) {
  scratch.link("/root/absolute", "/secret");
  scratch.link("/root/relative", "../secret");
  scratch.link("/root/a/up", "../../..");
  for (const char* path : {"/absolute", "/relative", "/a/up/secret", "/../secret", "/a/../../secret"}) {
    EXPECT_EQ(host().read(path).value_or(""), "inside") << path;
    EXPECT_EQ(host().resolve(path).value_or(""), "/secret") << path;
  }
  scratch.link("/root/real", scratch.real("/secret"));
  EXPECT_EQ(message_of(host().read("/real")), "/real: No such file or directory");
}

TEST_P(HostTest, NoLinkLeadsOutOfAProcesssRoot) {
  scratch.write("/root/image/secret", "image");
  scratch.link("/root/image/link", "../secret");
  scratch.link("/root/proc/7/root", "/image");
  EXPECT_EQ(host().root_of(7)->read("/link").value_or(""), "image");
}

TEST_P(HostTest, DotDotAfterALinkIsTheTargetsParent) {
  scratch.write("/root/usr/lib/file", "");
  scratch.write("/root/usr/secret", "usr");
  scratch.link("/root/lib", "usr/lib");
  EXPECT_EQ(host().read("/lib/../secret").value_or(""), "usr");
}

TEST_P(HostTest, LoopsAndHugeFilesAreErrors) {
  scratch.link("/root/loop", "/loop");
  EXPECT_EQ(code_of(host().read("/loop")), ELOOP);
  std::filesystem::resize_file(scratch.real("/root/secret"), uint64_t{1} << 33U);
  EXPECT_EQ(code_of(host().read("/secret")), EFBIG);
}

TEST_P(HostTest, AFifoIsNotRead) {
  ASSERT_EQ(::mkfifo(scratch.real("/root/fifo").c_str(), 0600), 0);
  EXPECT_EQ(message_of(host().read("/fifo")), "/fifo: not a regular file");
}

TEST_P(HostTest, ADeviceIsNotRead) {
  if (::mknod(scratch.real("/root/zero").c_str(), S_IFCHR | 0600, makedev(1, 5)) != 0)
    GTEST_SKIP() << "needs root";
  EXPECT_EQ(message_of(host().read("/zero")), "/zero: not a regular file");
  EXPECT_EQ(message_of(host().open_device("/zero", 1, 11)), "/zero: not the device 1:11");
}

TEST_P(HostTest, GlobsAreSortedAndTailsHoldWholeLines) {
  for (const char* path : {"/root/b.d/x", "/root/a.d/x", "/root/c.d/y"})
    scratch.write(path, "first\nsecond\n");
  EXPECT_EQ(host().glob("/*.d/x"), (Strings{"/a.d/x", "/b.d/x"}));
  EXPECT_EQ(host().read_tail("/a.d/x", 10).value(), "second\n");
}

TEST_P(HostTest, AProcessIsItsPidAndItsStartTime) {
  const std::string stat = "7 (a) S (b) S 1 7 7 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 ";
  scratch.write("/root/proc/7/stat", stat + "500 0");
  scratch.write("/root/proc/7/status", "Tgid:\t7\nNSpid:\t7\t40\t1\n");
  scratch.write("/root/proc/7/cgroup", "5:devices:/system.slice\n4:memory:/docker/x\n0::/\n");
  const Process process = read_process(host(), 7).value();
  EXPECT_EQ(process.name, "a) S (b");
  EXPECT_EQ(process.inner_pid, 1);
  EXPECT_EQ(process.cgroup, "/docker/x");
  EXPECT_TRUE(still_runs(host(), process));
  scratch.write("/root/proc/7/stat", stat + "900 0");
  EXPECT_FALSE(still_runs(host(), process));
}

INSTANTIATE_TEST_SUITE_P(Resolvers, HostTest, testing::Values(Host::Resolver::openat2, Host::Resolver::walk));

}  // namespace
}  // namespace gpunode
