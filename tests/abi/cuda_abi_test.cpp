#include <cuda.h>
#include <gtest/gtest.h>
#include <nccl.h>
#include <nvml.h>

#include "checks/cuda_api.h"
#include "layout.h"

#define GPUNODE_CHECK_CONSTANT(name, value, original) \
  EXPECT_EQ(uint64_t{name}, static_cast<uint64_t>(original)) << #original;

namespace gpunode::cuda {

TEST(CudaAbi, ConstantsHaveNvidiasValues){GPUNODE_CUDA_CONSTANTS(GPUNODE_CHECK_CONSTANT)}

// This build of cuda.h declares every version of a function under its own name, as libcuda exports them.
TEST(CudaAbi, FunctionsHaveNvidiasSignatures) {
#define GPUNODE_CHECK(symbol, ...) \
  EXPECT_EQ(c_abi::layout<Status(__VA_ARGS__)>(), c_abi::layout<decltype(::symbol)>()) << #symbol;
  GPUNODE_CUDA_FUNCTIONS(GPUNODE_CHECK)
#undef GPUNODE_CHECK
}

}  // namespace gpunode::cuda

namespace gpunode::nccl {

TEST(NcclAbi, ConstantsHaveNvidiasValues){GPUNODE_NCCL_CONSTANTS(GPUNODE_CHECK_CONSTANT)}

TEST(NcclAbi, FunctionsHaveNvidiasSignatures) {
#define GPUNODE_CHECK(symbol, returned, ...) \
  EXPECT_EQ(c_abi::layout<returned(__VA_ARGS__)>(), c_abi::layout<decltype(::symbol)>()) << #symbol;
  GPUNODE_NCCL_FUNCTIONS(GPUNODE_CHECK)
#undef GPUNODE_CHECK
}

}  // namespace gpunode::nccl

namespace gpunode::nvml {

TEST(NvmlAbi, ConstantsOfTheChecksHaveNvidiasValues) { GPUNODE_NVML_LOAD_CONSTANTS(GPUNODE_CHECK_CONSTANT) }

}  // namespace gpunode::nvml
