#pragma once

#include <array>
#include <span>
#include <string>
#include <variant>

#include "driver/gpu_reader.h"

// Shared helpers of the functions that read the sources named in data/dcgm_fields.tsv.
namespace gpunode::sources {

using nvml::kSuccess;
using nvml::Library;
using nvml::Wide;

// A string is exported as it is, with no conversion.
using Value = std::variant<std::monostate, uint64_t, double, std::string>;

struct SourceQuery {
  GpuReader& reader;
  const Library& nvml;
  const Gpu& gpu;
  nvml::Device device;
  unsigned argument;
};

template <class Number>
Value integer_value(const std::optional<Number>& number) {
  return number ? Value(static_cast<uint64_t>(*number)) : Value();
}

// Returns the one of `numbers` that the field's argument selects.
template <class... Numbers>
Value pick(const SourceQuery& from, Numbers... numbers) {
  return std::array{static_cast<uint64_t>(numbers)...}.at(from.argument);
}

template <auto Function, class Number = unsigned>
Value number(const SourceQuery& from) {
  return integer_value(from.reader.get<Number>(from.nvml.*Function, from.device));
}

template <auto Function>
Value number_by_kind(const SourceQuery& from) {
  return integer_value(from.reader.get<unsigned>(from.nvml.*Function, from.device, from.argument));
}

template <auto Function>
Value one_of_two(const SourceQuery& from) {
  unsigned first = 0;
  const std::optional<unsigned> second = from.reader.get<unsigned>(from.nvml.*Function, from.device, &first);
  return second ? pick(from, first, *second) : Value();
}

struct Source {
  std::string_view name;
  Value (*read)(const SourceQuery&);
};

Value value_in(const nvml::FieldValue& field);
// The sources that only data centre GPUs have: memory repair, NVLink, the fabric and the position in a rack.
std::span<const Source> server_sources();

}  // namespace gpunode::sources
