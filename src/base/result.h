#pragma once

#include <cerrno>
#include <string>
#include <string_view>
#include <system_error>
#include <tl/expected.hpp>
#include <utility>

namespace gpunode {

struct Error {
  int code = EINVAL;  // an errno value
  std::string message;

  // The thing is not there, as opposed to there and unreadable.
  [[nodiscard]] bool is_absence() const { return code == ENOENT || code == ENOTDIR || code == ESRCH; }
  [[nodiscard]] bool is_denial() const { return code == EPERM || code == EACCES; }
};

template <class T>
using Result = tl::expected<T, Error>;
using Failure = tl::unexpected<Error>;

inline Failure fail(std::string message, int code = EINVAL) {
  return Failure(Error{code, std::move(message)});
}
inline Failure fail(Error error) { return Failure(std::move(error)); }

inline Failure fail_errno(std::string_view subject, int code = errno) {
  return fail(std::string(subject) + ": " + std::generic_category().message(code), code);
}

}  // namespace gpunode
