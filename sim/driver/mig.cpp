#include "mig.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <utility>

namespace sim {
namespace {

using namespace nvml;

constexpr unsigned kInstanceIds = 15, kComputeIds = 8, kComputeSlices = 7, kMemorySlices = 8;
// By the index of a compute instance's profile, which is also its id.
constexpr std::array<unsigned, 5> kSlicesOfCompute = {1, 2, 3, 4, 7};

// A GPU instance's handle adds a multiple of 100 to its GPU, and a compute instance's a multiple of 10,000.
Handle instance_handle(Handle gpu, unsigned id) { return gpu + 100UL * id; }
unsigned instance_id(Handle handle) { return static_cast<unsigned>(handle / 100 % 100); }
unsigned compute_id(Handle handle) { return static_cast<unsigned>(handle / 10'000); }

class Text {
 public:
  template <class... Values>
  Text& add(const char* format, Values... values) {
    const size_t used = std::strlen(text_.data());
    const int size = std::snprintf(text_.data() + used, text_.size() - used, format, values...);
    if (size < 0 || std::cmp_greater_equal(size, text_.size() - used)) std::abort();
    return *this;
  }
  [[nodiscard]] const char* get() const { return text_.data(); }
  [[nodiscard]] Status store() const { return set_lines(get()) ? kSuccess : kNoPermission; }

 private:
  std::array<char, 4096> text_{};
};

struct Profile {
  InstanceProfile info{};
  unsigned size = 0, starts = 0;  // `starts` has a bit for each
};

struct Instance {
  Profile profile;
  unsigned start = 0;
};

struct Mode {
  Status status = kNotSupported;
  unsigned current = 0, pending = 0;
};

Mode mode_of(Handle gpu) {
  Mode mode;
  if (Answer line(gpu, "nvmlDeviceGetMigMode"); line.exists())
    line.read(mode.status, mode.current, mode.pending);
  return mode;
}

std::array<char, kTextSize> text_of(Handle gpu, const char* call) {
  std::array<char, kTextSize> text{};
  Answer line(gpu, call);
  line.number();
  line.text(text);
  return text;
}

unsigned bits(unsigned start, unsigned size) { return ((1U << size) - 1) << start; }

std::optional<Profile> profile_at(Handle gpu, unsigned index) {
  Answer line(gpu, "mig-profile", {index});
  if (!line.exists()) return std::nullopt;
  Profile profile{.info = {.version = kInstanceProfileVersion2, .name = {"MIG "}}};
  InstanceProfile& info = profile.info;
  line.read(info.id, info.slices, info.instances, info.multiprocessors, info.copy_engines, info.decoders,
            info.encoders, info.jpeg_engines, info.ofa_engines, info.mebibytes, profile.size, profile.starts);
  line.text(std::span(info.name).subspan(4));
  return profile;
}

std::optional<Profile> profile_by_id(Handle gpu, unsigned id) {
  for (unsigned index = 0; index < kMaxMigProfiles; ++index) {
    if (const auto profile = profile_at(gpu, index); profile && profile->info.id == id) return profile;
  }
  return std::nullopt;
}

std::optional<Instance> instance_at(Handle handle) {
  Answer line(gpu_of(handle), "gpu-instance", {instance_id(handle)});
  if (!line.exists()) return std::nullopt;
  const auto profile = profile_by_id(gpu_of(handle), static_cast<unsigned>(line.number()));
  return Instance{profile.value_or(Profile()), static_cast<unsigned>(line.number())};
}

// Its words are the slices, and the index of its MIG device.
Answer compute_line(Handle instance, unsigned id) {
  return {gpu_of(instance), "compute-instance", {instance_id(instance), id}};
}

unsigned used_compute_slices(Handle instance) {
  unsigned slices = 0;
  for (unsigned id = 0; id < kComputeIds; ++id)
    slices += static_cast<unsigned>(compute_line(instance, id).number());
  return slices;
}

// On one compute instance, or without it anywhere on the GPU.
bool has_process(Handle gpu, std::optional<Handle> compute = std::nullopt) {
  for (const char* kind : {"Compute", "Graphics", "MPSCompute"}) {
    Answer list(gpu, Text().add("nvmlDeviceGet%sRunningProcesses_v3", kind).get());
    for (list.number(); list.has_more();) {
      ProcessInfo one{};
      list.read(one.pid, one.used_bytes, one.gpu_instance, one.compute_instance);
      if (!compute ||
          (one.gpu_instance == instance_id(*compute) && one.compute_instance == compute_id(*compute)))
        return true;
    }
  }
  return false;
}

// The driver shows each instance in /proc/driver/nvidia/capabilities. Its device node is not the driver's
// job.
void show_capability(Handle handle, bool is_compute, bool exists) {
  const Handle gpu = gpu_of(handle);
  Answer minor_line(gpu, "nvmlDeviceGetMinorNumber");
  minor_line.number();
  const auto minor = static_cast<unsigned>(minor_line.number());
  std::array<char, 2048> home{};
  if (!Answer(kDriver, "capabilities").text(home)) return;
  Text path;
  ::mkdir(path.add("%s", home.data()).get(), 0755);
  ::mkdir(path.add("/gpu%u", minor).get(), 0755);
  ::mkdir(path.add("%s", "/mig").get(), 0755);
  ::mkdir(path.add("/gi%u", instance_id(handle)).get(), 0755);
  if (is_compute) ::mkdir(path.add("/ci%u", compute_id(handle)).get(), 0755);
  const Text access = Text().add("%s/access", path.get());
  if (!exists) {
    ::unlink(access.get());
    ::rmdir(path.get());
    return;
  }
  const int file = ::open(access.get(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
  ::dprintf(file, "DeviceFileMinor: %u\nDeviceFileMode: 292\n",
            3 + 135 * minor + 9 * instance_id(handle) + (is_compute ? 1 + compute_id(handle) : 0));
  ::close(file);
}

// The same place and profile give the same UUID again.
Text uuid_of(Handle compute, const Instance& instance) {
  const Text seed = Text().add("%s %u %u %u", text_of(gpu_of(compute), "nvmlDeviceGetUUID").data(),
                               instance.profile.info.id, instance.start, compute_id(compute));
  Wide hash = 14695981039346656037ULL;
  for (const char letter : std::string_view(seed.get()))
    hash = (hash ^ static_cast<Wide>(letter)) * 1099511628211ULL;
  return Text().add("MIG-%08llx-%04llx-5000-8000-%012llx", hash & 0xffffffffU, hash >> 48U,
                    hash & 0xffffffffffffU);
}

// CUDA finds no device while every GPU is in MIG mode without an instance.
void add_cuda_device(Text& lines, const char* uuid, Handle gpu) {
  lines.add("0 %s=%lu\n", uuid, gpu);
  if (!Answer(kDriver, "cuda-awaits-instance").exists()) return;
  Answer count(kDriver, "nvmlDeviceGetCount_v2");
  count.number();
  lines.add("0 cuInit=0\n0 cuDeviceGetCount=0 %llu\n", count.number());
}

Status store_mode(Handle gpu, unsigned current, unsigned pending) {
  Text lines;
  if (current == 0) add_cuda_device(lines, text_of(gpu, "nvmlDeviceGetUUID").data(), gpu);
  return lines.add("%lu nvmlDeviceGetMigMode=0 %u %u\n", gpu, current, pending).store();
}

Status remove_compute(Handle compute) {
  const Handle gpu = gpu_of(compute);
  Answer line = compute_line(compute, compute_id(compute));
  line.number();
  show_capability(compute, true, false);
  return Text()
      .add("%lu compute-instance %u %u=!\n", gpu, instance_id(compute), compute_id(compute))
      .add("%lu nvmlDeviceGetMigDeviceHandleByIndex %llu=%u\n", gpu, line.number(), kNotFound)
      .store();
}

Status remove_instance(Handle instance) {
  show_capability(instance, false, false);
  return Text().add("%lu gpu-instance %u=!\n", gpu_of(instance), instance_id(instance)).store();
}

// Before Hopper, a GPU names no profile while MIG is off.
Status check_profiles_known(Handle gpu) {
  const Mode mode = mode_of(gpu);
  if (mode.status != kSuccess) return mode.status;
  return mode.current == 0 && Answer(gpu, "mig-mode-needs").exists() ? kNotSupported : kSuccess;
}

}  // namespace

Status set_mig_mode(Handle gpu, unsigned mode, Status& activation) {
  const Mode before = mode_of(gpu);
  if (before.status != kSuccess) return before.status;
  if (mode > 1) return kInvalidArgument;
  if (::geteuid() != 0) return kNoPermission;
  activation = kSuccess;
  if (mode == before.current) return store_mode(gpu, mode, mode);
  bool is_used = has_process(gpu);
  for (unsigned id = 0; id < kInstanceIds; ++id) is_used = is_used || instance_at(instance_handle(gpu, id));
  const std::string_view needs = Answer(gpu, "mig-mode-needs").word();
  if (needs.empty() && is_used) return activation = kInUse;
  if (!needs.empty()) {
    hold_devices(false);
    if (is_used || has_other_clients()) activation = kInUse;
    hold_devices(true);
    if (needs == "reboot") activation = kResetRequired;
  }
  return store_mode(gpu, activation == kSuccess ? mode : before.current, mode);
}

void reset_mig(Handle gpu) {
  const Mode mode = mode_of(gpu);
  for (unsigned id = 0; id < kInstanceIds; ++id) {
    const Handle instance = instance_handle(gpu, id);
    for (unsigned compute = 0; compute < kComputeIds; ++compute) {
      if (compute_line(instance, compute).exists()) remove_compute(instance + 10'000UL * compute);
    }
    if (instance_at(instance)) remove_instance(instance);
  }
  if (mode.current != mode.pending) store_mode(gpu, mode.pending, mode.pending);
}

Status describe_profile(Handle gpu, unsigned index, InstanceProfile& out) {
  constexpr unsigned kKnownIndexes = 17;
  if (out.version != kInstanceProfileVersion2) return kArgumentVersionMismatch;
  if (const Status status = check_profiles_known(gpu)) return status;
  const auto profile = profile_at(gpu, index);
  if (!profile) return index < kKnownIndexes ? kNotSupported : kInvalidArgument;
  out = profile->info;
  return kSuccess;
}

Status list_placements(Handle gpu, unsigned profile_id, InstancePlacement* out, unsigned& count) {
  if (const Status status = check_profiles_known(gpu)) return status;
  const auto profile = profile_by_id(gpu, profile_id);
  if (!profile) return kInvalidArgument;
  count = 0;
  for (unsigned start = 0; start < kMemorySlices; ++start) {
    if ((profile->starts & bits(start, 1)) == 0) continue;
    if (out != nullptr) out[count] = {start, profile->size};
    ++count;
  }
  return kSuccess;
}

Status list_gpu_instances(Handle gpu, unsigned profile_id, GpuInstance* out, unsigned& count) {
  if (mode_of(gpu).current == 0) return kNotSupported;
  if (::geteuid() != 0) return kNoPermission;
  count = 0;
  for (unsigned id = 0; id < kInstanceIds; ++id) {
    const auto instance = instance_at(instance_handle(gpu, id));
    if (instance && instance->profile.info.id == profile_id)
      out[count++] = std::bit_cast<GpuInstance>(instance_handle(gpu, id));
  }
  return kSuccess;
}

Status find_gpu_instance(Handle gpu, unsigned id, GpuInstance& out) {
  out = std::bit_cast<GpuInstance>(instance_handle(gpu, id));
  return id < kInstanceIds && instance_at(instance_handle(gpu, id)) ? kSuccess : kNotFound;
}

Status create_gpu_instance(Handle gpu, unsigned profile_id, InstancePlacement place, GpuInstance& out) {
  if (mode_of(gpu).current == 0) return kNotSupported;
  if (::geteuid() != 0) return kNoPermission;
  const auto profile = profile_by_id(gpu, profile_id);
  if (!profile || place.size != profile->size || place.start >= kMemorySlices ||
      (profile->starts & bits(place.start, 1)) == 0)
    return kInvalidArgument;
  unsigned taken = 0;
  unsigned same = 0;
  unsigned slices = profile->info.slices;
  unsigned free_id = 0;
  for (unsigned id = kInstanceIds - 1; id > 0; --id) {
    const auto other = instance_at(instance_handle(gpu, id));
    if (!other) {
      free_id = id;
      continue;
    }
    taken |= bits(other->start, other->profile.size);
    same += other->profile.info.id == profile_id ? 1U : 0U;
    slices += other->profile.info.slices;
  }
  if ((taken & bits(place.start, place.size)) != 0 || same >= profile->info.instances ||
      slices > kComputeSlices)
    return kInsufficientResources;
  out = std::bit_cast<GpuInstance>(instance_handle(gpu, free_id));
  show_capability(instance_handle(gpu, free_id), false, true);
  return Text().add("%lu gpu-instance %u=%u %u\n", gpu, free_id, profile_id, place.start).store();
}

Status describe_gpu_instance(Handle instance, InstanceInfo& out) {
  const auto found = instance_at(instance);
  if (!found) return kInvalidArgument;
  out = {.device = std::bit_cast<Device>(gpu_of(instance)),
         .id = instance_id(instance),
         .profile_id = found->profile.info.id,
         .placement = {found->start, found->profile.size}};
  return kSuccess;
}

Status destroy_gpu_instance(Handle instance) {
  if (!instance_at(instance)) return kInvalidArgument;
  if (::geteuid() != 0) return kNoPermission;
  return used_compute_slices(instance) > 0 ? kInUse : remove_instance(instance);
}

Status describe_compute_profile(Handle instance, unsigned index, ComputeProfile& out) {
  constexpr unsigned kKnownIndexes = 8;
  const auto found = instance_at(instance);
  if (!found || index >= kKnownIndexes) return kInvalidArgument;
  if (index >= kSlicesOfCompute.size() || kSlicesOfCompute[index] > found->profile.info.slices)
    return kNotSupported;
  const unsigned slices = kSlicesOfCompute[index];
  out = {.id = index,
         .slices = slices,
         .instances = found->profile.info.slices / slices,
         .multiprocessors = 14 * slices};
  return kSuccess;
}

Status find_compute_instance(Handle instance, unsigned id, ComputeInstance& out) {
  out = std::bit_cast<ComputeInstance>(instance + 10'000UL * id);
  return compute_line(instance, id).exists() ? kSuccess : kNotFound;
}

Status create_compute_instance(Handle instance, unsigned profile_id, ComputeInstance& out) {
  ComputeProfile wanted{};
  const auto parent = instance_at(instance);
  if (!parent) return kInvalidArgument;
  if (const Status status = describe_compute_profile(instance, profile_id, wanted)) return status;
  if (::geteuid() != 0) return kNoPermission;
  const InstanceProfile& info = parent->profile.info;
  if (used_compute_slices(instance) + wanted.slices > info.slices) return kInsufficientResources;
  const Handle gpu = gpu_of(instance);
  unsigned id = 0;
  while (compute_line(instance, id).exists()) ++id;
  unsigned slot = 0;
  while (slot < kComputeSlices &&
         Answer(gpu, "nvmlDeviceGetMigDeviceHandleByIndex", {slot}).number() == kSuccess)
    ++slot;
  const Handle compute = instance + 10'000UL * id;
  const Handle device = gpu + 100UL * (slot + 1);
  const Text uuid = uuid_of(compute, *parent);
  const char* name = info.name.data() + 4;
  const Wide bytes = info.mebibytes << 20U;

  Text lines;
  lines.add("%lu compute-instance %u %u=%u %u\n", gpu, instance_id(instance), id, wanted.slices, slot)
      .add("%lu nvmlDeviceGetMigDeviceHandleByIndex %u=0 %lu\n", gpu, slot, device)
      .add("%lu nvmlGpmMigSampleGet %u=0 %lu\n", gpu, instance_id(instance), device)
      .add("%lu nvmlDeviceGetName=0 %s MIG ", device, text_of(gpu, "nvmlDeviceGetName").data());
  if (wanted.slices < info.slices) lines.add("%uc.", wanted.slices);
  lines.add("%.*s\n", static_cast<int>(std::strcspn(name, "+-")), name)
      .add("%lu nvmlDeviceGetUUID=0 %s\n", device, uuid.get())
      .add("%lu nvmlDeviceGetGpuInstanceId=0 %u\n", device, instance_id(instance))
      .add("%lu nvmlDeviceGetComputeInstanceId=0 %u\n", device, id)
      .add("%lu nvmlDeviceGetAttributes_v2=0 %u %u %u %u %u %u %u %u %llu\n", device, wanted.multiprocessors,
           info.copy_engines, info.decoders, info.encoders, info.jpeg_engines, info.ofa_engines, info.slices,
           wanted.slices, info.mebibytes)
      .add("%lu nvmlDeviceGetMemoryInfo=0 %llu %llu 0\n", device, bytes, bytes)
      .add("%lu nvmlDeviceGetMemoryInfo_v2=0 %llu 0 %llu 0\n", device, bytes, bytes);
  for (const char* kind : {"Compute", "Graphics", "MPSCompute"}) {
    for (const int version : {2, 3})
      lines.add("%lu nvmlDeviceGet%sRunningProcesses_v%d=0\n", device, kind, version);
  }
  add_cuda_device(lines, uuid.get(), gpu);
  out = std::bit_cast<ComputeInstance>(compute);
  show_capability(compute, true, true);
  return lines.store();
}

Status destroy_compute_instance(Handle compute) {
  if (!compute_line(compute, compute_id(compute)).exists()) return kInvalidArgument;
  if (::geteuid() != 0) return kNoPermission;
  return has_process(gpu_of(compute), compute) ? kInUse : remove_compute(compute);
}

}  // namespace sim
