#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fields.h"
#include "base/result.h"
#include "base/text.h"
#include "base/tree.h"
#include "checks/load/timeline.h"
#include "checks/records/card_record.h"
#include "knowledge/fix_step.h"

// Active tests of a node's GPUs: what to run, what came of it, and the function between them.
// docs/check.md describes the tests, the figures and the JSON.
namespace gpunode {

class Interruption;

enum class CheckLevel : uint8_t { quick, standard, long_run };
enum class IfBusy : uint8_t { skip, fail, wait, share };
// When identities and error counters are read. Each time starts the driver once more.
enum class Records : uint8_t { none, before, before_and_after };
enum class CheckStatus : uint8_t { passed, failed, skipped, unknown };
constexpr auto names_of(CheckStatus /*status*/) {
  return std::to_array<std::string_view>({"passed", "failed", "skipped", "unknown"});
}

// "cuda", "memory", "bandwidth", "compute" and "nccl".
Strings check_test_names();
// The figures for which higher is better, and which thresholds and baselines therefore judge.
Strings judged_figure_names();

std::string_view name_of(CheckLevel level);  // "quick", "standard" or "long"
std::optional<CheckLevel> check_level_named(std::string_view name);
std::optional<IfBusy> if_busy_named(std::string_view name);

struct CheckedGpu {
  unsigned index = 0;  // NVML's
  std::string uuid;    // of the MIG instance, if that was tested
  std::string address, model;
};

struct Figure {
  std::string name;  // "memory_bandwidth"
  double value = 0;
  std::string unit;  // "GB/s"
  GPUNODE_FIELDS(name, value, unit)
};

// It runs after the other tests, if the request has a duration.
constexpr std::string_view kBurnInTest = "burn-in";

// It runs only when it is named, and alone: see checks/container/container_check.h.
constexpr std::string_view kContainerTest = "container";

// The links of the chain from a request for GPUs to CUDA, in the order in which they are needed.
enum class ProbedLink : uint8_t { runtime, request, injection, devices, libraries, cuda };
constexpr auto names_of(ProbedLink /*link*/) {
  return std::to_array<std::string_view>({"runtime", "request", "injection", "devices", "libraries", "cuda"});
}

struct ChainCause {
  std::string id, summary;
  bool is_confirmed = false;  // doctor finds it on this node too
  std::vector<FixStep> fix;
};

struct ChainOutcome {
  std::string request;  // "docker run --gpus=all"
  std::optional<ProbedLink> broken_link;
  std::string error;               // the client's own words
  std::vector<ChainCause> causes;  // the likeliest first
};

struct CheckResult {
  std::string test;  // one of check_test_names(), kBurnInTest, kContainerTest, or "busy" for the guard's
                     // verdict on a GPU
  std::string part;  // of "bandwidth": "device", "host" or "peer"; of kContainerTest: the route
  // One GPU; for "peer" the source and the destination; for "nccl" all that took part.
  std::vector<CheckedGpu> gpus;
  CheckStatus status = CheckStatus::unknown;
  std::string reason;  // empty only for a plain pass
  std::vector<Figure> figures;
  // Speeds are comparable between results of one kind: "NVIDIA L4, PCIe 4.0 x16". Empty without figures.
  std::string kind;
  // The operator's limit that it fell below, if any: the name of a minimum's figure, or "baseline".
  std::string missed_floor;
  bool driver_was_silent = false;  // no test ran: it failed for that alone
  ChainOutcome chain;              // only for kContainerTest
  Timeline timeline;               // only for "compute" and kBurnInTest
};

struct CheckReport {
  // failed if any result is; else unknown if any is; else passed if any is; else skipped.
  CheckStatus status = CheckStatus::unknown;
  std::string reason;  // one line, fit for a drain reason
  // A GPU was in use, so nothing was tested. With IfBusy::fail the status is then failed, though no GPU is.
  bool busy = false;
  std::string node, driver_version;
  CheckLevel level = CheckLevel::quick;
  int64_t started = 0;  // seconds since 1970
  double seconds = 0;
  std::vector<CheckedGpu> gpus;  // those that were chosen
  std::vector<CheckResult> results;
  bool shared = false;                    // a GPU was tested while in use, so no speed was judged
  std::optional<double> burn_in_seconds;  // as asked for
  std::vector<CardRecord> records;
  Records records_read = Records::none;
  std::string log_gap;  // why the records may lack Xids
  Strings notes;        // what fails nothing, and should not go unseen
};

// Figures of an earlier run, by figure name and then by the kind of result.
struct CheckBaseline {
  CheckLevel level = CheckLevel::quick;
  std::map<std::string, std::map<std::string, double>> figures;
};

struct CheckProgress {
  std::string activity;  // "memory", or "waiting: GPU 0 is used by job 812"
  size_t done = 0, total = 0;
  bool is_burn_in = false;  // then `done` is a percentage
};

struct CheckRequest {
  std::string root = "/", driver_root;
  // Empty: all of them, and one that does not apply to this node is skipped.
  Strings tests;
  CheckLevel level = CheckLevel::quick;
  // NVML indexes, UUIDs (GPU- or MIG-), PCI addresses, or device files such as /dev/nvidia3.
  // Empty: every GPU that this process may use.
  Strings gpus;
  // CUDA_VISIBLE_DEVICES, which narrows an empty `gpus`. The request never reads the environment itself.
  std::optional<std::string> visible_devices;
  IfBusy if_busy = IfBusy::skip;
  // Its allocation does not make a GPU busy; its processes on the GPU do. The job whose cgroup gpunode runs
  // in always counts as well.
  std::string own_slurm_job;
  std::map<std::string, double> minimums;  // by the name of a judged figure
  std::optional<CheckBaseline> baseline;
  double baseline_tolerance = 0.1;  // how far below the baseline a figure may be
  std::string nccl_library;         // under the root; searched for if empty
  Strings nccl_settings;            // "NCCL_ALGO=Ring"
  // The sweep's first and last size, in place of the level's. Multiples of 1 KiB.
  std::optional<std::pair<uint64_t, uint64_t>> nccl_sizes;
  std::optional<std::chrono::duration<double>> burn_in;
  Records records = Records::none;  // a burn-in always has both
  // Once it has come, the run ends with what it has.
  const Interruption* interruption = nullptr;
  // For the whole run, waiting included. By default 55 s, 5 min or 30 min, by level, and the burn-in's time,
  // after waiting up to an hour.
  std::optional<std::chrono::duration<double>> timeout;
  // Called from any thread, one call at a time.
  std::function<void(const CheckProgress&)> on_progress;
};

// What can be told without a look at the node. An error is the caller's.
[[nodiscard]] Result<void> validate_request(const CheckRequest& request);

// Returns by the timeout, plus a second for late workers to die. An error is the caller's: an unknown test
// or figure, or a GPU that the node does not have.
[[nodiscard]] Result<CheckReport> run_checks(const CheckRequest& request);

// The document gpunode.check/1.
Tree check_to_json(const CheckReport& report);
// 0 for passed and skipped, 1 for failed, 3 for unknown.
int exit_code_of(CheckStatus status);

}  // namespace gpunode
