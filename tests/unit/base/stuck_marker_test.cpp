#include "base/stuck_marker.h"

#include <gtest/gtest.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/format.h"
#include "support/scratch_root.h"

namespace gpunode {
namespace {

std::string state_directory_in(const ScratchRoot& root) {
  root.write("/run/other", "");
  root.write("/tmp/other", "");
  return root.real(::geteuid() == 0 ? "/run/gpunode" : fmt::format("/tmp/gpunode-{}", ::geteuid()));
}

TEST(StuckMarker, LastsAsLongAsItsWorkerAndCoversOneKey) {
  const ScratchRoot root;
  state_directory_in(root);
  const pid_t worker = ::fork();
  ASSERT_GE(worker, 0);
  if (worker == 0) ::_exit(::pause());
  EXPECT_FALSE(stuck_since(root.real(), "driver"));
  mark_stuck(root.real(), "driver", worker);
  EXPECT_TRUE(stuck_since(root.real(), "driver"));
  EXPECT_FALSE(stuck_since(root.real(), "users"));

  ::kill(worker, SIGKILL);
  siginfo_t ended{};
  ::waitid(P_PID, static_cast<id_t>(worker), &ended, WEXITED | WNOWAIT);
  EXPECT_FALSE(stuck_since(root.real(), "driver")) << "a zombie holds nothing";
  ::waitpid(worker, nullptr, 0);
  EXPECT_FALSE(stuck_since(root.real(), "driver"));
}

TEST(StuckMarker, CountsForNothingWhereOthersCanWrite) {
  const ScratchRoot root;
  const std::string directory = state_directory_in(root);
  mark_stuck(root.real(), "driver", ::getpid());
  ASSERT_TRUE(stuck_since(root.real(), "driver"));
  ASSERT_EQ(::chmod(directory.c_str(), 0777), 0);
  EXPECT_FALSE(stuck_since(root.real(), "driver"));
}

}  // namespace
}  // namespace gpunode
