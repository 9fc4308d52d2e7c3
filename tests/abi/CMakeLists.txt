# scripts/setup puts NVIDIA's header into the cache. A CUDA toolkit's may be too old, so none is searched.
set(caches "$ENV{GPUNODE_CACHE}" "$ENV{XDG_CACHE_HOME}/gpunode" "$ENV{HOME}/.cache/gpunode")
find_path(NVML_INCLUDE nvml.h PATHS ${caches} NO_DEFAULT_PATH
          PATH_SUFFIXES nvml/targets/x86_64-linux/include nvml/targets/sbsa-linux/include)

if(NVML_INCLUDE)
  add_executable(abi_test nvml_abi_test.cpp)
  target_include_directories(abi_test SYSTEM PRIVATE ${NVML_INCLUDE})
  # Older drivers have only the functions that the newest header deprecates or hides.
  target_compile_definitions(abi_test PRIVATE NVML_NO_UNVERSIONED_FUNC_DEFS)
  target_compile_options(abi_test PRIVATE -Wno-deprecated-declarations)
  target_link_libraries(abi_test PRIVATE gpunode_options GTest::gtest_main)
  add_test(NAME abi COMMAND abi_test)
else()
  add_test(NAME "abi (needs nvml.h: install micromamba)" COMMAND ${CMAKE_COMMAND} -E echo skipped)
  set_tests_properties("abi (needs nvml.h: install micromamba)" PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
endif()
