find_package(GTest REQUIRED)
if(GPUNODE_SYSROOT)
  add_library(old_glibc STATIC unit/support/old_glibc.cpp)
  target_link_libraries(GTest::gtest INTERFACE old_glibc)
endif()

# add_unit_test(NAME LIBRARY SOURCE...)
function(add_unit_test name library)
  add_executable(${name}_test ${ARGN})
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/tests/unit)
  target_link_libraries(${name}_test PRIVATE ${library} GTest::gmock GTest::gtest_main)
  # Optimising a test takes far longer than running it.
  target_compile_options(${name}_test PRIVATE -O0 -U_FORTIFY_SOURCE)
  compile_as_one_file(${name}_test)
  get_property(precompiled GLOBAL PROPERTY precompiled_test)
  if(precompiled)
    target_precompile_headers(${name}_test REUSE_FROM ${precompiled})
  elseif(GPUNODE_UNITY)
    target_precompile_headers(${name}_test PRIVATE <gmock/gmock.h> <gtest/gtest.h> <fmt/core.h> <tl/expected.hpp>)
    set_property(GLOBAL PROPERTY precompiled_test ${name}_test)
  endif()
  add_test(NAME ${name} COMMAND ${name}_test)
endfunction()

# tests/unit/DIRECTORY becomes DIRECTORY_test, linked with src/DIRECTORY.
file(GLOB directories CONFIGURE_DEPENDS LIST_DIRECTORIES true RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/unit unit/*)
foreach(directory IN LISTS directories)
  file(GLOB sources CONFIGURE_DEPENDS unit/${directory}/*.cpp)
  if(sources AND TARGET gpunode_${directory})
    add_unit_test(${directory} gpunode_${directory} ${sources})
  endif()
endforeach()

add_subdirectory(abi)
add_subdirectory(fuzz)

# The end-to-end tests compile this themselves. The target only shows it to clang-tidy.
add_library(e2e_workload OBJECT EXCLUDE_FROM_ALL e2e/harness/workload.cpp)
