#pragma once

#include "base/clock.h"
#include "base/result.h"
#include "network_check/run.h"

// What passes between the ranks and the coordinator: lines of JSON. No message names a program, a library, a
// file or a setting, so a peer can only have a rank run the test.
namespace gpunode {

constexpr size_t kLongestHello = 1024;  // all that is read from a stranger
constexpr size_t kLongestRankMessage = size_t{64} * 1024;
constexpr size_t kLongestToken = 256;
constexpr size_t kLongestName = 253;
constexpr size_t kMostCounters = 32;

enum class RankMessageKind : uint8_t {
  unknown,  // it names no kind
  hello,    // to the coordinator: version, rank, size and node. Its form never changes
  offer,    // to the coordinator
  start,    // to a rank: task. The task's rank 0 gets no id, and makes one
  id,       // to the coordinator: task, with NCCL's id
  report,   // to the coordinator: task and report
  cancel,   // to a rank: task
  ping,     // from a rank each second, and back
  done,     // to a rank
  refused,  // to a rank: reason
};
constexpr auto names_of(RankMessageKind /*tag*/) {
  return std::to_array<std::string_view>(
      {"unknown", "hello", "offer", "start", "id", "report", "cancel", "ping", "done", "refused"});
}

// One endpoint's part in a trial.
struct EndTask {
  unsigned round = 0, rail = 0;
  unsigned rank = 0, ranks = 2;  // in the communicator
  bool is_group = false;         // NCCL chooses the adapters and the algorithm
  std::string id;                // in hexadecimal
  GPUNODE_FIELDS(round, rail, rank, ranks, is_group, id)
};

struct RankMessage {
  RankMessageKind kind = RankMessageKind::unknown;
  std::string token, version, node, reason;
  unsigned rank = 0, size = 0;
  std::optional<NodeOffer> offer;
  std::optional<EndTask> task;
  std::optional<EndReport> report;
  GPUNODE_FIELDS(kind, token, version, node, reason, rank, size, offer, task, report)
};

// With its line break.
std::string write_rank_message(RankMessage message, std::string_view token);
// Refuses another token, and any value out of bounds. An accepted message has the parts that its kind needs.
[[nodiscard]] Result<RankMessage> read_rank_message(std::string_view line, std::string_view token);

// Cuts a reason to what a message may hold.
std::string fit_for_message(std::string_view text);
// Letters, digits, dots, hyphens and underscores, so that it can stand in a host list.
bool is_node_name(std::string_view name);

// All of a run's limits of time follow from how long a collective may take.
struct Patience {
  Seconds collective{30};

  [[nodiscard]] Patience for_task(bool is_group) const { return {is_group ? 3 * collective : collective}; }
  [[nodiscard]] Seconds start() const { return 4 * collective; }  // a call that loads or connects
  [[nodiscard]] Seconds task() const { return 10 * collective; }
  [[nodiscard]] Seconds silence() const { return Seconds(2) + 2 * collective; }  // of a rank, or to it
};

}  // namespace gpunode
