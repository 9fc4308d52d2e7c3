#pragma once

#include <string>
#include <string_view>

#include "base/result.h"

// On a gRPC stream, each message follows a compression flag and its length.
namespace gpunode {

constexpr size_t kMaxGrpcMessageSize = size_t{16} << 20U;
constexpr size_t kGrpcPrefixSize = 5;

std::string frame_message(std::string_view message);
// The message in `bytes`, which must hold exactly one.
[[nodiscard]] Result<std::string> unframe_message(std::string_view bytes);

}  // namespace gpunode
