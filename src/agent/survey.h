#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "host/kernel_log.h"
#include "metrics/findings_job.h"
#include "snapshot/collect.h"

// One look at the node, taken in a worker: `doctor`, and all that the agent needs beside its findings.
namespace gpunode {

constexpr std::string_view kSurveyJob = "agent-survey";
constexpr std::string_view kLogVerdictJob = "agent-log";
// NVIDIA's plugin's. The kubelet replays CDI names when a container restarts, so they must outlast a switch.
constexpr std::string_view kPluginVendor = "k8s.device-plugin.nvidia.com";
// It does not follow the kubelet's --root-dir.
constexpr std::string_view kPluginDirectory = "/var/lib/kubelet/device-plugins";

// The id of the notice that holds back sound GPUs, since their CDI spec or device files are amiss.
constexpr std::string_view kNotPrepared = "gpus-not-prepared";

using DevicePaths = std::map<std::string, std::string>;  // the node's, by the container's

// What one container can be given: a whole GPU or a MIG instance.
struct Unit {
  std::string uuid, index;
  std::string profile;  // "1g.10gb"
  std::map<std::string, uint64_t> shares;
  DevicePaths files;
  std::string problem;  // why a container cannot have it
  GPUNODE_FIELDS(uuid, index, profile, shares, files, problem)
};

// A physical GPU. Unless it answered, only its place and perhaps its names are known.
struct NodeGpu {
  std::string address, name, compute_capability, clique;
  bool answered = false, is_virtual = false;
  std::optional<bool> mig_enabled;
  std::optional<uint64_t> total_bytes;
  Unit whole;
  std::vector<Unit> instances;

  std::optional<int64_t> numa_node;
  std::string pci_class;
  Strings pci_route;  // from the host bridge down
  int64_t nvlinks = 0;
  Strings nvlink_peers;
  GPUNODE_FIELDS(address, name, compute_capability, clique, answered, is_virtual, mig_enabled, total_bytes,
                 whole, instances, numa_node, pci_class, pci_route, nvlinks, nvlink_peers)
};

struct AffectedPod {
  std::string pod_namespace, name, uid;
  bool operator==(const AffectedPod&) const = default;
  GPUNODE_FIELDS(pod_namespace, name, uid)
};

// An error or a warning, ready to be told.
struct Notice {
  std::string id, text;
  bool is_error = true, is_of_node = true;  // else it is one pod's own affair
  Strings subjects;
  Strings withdraws;  // GPUs, by address
  std::vector<AffectedPod> pods;
  GPUNODE_FIELDS(id, text, is_error, is_of_node, subjects, withdraws, pods)

  [[nodiscard]] std::string key() const { return id + " " + join(subjects); }
};
using Notices = std::vector<Notice>;

// How GPUs get into containers.
struct InjectionMethod {
  Strings strategies;  // none if they cannot
  std::string basis;   // the run of the engine, and the wish, for which that holds
  GPUNODE_FIELDS(strategies, basis)
};

struct SurveyRequest {
  std::string root, driver_root, hook_path;
  std::optional<Seconds> timeout;
  // After a doubtful survey: this one waits that long for a silent driver, whatever the timeout.
  std::optional<Seconds> confirm_silence;
  bool watch_only = false;
  Strings list_strategies, extras, imex_channels;
  bool imex_required = false;

  InjectionMethod earlier_delivery;
  KernelLog remembered;  // faults that the kernel's log may lack, or have lost
  // The GPUs that did not answer last time. With it, a further one makes the survey doubtful.
  std::optional<Strings> earlier_silent;
  GPUNODE_FIELDS(root, driver_root, hook_path, timeout, confirm_silence, watch_only, list_strategies, extras,
                 imex_channels, imex_required, earlier_delivery, remembered, earlier_silent)

  [[nodiscard]] CollectRequest look() const;
};

using Stamps = std::map<std::string, std::string>;  // by path

struct Survey {
  Strings silent;
  bool is_doubtful = false;  // then nothing was written, and only `notices` of what follows is filled in

  std::string driver_version, machine;
  std::optional<int64_t> cuda_version;
  std::vector<NodeGpu> cards;
  bool has_no_gpu = false;
  std::string blind_spot;  // why the verdict is unknown
  Notices notices;         // the root cause first
  Diagnosis diagnosis;
  KernelLog standing;  // the logged faults that no reload or recovery has ended

  bool has_rival = false;  // another device plugin runs
  InjectionMethod delivery;
  DevicePaths control_files;
  Strings extra_cdi_devices, imex_channels;
  Strings deeds;  // what it changed on the node
  Stamps stamps;  // when one of them changes, the survey is out of date
  GPUNODE_FIELDS(silent, is_doubtful, driver_version, machine, cuda_version, cards, has_no_gpu, blind_spot,
                 notices, diagnosis, standing, has_rival, delivery, control_files, extra_cdi_devices,
                 imex_channels, deeds, stamps)
};

// The workers' side. The first replies with a Survey.
void serve_survey_job(const Host& host, const SurveyRequest& request);
// The Notices that the rules make of the `remembered` messages alone, so a hung GPU cannot delay them.
void serve_log_verdict_job(const Host& host, const SurveyRequest& request);

// Whether it tells of a fault by itself, whatever the driver says now.
bool is_fault_message(const KernelEvent& one);
// Changes when the file is made, replaced, rewritten or removed.
std::string stamp_of(const Host& host, const std::string& path);

}  // namespace gpunode
