#include "driver/settings_job.h"

#include "base/format.h"
#include "base/worker.h"
#include "driver/driver_watch.h"
#include "driver/gpu_reader.h"

namespace gpunode {
namespace {

struct SettingsReply {
  SettingsByGpu before;
  Strings errors;
  GPUNODE_FIELDS(before, errors)
};

GpuSettings exchange_on_gpu(GpuReader& reader, const GpuSettings& wanted, Strings& errors) {
  const auto exchange = [&](const auto& getter, const auto& setter, std::optional<unsigned> value) {
    const std::optional<unsigned> before = reader.get<unsigned>(getter, reader.device());
    if (!value || value == before) return before;
    if (const nvml::Status status = reader.call(setter, reader.device(), *value); status != nvml::kSuccess)
      errors.push_back(describe(DriverFault{.call = setter.name, .code = status}));
    return before;
  };
  const nvml::Library& library = reader.library();
  // Persistence comes first: without it, the driver forgets the others when this process ends.
  return {.persistence = exchange(library.nvmlDeviceGetPersistenceMode, library.nvmlDeviceSetPersistenceMode,
                                  wanted.persistence),
          .compute_mode = exchange(library.nvmlDeviceGetComputeMode, library.nvmlDeviceSetComputeMode,
                                   wanted.compute_mode),
          .limit_milliwatts = exchange(library.nvmlDeviceGetPowerManagementLimit,
                                       library.nvmlDeviceSetPowerManagementLimit, wanted.limit_milliwatts)};
}

}  // namespace

Result<SettingsByGpu> exchange_settings(const std::string& root, const SettingsRequest& request) {
  const Clock::time_point end = Clock::now() + kSilenceToActOn;
  const Result<SettingsReply> reply = call_worker<SettingsReply>({.job = kSettingsJob,
                                                                  .root = root,
                                                                  .deadline = [&] { return end; },
                                                                  .keep_environment = false,
                                                                  .exclusive_key = std::string(kDriverKey)},
                                                                 request);
  if (!reply) return fail(reply.error().message);
  if (!reply->errors.empty()) return fail(join(reply->errors));
  for (const auto& [address, settings] : request.wanted) {
    if (!reply->before.contains(address)) return fail(fmt::format("NVML does not list {}", address), ENODEV);
  }
  return reply->before;
}

void serve_settings_job(const Host& host, const SettingsRequest& request) {
  const NvmlSession session(host, request.session);
  if (!session.state().answered()) return;
  SettingsReply reply;
  for (const unsigned index : request.session.chosen(session.state().count.value_or(0))) {
    GpuReader reader(session.nvml(), index);
    reader.read_identity();
    if (const auto wanted = request.wanted.find(reader.gpu().address); wanted != request.wanted.end())
      reply.before[wanted->first] = exchange_on_gpu(reader, wanted->second, reply.errors);
  }
  send_reply(reply);
  session.shut_down();
}

}  // namespace gpunode
