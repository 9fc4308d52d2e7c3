#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/tree.h"
#include "kube/api_access.h"
#include "net/http_parser.h"
#include "net/tls_connection.h"

namespace gpunode {

// Calls the API server over one connection. Its calls block, so only a worker may make them.
// An error's code is ENOENT for status 404, EEXIST for 409, EIO for a failure that a retry may cure, and
// EINVAL for any other refusal.
class ApiClient {
 public:
  explicit ApiClient(ApiAccess access) : access_(std::move(access)) {}

  [[nodiscard]] Result<Tree> get(std::string_view path) { return exchange("GET", path, "", {}); }
  [[nodiscard]] Result<Tree> create(std::string_view path, const Tree& object) {
    return exchange("POST", path, "application/json", object);
  }
  [[nodiscard]] Result<Tree> patch(std::string_view path, const Tree& changes) {
    return exchange("PATCH", path, "application/strategic-merge-patch+json", changes);
  }
  [[nodiscard]] Result<Tree> replace(std::string_view path, const Tree& object) {
    return exchange("PUT", path, "application/json", object);
  }
  [[nodiscard]] Result<Tree> remove(std::string_view path) { return exchange("DELETE", path, "", {}); }

  // `query` is "" or "name=value". It asks for a few items at a time, and returns the list's resourceVersion.
  [[nodiscard]] Result<std::string> list(std::string_view path, std::string_view query,
                                         const std::function<void(const Tree& item)>& take);
  // Returns when the server ends the watch. A resourceVersion that is too old is an error.
  [[nodiscard]] Result<void> watch(
      std::string_view path, std::string_view query,
      const std::function<void(const std::string& type, const Tree& object)>& take);

 private:
  Result<Tree> exchange(std::string_view method, std::string_view path, std::string_view type,
                        const Tree& body, const BodyConsumer& consume = nullptr);
  [[nodiscard]] std::string address() const;

  ApiAccess access_;
  std::optional<TlsConnection> connection_;
};

// "name=value" for a URL's query.
std::string query_parameter(std::string_view name, std::string_view value);
// Whether `name` is a valid object name, and so safe in a path: lower-case letters, digits, "-" and ".".
bool is_object_name(std::string_view name);

}  // namespace gpunode
