#pragma once

#include <set>
#include <tuple>

#include "network_check/run.h"

// What the pairs so far say of each endpoint. Pure.
namespace gpunode {

// All tests of an endpoint with one partner.
struct Meeting {
  size_t partner = 0;
  unsigned passed = 0, failed = 0;
  const Trial* failure = nullptr;  // the gravest
};

// A rail between two leaves, or within one.
using LeafRoute = std::tuple<unsigned, std::string_view, std::string_view>;
// The endpoints that can be paired: those of one rail and fabric, ordered by leaf and rank.
using Lane = std::vector<size_t>;

// It points into the run, which must stay as it is.
class Standings {
 public:
  explicit Standings(const NetworkRun& run);

  [[nodiscard]] const std::vector<Lane>& lanes() const { return lanes_; }
  [[nodiscard]] const std::vector<Meeting>& meetings(size_t end) const { return meetings_[end]; }
  [[nodiscard]] bool have_met(size_t one, size_t other) const;
  [[nodiscard]] LeafRoute route(size_t one, size_t other) const;

  // It has passed with someone.
  [[nodiscard]] bool is_cleared(size_t end) const { return cleared_[end]; }
  // It has failed with two cleared partners. If it is cleared too, its fault is intermittent.
  [[nodiscard]] bool is_blamed(size_t end) const { return blamed_[end]; }
  // They have failed together, yet both are cleared and neither is blamed.
  [[nodiscard]] bool is_disputed(size_t end, const Meeting& meeting) const;

 private:
  void record(const Trial& trial);
  [[nodiscard]] bool is_witness(size_t witness, size_t accused) const;
  [[nodiscard]] bool deserves_blame(size_t end) const;

  const NetworkRun* run_;
  std::vector<Lane> lanes_;
  std::vector<std::vector<Meeting>> meetings_;
  std::vector<bool> cleared_, blamed_;
  std::set<LeafRoute> working_routes_;
};

// Marks the last round's slow pairs. `least_share` is the share of the line rate that a pair must reach.
void judge_last_round(NetworkRun& run, double least_share);

}  // namespace gpunode
