#pragma once

#include <span>

// What libnccl asks the simulated libcuda, which has the node's answers. sim/gpusim/fabric.py writes them.
#pragma GCC visibility push(default)
namespace sim {

// Copies the answer to "0 fabric QUESTION NUMBER"; false if there is none.
bool fabric_answer(const char* question, unsigned number, std::span<char> out);
// How often a communicator has been made on this adapter, in any process, with this time.
unsigned count_communicator(unsigned adapter);

}  // namespace sim
#pragma GCC visibility pop
