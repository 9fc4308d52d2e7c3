#pragma once

// The time that the driver takes. The table gives each duration as "0 NAME=MILLISECONDS".
namespace sim {

using Milliseconds = unsigned long long;

// How often a blocked call checks whether the node has changed.
constexpr Milliseconds kPollInterval = 50;

Milliseconds monotonic_now();
Milliseconds duration_of(const char* name);
// A signal does not cut it short.
void sleep_for(Milliseconds duration);

// Shared by nvmlInit and cuInit: waits for GPUs without persistence mode to start, and makes the process slow
// to exit on SIGTERM.
void attach_to_gpus();

}  // namespace sim
