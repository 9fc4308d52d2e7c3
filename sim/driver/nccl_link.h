#pragma once

#include <array>
#include <span>

// A rank's way onto the simulated network, and the faults on it.
namespace sim {

using LinkName = std::array<char, 64>;

// The ranks of a communicator exchange these.
struct LinkEnd {
  LinkName node{}, leaf{};
  LinkName adapter{};  // empty over TCP
  double speed = 0;    // millions of bytes a second
  unsigned use = 0;    // which of the adapter's communicators this is, from 1
  bool is_efa = false;
};

struct LinkFaults {
  double share = 1;  // of the speed
  bool is_dead = false, corrupts = false, hangs = false, hangs_in_init = false, falls_back = false;
};

// Chooses the adapter as NCCL would, by NCCL_IB_HCA and NCCL_IB_DISABLE. The `turn`th of them, if several
// fit.
LinkEnd choose_link(unsigned turn);
// The faults of this node's description that apply in a communicator of these ranks.
LinkFaults faults_between(const LinkEnd& own, std::span<const LinkEnd> ranks);

// Writes a line in NCCL's form to NCCL_DEBUG_FILE, if NCCL_DEBUG is INFO.
void log_nccl(const char* level, const char* text);

}  // namespace sim
