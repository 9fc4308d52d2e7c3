#pragma once

#include <map>
#include <string>

#include "driver/driver_events.h"
#include "host/host.h"

// Reads and changes the settings of GPUs, in a worker.
namespace gpunode {

constexpr std::string_view kSettingsJob = "gpu-settings";

using SettingsByGpu = std::map<std::string, GpuSettings>;  // by PCI address, which a reset does not change

struct SettingsRequest {
  SessionRequest session;
  SettingsByGpu wanted;  // an empty setting is left as it is
  GPUNODE_FIELDS(session, wanted)
};

// Sets what differs, and returns the settings that each wanted GPU had before.
[[nodiscard]] Result<SettingsByGpu> exchange_settings(const std::string& root,
                                                      const SettingsRequest& request);

void serve_settings_job(const Host& host, const SettingsRequest& request);

}  // namespace gpunode
