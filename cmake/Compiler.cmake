set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_SKIP_RPATH ON)

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()
find_program(MOLD mold)
if(MOLD AND CMAKE_BUILD_TYPE STREQUAL Debug)
  add_link_options(-fuse-ld=mold)
endif()

# Designated initialisers leave fields at their defaults on purpose.
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Werror -Wno-missing-field-initializers
                    -ffile-prefix-map=${PROJECT_SOURCE_DIR}/=)
# When it optimises, GCC 12 reports these for correct uses of std::optional and std::string.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND NOT CMAKE_BUILD_TYPE STREQUAL Debug)
  add_compile_options(-Wno-maybe-uninitialized -Wno-array-bounds -Wno-restrict -Wno-stringop-overflow
                      -Wno-stringop-overread)
endif()
# In a directory compiled as one file, GCC takes every source for a header, where a private type would be a mistake.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND GPUNODE_UNITY)
  add_compile_options(-Wno-subobject-linkage)
endif()

# What the product and its unit tests are built with. The simulated driver does without.
add_library(gpunode_options INTERFACE)
target_include_directories(gpunode_options INTERFACE ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(gpunode_options INTERFACE _GLIBCXX_ASSERTIONS $<$<CONFIG:Release>:_FORTIFY_SOURCE=2>)
target_compile_options(gpunode_options INTERFACE -fstack-protector-strong -ffunction-sections -fdata-sections)
# Nothing uses dynamic_cast or typeid, and each lambda in a std::function would carry its name.
target_compile_options(gpunode_options INTERFACE $<$<CONFIG:Release>:-fno-rtti>)
# Nothing replaces the functions of an executable, so the compiler may inline them.
target_compile_options(gpunode_options INTERFACE $<$<CONFIG:Release>:-fPIE>)
target_link_options(gpunode_options INTERFACE LINKER:--gc-sections,-z,relro,-z,now)
# Templates give many functions with the same code, and gold keeps one of each. Nothing compares their addresses.
# Unless it is told otherwise, gold also exports the static variables of templates and makes constants executable.
if(CMAKE_BUILD_TYPE STREQUAL Release)
  include(CheckLinkerFlag)
  set(fold_code -fuse-ld=gold LINKER:--icf=all,--icf-iterations=5,--no-gnu-unique,--rosegment)
  check_linker_flag(CXX "${fold_code}" CAN_FOLD_CODE)
  if(CAN_FOLD_CODE)
    target_link_options(gpunode_options INTERFACE ${fold_code})
  endif()
endif()
if(GPUNODE_SANITIZE)
  target_compile_options(gpunode_options INTERFACE -fsanitize=${GPUNODE_SANITIZE} -fno-sanitize-recover=all)
  target_link_options(gpunode_options INTERFACE -fsanitize=${GPUNODE_SANITIZE})
else()
  target_link_options(gpunode_options INTERFACE -static-libstdc++ -static-libgcc)
endif()

# Has ThreadSanitizer write its reports to races/ in the build directory, where scripts/test looks for them.
# The options are compiled in, since a worker has no environment and nobody sees its standard error.
# By default it would sleep for a second at each exit, and gpunode would take the worker for stuck.
function(log_races_to_files target)
  file(CONFIGURE OUTPUT tsan_options.cpp CONTENT [[
extern "C" const char* __tsan_default_options() {
  return "log_path='@PROJECT_BINARY_DIR@/races/report' atexit_sleep_ms=0 second_deadlock_stack=1";
}
]] @ONLY)
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/tsan_options.cpp)
endfunction()

# The dev preset compiles file by file, so that an edit rebuilds little.
function(compile_as_one_file target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${GPUNODE_UNITY} UNITY_BUILD_BATCH_SIZE 0)
endfunction()

# On x86-64, -Os alone copies memory with `rep movsb`, which is slow for short strings.
set(OPTIMISE_FOR_SIZE -Os)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64 AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  list(APPEND OPTIMISE_FOR_SIZE -mstringop-strategy=libcall)
endif()

# The code that cleans up after an exception is large. Only a bug or a lack of memory throws through
# most sources, and the process then ends, so they do without it. They keep their unwind tables: the exception still
# reaches its handler, whichever copy of a template the linker keeps. A source that throws or catches is left as it is.
function(leave_out_exception_cleanup target)
  if(NOT CMAKE_BUILD_TYPE STREQUAL Release)
    return()
  endif()
  target_compile_options(${target} PRIVATE -fno-exceptions -fasynchronous-unwind-tables)
  target_include_directories(${target} BEFORE PRIVATE ${PROJECT_SOURCE_DIR}/cmake/without_exceptions)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    file(STRINGS ${source} uses REGEX "^ *try {|^[^/\"]* throw [a-z]+::|^#include <(CLI|protozero)/")
    if(uses)
      set_property(SOURCE ${source} APPEND PROPERTY COMPILE_OPTIONS -fexceptions)
    endif()
  endforeach()
endfunction()
