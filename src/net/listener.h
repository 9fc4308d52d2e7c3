#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/result.h"
#include "base/unique_fd.h"

namespace gpunode {

struct ListenAddress {
  std::string host;  // an IP address; "" for all
  uint16_t port = 9400;
  bool operator==(const ListenAddress&) const = default;

  // "HOST:PORT", "[IPv6]:PORT", ":PORT", "PORT" or "HOST". HOST is an IP address or localhost.
  [[nodiscard]] static Result<ListenAddress> parse(std::string_view text);
  [[nodiscard]] std::string text() const;
};

struct Listener {
  UniqueFd socket;
  ListenAddress address;  // with the port that the kernel chose for port 0
};

[[nodiscard]] Result<Listener> listen_on(const ListenAddress& address);

}  // namespace gpunode
