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

struct Question {
  GpuReader& reader;
  const Library& nvml;
  const Gpu& gpu;
  nvml::Device device;
  unsigned argument;
};

template <class Number>
Value whole(const std::optional<Number>& number) {
  return number ? Value(static_cast<uint64_t>(*number)) : Value();
}

// Returns the one of `numbers` that the field's argument selects.
template <class... Numbers>
Value pick(const Question& ask, Numbers... numbers) {
  return std::array{static_cast<uint64_t>(numbers)...}.at(ask.argument);
}

template <auto Function, class Number = unsigned>
Value number(const Question& ask) {
  return whole(ask.reader.get<Number>(ask.nvml.*Function, ask.device));
}

template <auto Function>
Value number_by_kind(const Question& ask) {
  return whole(ask.reader.get<unsigned>(ask.nvml.*Function, ask.device, ask.argument));
}

template <auto Function>
Value one_of_two(const Question& ask) {
  unsigned first = 0;
  const std::optional<unsigned> second = ask.reader.get<unsigned>(ask.nvml.*Function, ask.device, &first);
  return second ? pick(ask, first, *second) : Value();
}

struct Source {
  std::string_view name;
  Value (*read)(const Question&);
};

Value value_in(const nvml::FieldValue& field);
// The sources that only data centre GPUs have: memory repair, NVLink, the fabric and the position in a rack.
std::span<const Source> server_sources();

}  // namespace gpunode::sources
