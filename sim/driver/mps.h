#pragma once

namespace sim {

// As cuInit does: if an MPS control daemon listens, connects to it and waits until it speaks or hangs up.
void wait_for_mps_daemon();

}  // namespace sim
