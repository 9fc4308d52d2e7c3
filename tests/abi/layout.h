#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string>
#include <tuple>
#include <type_traits>

// Spells out how a type travels through the C ABI, so that two declarations can be compared as text.
namespace gpunode::c_abi {

template <class T>
concept Complete = requires {
  sizeof(T);
};

template <class T>
struct IsStdArray : std::false_type {};
template <class T, size_t N>
struct IsStdArray<std::array<T, N>> : std::true_type {};

// Each pair of braces initialises one member, even an array.
template <class T>
constexpr size_t member_count() {
  // clang-format off
  if (requires { T{{}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}}; }) return 13;
  if (requires { T{{}, {}, {}, {}, {}, {}, {}, {}, {}}; }) return 9;
  if (requires { T{{}, {}, {}, {}, {}, {}, {}, {}}; }) return 8;
  if (requires { T{{}, {}, {}, {}, {}, {}, {}}; }) return 7;
  if (requires { T{{}, {}, {}, {}, {}, {}}; }) return 6;
  if (requires { T{{}, {}, {}, {}, {}}; }) return 5;
  if (requires { T{{}, {}, {}, {}}; }) return 4;
  if (requires { T{{}, {}, {}}; }) return 3;
  if (requires { T{{}, {}}; }) return 2;
  // clang-format on
  return 1;
}

// References to the members in order. It compiles only for a struct with 1 to 9 of them, or 13.
template <class T>
auto members(const T& value) {
  constexpr size_t kCount = member_count<T>();
  if constexpr (kCount == 1) {
    const auto& [a] = value;
    return std::tie(a);
  } else if constexpr (kCount == 2) {
    const auto& [a, b] = value;
    return std::tie(a, b);
  } else if constexpr (kCount == 3) {
    const auto& [a, b, c] = value;
    return std::tie(a, b, c);
  } else if constexpr (kCount == 4) {
    const auto& [a, b, c, d] = value;  // NOLINT(misc-misplaced-const)
    return std::tie(a, b, c, d);
  } else if constexpr (kCount == 5) {
    const auto& [a, b, c, d, e] = value;  // NOLINT(misc-misplaced-const)
    return std::tie(a, b, c, d, e);
  } else if constexpr (kCount == 6) {
    const auto& [a, b, c, d, e, f] = value;
    return std::tie(a, b, c, d, e, f);
  } else if constexpr (kCount == 7) {
    const auto& [a, b, c, d, e, f, g] = value;
    return std::tie(a, b, c, d, e, f, g);
  } else if constexpr (kCount == 8) {
    const auto& [a, b, c, d, e, f, g, h] = value;
    return std::tie(a, b, c, d, e, f, g, h);
  } else if constexpr (kCount == 9) {
    const auto& [a, b, c, d, e, f, g, h, i] = value;
    return std::tie(a, b, c, d, e, f, g, h, i);
  } else {
    const auto& [a, b, c, d, e, f, g, h, i, j, k, l, m] = value;
    return std::tie(a, b, c, d, e, f, g, h, i, j, k, l, m);
  }
}

template <class T>
std::string layout();

template <class T>
std::string struct_layout() {
  const T value{};
  const auto describe = [&]<class Member>(const Member& member) {
    const auto offset = std::bit_cast<uintptr_t>(&member) - std::bit_cast<uintptr_t>(&value);
    return "\n  at " + std::to_string(offset) + ": " + layout<Member>();
  };
  const auto describe_all = [&](const auto&... member) { return (describe(member) + ...); };
  return "struct of " + std::to_string(sizeof(T)) + " bytes {" + std::apply(describe_all, members(value)) +
         "}";
}

template <class Returned, class... Parameters>
std::string function_layout(std::type_identity<Returned(Parameters...)> /*type*/) {
  return ("returns " + layout<Returned>()) + (std::string() + ... + ("\ntakes " + layout<Parameters>()));
}

// Enums and unions read as the unsigned integers that stand for them in our declarations.
template <class T>
std::string layout() {
  if constexpr (std::is_function_v<T>) {
    return function_layout(std::type_identity<T>());
  } else if constexpr (std::is_pointer_v<T>) {
    return "pointer to " + layout<std::remove_cv_t<std::remove_pointer_t<T>>>();
  } else if constexpr (!Complete<T>) {
    return "opaque";
  } else if constexpr (IsStdArray<T>::value) {
    return std::to_string(std::tuple_size_v<T>) + " of " + layout<typename T::value_type>();
  } else if constexpr (std::is_array_v<T>) {
    return std::to_string(std::extent_v<T>) + " of " + layout<std::remove_extent_t<T>>();
  } else if constexpr (std::is_class_v<T>) {
    return struct_layout<T>();
  } else if constexpr (std::is_floating_point_v<T>) {
    return "float" + std::to_string(sizeof(T) * 8);
  } else {
    return (std::is_signed_v<T> ? "int" : "uint") + std::to_string(sizeof(T) * 8);
  }
}

}  // namespace gpunode::c_abi
