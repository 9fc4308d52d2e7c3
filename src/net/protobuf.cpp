#include "net/protobuf.h"

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

namespace gpunode::protobuf {

Views repeated(std::string_view message, uint32_t field) {
  Views values;
  protozero::pbf_reader reader(message.data(), message.size());
  while (reader.next(field, protozero::pbf_wire_type::length_delimited)) {
    const protozero::data_view value = reader.get_view();
    values.emplace_back(value.data(), value.size());
  }
  return values;
}

std::string text(std::string_view message, uint32_t field) {
  const Views values = repeated(message, field);
  return values.empty() ? "" : std::string(values.back());
}

int32_t integer(std::string_view message, uint32_t field) {
  int32_t value = 0;
  protozero::pbf_reader reader(message.data(), message.size());
  while (reader.next(field, protozero::pbf_wire_type::varint)) value = reader.get_int32();
  return value;
}

std::string bytes_field(uint32_t field, std::string_view value) {
  std::string bytes;
  protozero::pbf_writer(bytes).add_bytes(field, value.data(), value.size());
  return bytes;
}

std::string integer_field(uint32_t field, int64_t value) {
  std::string bytes;
  protozero::pbf_writer(bytes).add_int64(field, value);
  return bytes;
}

}  // namespace gpunode::protobuf
