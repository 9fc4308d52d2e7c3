// libcuda.so.1: the functions of src/checks/cuda_api.h, for one thread. It refuses what NVIDIA's would
// refuse, such as another context's stream, an event that is not complete, or PTX that is too new.
#include <dlfcn.h>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <tuple>

#include "checks/cuda_api.h"
#include "checks/kernel_data.h"
#include "cuda_kernels.h"
#include "faults.h"
#include "mps.h"
#include "timing.h"

// A C interface with opaque handles.
// NOLINTBEGIN(*named-parameter, *parameter-name, *no-malloc, *bitwise-pointer-cast)
using namespace gpunode::cuda;
using sim::Device;

namespace {

constexpr Status kNotSupported = 801;

struct Timestamp {
  const Device* device = nullptr;
  double seconds = 0;
  unsigned synchronizations = 0;
  unsigned long products = 0;
};

struct Driver {
  std::array<Device, 16> devices;
  int count = 0;
  bool is_started = false;
  bool is_narrowed = false;  // by CUDA_VISIBLE_DEVICES
  Device* current = nullptr;
  std::array<Timestamp, 64> events;
  size_t events_used = 0;
  std::array<std::array<bool, 16>, 16> reaches{};  // peer access, by ordinal
};
constinit Driver driver;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

template <class... Numbers>
Status look_up(const char* call, Numbers&... out) {
  sim::Answer answer(sim::kDriver, call);
  if (!answer.exists()) return kNotSupported;
  const auto status = static_cast<Status>(answer.number());
  if (status == kSuccess) answer.read(out...);
  return status;
}

template <class... Numbers>
Status reply(const char* call, Numbers&... out) {
  if (const Status error = sim::apply_faults(sim::kDriver, call)) return error;
  return look_up(call, out...);
}

// cuInit's result, once the fabric is up or the wait for it is over.
Status wait_for_fabric() {
  const sim::Milliseconds timeout = sim::duration_of("fabric-wait");
  for (sim::Milliseconds waited = 0; waited < timeout && look_up("cuInit") == kSystemNotReady;
       waited += sim::kPollInterval)
    sim::sleep_for(sim::kPollInterval);
  const Status status = look_up("cuInit");
  if (status == kSuccess) sim::sleep_for(sim::duration_of("fabric-registration"));
  return status;
}

// NVML may have set another mode since the node was built.
bool is_prohibited(const Device& device) {
  constexpr unsigned kProhibited = 2;
  sim::Answer mode(device.handle(), "nvmlDeviceGetComputeMode");
  if (!mode.exists()) return device.properties().prohibited;
  mode.number();  // the status
  return mode.number() == kProhibited;
}

// Only UUIDs are understood. A MIG instance is the only device of its process.
void find_devices() {
  const char* list = std::getenv("CUDA_VISIBLE_DEVICES");  // NOLINT(concurrency-mt-unsafe)
  driver.count = 0;
  driver.is_narrowed =
      list != nullptr && (std::strncmp(list, "GPU-", 4) == 0 || std::strncmp(list, "MIG-", 4) == 0);
  while (driver.is_narrowed && *list != '\0' && static_cast<size_t>(driver.count) < driver.devices.size()) {
    std::array<char, 48> uuid{};
    const size_t length = std::strcspn(list, ",");
    std::memcpy(uuid.data(), list, std::min(length, uuid.size() - 1));
    sim::Answer handle(sim::kDriver, uuid.data());
    if (!handle.exists()) return;
    if (uuid.front() == 'M') driver.count = 0;
    driver.devices[static_cast<size_t>(driver.count++)].describe(handle.number());
    if (uuid.front() == 'M') return;
    list += length + (list[length] == ',' ? 1 : 0);
  }
}

size_t ordinal_of(const void* device) {
  return static_cast<size_t>(static_cast<const Device*>(device) - driver.devices.data());
}

template <class Action>
Status on_device(const char* call, int ordinal, Action action) {
  if (!driver.is_started) return kNotInitialized;
  if (ordinal < 0 || ordinal >= driver.count) return kInvalidValue;
  Device& device = driver.devices[static_cast<size_t>(ordinal)];
  if (const Status error = sim::apply_faults(device.handle(), call)) return error;
  return action(device);
}

template <class Action>
Status in_context(const char* call, Action action) {
  if (driver.current == nullptr) return driver.is_started ? kInvalidContext : kNotInitialized;
  return on_device(call, static_cast<int>(ordinal_of(driver.current)), action);
}

template <class Action>
Status on_stream(const char* call, Stream stream, Action action) {
  if (!driver.is_started) return kNotInitialized;
  return std::bit_cast<Device*>(stream) == driver.current ? in_context(call, action) : kInvalidHandle;
}

template <class T>
Status give(T* out, T value) {
  *out = value;
  return kSuccess;
}

void* pointer(Address address) { return std::bit_cast<void*>(address); }

Status copy_over_pcie(Device& device, void* to, const void* from, const void* on_gpu, size_t bytes) {
  if (!device.owns(on_gpu, bytes)) return kInvalidValue;
  std::memcpy(to, from, bytes);
  // Only bulk copies can be corrupted. Small ones carry a test's results, and must report the fault intact.
  const bool is_bulk = bytes >= gpunode::kernel::kTileBytes && to == on_gpu;
  device.finish(is_bulk ? "host-copy" : "small-copy", to, static_cast<double>(bytes),
                device.properties().host_speed);
  return kSuccess;
}

unsigned number_after(const char* ptx, const char* directive) {
  const char* at = std::strstr(ptx, directive);
  return at != nullptr ? static_cast<unsigned>(std::strtoul(at + std::strlen(directive), nullptr, 10)) : ~0U;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {
// A definition that differs from gpunode's declaration does not compile.
#define GPUNODE_DECLARE(symbol, ...) Status symbol(__VA_ARGS__);
GPUNODE_CUDA_FUNCTIONS(GPUNODE_DECLARE)
#undef GPUNODE_DECLARE

void gpusim_load(sim::Handle gpu, sim::Load* load) {
  auto* const device = std::ranges::find(driver.devices, gpu, &Device::handle);
  if (device != driver.devices.end()) *load = device->load();
}

Status cuInit(unsigned) {
  if (const Status error = sim::apply_faults(sim::kDriver, __func__)) return error;
  if (!driver.is_started) {
    sim::wait_for_mps_daemon();
    sim::attach_to_gpus();
    if (const Status error = wait_for_fabric()) return error;
  }
  find_devices();
  driver.is_started = !driver.is_narrowed || driver.count > 0;
  return driver.is_started ? kSuccess : kNoDevice;
}
Status cuDriverGetVersion(int* version) { return reply(__func__, *version); }
Status cuDeviceGetCount(int* count) {
  if (!driver.is_started) return kNotInitialized;
  const Status status = reply(__func__, *count);
  return status == kSuccess && driver.is_narrowed ? give(count, driver.count) : status;
}
Status cuDeviceGet(int* device, int ordinal) {
  return on_device(__func__, ordinal, [&](Device&) { return give(device, ordinal); });
}
Status cuDeviceGetAttribute(int* value, unsigned name, int ordinal) {
  return on_device(__func__, ordinal, [&](Device& device) {
    const Device::Properties& own = device.properties();
    if (name == kMultiprocessors) return give(value, 1);
    if (name == kIntegrated) return give(value, own.integrated ? 1 : 0);
    if (name == kMemoryKilohertz) return give(value, own.memory_kilohertz);
    if (name == kMemoryBusBits) return give(value, own.bus_bits);
    return name == kCapabilityMajor ? give(value, own.major) : kInvalidValue;
  });
}

Status cuDevicePrimaryCtxRetain(Context* context, int ordinal) {
  return on_device(__func__, ordinal, [&](Device& device) {
    return is_prohibited(device) ? kDeviceUnavailable : give(context, std::bit_cast<Context>(&device));
  });
}
Status cuDevicePrimaryCtxRelease_v2(int ordinal) {
  return on_device(__func__, ordinal, [](Device&) { return kSuccess; });
}
Status cuCtxSetCurrent(Context context) {
  return driver.is_started ? give(&driver.current, std::bit_cast<Device*>(context)) : kNotInitialized;
}

Status cuModuleLoadData(Module* module, const void* image) {
  return in_context(__func__, [&](Device& device) {
    const char* ptx = static_cast<const char*>(image);
    int level = 0;
    cuDriverGetVersion(&level);
    if (::dlopen("libnvidia-ptxjitcompiler.so.1", RTLD_LAZY) == nullptr) return kJitNotFound;
    if (number_after(ptx, "\n.version ") > static_cast<unsigned>(level / 1000 - 4)) return kUnsupportedPtx;
    const auto capability = static_cast<unsigned>(device.properties().major * 10 + device.properties().minor);
    if (number_after(ptx, "\n.target sm_") > capability) return kNoBinaryForGpu;
    return give(module, std::bit_cast<Module>(::strdup(ptx)));
  });
}
Status cuModuleGetFunction(Function* function, Module module, const char* name) {
  return in_context(__func__, [&](Device&) {
    std::array<char, 96> entry{};
    std::ignore = std::snprintf(entry.data(), entry.size(), ".entry %s(", name);
    const sim::Kernel* kernel = sim::find_kernel(name);
    if (kernel == nullptr || std::strstr(std::bit_cast<const char*>(module), entry.data()) == nullptr)
      return kNotFound;
    return give(function, std::bit_cast<Function>(kernel));
  });
}
Status cuLaunchKernel(Function function, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned,
                      unsigned, unsigned, Stream stream, void** arguments, void**) {
  return on_stream(__func__, stream, [&](Device& device) {
    if (blocks == 0 || threads != gpunode::kernel::kBlockThreads) return kInvalidValue;
    const auto* kernel = std::bit_cast<const sim::Kernel*>(function);
    if (!kernel->run(device, kernel->name, blocks, *arguments)) device.fail_context(kIllegalAddress);
    if (const Status error = device.properties().kernel_error) device.fail_context(error);
    return kSuccess;
  });
}

Status cuMemGetInfo_v2(size_t* free, size_t* total) {
  *total = Device::kMemory;
  return in_context(__func__, [&](Device& device) { return give(free, device.free_bytes()); });
}
Status cuMemAlloc_v2(Address* address, size_t bytes) {
  return in_context(__func__, [&](Device& device) {
    if (bytes == 0) return kInvalidValue;
    *address = std::bit_cast<Address>(device.allocate(bytes));
    return *address != 0 ? kSuccess : kOutOfMemory;
  });
}
Status cuMemFree_v2(Address address) {
  return in_context(
      __func__, [&](Device& device) { return device.release(pointer(address)) ? kSuccess : kInvalidValue; });
}
Status cuMemHostAlloc(void** address, size_t bytes, unsigned) {
  return in_context(__func__, [&](Device&) { return give(address, std::calloc(bytes, 1)); });
}
Status cuMemFreeHost(void* address) {
  if (!driver.is_started) return kNotInitialized;
  std::free(address);
  return kSuccess;
}

Status cuMemsetD8Async(Address to, unsigned char value, size_t bytes, Stream stream) {
  return on_stream(__func__, stream, [&](Device& device) {
    if (!device.owns(pointer(to), bytes)) return kInvalidValue;
    std::memset(pointer(to), value, bytes);
    device.finish("memset", pointer(to), static_cast<double>(bytes), device.properties().memory_speed);
    return kSuccess;
  });
}
Status cuMemcpyHtoDAsync_v2(Address to, const void* from, size_t bytes, Stream stream) {
  return on_stream(__func__, stream, [&](Device& device) {
    return copy_over_pcie(device, pointer(to), from, pointer(to), bytes);
  });
}
Status cuMemcpyDtoHAsync_v2(void* to, Address from, size_t bytes, Stream stream) {
  return on_stream(__func__, stream, [&](Device& device) {
    return copy_over_pcie(device, to, pointer(from), pointer(from), bytes);
  });
}
Status cuMemcpyDtoDAsync_v2(Address to, Address from, size_t bytes, Stream stream) {
  return on_stream(__func__, stream, [&](Device& device) {
    if (!device.owns(pointer(to), bytes) || !device.owns(pointer(from), bytes)) return kInvalidValue;
    std::memcpy(pointer(to), pointer(from), bytes);
    device.finish("device-copy", pointer(to), 2 * static_cast<double>(bytes),
                  device.properties().memory_speed);
    return kSuccess;
  });
}
// Without peer access the data passes through the host.
Status cuMemcpyPeerAsync(Address to, Context destination, Address from, Context source, size_t bytes,
                         Stream stream) {
  return on_stream(__func__, stream, [&](Device& device) {
    const Device& sender = *std::bit_cast<Device*>(source);
    const Device& receiver = *std::bit_cast<Device*>(destination);
    if (!receiver.owns(pointer(to), bytes) || !sender.owns(pointer(from), bytes)) return kInvalidValue;
    std::memcpy(pointer(to), pointer(from), bytes);
    const double speed = driver.reaches[ordinal_of(source)][ordinal_of(destination)]
                             ? std::min(sender.properties().peer_speed, receiver.properties().peer_speed)
                             : sender.properties().host_speed / 2;
    device.finish("peer-copy", pointer(to), static_cast<double>(bytes), speed);
    return kSuccess;
  });
}

Status cuStreamCreate(Stream* stream, unsigned) {
  return in_context(__func__, [&](Device& device) { return give(stream, std::bit_cast<Stream>(&device)); });
}
Status cuStreamSynchronize(Stream stream) {
  return on_stream(__func__, stream, [](Device& device) { return device.synchronize(); });
}
Status cuEventCreate(Event* event, unsigned) {
  return in_context(__func__, [&](Device& device) {
    if (driver.events_used == driver.events.size()) return kOutOfMemory;
    driver.events[driver.events_used].device = &device;
    return give(event, std::bit_cast<Event>(&driver.events[driver.events_used++]));
  });
}
Status cuEventRecord(Event event, Stream stream) {
  return on_stream(__func__, stream, [&](Device& device) {
    auto* stamp = std::bit_cast<Timestamp*>(event);
    return stamp->device == &device
               ? give(stamp, {&device, device.now(), device.synchronizations(), device.products()})
               : kInvalidHandle;
  });
}
Status cuEventSynchronize(Event event) {
  return in_context(__func__, [&](Device& device) {
    const Timestamp& stamp = *std::bit_cast<Timestamp*>(event);
    return stamp.device == &device ? device.synchronize(stamp.products) : kInvalidHandle;
  });
}
Status cuEventElapsedTime(float* milliseconds, Event start, Event stop) {
  const Timestamp& first = *std::bit_cast<Timestamp*>(start);
  const Timestamp& last = *std::bit_cast<Timestamp*>(stop);
  if (first.device != last.device) return kInvalidHandle;
  if (last.synchronizations == last.device->synchronizations()) return kNotReady;
  return give(milliseconds, static_cast<float>((last.seconds - first.seconds) * 1000));
}

Status cuDeviceCanAccessPeer(int* possible, int ordinal, int peer) {
  return on_device(__func__, ordinal, [&](Device& device) {
    return give(possible, device.properties().has_peer_access && peer != ordinal ? 1 : 0);
  });
}
Status cuCtxEnablePeerAccess(Context peer, unsigned) {
  return in_context(__func__, [&](Device& device) {
    bool& reaches = driver.reaches[ordinal_of(&device)][ordinal_of(peer)];
    if (!device.properties().has_peer_access) return kPeerAccessUnsupported;
    return reaches ? kInvalidValue : give(&reaches, true);
  });
}
Status cuCtxDisablePeerAccess(Context peer) {
  return in_context(__func__, [&](Device& device) {
    bool& reaches = driver.reaches[ordinal_of(&device)][ordinal_of(peer)];
    return reaches ? give(&reaches, false) : kInvalidValue;
  });
}
}
#pragma GCC visibility pop
// NOLINTEND(*named-parameter, *parameter-name, *no-malloc, *bitwise-pointer-cast)
