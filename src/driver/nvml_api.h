#pragma once

#include <array>

// The part of NVML's interface that gpunode uses. tests/abi checks all of it against NVIDIA's nvml.h.
// NVML's enums are passed as unsigned.
namespace gpunode::nvml {

using Status = unsigned;
using Wide = unsigned long long;
using Device = struct OpaqueDevice*;
using GpuInstance = struct OpaqueGpuInstance*;
using ComputeInstance = struct OpaqueComputeInstance*;
using EventSet = struct OpaqueEventSet*;
using GpmSample = struct OpaqueGpmSample*;

// NOLINTBEGIN(*macro*): the lists drive the declarations and the ABI test

// X(our name, value, the name in nvml.h)
#define GPUNODE_NVML_CONSTANTS(X)                                                 \
  X(kSuccess, 0, NVML_SUCCESS)                                                    \
  X(kUninitialized, 1, NVML_ERROR_UNINITIALIZED)                                  \
  X(kInvalidArgument, 2, NVML_ERROR_INVALID_ARGUMENT)                             \
  X(kNotSupported, 3, NVML_ERROR_NOT_SUPPORTED)                                   \
  X(kNoPermission, 4, NVML_ERROR_NO_PERMISSION)                                   \
  X(kNotFound, 6, NVML_ERROR_NOT_FOUND)                                           \
  X(kInsufficientSize, 7, NVML_ERROR_INSUFFICIENT_SIZE)                           \
  X(kInsufficientPower, 8, NVML_ERROR_INSUFFICIENT_POWER)                         \
  X(kDriverNotLoaded, 9, NVML_ERROR_DRIVER_NOT_LOADED)                            \
  X(kLibraryNotFound, 12, NVML_ERROR_LIBRARY_NOT_FOUND)                           \
  X(kTimeout, 10, NVML_ERROR_TIMEOUT)                                             \
  X(kFunctionNotFound, 13, NVML_ERROR_FUNCTION_NOT_FOUND)                         \
  X(kGpuIsLost, 15, NVML_ERROR_GPU_IS_LOST)                                       \
  X(kResetRequired, 16, NVML_ERROR_RESET_REQUIRED)                                \
  X(kOperatingSystem, 17, NVML_ERROR_OPERATING_SYSTEM)                            \
  X(kVersionMismatch, 18, NVML_ERROR_LIB_RM_VERSION_MISMATCH)                     \
  X(kInUse, 19, NVML_ERROR_IN_USE)                                                \
  X(kInsufficientResources, 23, NVML_ERROR_INSUFFICIENT_RESOURCES)                \
  X(kArgumentVersionMismatch, 25, NVML_ERROR_ARGUMENT_VERSION_MISMATCH)           \
  X(kDeprecated, 26, NVML_ERROR_DEPRECATED)                                       \
  X(kNotReady, 27, NVML_ERROR_NOT_READY)                                          \
  X(kUnknownError, 999, NVML_ERROR_UNKNOWN)                                       \
  X(kTextSize, 96, NVML_DEVICE_UUID_V2_BUFFER_SIZE)                               \
  X(kClockMultiprocessor, 1, NVML_CLOCK_SM)                                       \
  X(kTemperatureGpu, 0, NVML_TEMPERATURE_GPU)                                     \
  X(kThresholdSlowdown, 1, NVML_TEMPERATURE_THRESHOLD_SLOWDOWN)                   \
  X(kCorrected, 0, NVML_MEMORY_ERROR_TYPE_CORRECTED)                              \
  X(kUncorrected, 1, NVML_MEMORY_ERROR_TYPE_UNCORRECTED)                          \
  X(kVolatile, 0, NVML_VOLATILE_ECC)                                              \
  X(kAggregate, 1, NVML_AGGREGATE_ECC)                                            \
  X(kReasonSoftwareThermal, 0x20, nvmlClocksEventReasonSwThermalSlowdown)         \
  X(kReasonHardwareThermal, 0x40, nvmlClocksThrottleReasonHwThermalSlowdown)      \
  X(kReasonPowerBrake, 0x80, nvmlClocksThrottleReasonHwPowerBrakeSlowdown)        \
  X(kComputeProhibited, 2, NVML_COMPUTEMODE_PROHIBITED)                           \
  X(kComputeExclusiveProcess, 3, NVML_COMPUTEMODE_EXCLUSIVE_PROCESS)              \
  X(kBrandGeForce, 5, NVML_BRAND_GEFORCE)                                         \
  X(kBrandTitan, 6, NVML_BRAND_TITAN)                                             \
  X(kVirtualizationPassthrough, 1, NVML_GPU_VIRTUALIZATION_MODE_PASSTHROUGH)      \
  X(kVirtualizationGuest, 2, NVML_GPU_VIRTUALIZATION_MODE_VGPU)                   \
  X(kVirtualizationHost, 3, NVML_GPU_VIRTUALIZATION_MODE_HOST_VGPU)               \
  X(kFabricNotSupported, 0, NVML_GPU_FABRIC_STATE_NOT_SUPPORTED)                  \
  X(kFabricCompleted, 3, NVML_GPU_FABRIC_STATE_COMPLETED)                         \
  X(kFabricUnhealthy, 2, NVML_GPU_FABRIC_HEALTH_SUMMARY_UNHEALTHY)                \
  X(kFabricLimited, 3, NVML_GPU_FABRIC_HEALTH_SUMMARY_LIMITED_CAPACITY)           \
  X(kFieldResetRequired, 226, NVML_FI_DEV_RESET_STATUS)                           \
  X(kFieldDrainAndReset, 227, NVML_FI_DEV_DRAIN_AND_RESET_STATUS)                 \
  X(kFieldRemapPending, 144, NVML_FI_DEV_REMAPPED_PENDING)                        \
  X(kFieldRemapFailed, 145, NVML_FI_DEV_REMAPPED_FAILURE)                         \
  X(kFieldRecoveryAction, 230, NVML_FI_DEV_GET_GPU_RECOVERY_ACTION)               \
  X(kRecoveryReset, 1, NVML_GPU_RECOVERY_ACTION_GPU_RESET)                        \
  X(kRecoveryReboot, 2, NVML_GPU_RECOVERY_ACTION_NODE_REBOOT)                     \
  X(kRecoveryDrainPeers, 3, NVML_GPU_RECOVERY_ACTION_DRAIN_P2P)                   \
  X(kRecoveryDrainAndReset, 4, NVML_GPU_RECOVERY_ACTION_DRAIN_AND_RESET)          \
  X(kFieldNvLinkSent, 138, NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX)                 \
  X(kFieldNvLinkReceived, 139, NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX)             \
  X(kFieldMemoryTemperature, 82, NVML_FI_DEV_MEMORY_TEMP)                         \
  X(kTypeDouble, 0, NVML_VALUE_TYPE_DOUBLE)                                       \
  X(kTypeUnsigned, 1, NVML_VALUE_TYPE_UNSIGNED_INT)                               \
  X(kTypeSignedWide, 4, NVML_VALUE_TYPE_SIGNED_LONG_LONG)                         \
  X(kTypeSigned, 5, NVML_VALUE_TYPE_SIGNED_INT)                                   \
  X(kTypeUnsignedShort, 6, NVML_VALUE_TYPE_UNSIGNED_SHORT)                        \
  X(kEventXid, 8, nvmlEventTypeXidCriticalError)                                  \
  X(kPeerOverNvLink, 2, NVML_P2P_CAPS_INDEX_NVLINK)                               \
  X(kGpmSupportVersion, 1, NVML_GPM_SUPPORT_VERSION)                              \
  X(kGpmQueryVersion, 1, NVML_GPM_METRICS_GET_VERSION)                            \
  X(kMaxGpmMetrics, 333, NVML_GPM_METRIC_MAX)                                     \
  X(kCorruptedInforom, 14, NVML_ERROR_CORRUPTED_INFOROM)                          \
  X(kLinkReplays, 0, NVML_NVLINK_ERROR_DL_REPLAY)                                 \
  X(kLinkRecoveries, 1, NVML_NVLINK_ERROR_DL_RECOVERY)                            \
  X(kLinkFlitErrors, 2, NVML_NVLINK_ERROR_DL_CRC_FLIT)                            \
  X(kLinkDataErrors, 3, NVML_NVLINK_ERROR_DL_CRC_DATA)                            \
  X(kFieldRetiredCorrected, 29, NVML_FI_DEV_RETIRED_SBE)                          \
  X(kFieldRetiredUncorrected, 30, NVML_FI_DEV_RETIRED_DBE)                        \
  X(kFieldRemappedCorrected, 142, NVML_FI_DEV_REMAPPED_COR)                       \
  X(kFieldRemappedUncorrected, 143, NVML_FI_DEV_REMAPPED_UNC)                     \
  X(kFieldLinkReplays, 161, NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY)                   \
  X(kFieldLinkRecoveries, 162, NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY)              \
  X(kFieldLinkCrcErrors, 163, NVML_FI_DEV_NVLINK_ERROR_DL_CRC)                    \
  X(kFieldLinkReceiveErrors, 208, NVML_FI_DEV_NVLINK_COUNT_RCV_ERRORS)            \
  X(kFieldLinkRecoveryEvents, 215, NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS) \
  X(kAffinityOfNode, 0, NVML_AFFINITY_SCOPE_NODE)                                 \
  X(kAddressingModeVersion, 0x01000008, nvmlDeviceAddressingMode_v1)              \
  X(kMarginVersion, 0x01000008, nvmlMarginTemperature_v1)                         \
  X(kSramErrorsVersion, 0x01000068, nvmlEccSramErrorStatus_v1)                    \
  X(kPlatformVersion, 0x0200002c, nvmlPlatformInfo_v2)                            \
  X(kFabricHealthVersion2, 0x02000024, nvmlGpuFabricInfo_v2)                      \
  X(kFabricHealthVersion3, 0x03000028, nvmlGpuFabricInfo_v3)                      \
  X(kInstanceProfileVersion2, 0x02000098, nvmlGpuInstanceProfileInfo_v2)          \
  X(kMemoryVersion2, 0x02000028, nvmlMemory_v2)

#define GPUNODE_DECLARE(name, value, original) constexpr unsigned name = value;
GPUNODE_NVML_CONSTANTS(GPUNODE_DECLARE)
#undef GPUNODE_DECLARE

// From headers newer than the one that tests/abi has.
constexpr unsigned kMaxNvLinks = 36;
constexpr unsigned kRecoveryImexDomain = 5;
constexpr unsigned kRecoverySystemReboot = 7;

// A bound on the indexes of GPU and compute instance profiles. NVML 13 has 18 and 9.
constexpr unsigned kMaxMigProfiles = 32;

// nvmlPciInfo_t
struct PciInfo {
  std::array<char, 16> legacy_bus_id;
  unsigned domain, bus, device, device_id, subsystem_id;
  std::array<char, 32> bus_id;
};

// nvmlMemory_t: `used` includes what the driver reserves.
struct Memory {
  Wide total, free, used;
};

// nvmlMemory_v2_t
struct Memory2 {
  unsigned version;
  Wide total, reserved, free, used;
};

// nvmlUtilization_t
struct Utilization {
  unsigned gpu, memory;
};

// nvmlProcessInfo_v2_t
struct ProcessInfo {
  unsigned pid;
  Wide used_bytes;
  unsigned gpu_instance, compute_instance;
};

// nvmlProcessUtilizationSample_t
struct ProcessSample {
  unsigned pid;
  Wide timestamp;
  unsigned sm, memory, encoder, decoder;
};

// nvmlFieldValue_t; `value` stands for a union whose members all start at its first byte.
struct FieldValue {
  unsigned id, scope;
  long long timestamp, latency;
  unsigned type;
  Status status;
  Wide value;
};

// nvmlGpuFabricInfo_t
struct FabricInfo {
  std::array<unsigned char, 16> cluster;
  Status status;
  unsigned clique;
  unsigned char state;
};

// nvmlGpuFabricInfo_v3_t. Version 2 ends before `summary`.
struct FabricHealth {
  unsigned version;
  std::array<unsigned char, 16> cluster;
  Status status;
  unsigned clique;
  unsigned char state;
  unsigned mask;
  unsigned char summary;
};

// nvmlPlatformInfo_v2_t
struct Platform {
  unsigned version;
  std::array<unsigned char, 16> guid, chassis_serial;
  unsigned char slot, tray, host, peer_type, module;
};

// nvmlRowRemapperHistogramValues_t: memory banks, by how many spare rows they have left.
struct SpareRows {
  unsigned all, high, partial, low, none;
};

// nvmlMarginTemperature_v1_t
struct Margin {
  unsigned version;
  int celsius;
};

// nvmlEccSramErrorStatus_v1_t
struct SramErrors {
  unsigned version;
  Wide lifetime_parity, lifetime_double, lifetime_corrected, parity, double_bit, corrected;
  Wide in_l2, in_sm, in_pcie, in_mcu, elsewhere;
  unsigned past_threshold;
};

// nvmlDeviceAddressingMode_v1_t
struct AddressingMode {
  unsigned version, value;
};

// nvmlUnrepairableMemoryStatus_v1_t
struct Unrepairable {
  unsigned flag;
};

// nvmlConfComputeSystemState_t
struct ConfidentialState {
  unsigned environment, feature, developer_mode;
};

// nvmlGridLicenseExpiry_t
struct LicenseExpiry {
  unsigned year;
  unsigned short month, day, hour, minute, second;
  unsigned char status;
};

// nvmlGridLicensableFeature_t
struct LicensableFeature {
  unsigned code, licensed;
  std::array<char, 128> license, product;
  unsigned enabled;
  LicenseExpiry expiry;
};

// nvmlGridLicensableFeatures_t
struct LicensableFeatures {
  int supported;
  unsigned count;
  std::array<LicensableFeature, 3> features;
};

// nvmlBAR1Memory_t
struct Bar1Memory {
  Wide total, free, used;
};

// nvmlGpuInstancePlacement_t
struct InstancePlacement {
  unsigned start, size;
};

// nvmlGpuInstanceInfo_t
struct InstanceInfo {
  Device device;
  unsigned id, profile_id;
  InstancePlacement placement;
};

// nvmlGpuInstanceProfileInfo_v2_t
struct InstanceProfile {
  unsigned version, id, has_peers, slices, instances, multiprocessors;
  unsigned copy_engines, decoders, encoders, jpeg_engines, ofa_engines;
  Wide mebibytes;
  std::array<char, kTextSize> name;
};

// nvmlComputeInstanceProfileInfo_t
struct ComputeProfile {
  unsigned id, slices, instances, multiprocessors;
  unsigned copy_engines, decoders, encoders, jpeg_engines, ofa_engines;
};

// nvmlDeviceAttributes_t
struct Attributes {
  unsigned multiprocessors, copy_engines, decoders, encoders, jpeg_engines, ofa_engines;
  unsigned gpu_slices, compute_slices;
  Wide mebibytes;
};

// nvmlEventData_t
struct Event {
  Device device;
  Wide type, data;
  unsigned gpu_instance, compute_instance;
};

// nvmlGpmSupport_t
struct GpmSupport {
  unsigned version, supported;
};

// nvmlGpmMetric_t
struct GpmMetric {
  struct Names {
    char *brief, *full, *unit;
  };
  unsigned id;
  Status status;
  double value;
  Names names;
};

// nvmlGpmMetricsGet_t. The array grows with each driver, though `version` stays.
struct GpmQuery {
  unsigned version, count;
  GpmSample earlier, later;
  std::array<GpmMetric, kMaxGpmMetrics> metrics;
};

// X(symbol, parameters...). All return a Status.
#define GPUNODE_NVML_FUNCTIONS(X)                                                                       \
  X(nvmlInit_v2, void)                                                                                  \
  X(nvmlShutdown, void)                                                                                 \
  X(nvmlSystemGetDriverVersion, char*, unsigned)                                                        \
  X(nvmlSystemGetCudaDriverVersion_v2, int*)                                                            \
  X(nvmlDeviceGetCount_v2, unsigned*)                                                                   \
  X(nvmlDeviceGetHandleByIndex_v2, unsigned, Device*)                                                   \
  X(nvmlDeviceGetPciInfo_v3, Device, PciInfo*)                                                          \
  X(nvmlDeviceGetName, Device, char*, unsigned)                                                         \
  X(nvmlDeviceGetUUID, Device, char*, unsigned)                                                         \
  X(nvmlDeviceGetMinorNumber, Device, unsigned*)                                                        \
  X(nvmlDeviceGetBrand, Device, unsigned*)                                                              \
  X(nvmlDeviceGetCudaComputeCapability, Device, int*, int*)                                             \
  X(nvmlDeviceGetMemoryInfo, Device, Memory*)                                                           \
  X(nvmlDeviceGetMemoryInfo_v2, Device, Memory2*)                                                       \
  X(nvmlDeviceGetUtilizationRates, Device, Utilization*)                                                \
  X(nvmlDeviceGetTemperature, Device, unsigned, unsigned*)                                              \
  X(nvmlDeviceGetTemperatureThreshold, Device, unsigned, unsigned*)                                     \
  X(nvmlDeviceGetPowerUsage, Device, unsigned*)                                                         \
  X(nvmlDeviceGetEnforcedPowerLimit, Device, unsigned*)                                                 \
  X(nvmlDeviceGetCurrentClocksEventReasons, Device, Wide*)                                              \
  X(nvmlDeviceGetCurrentClocksThrottleReasons, Device, Wide*)                                           \
  X(nvmlDeviceGetCurrPcieLinkWidth, Device, unsigned*)                                                  \
  X(nvmlDeviceGetMaxPcieLinkWidth, Device, unsigned*)                                                   \
  X(nvmlDeviceGetCurrPcieLinkGeneration, Device, unsigned*)                                             \
  X(nvmlDeviceGetMaxPcieLinkGeneration, Device, unsigned*)                                              \
  X(nvmlDeviceGetTotalEccErrors, Device, unsigned, unsigned, Wide*)                                     \
  X(nvmlDeviceGetRemappedRows, Device, unsigned*, unsigned*, unsigned*, unsigned*)                      \
  X(nvmlDeviceGetRetiredPagesPendingStatus, Device, unsigned*)                                          \
  X(nvmlDeviceGetNvLinkState, Device, unsigned, unsigned*)                                              \
  X(nvmlDeviceGetNvLinkRemotePciInfo_v2, Device, unsigned, PciInfo*)                                    \
  X(nvmlDeviceGetAttributes_v2, Device, Attributes*)                                                    \
  X(nvmlDeviceGetGpuInstanceById, Device, unsigned, GpuInstance*)                                       \
  X(nvmlGpuInstanceGetInfo, GpuInstance, InstanceInfo*)                                                 \
  X(nvmlDeviceGetGpuInstanceProfileInfoV, Device, unsigned, InstanceProfile*)                           \
  X(nvmlDeviceGetGpuInstancePossiblePlacements_v2, Device, unsigned, InstancePlacement*, unsigned*)     \
  X(nvmlDeviceGetGpuInstances, Device, unsigned, GpuInstance*, unsigned*)                               \
  X(nvmlDeviceCreateGpuInstanceWithPlacement, Device, unsigned, const InstancePlacement*, GpuInstance*) \
  X(nvmlGpuInstanceDestroy, GpuInstance)                                                                \
  X(nvmlGpuInstanceGetComputeInstanceProfileInfo, GpuInstance, unsigned, unsigned, ComputeProfile*)     \
  X(nvmlGpuInstanceGetComputeInstanceById, GpuInstance, unsigned, ComputeInstance*)                     \
  X(nvmlGpuInstanceCreateComputeInstance, GpuInstance, unsigned, ComputeInstance*)                      \
  X(nvmlComputeInstanceDestroy, ComputeInstance)                                                        \
  X(nvmlDeviceSetMigMode, Device, unsigned, Status*)                                                    \
  X(nvmlDeviceGetGpuFabricInfo, Device, FabricInfo*)                                                    \
  X(nvmlDeviceGetFieldValues, Device, int, FieldValue*)                                                 \
  X(nvmlDeviceGetComputeMode, Device, unsigned*)                                                        \
  X(nvmlDeviceGetPersistenceMode, Device, unsigned*)                                                    \
  X(nvmlDeviceGetVirtualizationMode, Device, unsigned*)                                                 \
  X(nvmlDeviceGetGridLicensableFeatures_v4, Device, LicensableFeatures*)                                \
  X(nvmlDeviceGetMigMode, Device, unsigned*, unsigned*)                                                 \
  X(nvmlDeviceGetMaxMigDeviceCount, Device, unsigned*)                                                  \
  X(nvmlDeviceGetMigDeviceHandleByIndex, Device, unsigned, Device*)                                     \
  X(nvmlDeviceGetGpuInstanceId, Device, unsigned*)                                                      \
  X(nvmlDeviceGetComputeInstanceId, Device, unsigned*)                                                  \
  X(nvmlDeviceGetComputeRunningProcesses_v2, Device, unsigned*, ProcessInfo*)                           \
  X(nvmlDeviceGetGraphicsRunningProcesses_v2, Device, unsigned*, ProcessInfo*)                          \
  X(nvmlDeviceGetMPSComputeRunningProcesses_v2, Device, unsigned*, ProcessInfo*)                        \
  X(nvmlDeviceGetComputeRunningProcesses_v3, Device, unsigned*, ProcessInfo*)                           \
  X(nvmlDeviceGetGraphicsRunningProcesses_v3, Device, unsigned*, ProcessInfo*)                          \
  X(nvmlDeviceGetMPSComputeRunningProcesses_v3, Device, unsigned*, ProcessInfo*)                        \
  X(nvmlDeviceGetFanSpeed, Device, unsigned*)                                                           \
  X(nvmlDeviceGetPerformanceState, Device, unsigned*)                                                   \
  X(nvmlDeviceGetPcieReplayCounter, Device, unsigned*)                                                  \
  X(nvmlDeviceGetPowerManagementLimit, Device, unsigned*)                                               \
  X(nvmlDeviceGetPowerManagementDefaultLimit, Device, unsigned*)                                        \
  X(nvmlDeviceGetEncoderUtilization, Device, unsigned*, unsigned*)                                      \
  X(nvmlDeviceGetDecoderUtilization, Device, unsigned*, unsigned*)                                      \
  X(nvmlDeviceGetEccMode, Device, unsigned*, unsigned*)                                                 \
  X(nvmlDeviceGetPowerManagementLimitConstraints, Device, unsigned*, unsigned*)                         \
  X(nvmlDeviceGetClockInfo, Device, unsigned, unsigned*)                                                \
  X(nvmlDeviceGetMaxClockInfo, Device, unsigned, unsigned*)                                             \
  X(nvmlDeviceGetApplicationsClock, Device, unsigned, unsigned*)                                        \
  X(nvmlDeviceGetPcieThroughput, Device, unsigned, unsigned*)                                           \
  X(nvmlDeviceGetSerial, Device, char*, unsigned)                                                       \
  X(nvmlDeviceGetBoardPartNumber, Device, char*, unsigned)                                              \
  X(nvmlDeviceGetGspFirmwareVersion, Device, char*)                                                     \
  X(nvmlDeviceGetVbiosVersion, Device, char*, unsigned)                                                 \
  X(nvmlDeviceGetInforomImageVersion, Device, char*, unsigned)                                          \
  X(nvmlDeviceGetInforomVersion, Device, unsigned, char*, unsigned)                                     \
  X(nvmlDeviceGetTotalEnergyConsumption, Device, Wide*)                                                 \
  X(nvmlDeviceGetBAR1MemoryInfo, Device, Bar1Memory*)                                                   \
  X(nvmlDeviceGetP2PStatus, Device, Device, unsigned, unsigned*)                                        \
  X(nvmlDeviceGetMemoryErrorCounter, Device, unsigned, unsigned, unsigned, Wide*)                       \
  X(nvmlDeviceGetNvLinkErrorCounter, Device, unsigned, unsigned, Wide*)                                 \
  X(nvmlDeviceGetRowRemapperHistogram, Device, SpareRows*)                                              \
  X(nvmlDeviceGetSramEccErrorStatus, Device, SramErrors*)                                               \
  X(nvmlDeviceGetUnrepairableMemoryFlag_v1, Device, Unrepairable*)                                      \
  X(nvmlDeviceGetAddressingMode, Device, AddressingMode*)                                               \
  X(nvmlDeviceGetMarginTemperature, Device, Margin*)                                                    \
  X(nvmlDeviceGetGpuFabricInfoV, Device, FabricHealth*)                                                 \
  X(nvmlDeviceGetPlatformInfo, Device, Platform*)                                                       \
  X(nvmlDeviceGetCpuAffinity, Device, unsigned, unsigned long*)                                         \
  X(nvmlDeviceGetMemoryAffinity, Device, unsigned, unsigned long*, unsigned)                            \
  X(nvmlDeviceGetAutoBoostedClocksEnabled, Device, unsigned*, unsigned*)                                \
  X(nvmlDeviceGetInforomConfigurationChecksum, Device, unsigned*)                                       \
  X(nvmlDeviceValidateInforom, Device)                                                                  \
  X(nvmlDeviceSetPersistenceMode, Device, unsigned)                                                     \
  X(nvmlDeviceSetComputeMode, Device, unsigned)                                                         \
  X(nvmlDeviceSetPowerManagementLimit, Device, unsigned)                                                \
  X(nvmlSystemGetConfComputeState, ConfidentialState*)                                                  \
  X(nvmlSystemGetNVMLVersion, char*, unsigned)                                                          \
  X(nvmlEventSetCreate, EventSet*)                                                                      \
  X(nvmlDeviceRegisterEvents, Device, Wide, EventSet)                                                   \
  X(nvmlEventSetWait_v2, EventSet, Event*, unsigned)                                                    \
  X(nvmlGpmQueryDeviceSupport, Device, GpmSupport*)                                                     \
  X(nvmlGpmSampleAlloc, GpmSample*)                                                                     \
  X(nvmlGpmSampleFree, GpmSample)                                                                       \
  X(nvmlGpmSampleGet, Device, GpmSample)                                                                \
  X(nvmlGpmMigSampleGet, Device, unsigned, GpmSample)                                                   \
  X(nvmlGpmMetricsGet, GpmQuery*)                                                                       \
  X(nvmlDeviceGetProcessUtilization, Device, ProcessSample*, unsigned*, Wide)

// NOLINTEND(*macro*)

}  // namespace gpunode::nvml
