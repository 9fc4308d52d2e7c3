#pragma once

#include <functional>
#include <string>

#include "daemon/lifecycle.h"
#include "net/http_server.h"
#include "net/listener.h"

namespace gpunode {

// Answers HTTP with the handler. It stops the Lifecycle and returns on SIGTERM or SIGINT.
using ServeUntilStopped = std::function<void(const HttpHandler&)>;

// Opens the port and takes over the signals; call it before any thread starts. `body` then starts the
// daemon's threads and has to call its second argument. `root` is "" for a daemon that opens no device.
[[nodiscard]] Result<void> run_daemon(const std::string& root, const ListenAddress& address,
                                      const std::function<void(Lifecycle&, const ServeUntilStopped&)>& body);

}  // namespace gpunode
