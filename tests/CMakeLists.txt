find_package(GTest REQUIRED)

# tests/unit/FOLDER becomes FOLDER_test, linked with src/FOLDER.
file(GLOB folders CONFIGURE_DEPENDS LIST_DIRECTORIES true RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/unit unit/*)
foreach(folder IN LISTS folders)
  file(GLOB sources CONFIGURE_DEPENDS unit/${folder}/*.cpp)
  if(sources AND TARGET gpunode_${folder})
    add_executable(${folder}_test ${sources})
    target_include_directories(${folder}_test PRIVATE unit)
    target_link_libraries(${folder}_test PRIVATE gpunode_${folder} GTest::gmock GTest::gtest_main)
    # Optimising a test takes far longer than running it.
    target_compile_options(${folder}_test PRIVATE -O0 -U_FORTIFY_SOURCE)
    precompile(${folder}_test tests <gmock/gmock.h> <gtest/gtest.h>)
    add_test(NAME ${folder} COMMAND ${folder}_test)
  endif()
endforeach()

add_subdirectory(abi)
add_subdirectory(fuzz)

# The end-to-end tests compile this themselves. The target only shows it to clang-tidy.
add_library(e2e_workload OBJECT EXCLUDE_FROM_ALL e2e/harness/workload.cpp)
