#pragma once

#include <functional>
#include <string>

#include "base/interruption.h"
#include "base/process.h"

namespace gpunode {

// Runs a runtime's client, out of reach of the terminal's signals. `words` start with its name. Standard
// error is merged into the output. `interruption` and `coax` are those of RunOptions.
[[nodiscard]] Result<CommandResult> call_client(const Strings& words, Clock::time_point deadline,
                                                const Interruption* interruption = nullptr,
                                                const std::function<bool()>& coax = nullptr);

// What a client said when it failed, on one line.
std::string client_error(const Result<CommandResult>& result);
inline bool succeeded(const Result<CommandResult>& result) { return result && result->exit_code == 0; }

}  // namespace gpunode
