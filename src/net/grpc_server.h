#pragma once

#include <poll.h>

#include <cstdint>
#include <functional>
#include <list>
#include <string>
#include <string_view>
#include <vector>

#include "base/unique_fd.h"

namespace gpunode {

enum class GrpcStatus : uint8_t { ok = 0, invalid_argument = 3, unimplemented = 12 };

struct GrpcReply {
  GrpcStatus status = GrpcStatus::ok;
  std::string message;      // encoded protobuf, or the error's text
  bool stays_open = false;  // the call is a stream, and publish() sends its further messages
  uint64_t ticket = 0;      // if not 0, the message comes later, from finish()
};
using GrpcHandler = std::function<GrpcReply(std::string_view method, std::string_view request)>;

class GrpcConnection;

// Serves unary calls and streams of replies in the calling thread. It never blocks.
class GrpcServer {
 public:
  GrpcServer(UniqueFd listener, GrpcHandler handler);
  GrpcServer(const GrpcServer&) = delete;
  GrpcServer(GrpcServer&&) = delete;
  GrpcServer& operator=(const GrpcServer&) = delete;
  GrpcServer& operator=(GrpcServer&&) = delete;
  ~GrpcServer();

  void add_waits(std::vector<pollfd>& waits) const;
  // Accepts, reads and writes as far as it can without blocking.
  void advance();
  // Sends to every open stream. A slow reader gets only the latest message.
  void publish(std::string_view message);
  // Answers the call whose reply had that ticket, if its client still waits.
  void finish(uint64_t ticket, std::string_view message);
  [[nodiscard]] bool has_open_stream() const;

 private:
  UniqueFd listener_;
  GrpcHandler handler_;
  std::list<GrpcConnection> connections_;
};

}  // namespace gpunode
