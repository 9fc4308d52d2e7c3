#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/notice.h"
#include "agent/scan/file_stamps.h"
#include "agent/scan/scanned_gpu.h"
#include "driver/driver_events.h"
#include "metrics/findings_job.h"
#include "repair/cluster_protocol.h"
#include "snapshot/collect.h"

// A scan is `doctor`, run in a worker, with all that the agent needs beside the findings.
namespace gpunode {

// How GPUs get into containers.
struct InjectionMethod {
  Strings strategies;     // none if they cannot
  std::string cache_key;  // the requested strategies, and the runtime's name and PID
  GPUNODE_FIELDS_AS("strategies, basis", strategies, cache_key)
};

struct ScanRequest {
  std::string root, driver_root, hook_path;
  std::optional<Seconds> timeout;
  std::optional<Policy> policy;
  // After an inconclusive scan: this one waits that long for a silent driver, whatever the timeout.
  std::optional<Seconds> confirm_silence;
  bool watch_only = false, may_reset = false, may_reboot = false;
  // Claims can get GPUs only through CDI. The spec names their devices before the node enters the mode dra.
  bool offers_claims = false, may_offer_claims = false, makes_mig_on_demand = false;
  Strings list_strategies, extras, imex_channels;
  bool imex_required = false;
  InjectionMethod earlier_injection;
  KernelLog unsaved_faults;
  // The GPUs that did not answer last time. If another one is silent now, the scan is inconclusive.
  std::optional<Strings> earlier_silent;
  GPUNODE_FIELDS(root, driver_root, hook_path, timeout, policy, confirm_silence, watch_only, may_reset,
                 may_reboot, offers_claims, may_offer_claims, makes_mig_on_demand, list_strategies, extras,
                 imex_channels, imex_required, earlier_injection, unsaved_faults, earlier_silent)

  [[nodiscard]] CollectRequest to_collect() const;
};

struct NodeScan {
  Strings silent;
  bool is_inconclusive = false;  // then nothing was written, and of the rest only `notices` is filled in
  std::string driver_version, machine;
  std::optional<int64_t> cuda_version;
  std::vector<ScannedGpu> gpus;
  bool has_no_gpu = false;
  Notices notices;  // the root cause first
  Diagnosis diagnosis;
  RepairReport repair;

  bool has_other_plugin = false;
  InjectionMethod injection;
  DevicePaths control_files;
  std::string gpu_spec_path;  // "" unless the scan found or made the GPUs' CDI spec up to date
  SessionRequest session;     // for a worker that changes a GPU
  Strings extra_cdi_devices, imex_channels;
  Strings changes_made;  // on the node, for the log
  Stamps stamps;         // when one of them changes, the scan is out of date
  GPUNODE_FIELDS(silent, is_inconclusive, driver_version, machine, cuda_version, gpus, has_no_gpu, notices,
                 diagnosis, repair, has_other_plugin, injection, control_files, gpu_spec_path, session,
                 extra_cdi_devices, imex_channels, changes_made, stamps)
};

}  // namespace gpunode
