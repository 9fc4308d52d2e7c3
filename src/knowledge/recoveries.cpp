#include "knowledge/recoveries.h"

#include <algorithm>
#include <optional>
#include <tuple>

#include "base/pattern.h"
#include "knowledge/clues.h"

namespace gpunode {
namespace {

// Bounds time and memory. In a text with more, nothing is withdrawn.
constexpr size_t kMostPortLines = 16384;
constexpr unsigned kReturnsOfAFlap = 3;

// By the kernel's own stamp, in its first five minutes.
bool is_of_a_boot(std::string_view line) {
  static const Pattern stamp(R"(\[ ?[12]?\d?\d\.\d+\] )");
  return stamp.find(line).has_value();
}

std::pair<std::string, std::string> port_of_origin(const LogOrigin& origin) {
  return {origin.host.empty() && origin.task ? std::to_string(*origin.task) : origin.host, origin.adapter};
}

}  // namespace

void PortRecoveries::read(const FoldedText& log, const std::vector<PhraseMatch>& messages, const Span& part,
                          size_t dropped) {
  static const PhraseFinder returns(
      Strings{"port active", "IBV_EVENT_PORT_ACTIVE", "Link up", "Link ACTIVE", "Cable plugged"});
  const auto is_new = [&](const Span& span) { return span.begin >= part.begin && span.begin < part.end; };
  // By their ends, since a gap can start in an earlier line. A return has no signature.
  std::map<size_t, std::optional<size_t>> events;
  for (const PhraseMatch& match : messages) {
    if (is_new(match.span) && all_signatures()[match.phrase].causes.front() == "rdma-port-down")
      events.emplace(match.span.end, match.phrase);
  }
  if (events.empty() && losses_.empty()) return;
  for (const PhraseMatch& match : returns.find(log)) {
    if (is_new(match.span)) events.emplace(match.span.end, std::nullopt);
  }
  for (const auto& [end, signature] : events) {
    if (++lines_read_ > kMostPortLines) return losses_.clear();
    const std::string_view line = line_around(log.text(), {end - 1, end});
    if (signature)
      add_loss(*signature, line, dropped + end);
    else
      add_return(line);
  }
}

void PortRecoveries::add_loss(size_t signature, std::string_view line, size_t position) {
  std::map<Port, Loss>& ports = losses_[signature];
  // Each boot logs these for a port that has no cable, or has not trained yet.
  if (all_signatures()[signature].strength == Strength::incidental && is_of_a_boot(line)) return;
  const LogOrigin origin = read_origin(line);
  Loss& loss = ports.try_emplace(port_of_origin(origin), Loss{.stands = false}).first->second;
  if (!loss.stands) loss = {origin, position, loss.returns};
}

void PortRecoveries::add_return(std::string_view line) {
  const Port port = port_of_origin(read_origin(line));
  if (port.second.empty()) return;
  for (auto& [signature, ports] : losses_) {
    const auto loss = ports.find(port);
    if (loss != ports.end() && std::exchange(loss->second.stands, false)) ++loss->second.returns;
  }
}

void PortRecoveries::revise(size_t signature, bool others_failed, Clue& clue) const {
  const bool once_is_enough = others_failed && clue.strength != Strength::incidental;
  const Loss* first = nullptr;
  for (const auto& [port, loss] : losses_.at(signature)) {
    if (!loss.stands && !once_is_enough && loss.returns < kReturnsOfAFlap) continue;
    if (first == nullptr ||
        std::tuple(!loss.stands, loss.position) < std::tuple(!first->stands, first->position))
      first = &loss;
  }
  if (first == nullptr) return clue.causes.clear();
  clue.origin = first->origin;
  clue.position = first->position;
  if (first->stands) return;
  // Like a lost peer, it explains the timeouts, and yields to any fault that a rank logged itself.
  clue.strength = std::max(clue.strength, Strength::victim);
  clue.causes = {"rdma-link-flapping"};
}

}  // namespace gpunode
