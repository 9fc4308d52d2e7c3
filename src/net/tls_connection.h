#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/result.h"

namespace gpunode {

// A TLS server, how to verify it, and the client's certificate.
struct TlsPeer {
  std::string host, port;
  std::string server_name;  // the name or IP address that its certificate must have
  std::string authority;    // the CA, in PEM like the next two
  std::string certificate, key;
};

// A verified connection. Its calls block, so only a worker may make them.
class TlsConnection {
 public:
  [[nodiscard]] static Result<TlsConnection> open(const TlsPeer& peer);
  TlsConnection(const TlsConnection&) = delete;
  TlsConnection(TlsConnection&& other) noexcept;
  TlsConnection& operator=(const TlsConnection&) = delete;
  TlsConnection& operator=(TlsConnection&& other) noexcept;
  ~TlsConnection();

  [[nodiscard]] Result<void> send(std::string_view bytes);
  // "" once the server has closed the connection.
  [[nodiscard]] Result<std::string> receive();

 private:
  struct State;
  TlsConnection();

  std::unique_ptr<State> state_;
};

}  // namespace gpunode
