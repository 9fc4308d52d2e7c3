// Without exceptions, tl::expected 1.0 copies where it should move, and value() of an error is undefined.
// This gives a file that is compiled so the same code as the other files have, less the handlers.
#pragma once
#pragma GCC system_header

#include <cassert>
#include <exception>
#include <functional>
#include <type_traits>
#include <utility>

#ifdef __EXCEPTIONS
#include_next <tl/expected.hpp>
#else
#define TL_EXPECTED_EXCEPTIONS_ENABLED
#define try if (true)
#define catch(...) else
#define throw std::terminate();
#include_next <tl/expected.hpp>
#undef throw
#undef catch
#undef try
#endif
