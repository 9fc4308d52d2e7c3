#include "knowledge/job_log.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <tuple>

#include "knowledge/explain.h"

namespace gpunode {
namespace {

std::string timeout_of(int rank) {
  const std::string label = "[rank" + std::to_string(rank) + "]:";
  return label + " Traceback (most recent call last):\n" + label +
         "[E] Watchdog caught collective operation timeout\n";
}

std::pair<std::string, int> place_of(const LogOrigin& origin) {
  return {origin.host, origin.rank.value_or(-1)};
}

TEST(LogOrigin, IsReadFromEachLaunchersPrefix) {
  const std::vector<std::tuple<std::string, std::string, int>> cases = {
      {" 7: gpu1.example:81:90 [3] init.cc:1 NCCL WARN x", "gpu1.example", 7},
      {"1: [rank12]: RuntimeError: x", "", 12},
      {"gpu2: [rank9]: x", "gpu2", 9},
      {"[1,5]<stderr>:[gpu3:012345] x", "gpu3", 5},
      {"(Worker pid=81, ip=10.0.0.7) x", "10.0.0.7", -1},
      {"(VllmWorker rank=2 pid=81) ERROR [core.py:12345] x", "", 2},
      {"8: slurmstepd-gpu4: error: x", "gpu4", -1},
      {"srun: error: gpu5: tasks 16-17: Killed", "gpu5", 16},
      {"mpirun noticed that process rank 3 with PID 0 on node gpu6 exited on signal 9", "gpu6", 3},
      {"Mar 4 10:01:02 gpu7 kernel: x", "gpu7", -1},
      {"2026-03-04T10:01:02 [5] local_rank: 3 [train.py:12345] x", "", -1},
  };
  for (const auto& [line, host, rank] : cases)
    EXPECT_EQ(place_of(read_origin(line)), std::pair(host, rank)) << line;
}

TEST(LogOrigin, HasTheGpuAndTheTime) {
  const LogOrigin origin =
      explain_text("Mar  4 10:01:02 n1 kernel: NVRM: Xid (PCI:0000:3b:00): 79, a").causes.at(0).origin;
  EXPECT_EQ(origin.gpu, "0000:3b:00");
  EXPECT_EQ(origin.time, "Mar 4 10:01:02");
  EXPECT_EQ(read_origin("n1:8:9 [5] NCCL INFO x").gpu, "cuda:5");
}

TEST(JobLog, TheEarliestRankKeepsACauseThatLaterOnesRepeat) {
  const Explanation explanation = explain_text(
      "[rank5]: CUDA out of memory\n7: n2:8:9 [7] a.cc:1 NCCL WARN Cuda failure 'out of memory'\n");
  EXPECT_EQ(place_of(explanation.causes.at(0).origin), std::pair(std::string(), 5));
}

TEST(JobLog, ATasksHostComesFromMuchEarlierInTheLog) {
  const std::string log = "1: n2:8:9 [0] NCCL INFO comm 0x1 - Init COMPLETE\n" + std::string(400'000, '\n') +
                          "1: [rank11]: device-side assert triggered\n";
  EXPECT_EQ(place_of(explain_text(log).causes.at(0).origin), std::pair(std::string("n2"), 11));
}

TEST(JobLog, TorchrunsSummaryPlacesAMessageWithoutAPrefix) {
  const Explanation explanation = explain_text(
      "RuntimeError: CUDA error: uncorrectable ECC error encountered\n"
      "Failures:\n[1]:\n  host      : n3\n  rank      : 8 (local_rank: 0)\n"
      "Root Cause (first observed failure):\n[0]:\n  time      : 2026-03-04_10:01:02\n  host      : n3\n"
      "  rank      : 11 (local_rank: 3)\n  exitcode  : 1 (pid: 81)\n");
  EXPECT_EQ(place_of(explanation.causes.at(0).origin), std::pair(std::string("n3"), 11));
}

TEST(JobLog, ARankThatCrashedForAnUnknownReasonIsStillFirst) {
  const JobFailure job =
      explain_text(timeout_of(0) + "[rank2]: Traceback (most recent call last):\n[rank2]: KeyError\n" +
                   timeout_of(1) + timeout_of(3))
          .job;
  EXPECT_EQ(job.first.rank, 2);
  EXPECT_THAT(job.victims, testing::ElementsAre(0, 1, 3));
  EXPECT_THAT(silent_ranks(job), testing::IsEmpty());
}

TEST(JobLog, AFewLinesOfALargeJobBlameNoSilentRank) {
  EXPECT_THAT(silent_ranks(explain_text(timeout_of(3) + timeout_of(90)).job), testing::IsEmpty());
}

}  // namespace
}  // namespace gpunode
