#include "driver/mig_job.h"

#include <algorithm>

#include "base/format.h"
#include "base/worker.h"
#include "driver/driver_watch.h"
#include "driver/gpu_reader.h"

namespace gpunode {
namespace {

// No GPU has this many slices. It bounds the lists that NVML fills without being told their size.
constexpr unsigned kLongestMigList = 256;

struct MigJobReply {
  MigGpus gpus;
  std::string error;
  int code = 0;
  GPUNODE_FIELDS(gpus, error, code)
};

Failure mig_failure(const char* call, nvml::Status status) {
  const std::string text = describe(DriverFault{.call = call, .code = status});
  if (status == nvml::kNoPermission) return fail(text + "; MIG needs root", EPERM);
  return fail(text, status == nvml::kInUse ? EBUSY : status == nvml::kInsufficientResources ? ENOSPC : EIO);
}

// One GPU. Its methods do nothing after the first failure.
class MigControl {
 public:
  MigControl(const nvml::Library& library, unsigned index) : nvml_(&library), reader_(library, index) {
    reader_.read_identity();
  }

  [[nodiscard]] const std::string& address() const { return reader_.gpu().address; }
  [[nodiscard]] const Result<void>& result() const { return result_; }

  MigGpu read() {
    MigGpu gpu{.address = address(), .uuid = reader_.gpu().uuid};
    unsigned current = 0;
    unsigned pending = 0;
    const nvml::Status status =
        reader_.call(nvml_->nvmlDeviceGetMigMode, reader_.device(), &current, &pending);
    if (status == nvml::kNotSupported || status == nvml::kFunctionNotFound) return gpu;
    if (check(nvml_->nvmlDeviceGetMigMode.name, status)) {
      gpu.enabled = current != 0;
      gpu.has_pending_mode = pending != current;
      read_profiles(gpu);
      if (current != 0) read_instances(gpu);
    }
    if (!result_) gpu.error = result_.error().message;
    return gpu;
  }

  void edit(const MigEdit& edit) {
    const MigGpu before = read();
    for (const MigPlace& place : edit.destroy) {
      if (const GpuInstance* instance = before.find_instance(place)) destroy(*instance);
    }
    if (edit.mode) set_mode(*edit.mode);
    for (const NewInstance& wanted : edit.create) {
      const bool is_replaced = std::ranges::count(edit.destroy, wanted.place) > 0;
      create(wanted, before.find_profile(wanted.place.profile_id),
             is_replaced ? nullptr : before.find_instance(wanted.place));
    }
  }

 private:
  bool check(const char* call, nvml::Status status) {
    if (result_ && status != nvml::kSuccess) result_ = mig_failure(call, status);
    return result_.has_value();
  }

  template <class Signature, class... Arguments>
  bool succeeds(const DriverFunction<Signature>& function, Arguments... arguments) {
    return result_ && check(function.name, reader_.call(function, arguments...));
  }

  void read_profiles(MigGpu& gpu) {
    const auto& describe_profile = nvml_->nvmlDeviceGetGpuInstanceProfileInfoV;
    for (unsigned kind = 0; kind < nvml::kMaxMigProfiles; ++kind) {
      nvml::InstanceProfile info{.version = nvml::kInstanceProfileVersion2};
      const nvml::Status status = reader_.call(describe_profile, reader_.device(), kind, &info);
      if (status == nvml::kNotSupported || status == nvml::kInvalidArgument) continue;
      if (!check(describe_profile.name, status)) return;
      std::vector<nvml::InstancePlacement> places(kLongestMigList);
      unsigned count = kLongestMigList;
      const auto& list_places = nvml_->nvmlDeviceGetGpuInstancePossiblePlacements_v2;
      const nvml::Status listed = reader_.call(list_places, reader_.device(), info.id, places.data(), &count);
      if (listed == nvml::kNotSupported) continue;
      if (!check(list_places.name, listed)) return;
      places.resize(std::min(count, kLongestMigList));
      info.name.back() = '\0';
      MigProfile profile{.name = replace_all(info.name.data(), "MIG ", ""),
                         .id = info.id,
                         .slices = info.slices,
                         .most = info.instances,
                         .shares = {{"memory", info.mebibytes},
                                    {"multiprocessors", info.multiprocessors},
                                    {"slices.gi", info.slices},
                                    {"engines.copy", info.copy_engines},
                                    {"engines.decoder", info.decoders},
                                    {"engines.encoder", info.encoders},
                                    {"engines.jpeg", info.jpeg_engines},
                                    {"engines.ofa", info.ofa_engines}}};
      for (const nvml::InstancePlacement& place : places) {
        profile.size = place.size;
        profile.starts.push_back(place.start);
      }
      gpu.profiles.push_back(std::move(profile));
    }
  }

  // By profile, since the list of MIG devices misses a GPU instance that has no compute instance.
  void read_instances(MigGpu& gpu) {
    if (gpu.profiles.empty() && result_) result_ = fail("NVML lists no MIG profile", EIO);
    for (const MigProfile& profile : gpu.profiles) {
      std::vector<nvml::GpuInstance> handles(kLongestMigList);
      unsigned count = 0;
      if (!succeeds(nvml_->nvmlDeviceGetGpuInstances, reader_.device(), profile.id, handles.data(), &count))
        return;
      handles.resize(std::min(count, kLongestMigList));
      for (nvml::GpuInstance handle : handles) {
        nvml::InstanceInfo info{};
        if (succeeds(nvml_->nvmlGpuInstanceGetInfo, handle, &info))
          gpu.instances.push_back({.place = {profile.id, info.placement.start}, .id = info.id});
      }
    }
    std::ranges::sort(gpu.instances, {}, [](const GpuInstance& one) { return one.place.start; });
    read_devices(gpu);
  }

  void read_devices(MigGpu& gpu) {
    reader_.read_mig();
    const Fact<std::vector<MigInstance>>& listed = reader_.gpu().mig_instances;
    if (listed.is_unreadable() && result_) result_ = fail(listed.reason(), EIO);
    for (size_t at = 0; at < listed->size(); ++at) {
      const MigInstance& device = (*listed)[at];
      nvml::Attributes attributes{};
      if (!succeeds(nvml_->nvmlDeviceGetAttributes_v2, reader_.mig_devices().at(at), &attributes)) return;
      for (GpuInstance& instance : gpu.instances) {
        if (device.gpu_instance == instance.id)
          instance.devices.push_back(
              {device.uuid, device.compute_instance.value_or(0), attributes.compute_slices});
      }
    }
  }

  void destroy(const GpuInstance& instance) {
    nvml::GpuInstance handle = nullptr;
    succeeds(nvml_->nvmlDeviceGetGpuInstanceById, reader_.device(), instance.id, &handle);
    for (const MigDevice& device : instance.devices) {
      nvml::ComputeInstance compute = nullptr;
      succeeds(nvml_->nvmlGpuInstanceGetComputeInstanceById, handle, device.id, &compute);
      succeeds(nvml_->nvmlComputeInstanceDestroy, compute);
    }
    succeeds(nvml_->nvmlGpuInstanceDestroy, handle);
  }

  void set_mode(bool enabled) {
    if (!result_) return;
    nvml::Status activation = nvml::kSuccess;
    const auto& set = nvml_->nvmlDeviceSetMigMode;
    const nvml::Status status = reader_.call(set, reader_.device(), enabled ? 1U : 0U, &activation);
    if (status == nvml::kResetRequired || activation == nvml::kResetRequired)
      result_ = fail("the new MIG mode takes effect only after a reboot", EIO);
    check(set.name, status != nvml::kSuccess ? status : activation);
  }

  // Several profiles can have the same slices. The one with the most multiprocessors wastes none.
  void create_device(nvml::GpuInstance handle, unsigned slices) {
    nvml::ComputeProfile best{};
    for (unsigned kind = 0; result_ && kind < nvml::kMaxMigProfiles; ++kind) {
      const auto profile = reader_.get<nvml::ComputeProfile>(
          nvml_->nvmlGpuInstanceGetComputeInstanceProfileInfo, handle, kind, 0U);
      if (profile && profile->slices == slices && profile->multiprocessors > best.multiprocessors)
        best = *profile;
    }
    if (best.slices == 0 && result_) result_ = fail(fmt::format("no compute instance has {} slices", slices));
    nvml::ComputeInstance created = nullptr;
    succeeds(nvml_->nvmlGpuInstanceCreateComputeInstance, handle, best.id, &created);
  }

  void create(const NewInstance& wanted, const MigProfile* profile, const GpuInstance* existing) {
    if (profile == nullptr && result_)
      result_ = fail(fmt::format("the GPU has no MIG profile {}", wanted.place.profile_id));
    if (profile == nullptr || !result_) return;
    nvml::GpuInstance handle = nullptr;
    std::vector<unsigned> missing = wanted.devices;
    if (existing != nullptr) {
      succeeds(nvml_->nvmlDeviceGetGpuInstanceById, reader_.device(), existing->id, &handle);
      for (const MigDevice& device : existing->devices) {
        if (const auto same = std::ranges::find(missing, device.slices); same != missing.end())
          missing.erase(same);
      }
    } else {
      const nvml::InstancePlacement place{wanted.place.start, profile->size};
      succeeds(nvml_->nvmlDeviceCreateGpuInstanceWithPlacement, reader_.device(), profile->id, &place,
               &handle);
    }
    for (const unsigned slices : missing) create_device(handle, slices);
  }

  const nvml::Library* nvml_;
  GpuReader reader_;
  Result<void> result_;
};

Result<MigGpus> call_mig_job(const MigAccess& access, const std::string& address, const MigEdit& edit) {
  // Each call into the driver is announced by a reply, so only silence ends the wait.
  Clock::time_point end = Clock::now() + kSilenceToActOn;
  MigJobReply reply;
  const Ending ending = call_worker({.job = kMigJob,
                                     .root = access.root,
                                     .deadline = [&] { return end; },
                                     .keep_environment = false,
                                     .exclusive_key = std::string(kDriverKey)},
                                    MigJobRequest{access.session, address, edit}, reply,
                                    [&] { end = Clock::now() + kSilenceToActOn; });
  if (!ending.is_finished())
    return fail(describe(ending), ending.kind == Ending::Kind::blocked ? EIO : ETIMEDOUT);
  if (!reply.error.empty()) return fail(reply.error, reply.code);
  return reply.gpus;
}

}  // namespace

Result<MigGpus> read_mig_gpus(const MigAccess& access) { return call_mig_job(access, "", {}); }

Result<MigGpu> edit_mig_gpu(const MigAccess& access, const std::string& address, const MigEdit& edit) {
  Result<MigGpus> gpus = call_mig_job(access, address, edit);
  // A change of mode may reset the GPU, so only a new session can be trusted.
  if (gpus && edit.mode) gpus = call_mig_job(access, address, {});
  if (!gpus) return fail(gpus.error());
  if (gpus->empty()) return fail(fmt::format("NVML does not list {}", address), ENODEV);
  if (!gpus->front().error.empty()) return fail(gpus->front().error, EIO);
  return gpus->front();
}

void serve_mig_job(const Host& host, const MigJobRequest& request) {
  const NvmlSession session(host, request.session);
  const DriverState& state = session.state();
  if (!state.answered())
    return send_reply(
        MigJobReply{.error = state.fault ? describe(*state.fault) : state.not_asked, .code = EIO});
  MigJobReply reply;
  for (const unsigned index : request.session.chosen(state.count.value_or(0))) {
    MigControl control(session.nvml(), index);
    if (!request.address.empty() && control.address() != request.address) continue;
    if (!request.edit.is_empty()) control.edit(request.edit);
    if (!control.result()) {
      reply.error = control.result().error().message;
      reply.code = control.result().error().code;
    } else if (!request.edit.mode) {
      reply.gpus.push_back(MigControl(session.nvml(), index).read());
    }
  }
  send_reply(reply);
  session.shut_down();
}

}  // namespace gpunode
