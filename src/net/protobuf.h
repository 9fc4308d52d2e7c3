#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/text.h"

// The parts of protobuf that the kubelet's messages need. Readers throw protozero::exception on bad bytes.
namespace gpunode::protobuf {

// Every occurrence of a string or message field.
Views repeated(std::string_view message, uint32_t field);
std::string text(std::string_view message, uint32_t field);
int32_t integer(std::string_view message, uint32_t field);

// One encoded field. A message is its fields, one after the other.
std::string bytes_field(uint32_t field, std::string_view value);
std::string integer_field(uint32_t field, int64_t value);

}  // namespace gpunode::protobuf
