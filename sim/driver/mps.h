#pragma once

namespace sim {

// Like cuInit: if an MPS control daemon listens, connects to it and waits until it sends data or hangs up.
void wait_for_mps_daemon();

}  // namespace sim
