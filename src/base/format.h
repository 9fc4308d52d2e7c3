#pragma once

// fmt's small header. The rest of the library is compiled once, in format.cpp.
#include <fmt/core.h>  // IWYU pragma: export
