// libnvidia-ml.so.1: each function copies its line of the answer table into NVML's structures.
#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <tuple>

#include "answers.h"
#include "cuda_load.h"
#include "driver/nvml_api.h"
#include "faults.h"
#include "mig.h"
#include "timing.h"

using namespace gpunode::nvml;

namespace {

using sim::Answer;
using sim::Handle;

// NOLINTBEGIN(cppcoreguidelines-pro-type-reinterpret-cast,performance-no-int-to-ptr): handles are numbers
Handle handle_of(Device device) { return reinterpret_cast<Handle>(device); }
Device device_of(Handle handle) { return reinterpret_cast<Device>(handle); }
// NOLINTEND(cppcoreguidelines-pro-type-reinterpret-cast,performance-no-int-to-ptr)

constexpr unsigned char kFabricRegistering = 2;

struct Session {
  std::atomic<unsigned> users = 0;  // calls of nvmlInit, less those of nvmlShutdown
  std::atomic<sim::Milliseconds> started = 0;
};
constinit Session session;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

enum class Needs { init, nothing };

// The checks that every call makes before its answer is looked up.
Status enter(const char* name, Device device = nullptr, Needs needs = Needs::init) {
  if (needs == Needs::init && session.users == 0) return kUninitialized;
  return sim::apply_faults(handle_of(device), name);
}

// One call's line. Its first word is the status; a call without a line is not supported.
class Call {
 public:
  Call(const char* name, Device device = nullptr, std::initializer_list<unsigned> arguments = {},
       Needs needs = Needs::init)
      : status_(enter(name, device, needs)), answer_(handle_of(device), name, arguments) {
    if (status_ == kSuccess)
      status_ = answer_.exists() ? static_cast<Status>(answer_.number()) : kNotSupported;
  }

  // Fails with `error` unless the arguments are valid, even if the call is not supported.
  Call& require(bool is_valid, Status error) {
    if (!is_valid && (status_ == kSuccess || status_ == kNotSupported)) status_ = error;
    return *this;
  }
  Call& versioned(bool is_known) { return require(is_known, kArgumentVersionMismatch); }

  // On a GPU without NVLink, a call about a link is not supported. On others, a link past the last is an
  // invalid argument.
  Call& on_link(Device device, unsigned link) {
    const auto has = [&](unsigned one) {
      return Answer(handle_of(device), "nvmlDeviceGetNvLinkState", {one}).exists();
    };
    return require(status_ != kNotSupported || !has(0) || has(link), kInvalidArgument);
  }

  template <class... Numbers>
  Status numbers(Numbers&... out) {
    if (status_ == kSuccess) answer_.read(out...);
    return status_;
  }

  Status text(std::span<char> out) {
    if (status_ != kSuccess) return status_;
    return answer_.text(out) ? kSuccess : kInsufficientSize;
  }

  // As in NVML, `count` is the capacity of `out` on entry, and the number of entries on return.
  template <class Entry, class Read>
  Status list(unsigned& count, Entry* out, Read read) {
    if (status_ != kSuccess) return status_;
    const unsigned room = out == nullptr ? 0 : count;
    for (count = 0; answer_.has_more(); ++count) {
      Entry entry{};
      read(answer_, entry);
      if (count < room) out[count] = entry;
    }
    return count > room ? kInsufficientSize : kSuccess;
  }

 private:
  Status status_;
  Answer answer_;  // read after any hang or delay, during which the node may change
};

Status list_processes(const char* call, Device device, unsigned* count, ProcessInfo* out) {
  return Call(call, device).list(*count, out, [](Answer& answer, ProcessInfo& process) {
    answer.read(process.pid, process.used_bytes, process.gpu_instance, process.compute_instance);
  });
}

Status fill_pci(Call call, PciInfo* out) {
  *out = {};
  const Status status = call.numbers(out->domain, out->bus, out->device, out->device_id, out->subsystem_id);
  std::ignore = std::snprintf(out->legacy_bus_id.data(), out->legacy_bus_id.size(), "%04X:%02X:%02X.0",
                              out->domain & 0xffffU, out->bus & 0xffU, out->device & 0xffU);
  std::ignore = std::snprintf(out->bus_id.data(), out->bus_id.size(), "%08X:%02X:%02X.0", out->domain,
                              out->bus, out->device);
  return status;
}

// The GPU registers with the fabric anew whenever NVML starts.
template <class Fabric>
void fill_fabric(Device device, Fabric* out) {
  Status supported = kSuccess;
  out->cluster = {};
  Answer(handle_of(device), "nvmlDeviceGetGpuFabricInfo")
      .read(supported, out->state, out->status, out->cluster.back(), out->clique);
  if (out->state == kFabricCompleted &&
      sim::monotonic_now() - session.started < sim::duration_of("fabric-registration"))
    out->state = kFabricRegistering;
}

// A setter changes the answer to its query. Only root may call it.
Status set(const char* call, const char* query, Device device, unsigned value, bool is_valid) {
  if (const Status status = enter(call, device)) return status;
  if (!is_valid) return kInvalidArgument;
  if (!Answer(handle_of(device), query).exists()) return kNotSupported;
  return ::geteuid() == 0 && sim::set_answer(handle_of(device), query, value) ? kSuccess : kNoPermission;
}

// Moves a sensor's idle value towards its line "loaded NAME", as far as this process has loaded the GPU.
Status follow_load(Status status, Device device, const char* line, bool is_slow, unsigned& value) {
  void* cuda = ::dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  void* symbol = cuda != nullptr ? ::dlsym(cuda, "gpusim_load") : nullptr;
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-reinterpret-cast): dlsym
  auto* const load_of = reinterpret_cast<decltype(&gpusim_load)>(symbol);
  Answer loaded(handle_of(device), line);
  if (status != kSuccess || load_of == nullptr || !loaded.exists()) return status;
  sim::Load load;
  load_of(handle_of(device), &load);
  const double share = is_slow ? load.warmth : static_cast<double>(load.is_busy);
  value = static_cast<unsigned>(value + share * (static_cast<double>(loaded.number()) - value));
  return status;
}

// Microseconds since 1970, as NVML stamps a field.
long long now() {
  timespec time{};
  ::clock_gettime(CLOCK_REALTIME, &time);
  return time.tv_sec * 1'000'000LL + time.tv_nsec / 1000;
}

// NOLINTBEGIN(cppcoreguidelines-no-malloc): the library has no C++ runtime
template <class Object>
Status allocate(Object*& out) {
  if (session.users == 0) return kUninitialized;
  out = static_cast<Object*>(std::calloc(1, sizeof(Object)));
  return out != nullptr ? kSuccess : kUnknownError;
}

Status release(void* object) {
  if (session.users == 0) return kUninitialized;
  std::free(object);
  return kSuccess;
}
// NOLINTEND(cppcoreguidelines-no-malloc)

}  // namespace

struct gpunode::nvml::OpaqueEventSet {
  Device device;
  unsigned delivered;
};

struct gpunode::nvml::OpaqueGpmSample {
  Device device;
  long long taken;
};

// NOLINTBEGIN(bugprone-macro-parentheses,cppcoreguidelines-macro-usage,readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" {

// With these declarations, a definition that differs from the product's does not compile.
#define DECLARE(name, ...) Status name(__VA_ARGS__);
GPUNODE_NVML_FUNCTIONS(DECLARE)

#define ONE_NUMBER(name, Number) \
  Status name(Device device, Number* out) { return Call(#name, device).numbers(*out); }
#define TWO_NUMBERS(name, Number)                             \
  Status name(Device device, Number* first, Number* second) { \
    return Call(#name, device).numbers(*first, *second);      \
  }
#define NUMBER_BY_KIND(name)                                 \
  Status name(Device device, unsigned kind, unsigned* out) { \
    return Call(#name, device, {kind}).numbers(*out);        \
  }
#define TEXT(name) \
  Status name(Device device, char* out, unsigned size) { return Call(#name, device).text({out, size}); }
#define PROCESSES(name)                                           \
  Status name(Device device, unsigned* count, ProcessInfo* out) { \
    return list_processes(#name, device, count, out);             \
  }

// clang-format off
ONE_NUMBER(nvmlDeviceGetMinorNumber, unsigned)
ONE_NUMBER(nvmlDeviceGetBrand, unsigned)
ONE_NUMBER(nvmlDeviceGetEnforcedPowerLimit, unsigned)
ONE_NUMBER(nvmlDeviceGetCurrentClocksEventReasons, Wide)
ONE_NUMBER(nvmlDeviceGetCurrentClocksThrottleReasons, Wide)
ONE_NUMBER(nvmlDeviceGetCurrPcieLinkWidth, unsigned)
ONE_NUMBER(nvmlDeviceGetMaxPcieLinkWidth, unsigned)
ONE_NUMBER(nvmlDeviceGetCurrPcieLinkGeneration, unsigned)
ONE_NUMBER(nvmlDeviceGetMaxPcieLinkGeneration, unsigned)
ONE_NUMBER(nvmlDeviceGetRetiredPagesPendingStatus, unsigned)
ONE_NUMBER(nvmlDeviceGetComputeMode, unsigned)
ONE_NUMBER(nvmlDeviceGetPersistenceMode, unsigned)
ONE_NUMBER(nvmlDeviceGetVirtualizationMode, unsigned)
ONE_NUMBER(nvmlDeviceGetMaxMigDeviceCount, unsigned)
ONE_NUMBER(nvmlDeviceGetGpuInstanceId, unsigned)
ONE_NUMBER(nvmlDeviceGetComputeInstanceId, unsigned)
TWO_NUMBERS(nvmlDeviceGetCudaComputeCapability, int)
TWO_NUMBERS(nvmlDeviceGetMigMode, unsigned)
NUMBER_BY_KIND(nvmlDeviceGetTemperatureThreshold)
ONE_NUMBER(nvmlDeviceGetFanSpeed, unsigned)
ONE_NUMBER(nvmlDeviceGetPerformanceState, unsigned)
ONE_NUMBER(nvmlDeviceGetPcieReplayCounter, unsigned)
ONE_NUMBER(nvmlDeviceGetPowerManagementLimit, unsigned)
ONE_NUMBER(nvmlDeviceGetPowerManagementDefaultLimit, unsigned)
ONE_NUMBER(nvmlDeviceGetTotalEnergyConsumption, Wide)
TWO_NUMBERS(nvmlDeviceGetEncoderUtilization, unsigned)
TWO_NUMBERS(nvmlDeviceGetDecoderUtilization, unsigned)
TWO_NUMBERS(nvmlDeviceGetEccMode, unsigned)
TWO_NUMBERS(nvmlDeviceGetAutoBoostedClocksEnabled, unsigned)
ONE_NUMBER(nvmlDeviceGetInforomConfigurationChecksum, unsigned)
TWO_NUMBERS(nvmlDeviceGetPowerManagementLimitConstraints, unsigned)
NUMBER_BY_KIND(nvmlDeviceGetMaxClockInfo)
NUMBER_BY_KIND(nvmlDeviceGetApplicationsClock)
NUMBER_BY_KIND(nvmlDeviceGetPcieThroughput)
TEXT(nvmlDeviceGetSerial)
TEXT(nvmlDeviceGetBoardPartNumber)
TEXT(nvmlDeviceGetVbiosVersion)
TEXT(nvmlDeviceGetInforomImageVersion)
TEXT(nvmlDeviceGetName)
TEXT(nvmlDeviceGetUUID)
PROCESSES(nvmlDeviceGetComputeRunningProcesses_v2)
PROCESSES(nvmlDeviceGetComputeRunningProcesses_v3)
PROCESSES(nvmlDeviceGetGraphicsRunningProcesses_v2)
PROCESSES(nvmlDeviceGetGraphicsRunningProcesses_v3)
PROCESSES(nvmlDeviceGetMPSComputeRunningProcesses_v2)
PROCESSES(nvmlDeviceGetMPSComputeRunningProcesses_v3)

Status nvmlInit_v2() {
  // clang-format on
  if (const Status status = Call(__func__, nullptr, {}, Needs::nothing).numbers()) return status;
  if (session.users == 0) {
    sim::hold_devices(true);
    sim::attach_to_gpus();
    session.started = sim::monotonic_now();
  }
  ++session.users;
  return kSuccess;
}

// An extra call is not an error.
Status nvmlShutdown() {
  if (const Status status = Call(__func__, nullptr, {}, Needs::nothing).numbers()) return status;
  unsigned users = session.users;
  while (users > 0 && !session.users.compare_exchange_weak(users, users - 1)) {
  }
  if (users == 1) sim::hold_devices(false);
  if (users == 1) sim::sleep_for(sim::duration_of("exit"));
  return kSuccess;
}

Status nvmlDeviceGetPowerUsage(Device device, unsigned* out) {
  return follow_load(Call(__func__, device).numbers(*out), device, "loaded milliwatts", false, *out);
}

Status nvmlDeviceGetTemperature(Device device, unsigned kind, unsigned* out) {
  return follow_load(Call(__func__, device, {kind}).numbers(*out), device, "loaded celsius", true, *out);
}

Status nvmlDeviceGetClockInfo(Device device, unsigned kind, unsigned* out) {
  const Status status = Call(__func__, device, {kind}).numbers(*out);
  return kind == kClockMultiprocessor ? follow_load(status, device, "loaded megahertz", false, *out) : status;
}

Status nvmlDeviceGetGspFirmwareVersion(Device device, char* out) {
  constexpr size_t kSize = 64;
  return Call(__func__, device).text({out, kSize});
}

Status nvmlDeviceSetPersistenceMode(Device device, unsigned mode) {
  return set(__func__, "nvmlDeviceGetPersistenceMode", device, mode, mode <= 1);
}

Status nvmlDeviceSetComputeMode(Device device, unsigned mode) {
  return set(__func__, "nvmlDeviceGetComputeMode", device, mode, mode <= kComputeExclusiveProcess);
}

Status nvmlDeviceSetPowerManagementLimit(Device device, unsigned limit) {
  const Status status = set(__func__, "nvmlDeviceGetPowerManagementLimit", device, limit, limit > 0);
  return status != kSuccess ? status : set(__func__, "nvmlDeviceGetEnforcedPowerLimit", device, limit, true);
}

Status nvmlSystemGetDriverVersion(char* out, unsigned size) { return Call(__func__).text({out, size}); }
Status nvmlSystemGetCudaDriverVersion_v2(int* out) { return Call(__func__).numbers(*out); }
Status nvmlDeviceGetCount_v2(unsigned* out) { return Call(__func__).numbers(*out); }

Status nvmlDeviceGetHandleByIndex_v2(unsigned index, Device* out) {
  const bool exists = Answer(index + 1UL, __func__).exists();
  if (exists) *out = device_of(index + 1UL);
  return Call(__func__, exists ? *out : nullptr).require(exists, kInvalidArgument).numbers();
}

Status nvmlDeviceGetMigDeviceHandleByIndex(Device device, unsigned index, Device* out) {
  Handle instance = 0;
  const Status status = Call(__func__, device, {index}).numbers(instance);
  *out = device_of(instance);
  return status;
}

Status nvmlDeviceGetPciInfo_v3(Device device, PciInfo* out) { return fill_pci(Call(__func__, device), out); }

Status nvmlDeviceGetNvLinkState(Device device, unsigned link, unsigned* out) {
  return Call(__func__, device, {link}).on_link(device, link).numbers(*out);
}

Status nvmlDeviceGetNvLinkRemotePciInfo_v2(Device device, unsigned link, PciInfo* out) {
  return fill_pci(Call(__func__, device, {link}).on_link(device, link), out);
}

Status nvmlDeviceSetMigMode(Device device, unsigned mode, Status* activation) {
  const Status status = enter(__func__, device);
  return status != kSuccess ? status : sim::set_mig_mode(handle_of(device), mode, *activation);
}

// Each enters the call on the GPU of its first argument, and hands over to mig.cpp.
#define GPUNODE_MIG_CALL(first, function, ...)              \
  const auto handle = std::bit_cast<Handle>(first);         \
  const Status status = enter(__func__, device_of(handle)); \
  return status != kSuccess ? status : sim::function(handle __VA_OPT__(, ) __VA_ARGS__)

Status nvmlDeviceGetGpuInstanceProfileInfoV(Device device, unsigned kind, InstanceProfile* out) {
  GPUNODE_MIG_CALL(device, describe_profile, kind, *out);
}

Status nvmlDeviceGetGpuInstancePossiblePlacements_v2(Device device, unsigned profile, InstancePlacement* out,
                                                     unsigned* count) {
  GPUNODE_MIG_CALL(device, list_placements, profile, out, *count);
}

Status nvmlDeviceGetGpuInstances(Device device, unsigned profile, GpuInstance* out, unsigned* count) {
  GPUNODE_MIG_CALL(device, list_gpu_instances, profile, out, *count);
}

Status nvmlDeviceGetGpuInstanceById(Device device, unsigned id, GpuInstance* out) {
  GPUNODE_MIG_CALL(device, find_gpu_instance, id, *out);
}

Status nvmlGpuInstanceGetInfo(GpuInstance instance, InstanceInfo* out) {
  GPUNODE_MIG_CALL(instance, describe_gpu_instance, *out);
}

Status nvmlDeviceCreateGpuInstanceWithPlacement(Device device, unsigned profile,
                                                const InstancePlacement* place, GpuInstance* out) {
  GPUNODE_MIG_CALL(device, create_gpu_instance, profile, *place, *out);
}

Status nvmlGpuInstanceDestroy(GpuInstance instance) { GPUNODE_MIG_CALL(instance, destroy_gpu_instance); }

Status nvmlGpuInstanceGetComputeInstanceProfileInfo(GpuInstance instance, unsigned kind, unsigned /*engines*/,
                                                    ComputeProfile* out) {
  GPUNODE_MIG_CALL(instance, describe_compute_profile, kind, *out);
}

Status nvmlGpuInstanceGetComputeInstanceById(GpuInstance instance, unsigned id, ComputeInstance* out) {
  GPUNODE_MIG_CALL(instance, find_compute_instance, id, *out);
}

Status nvmlGpuInstanceCreateComputeInstance(GpuInstance instance, unsigned profile, ComputeInstance* out) {
  GPUNODE_MIG_CALL(instance, create_compute_instance, profile, *out);
}

Status nvmlComputeInstanceDestroy(ComputeInstance instance) {
  GPUNODE_MIG_CALL(instance, destroy_compute_instance);
}

Status nvmlDeviceGetAttributes_v2(Device device, Attributes* out) {
  return Call(__func__, device)
      .numbers(out->multiprocessors, out->copy_engines, out->decoders, out->encoders, out->jpeg_engines,
               out->ofa_engines, out->gpu_slices, out->compute_slices, out->mebibytes);
}

Status nvmlDeviceGetMemoryInfo(Device device, Memory* out) {
  return Call(__func__, device).numbers(out->total, out->free, out->used);
}

Status nvmlDeviceGetMemoryInfo_v2(Device device, Memory2* out) {
  return Call(__func__, device)
      .versioned(out->version == kMemoryVersion2)
      .numbers(out->total, out->reserved, out->free, out->used);
}

Status nvmlDeviceGetUtilizationRates(Device device, Utilization* out) {
  return Call(__func__, device).numbers(out->gpu, out->memory);
}

Status nvmlDeviceGetTotalEccErrors(Device device, unsigned kind, unsigned period, Wide* out) {
  return Call(__func__, device, {kind, period}).numbers(*out);
}

Status nvmlDeviceGetRemappedRows(Device device, unsigned* corrected, unsigned* uncorrected, unsigned* pending,
                                 unsigned* failed) {
  return Call(__func__, device).numbers(*corrected, *uncorrected, *pending, *failed);
}

Status nvmlDeviceGetGpuFabricInfo(Device device, FabricInfo* out) {
  const Status status = Call(__func__, device).numbers();
  if (status == kSuccess) fill_fabric(device, out);
  return status;
}

Status nvmlDeviceGetGpuFabricInfoV(Device device, FabricHealth* out) {
  const bool has_summary = out->version == kFabricHealthVersion3;
  unsigned char beyond_version2 = 0;
  const Status status = Call(__func__, device, {out->version >> 24U})
                            .versioned(has_summary || out->version == kFabricHealthVersion2)
                            .numbers(out->mask, has_summary ? out->summary : beyond_version2);
  if (status == kSuccess) fill_fabric(device, out);
  return status;
}

Status nvmlDeviceGetPlatformInfo(Device device, Platform* out) {
  return Call(__func__, device)
      .versioned(out->version == kPlatformVersion)
      .numbers(out->guid[0], out->chassis_serial[0], out->slot, out->tray, out->host, out->peer_type,
               out->module);
}

Status nvmlDeviceGetMemoryErrorCounter(Device device, unsigned kind, unsigned period, unsigned place,
                                       Wide* out) {
  return Call(__func__, device, {kind, period, place}).numbers(*out);
}

Status nvmlDeviceGetNvLinkErrorCounter(Device device, unsigned link, unsigned kind, Wide* out) {
  return Call(__func__, device, {link, kind}).on_link(device, link).numbers(*out);
}

Status nvmlDeviceGetRowRemapperHistogram(Device device, SpareRows* out) {
  return Call(__func__, device).numbers(out->all, out->high, out->partial, out->low, out->none);
}

Status nvmlDeviceGetSramEccErrorStatus(Device device, SramErrors* out) {
  return Call(__func__, device).versioned(out->version == kSramErrorsVersion).numbers(out->past_threshold);
}

Status nvmlDeviceGetUnrepairableMemoryFlag_v1(Device device, Unrepairable* out) {
  return Call(__func__, device).numbers(out->flag);
}

Status nvmlDeviceGetAddressingMode(Device device, AddressingMode* out) {
  return Call(__func__, device).versioned(out->version == kAddressingModeVersion).numbers(out->value);
}

Status nvmlDeviceGetMarginTemperature(Device device, Margin* out) {
  return Call(__func__, device).versioned(out->version == kMarginVersion).numbers(out->celsius);
}

Status nvmlDeviceGetCpuAffinity(Device device, unsigned /*words*/, unsigned long* out) {
  return Call(__func__, device).numbers(*out);
}

Status nvmlDeviceGetMemoryAffinity(Device device, unsigned /*words*/, unsigned long* out,
                                   unsigned /*scope*/) {
  return Call(__func__, device).numbers(*out);
}

Status nvmlDeviceValidateInforom(Device device) { return Call(__func__, device).numbers(); }
Status nvmlSystemGetConfComputeState(ConfidentialState* out) { return Call(__func__).numbers(out->feature); }

Status nvmlDeviceGetFieldValues(Device device, int count, FieldValue* fields) {
  if (const Status status = enter(__func__, device)) return status;
  for (FieldValue& field : std::span(fields, static_cast<size_t>(count))) {
    field.status = Call(__func__, device, {field.id}).numbers(field.type, field.value);
    field.timestamp = now();
    // For these two counters, the table holds the growth per millisecond.
    if (field.id == kFieldNvLinkSent || field.id == kFieldNvLinkReceived)
      field.value = field.value * static_cast<Wide>(field.timestamp) / 1000;
  }
  return kSuccess;
}

Status nvmlDeviceGetGridLicensableFeatures_v4(Device device, LicensableFeatures* out) {
  *out = {};
  LicensableFeature& feature = out->features[0];
  Call call(__func__, device);
  call.numbers(out->supported, out->count, feature.code, feature.licensed, feature.enabled);
  return call.text(feature.product);
}

Status nvmlDeviceGetProcessUtilization(Device device, ProcessSample* out, unsigned* count, Wide /*since*/) {
  return Call(__func__, device).list(*count, out, [](Answer& answer, ProcessSample& sample) {
    answer.read(sample.pid, sample.timestamp, sample.sm, sample.memory);
  });
}

Status nvmlSystemGetNVMLVersion(char* out, unsigned size) {
  return Call(__func__, nullptr, {}, Needs::nothing).text({out, size});
}

Status nvmlDeviceGetInforomVersion(Device device, unsigned object, char* out, unsigned size) {
  return Call(__func__, device, {object}).text({out, size});
}

Status nvmlDeviceGetBAR1MemoryInfo(Device device, Bar1Memory* out) {
  return Call(__func__, device).numbers(out->total, out->free, out->used);
}

Status nvmlDeviceGetP2PStatus(Device device, Device /*peer*/, unsigned kind, unsigned* out) {
  return Call(__func__, device, {kind}).numbers(*out);
}

Status nvmlEventSetCreate(EventSet* out) { return allocate(*out); }

// A set watches one GPU, the last that was registered.
Status nvmlDeviceRegisterEvents(Device device, Wide /*types*/, EventSet set) {
  set->device = device;
  return Call(__func__, device).numbers();
}

Status nvmlEventSetWait_v2(EventSet set, Event* out, unsigned milliseconds) {
  *out = {.device = set->device, .type = kEventXid};
  const Status status = Call(__func__, set->device, {set->delivered}).numbers(out->data);
  if (status == kSuccess) ++set->delivered;
  if (status != kNotSupported) return status;
  ::usleep(milliseconds * 1000);
  return kTimeout;
}

Status nvmlGpmQueryDeviceSupport(Device device, GpmSupport* out) {
  return Call(__func__, device).versioned(out->version == kGpmSupportVersion).numbers(out->supported);
}

Status nvmlGpmSampleAlloc(GpmSample* out) { return allocate(*out); }

Status nvmlGpmSampleFree(GpmSample sample) { return release(sample); }

Status nvmlGpmSampleGet(Device device, GpmSample sample) {
  *sample = {.device = device, .taken = now()};
  return Call(__func__, device).numbers();
}

Status nvmlGpmMigSampleGet(Device device, unsigned gpu_instance, GpmSample sample) {
  Handle instance = 0;
  const Status status = Call(__func__, device, {gpu_instance}).numbers(instance);
  *sample = {.device = device_of(instance), .taken = now()};
  return status;
}

Status nvmlGpmMetricsGet(GpmQuery* query) {
  if (session.users == 0) return kUninitialized;
  if (query->version != kGpmQueryVersion) return kArgumentVersionMismatch;
  constexpr long long kLeastMicroseconds = 100'000;
  if (query->earlier->device != query->later->device ||
      query->later->taken - query->earlier->taken <= kLeastMicroseconds)
    return kInvalidArgument;
  for (GpmMetric& metric : std::span(query->metrics).first(query->count))
    metric.status = Call(__func__, query->later->device, {metric.id}).numbers(metric.value);
  return kSuccess;
}

// gpunode does not call these. NVIDIA's programs, which the benchmarks run on this driver, need them.

Status nvmlDeviceGetHandleByUUID(const char* uuid, Device* out) {
  if (const Status status = enter(__func__)) return status;
  std::array<char, kTextSize> own{};
  for (unsigned index = 0; nvmlDeviceGetHandleByIndex_v2(index, out) == kSuccess; ++index) {
    if (nvmlDeviceGetUUID(*out, own.data(), kTextSize) == kSuccess && std::strcmp(own.data(), uuid) == 0)
      return kSuccess;
  }
  return kNotFound;
}

Status nvmlDeviceIsMigDeviceHandle(Device device, unsigned* out) {
  *out = sim::gpu_of(handle_of(device)) != handle_of(device) ? 1 : 0;
  return enter(__func__, device);
}

Status nvmlDeviceGetSupportedEventTypes(Device device, Wide* out) {
  *out = kEventXid;
  return enter(__func__, device);
}

Status nvmlEventSetFree(EventSet set) { return release(set); }

const char* nvmlErrorString(Status /*status*/) { return "an error of the simulated driver"; }

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(bugprone-macro-parentheses,cppcoreguidelines-macro-usage,readability-identifier-naming)
