#include "network_check/protocol.h"
#include "targets.h"

namespace gpunode {
namespace {

constexpr std::string_view kRunToken = "secret";

// An accepted message has the token and the parts of its kind, and reads the same after it is written again.
Outcome rank_message(std::string_view input) {
  const Result<RankMessage> message = read_rank_message(input, kRunToken);
  if (!message) return message.error().message.empty() ? Outcome::broke_its_promise : Outcome::refused;
  const std::string written = write_rank_message(*message, kRunToken);
  const Result<RankMessage> again = read_rank_message(written, kRunToken);
  const bool kept =
      message->token == kRunToken && !read_rank_message(input, "secre") && again &&
      write_rank_message(*again, kRunToken) == written && written.find('\n') == written.size() - 1 &&
      (message->kind != RankMessageKind::hello || message->rank < message->size) &&
      (message->kind != RankMessageKind::start || message->task) &&
      (!message->task || (message->task->rank < message->task->ranks && message->task->id.size() <= 256));
  return kept ? Outcome::accepted : Outcome::broke_its_promise;
}

}  // namespace

std::vector<FuzzTarget> network_fuzz_targets() {
  using enum RankMessageKind;
  const EndTask task{.round = 2, .rail = 3, .rank = 1, .id = std::string(256, 'a')};
  Strings seeds;
  for (const RankMessage& message : std::vector<RankMessage>{
           {.kind = hello, .version = "1.0", .node = "n1", .rank = 1, .size = 4},
           {.kind = offer,
           .offer = NodeOffer{"leaf", "", {{1, 1, "mlx5_1:1", FabricKind::roce, 400, "busy"}}}},
           {.kind = start, .task = task},
           {.kind = report,
           .task = task,
           .report = EndReport{TrialResult::wrong, 4.5, "IB", "a", {{"symbol_error", 2}}}},
           {.kind = refused, .reason = "late"}})
    seeds.push_back(write_rank_message(message, kRunToken));
  return {{.name = "rank_message", .run = rank_message, .seeds = seeds, .runs = 1000},
          {.name = "rank_message_values",
           .run = rank_message,
           .seeds = seeds,
           .mutate_values = true,
           .runs = 1000}};
}

}  // namespace gpunode
