#pragma once

#include <functional>
#include <string>

#include "base/process.h"

namespace gpunode {

// Holds SIGINT, SIGTERM and SIGHUP back for the rest of this process, so that it can clean up first. Make it
// while no other thread runs.
class Interruption {
 public:
  Interruption();
  [[nodiscard]] bool has_come() const;

 private:
  UniqueFd signals_;
};

// Runs a runtime's client, out of reach of the terminal's signals. `words` start with its name. Standard
// error is merged into the output. It fails with ETIMEDOUT, or with EINTR once `interruption`, if given, has
// come. The client is then killed, but not while `coax`, if given, returns true: that may get it to end by
// itself.
[[nodiscard]] Result<CommandResult> call_client(const Strings& words, Clock::time_point deadline,
                                                const Interruption* interruption = nullptr,
                                                const std::function<bool()>& coax = nullptr);

// What a client said when it failed, on one line.
std::string client_error(const Result<CommandResult>& result);
inline bool succeeded(const Result<CommandResult>& result) { return result && result->exit_code == 0; }

}  // namespace gpunode
