#pragma once

// The time that the driver takes. The table gives each duration as "0 NAME=MILLISECONDS".
namespace sim {

using Milliseconds = unsigned long long;

// How often a call that is blocked looks whether the node has changed.
constexpr Milliseconds kPollInterval = 50;

Milliseconds monotonic_now();
Milliseconds duration_of(const char* name);
// A signal does not cut it short.
void sleep_for(Milliseconds duration);

// What nvmlInit and cuInit share: GPUs without persistence mode are brought up, and the process becomes slow
// to end on SIGTERM.
void attach_to_gpus();

}  // namespace sim
