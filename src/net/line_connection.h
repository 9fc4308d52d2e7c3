#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/clock.h"
#include "base/result.h"
#include "base/text.h"
#include "base/unique_fd.h"

namespace gpunode {

// Lines over a TCP socket that does not block.
class LineConnection {
 public:
  explicit LineConnection(UniqueFd socket);
  // Tries each address of `host`. Looking up a name takes as long as the system's resolver allows.
  [[nodiscard]] static Result<LineConnection> open(const std::string& host, uint16_t port,
                                                   Clock::time_point deadline);

  [[nodiscard]] int fd() const { return socket_.get(); }
  [[nodiscard]] std::string own_address() const;

  // Reads once, and returns the lines that are now whole. Fails at the end of the stream, and with EMSGSIZE
  // once `longest` bytes have come without a line break.
  [[nodiscard]] Result<Strings> receive(size_t longest);
  // After a failure the connection is of no further use.
  [[nodiscard]] Result<void> send(std::string_view text, Clock::time_point deadline) const;

 private:
  UniqueFd socket_;
  std::string partial_;
};

// The name of the interface that has this IP address, or "".
std::string interface_with_address(std::string_view address);

}  // namespace gpunode
