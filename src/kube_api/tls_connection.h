#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "kube_api/access.h"

namespace gpunode {

// A verified connection to the API server. Its calls block, so only a worker may make them.
class TlsConnection {
 public:
  [[nodiscard]] static Result<TlsConnection> open(const ApiAccess& access);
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
