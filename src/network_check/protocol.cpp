#include "network_check/protocol.h"

#include <algorithm>
#include <set>

#include "base/codec.h"
#include "base/documents.h"

namespace gpunode {
namespace {

constexpr size_t kLongestReason = 400;
constexpr size_t kIdDigits = 256;
constexpr double kHighestSpeed = 1e6;

// Its time does not tell how much of a guess was right.
bool is_same_token(std::string_view given, std::string_view token) {
  size_t difference = given.size() ^ token.size();
  for (size_t at = 0; at < given.size() && !token.empty(); ++at)
    difference |= static_cast<unsigned char>(given[at] ^ token[at % token.size()]);
  return difference == 0;
}

bool is_speed(double value) { return value >= 0 && value <= kHighestSpeed; }

bool is_in_bounds(const RankOffer& offer) {
  std::set<unsigned> rails;
  return offer.leaf.size() <= kLongestName && offer.set_aside.size() <= kLongestReason &&
         offer.kind.size() <= kLongestReason &&
         (!std::ranges::all_of(offer.endpoints, &EndpointOffer::is_unused) || !offer.set_aside.empty()) &&
         std::ranges::all_of(offer.endpoints, [&](const EndpointOffer& end) {
           return end.rail < kMaxRails && rails.insert(end.rail).second && is_speed(end.rate) &&
                  end.adapter.size() <= kLongestName && end.set_aside.size() <= kLongestReason;
         });
}

bool is_in_bounds(const EndTask& task) {
  return task.rail < kMaxRails && task.ranks >= 2 && task.ranks <= kMaxRanks * kMaxRails &&
         task.rank < task.ranks &&
         (task.id.empty() || (task.id.size() == kIdDigits &&
                              task.id.find_first_not_of("0123456789abcdef") == std::string::npos));
}

bool is_in_bounds(const EndReport& report) {
  return is_speed(report.speed) && (report.result != TrialResult::passed || report.speed > 0) &&
         report.transport.size() <= kLongestName && report.detail.size() <= kLongestReason &&
         (report.result != TrialResult::unable || !report.detail.empty()) &&
         report.counters.size() <= kMostCounters &&
         std::ranges::all_of(report.counters, [](const auto& one) { return is_node_name(one.first); });
}

bool has_its_parts(const RankMessage& message) {
  switch (message.kind) {
    case RankMessageKind::hello:
      return is_node_name(message.node) && message.rank < message.size;
    case RankMessageKind::offer:
      return message.offer.has_value();
    case RankMessageKind::start:
      return message.task && message.task->id.empty() == (message.task->rank == 0);
    case RankMessageKind::id:
      return message.task && !message.task->id.empty();
    case RankMessageKind::report:
      return message.task && message.report;
    case RankMessageKind::cancel:
      return message.task.has_value();
    default:
      return message.kind != RankMessageKind::unknown;
  }
}

}  // namespace

std::string write_rank_message(RankMessage message, std::string_view token) {
  message.token = token;
  return to_json(encode(message, Defaults::left_out), JsonStyle::one_line) + "\n";
}

Result<RankMessage> read_rank_message(std::string_view line, std::string_view token) {
  if (line.size() > kLongestRankMessage) return fail("the message is too long");
  const Result<Tree> tree = parse_json(line);
  if (!tree) return fail("the message is not JSON");
  if (!is_same_token((*tree)["token"].text(), token)) return fail("the message lacks this run's token");
  RankMessage message;
  if (const Result<void> decoded = decode(*tree, message); !decoded)
    return fail(fit_for_message(decoded.error().message));
  const bool fits = message.version.size() <= kLongestName && message.reason.size() <= kLongestReason &&
                    (!message.offer || is_in_bounds(*message.offer)) &&
                    (!message.task || is_in_bounds(*message.task)) &&
                    (!message.report || is_in_bounds(*message.report));
  if (!fits || !has_its_parts(message)) return fail("a value of the message is missing or out of bounds");
  return message;
}

std::string fit_for_message(std::string_view text) { return shorten(printable(text), kLongestReason - 4); }

bool is_node_name(std::string_view name) {
  return !name.empty() && name.size() <= kLongestName && name.front() != '-' &&
         lower(name).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-_") == std::string::npos;
}

}  // namespace gpunode
