#include <gtest/gtest.h>
#include <nvml.h>

#include <cstddef>

#include "driver/nvml_api.h"
#include "layout.h"

namespace gpunode::nvml {
namespace {

using c_abi::layout;

TEST(NvmlAbi, ConstantsHaveNvidiasValues) {
#define GPUNODE_CHECK(name, value, original) EXPECT_EQ(Wide{name}, static_cast<Wide>(original)) << #original;
  GPUNODE_NVML_CONSTANTS(GPUNODE_CHECK)
#undef GPUNODE_CHECK
}

// This follows pointers, so it covers the size and every member of each struct that a function takes.
TEST(NvmlAbi, FunctionsHaveNvidiasSignatures) {
#define GPUNODE_CHECK(symbol, ...) \
  EXPECT_EQ(layout<Status(__VA_ARGS__)>(), layout<decltype(::symbol)>()) << #symbol;
  GPUNODE_NVML_FUNCTIONS(GPUNODE_CHECK)
#undef GPUNODE_CHECK
}

// Only names can show that two members of one type have changed places.
TEST(NvmlAbi, MembersMeanWhatNvidiasDo) {
#define GPUNODE_SAME(ours, member, theirs, original) \
  EXPECT_EQ(offsetof(ours, member), offsetof(theirs, original)) << #ours "::" #member
  GPUNODE_SAME(PciInfo, legacy_bus_id, nvmlPciInfo_t, busIdLegacy);
  GPUNODE_SAME(PciInfo, domain, nvmlPciInfo_t, domain);
  GPUNODE_SAME(PciInfo, bus, nvmlPciInfo_t, bus);
  GPUNODE_SAME(PciInfo, device, nvmlPciInfo_t, device);
  GPUNODE_SAME(PciInfo, device_id, nvmlPciInfo_t, pciDeviceId);
  GPUNODE_SAME(PciInfo, subsystem_id, nvmlPciInfo_t, pciSubSystemId);
  GPUNODE_SAME(PciInfo, bus_id, nvmlPciInfo_t, busId);
  GPUNODE_SAME(Memory, total, nvmlMemory_t, total);
  GPUNODE_SAME(Memory, free, nvmlMemory_t, free);
  GPUNODE_SAME(Memory, used, nvmlMemory_t, used);
  GPUNODE_SAME(Memory2, version, nvmlMemory_v2_t, version);
  GPUNODE_SAME(Memory2, total, nvmlMemory_v2_t, total);
  GPUNODE_SAME(Memory2, reserved, nvmlMemory_v2_t, reserved);
  GPUNODE_SAME(Memory2, free, nvmlMemory_v2_t, free);
  GPUNODE_SAME(Memory2, used, nvmlMemory_v2_t, used);
  GPUNODE_SAME(Utilization, gpu, nvmlUtilization_t, gpu);
  GPUNODE_SAME(Utilization, memory, nvmlUtilization_t, memory);
  GPUNODE_SAME(ProcessInfo, pid, nvmlProcessInfo_v2_t, pid);
  GPUNODE_SAME(ProcessInfo, used_bytes, nvmlProcessInfo_v2_t, usedGpuMemory);
  GPUNODE_SAME(ProcessInfo, gpu_instance, nvmlProcessInfo_v2_t, gpuInstanceId);
  GPUNODE_SAME(ProcessInfo, compute_instance, nvmlProcessInfo_v2_t, computeInstanceId);
  GPUNODE_SAME(ProcessSample, pid, nvmlProcessUtilizationSample_t, pid);
  GPUNODE_SAME(ProcessSample, timestamp, nvmlProcessUtilizationSample_t, timeStamp);
  GPUNODE_SAME(ProcessSample, sm, nvmlProcessUtilizationSample_t, smUtil);
  GPUNODE_SAME(ProcessSample, memory, nvmlProcessUtilizationSample_t, memUtil);
  GPUNODE_SAME(ProcessSample, encoder, nvmlProcessUtilizationSample_t, encUtil);
  GPUNODE_SAME(ProcessSample, decoder, nvmlProcessUtilizationSample_t, decUtil);
  GPUNODE_SAME(FieldValue, id, nvmlFieldValue_t, fieldId);
  GPUNODE_SAME(FieldValue, scope, nvmlFieldValue_t, scopeId);
  GPUNODE_SAME(FieldValue, timestamp, nvmlFieldValue_t, timestamp);
  GPUNODE_SAME(FieldValue, latency, nvmlFieldValue_t, latencyUsec);
  GPUNODE_SAME(FieldValue, type, nvmlFieldValue_t, valueType);
  GPUNODE_SAME(FieldValue, status, nvmlFieldValue_t, nvmlReturn);
  GPUNODE_SAME(FieldValue, value, nvmlFieldValue_t, value);
  GPUNODE_SAME(FabricInfo, cluster, nvmlGpuFabricInfo_t, clusterUuid);
  GPUNODE_SAME(FabricInfo, status, nvmlGpuFabricInfo_t, status);
  GPUNODE_SAME(FabricInfo, clique, nvmlGpuFabricInfo_t, cliqueId);
  GPUNODE_SAME(FabricInfo, state, nvmlGpuFabricInfo_t, state);
  GPUNODE_SAME(FabricHealth, status, nvmlGpuFabricInfo_v3_t, status);
  GPUNODE_SAME(FabricHealth, clique, nvmlGpuFabricInfo_v3_t, cliqueId);
  GPUNODE_SAME(FabricHealth, mask, nvmlGpuFabricInfo_v3_t, healthMask);
  GPUNODE_SAME(FabricHealth, summary, nvmlGpuFabricInfo_v3_t, healthSummary);
  GPUNODE_SAME(Platform, guid, nvmlPlatformInfo_v2_t, ibGuid);
  GPUNODE_SAME(Platform, chassis_serial, nvmlPlatformInfo_v2_t, chassisSerialNumber);
  GPUNODE_SAME(Platform, slot, nvmlPlatformInfo_v2_t, slotNumber);
  GPUNODE_SAME(Platform, tray, nvmlPlatformInfo_v2_t, trayIndex);
  GPUNODE_SAME(Platform, host, nvmlPlatformInfo_v2_t, hostId);
  GPUNODE_SAME(Platform, peer_type, nvmlPlatformInfo_v2_t, peerType);
  GPUNODE_SAME(Platform, module, nvmlPlatformInfo_v2_t, moduleId);
  GPUNODE_SAME(SpareRows, all, nvmlRowRemapperHistogramValues_t, max);
  GPUNODE_SAME(SpareRows, high, nvmlRowRemapperHistogramValues_t, high);
  GPUNODE_SAME(SpareRows, partial, nvmlRowRemapperHistogramValues_t, partial);
  GPUNODE_SAME(SpareRows, low, nvmlRowRemapperHistogramValues_t, low);
  GPUNODE_SAME(SpareRows, none, nvmlRowRemapperHistogramValues_t, none);
  GPUNODE_SAME(SramErrors, past_threshold, nvmlEccSramErrorStatus_v1_t, bThresholdExceeded);
  GPUNODE_SAME(ConfidentialState, feature, nvmlConfComputeSystemState_t, ccFeature);
  GPUNODE_SAME(LicenseExpiry, year, nvmlGridLicenseExpiry_t, year);
  GPUNODE_SAME(LicenseExpiry, month, nvmlGridLicenseExpiry_t, month);
  GPUNODE_SAME(LicenseExpiry, day, nvmlGridLicenseExpiry_t, day);
  GPUNODE_SAME(LicenseExpiry, hour, nvmlGridLicenseExpiry_t, hour);
  GPUNODE_SAME(LicenseExpiry, minute, nvmlGridLicenseExpiry_t, min);
  GPUNODE_SAME(LicenseExpiry, second, nvmlGridLicenseExpiry_t, sec);
  GPUNODE_SAME(LicenseExpiry, status, nvmlGridLicenseExpiry_t, status);
  GPUNODE_SAME(LicensableFeature, code, nvmlGridLicensableFeature_t, featureCode);
  GPUNODE_SAME(LicensableFeature, licensed, nvmlGridLicensableFeature_t, featureState);
  GPUNODE_SAME(LicensableFeature, license, nvmlGridLicensableFeature_t, licenseInfo);
  GPUNODE_SAME(LicensableFeature, product, nvmlGridLicensableFeature_t, productName);
  GPUNODE_SAME(LicensableFeature, enabled, nvmlGridLicensableFeature_t, featureEnabled);
  GPUNODE_SAME(LicensableFeature, expiry, nvmlGridLicensableFeature_t, licenseExpiry);
  GPUNODE_SAME(LicensableFeatures, supported, nvmlGridLicensableFeatures_t, isGridLicenseSupported);
  GPUNODE_SAME(LicensableFeatures, count, nvmlGridLicensableFeatures_t, licensableFeaturesCount);
  GPUNODE_SAME(LicensableFeatures, features, nvmlGridLicensableFeatures_t, gridLicensableFeatures);
  GPUNODE_SAME(Bar1Memory, total, nvmlBAR1Memory_t, bar1Total);
  GPUNODE_SAME(Bar1Memory, free, nvmlBAR1Memory_t, bar1Free);
  GPUNODE_SAME(Bar1Memory, used, nvmlBAR1Memory_t, bar1Used);
  GPUNODE_SAME(InstanceInfo, profile_id, nvmlGpuInstanceInfo_t, profileId);
  GPUNODE_SAME(InstanceProfile, version, nvmlGpuInstanceProfileInfo_v2_t, version);
  GPUNODE_SAME(InstanceProfile, id, nvmlGpuInstanceProfileInfo_v2_t, id);
  GPUNODE_SAME(InstanceInfo, id, nvmlGpuInstanceInfo_t, id);
  GPUNODE_SAME(InstancePlacement, start, nvmlGpuInstancePlacement_t, start);
  GPUNODE_SAME(InstanceProfile, slices, nvmlGpuInstanceProfileInfo_v2_t, sliceCount);
  GPUNODE_SAME(InstanceProfile, instances, nvmlGpuInstanceProfileInfo_v2_t, instanceCount);
  GPUNODE_SAME(InstanceProfile, multiprocessors, nvmlGpuInstanceProfileInfo_v2_t, multiprocessorCount);
  GPUNODE_SAME(InstanceProfile, copy_engines, nvmlGpuInstanceProfileInfo_v2_t, copyEngineCount);
  GPUNODE_SAME(InstanceProfile, decoders, nvmlGpuInstanceProfileInfo_v2_t, decoderCount);
  GPUNODE_SAME(InstanceProfile, encoders, nvmlGpuInstanceProfileInfo_v2_t, encoderCount);
  GPUNODE_SAME(InstanceProfile, jpeg_engines, nvmlGpuInstanceProfileInfo_v2_t, jpegCount);
  GPUNODE_SAME(InstanceProfile, ofa_engines, nvmlGpuInstanceProfileInfo_v2_t, ofaCount);
  GPUNODE_SAME(ComputeProfile, id, nvmlComputeInstanceProfileInfo_t, id);
  GPUNODE_SAME(ComputeProfile, slices, nvmlComputeInstanceProfileInfo_t, sliceCount);
  GPUNODE_SAME(ComputeProfile, multiprocessors, nvmlComputeInstanceProfileInfo_t, multiprocessorCount);
  GPUNODE_SAME(Attributes, multiprocessors, nvmlDeviceAttributes_t, multiprocessorCount);
  GPUNODE_SAME(Attributes, copy_engines, nvmlDeviceAttributes_t, sharedCopyEngineCount);
  GPUNODE_SAME(Attributes, decoders, nvmlDeviceAttributes_t, sharedDecoderCount);
  GPUNODE_SAME(Attributes, encoders, nvmlDeviceAttributes_t, sharedEncoderCount);
  GPUNODE_SAME(Attributes, jpeg_engines, nvmlDeviceAttributes_t, sharedJpegCount);
  GPUNODE_SAME(Attributes, ofa_engines, nvmlDeviceAttributes_t, sharedOfaCount);
  GPUNODE_SAME(Attributes, gpu_slices, nvmlDeviceAttributes_t, gpuInstanceSliceCount);
  GPUNODE_SAME(Attributes, compute_slices, nvmlDeviceAttributes_t, computeInstanceSliceCount);
  GPUNODE_SAME(Event, type, nvmlEventData_t, eventType);
  GPUNODE_SAME(Event, data, nvmlEventData_t, eventData);
  GPUNODE_SAME(Event, gpu_instance, nvmlEventData_t, gpuInstanceId);
  GPUNODE_SAME(Event, compute_instance, nvmlEventData_t, computeInstanceId);
  GPUNODE_SAME(GpmSupport, supported, nvmlGpmSupport_t, isSupportedDevice);
  GPUNODE_SAME(GpmMetric, id, nvmlGpmMetric_t, metricId);
  GPUNODE_SAME(GpmMetric, status, nvmlGpmMetric_t, nvmlReturn);
  GPUNODE_SAME(GpmQuery, count, nvmlGpmMetricsGet_t, numMetrics);
  GPUNODE_SAME(GpmQuery, earlier, nvmlGpmMetricsGet_t, sample1);
  GPUNODE_SAME(GpmQuery, later, nvmlGpmMetricsGet_t, sample2);
#undef GPUNODE_SAME
}

TEST(Layout, SpellsOutPointersStructsAndArrays) {
  struct Sample {
    std::array<unsigned char, 3> bytes;
    long long count;
  };
  EXPECT_EQ(layout<Status(Device, Sample*)>(),
            "returns uint32\n"
            "takes pointer to opaque\n"
            "takes pointer to struct of 16 bytes {\n"
            "  at 0: 3 of uint8\n"
            "  at 8: int64}");
}

}  // namespace
}  // namespace gpunode::nvml
