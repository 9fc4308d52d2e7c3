# scripts/setup puts NVIDIA's headers into the cache. A CUDA toolkit's may be too old, so none is searched.
foreach(header IN ITEMS nvml:nvml cuda:cuda-headers nccl:nccl)
  string(REPLACE ":" ";" header ${header})
  list(GET header 0 name)
  list(GET header 1 directory)
  find_path(${name}_include ${name}.h PATHS ${GPUNODE_CACHE}/${directory} NO_DEFAULT_PATH
            PATH_SUFFIXES include targets/x86_64-linux/include targets/sbsa-linux/include)
endforeach()

# Stands in for tests that cannot be built. It prints a skip as GoogleTest does, for scripts/test to find.
function(add_skipped_test name reason)
  add_test(NAME "${name} (${reason})" COMMAND ${CMAKE_COMMAND} -E echo "[  SKIPPED ] ${name} (${reason})")
  set_tests_properties("${name} (${reason})" PROPERTIES SKIP_REGULAR_EXPRESSION SKIPPED)
endfunction()

if(NOT nvml_include)
  add_skipped_test(abi.nvml "needs nvml.h: install micromamba")
  return()
endif()
add_executable(abi_test nvml_abi_test.cpp)
target_include_directories(abi_test SYSTEM PRIVATE ${nvml_include})
# Older drivers have only the functions that the newest headers deprecate or hide.
target_compile_definitions(abi_test PRIVATE NVML_NO_UNVERSIONED_FUNC_DEFS __CUDA_API_VERSION_INTERNAL)
target_compile_options(abi_test PRIVATE -O0 -U_FORTIFY_SOURCE -Wno-deprecated-declarations)
target_link_libraries(abi_test PRIVATE gpunode_options GTest::gtest_main)
add_test(NAME abi COMMAND abi_test)

if(NOT cuda_include OR NOT nccl_include)
  add_skipped_test(abi.cuda_and_nccl "needs scripts/setup kernels")
  return()
endif()
# nccl.h includes the whole CUDA runtime for one type, which is the driver's stream under another name.
file(CONFIGURE OUTPUT runtime/cuda_runtime.h CONTENT "typedef struct CUstream_st* cudaStream_t;\n")
file(CONFIGURE OUTPUT runtime/cuda_fp16.h CONTENT "")
target_sources(abi_test PRIVATE cuda_abi_test.cpp)
target_include_directories(abi_test SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/runtime ${cuda_include} ${nccl_include})
