cmake_minimum_required(VERSION 3.25)
project(gpunode VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Names the root cause when NVIDIA GPUs do not work in containers")

option(GPUNODE_TESTS "Build the simulator and the tests" ON)
option(GPUNODE_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(GPUNODE_PRECOMPILE "Precompile the standard headers: faster from scratch, but of no use to ccache or clang-tidy" OFF)

include(cmake/Cache.cmake)
include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)
add_subdirectory(src)
include(cmake/Packaging.cmake)

if(GPUNODE_TESTS)
  enable_testing()
  add_subdirectory(sim)
  add_subdirectory(tests)
endif()
