#pragma once

#include <array>
#include <cstddef>

// The parts of the CUDA driver API and of NCCL that gpunode uses. tests/abi checks all of it against NVIDIA's
// cuda.h and nccl.h. Every symbol is in driver 470 and still in 580. Enums travel as unsigned.
// NOLINTBEGIN(*macro*): the lists drive the declarations and the ABI test
#define GPUNODE_DECLARE(name, value, original) constexpr unsigned name = value;

namespace gpunode::cuda {

using Status = unsigned;
using Address = unsigned long long;
using Context = struct OpaqueContext*;
using Module = struct OpaqueModule*;
using Function = struct OpaqueFunction*;
using Stream = struct OpaqueStream*;
using Event = struct OpaqueEvent*;

// X(our name, value, the name in cuda.h)
#define GPUNODE_CUDA_CONSTANTS(X)                                       \
  X(kSuccess, 0, CUDA_SUCCESS)                                          \
  X(kInvalidValue, 1, CUDA_ERROR_INVALID_VALUE)                         \
  X(kOutOfMemory, 2, CUDA_ERROR_OUT_OF_MEMORY)                          \
  X(kNotInitialized, 3, CUDA_ERROR_NOT_INITIALIZED)                     \
  X(kDeviceUnavailable, 46, CUDA_ERROR_DEVICE_UNAVAILABLE)              \
  X(kNoDevice, 100, CUDA_ERROR_NO_DEVICE)                               \
  X(kNotLicensed, 102, CUDA_ERROR_DEVICE_NOT_LICENSED)                  \
  X(kInvalidContext, 201, CUDA_ERROR_INVALID_CONTEXT)                   \
  X(kNoBinaryForGpu, 209, CUDA_ERROR_NO_BINARY_FOR_GPU)                 \
  X(kEccUncorrectable, 214, CUDA_ERROR_ECC_UNCORRECTABLE)               \
  X(kPeerAccessUnsupported, 217, CUDA_ERROR_PEER_ACCESS_UNSUPPORTED)    \
  X(kNvLinkUncorrectable, 220, CUDA_ERROR_NVLINK_UNCORRECTABLE)         \
  X(kJitNotFound, 221, CUDA_ERROR_JIT_COMPILER_NOT_FOUND)               \
  X(kUnsupportedPtx, 222, CUDA_ERROR_UNSUPPORTED_PTX_VERSION)           \
  X(kContained, 226, CUDA_ERROR_CONTAINED)                              \
  X(kInvalidHandle, 400, CUDA_ERROR_INVALID_HANDLE)                     \
  X(kNotFound, 500, CUDA_ERROR_NOT_FOUND)                               \
  X(kNotReady, 600, CUDA_ERROR_NOT_READY)                               \
  X(kIllegalAddress, 700, CUDA_ERROR_ILLEGAL_ADDRESS)                   \
  X(kLaunchTimeout, 702, CUDA_ERROR_LAUNCH_TIMEOUT)                     \
  X(kStackError, 714, CUDA_ERROR_HARDWARE_STACK_ERROR)                  \
  X(kLaunchFailed, 719, CUDA_ERROR_LAUNCH_FAILED)                       \
  X(kSystemNotReady, 802, CUDA_ERROR_SYSTEM_NOT_READY)                  \
  X(kDriverMismatch, 803, CUDA_ERROR_SYSTEM_DRIVER_MISMATCH)            \
  X(kUnknownError, 999, CUDA_ERROR_UNKNOWN)                             \
  X(kMultiprocessors, 16, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)     \
  X(kIntegrated, 18, CU_DEVICE_ATTRIBUTE_INTEGRATED)                    \
  X(kMemoryKilohertz, 36, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE)        \
  X(kMemoryBusBits, 37, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH)    \
  X(kCapabilityMajor, 75, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) \
  X(kEventBlocking, 1, CU_EVENT_BLOCKING_SYNC)                          \
  X(kStreamNonBlocking, 1, CU_STREAM_NON_BLOCKING)
GPUNODE_CUDA_CONSTANTS(GPUNODE_DECLARE)

// X(symbol, parameters...). All return a Status. Primary contexts spare us cuCtxCreate, whose signature
// changed in CUDA 13, and are the ones that NCCL uses.
#define GPUNODE_CUDA_FUNCTIONS(X)                                                                           \
  X(cuInit, unsigned)                                                                                       \
  X(cuDeviceGetCount, int*)                                                                                 \
  X(cuDeviceGet, int*, int)                                                                                 \
  X(cuDeviceGetAttribute, int*, unsigned, int)                                                              \
  X(cuDevicePrimaryCtxRetain, Context*, int)                                                                \
  X(cuDevicePrimaryCtxRelease_v2, int)                                                                      \
  X(cuCtxSetCurrent, Context)                                                                               \
  X(cuModuleLoadData, Module*, const void*)                                                                 \
  X(cuModuleGetFunction, Function*, Module, const char*)                                                    \
  X(cuLaunchKernel, Function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Stream, \
    void**, void**)                                                                                         \
  X(cuMemGetInfo_v2, size_t*, size_t*)                                                                      \
  X(cuMemAlloc_v2, Address*, size_t)                                                                        \
  X(cuMemFree_v2, Address)                                                                                  \
  X(cuMemHostAlloc, void**, size_t, unsigned)                                                               \
  X(cuMemFreeHost, void*)                                                                                   \
  X(cuMemsetD8Async, Address, unsigned char, size_t, Stream)                                                \
  X(cuMemcpyHtoDAsync_v2, Address, const void*, size_t, Stream)                                             \
  X(cuMemcpyDtoHAsync_v2, void*, Address, size_t, Stream)                                                   \
  X(cuMemcpyDtoDAsync_v2, Address, Address, size_t, Stream)                                                 \
  X(cuMemcpyPeerAsync, Address, Context, Address, Context, size_t, Stream)                                  \
  X(cuStreamCreate, Stream*, unsigned)                                                                      \
  X(cuStreamSynchronize, Stream)                                                                            \
  X(cuEventCreate, Event*, unsigned)                                                                        \
  X(cuEventRecord, Event, Stream)                                                                           \
  X(cuEventSynchronize, Event)                                                                              \
  X(cuEventElapsedTime, float*, Event, Event)                                                               \
  X(cuDeviceCanAccessPeer, int*, int, int)                                                                  \
  X(cuCtxEnablePeerAccess, Context, unsigned)                                                               \
  X(cuCtxDisablePeerAccess, Context)

}  // namespace gpunode::cuda

namespace gpunode::nccl {

using Status = unsigned;
using Communicator = struct OpaqueCommunicator*;
struct UniqueId {
  std::array<char, 128> internal;
};

#define GPUNODE_NCCL_CONSTANTS(X)             \
  X(kSuccess, 0, ncclSuccess)                 \
  X(kCudaError, 1, ncclUnhandledCudaError)    \
  X(kSystemError, 2, ncclSystemError)         \
  X(kInvalidArgument, 4, ncclInvalidArgument) \
  X(kInvalidUsage, 5, ncclInvalidUsage)       \
  X(kRemoteError, 6, ncclRemoteError)         \
  X(kFloat, 7, ncclFloat32)                   \
  X(kSum, 0, ncclSum)
GPUNODE_NCCL_CONSTANTS(GPUNODE_DECLARE)

// X(symbol, returned, parameters...). ncclGetLastError came with NCCL 2.13.
#define GPUNODE_NCCL_FUNCTIONS(X)                                                                      \
  X(ncclCommInitAll, Status, Communicator*, int, const int*)                                           \
  X(ncclGetUniqueId, Status, UniqueId*)                                                                \
  X(ncclCommInitRank, Status, Communicator*, int, UniqueId, int)                                       \
  X(ncclCommDestroy, Status, Communicator)                                                             \
  X(ncclGroupStart, Status, void)                                                                      \
  X(ncclGroupEnd, Status, void)                                                                        \
  X(ncclAllReduce, Status, const void*, void*, size_t, unsigned, unsigned, Communicator, cuda::Stream) \
  X(ncclGetErrorString, const char*, Status)                                                           \
  X(ncclGetLastError, const char*, Communicator)

}  // namespace gpunode::nccl

// What only the tests need beyond driver/nvml_api.h.
namespace gpunode::nvml {
#define GPUNODE_NVML_LOAD_CONSTANTS(X)                                     \
  X(kPeerStatusOk, 0, NVML_P2P_STATUS_OK)                                  \
  X(kReasonClocksSet, 0x2, nvmlClocksEventReasonApplicationsClocksSetting) \
  X(kReasonHardwareSlowdown, 0x8, nvmlClocksThrottleReasonHwSlowdown)
GPUNODE_NVML_LOAD_CONSTANTS(GPUNODE_DECLARE)
}  // namespace gpunode::nvml

#undef GPUNODE_DECLARE
// NOLINTEND(*macro*)
