#include "agent/scan/scan_job.h"

#include <algorithm>

#include "agent/device_plugin/plugin_names.h"
#include "agent/scan/cdi_refresh.h"
#include "agent/scan/gpus.h"
#include "agent/scan/injection_method.h"
#include "agent/scan/notices.h"
#include "agent/scan/repair_report.h"
#include "base/format.h"
#include "diagnose/node.h"
#include "driver/driver_job.h"
#include "net/unix_socket.h"
#include "runtimes/prepared_claims.h"

namespace gpunode {
namespace {

// One of these changes when a driver comes, goes or is reloaded, or a daemon starts.
constexpr std::string_view kWatchedPaths =
    "/sys/module/nvidia /sys/module/nvidia_uvm /dev/nvidiactl /dev/nvidia-uvm /dev/kmsg /etc/ld.so.cache "
    "/run/nvidia/driver/etc/ld.so.cache /run/nvidia/validations/.driver-ctr-ready "
    "/run/nvidia-persistenced/socket /run/nvidia-fabricmanager/socket /run/gpunode/dra.json "
    "/var/lib/gpunode/mig.json "
    "/run/containerd/containerd.sock /run/k3s/containerd/containerd.sock /run/crio/crio.sock "
    "/etc/nvidia-container-runtime/config.toml";

void add_stamp(const Host& host, const std::string& path, Stamps& stamps) {
  if (!path.empty()) stamps[path] = stamp_of(host, path);
}

// The socket of a device plugin for NVIDIA's GPUs that is not this worker's parent; "" if there is none.
std::string find_other_plugin(const Host& host) {
  for (const std::string& path : host.glob(fmt::format("{}/nvidia*.sock", kPluginDirectory))) {
    if (const std::optional<int> pid = listener_at(host, path); pid && *pid != ::getppid()) return path;
  }
  return {};
}

// Those that did not answer, and that none of these faults explains.
Strings silent_gpus(const DriverState& driver, const std::vector<ScannedGpu>& gpus, const Notices& faults) {
  // CUDA starts for all GPUs or for none.
  const bool cuda_is_silent = driver.cuda_fault.has_value();
  Strings silent;
  for (const ScannedGpu& card : gpus) {
    const auto explains = [&](const Notice& notice) { return has(notice.withdraws, card.address); };
    if ((!card.answered || cuda_is_silent) && std::ranges::none_of(faults, explains))
      silent.push_back(card.address);
  }
  return silent;
}

// A GPU is withdrawn for silence only by a scan that has waited it out, and never for slowness.
bool is_inconclusive(const Snapshot& snapshot, const ScanRequest& request, const Strings& silent) {
  if (!request.earlier_silent) return false;  // nothing is on offer yet
  const bool is_news = std::ranges::any_of(
      silent, [&](const std::string& address) { return !has(*request.earlier_silent, address); });
  const bool is_slow =
      std::ranges::count(snapshot.driver.faults(), FaultKind::unfinished, &DriverFault::kind) > 0;
  return is_news && (!request.confirm_silence || is_slow);
}

bool makes_instances(const Host& host, const ScanRequest& request) {
  return request.makes_mig_on_demand && (request.offers_claims || host.exists(kPreparedClaimsPath));
}

// Such a GPU is not at fault for having no instance. The record says so only once it is published.
void note_gpus_on_demand(const std::vector<ScannedGpu>& gpus, Snapshot& snapshot) {
  AgentRecord record = *snapshot.agent;
  for (const ScannedGpu& gpu : gpus) {
    if (gpu.mig_enabled == true) add_once(record.on_demand, gpu.whole.uuid);
  }
  snapshot.agent = std::move(record);
}

Notices provide(const Host& host, Snapshot& snapshot, const ScanRequest& request, NodeScan& scan) {
  Notices obstacles;
  scan.injection = choose_injection_method(snapshot, request, obstacles);
  if (const Result<void> read = makes_instances(host, request)
                                    ? read_mig_profiles(snapshot, request.root, scan.gpus)
                                    : Result<void>();
      !read) {
    obstacles.push_back({.id = "mig-on-demand-unavailable",
                         .text = "the MIG profiles cannot be read: " + printable(read.error().message),
                         .is_error = false});
  }
  const Result<void> prepared = prepare_units(host, snapshot, request, scan);
  if (prepared || !snapshot.driver.answered()) return obstacles;
  Notice& notice = obstacles.emplace_back(
      Notice{.id = std::string(kNotPrepared),
             .text = "no GPU can be given to a container: " + printable(prepared.error().message)});
  for (const ScannedGpu& card : scan.gpus) notice.withdraws.push_back(card.address);
  return obstacles;
}

// As the device plugin, the agent knows some things better than the rules do.
void drop_superseded_findings(const Snapshot& snapshot, const NodeScan& scan, Report& report) {
  Strings dropped;
  std::erase_if(report.findings, [&](const Finding& finding) {
    // choose_injection_method() has the last word on the runtime's configuration, unless a pod suffers from
    // it.
    const bool is_about_injection =
        finding.effect.cure == Cure::configure_runtime || finding.effect.cure == Cure::restart_runtime;
    const bool is_superseded =
        is_about_injection && !scan.injection.strategies.empty() && !names_a_pod(snapshot, finding);
    // Those that stop a device plugin are about NVIDIA's. The agent knows why it withholds a GPU, and uses no
    // inotify.
    if (!is_superseded && finding.effect.stops != Stops::device_plugin) return false;
    dropped.push_back(finding.id);
    return true;
  });
  std::erase_if(report.unranked, [&](const Finding& finding) { return has(dropped, finding.root_cause); });
}

// An agent that watches still takes its claims back. The rules cannot tell that while it starts, or has
// only just left the mode dra.
void drop_missing_dra_driver(const Host& host, const Snapshot& snapshot, Report& report) {
  if (snapshot.agent->mode != "dra" && !host.exists(kPreparedClaimsPath)) return;
  constexpr std::string_view kMissing = "dra-driver-missing";
  std::erase_if(report.findings, [&](const Finding& finding) { return finding.id == kMissing; });
  std::erase_if(report.unranked, [&](const Finding& finding) { return finding.root_cause == kMissing; });
}

NodeScan scan_node(const Host& host, const ScanRequest& request) {
  NodeScan scan{.machine = host.value("/sys/class/dmi/id/product_name")};
  // NVIDIA's plugin would hand out the same GPUs as the claims, so its start must not wait for the next scan.
  if (request.offers_claims)
    add_stamp(host, fmt::format("{}/nvidia-gpu.sock", kPluginDirectory), scan.stamps);
  const std::string other_plugin = request.watch_only ? "" : find_other_plugin(host);
  scan.has_other_plugin = !other_plugin.empty();
  const bool is_the_plugin = !request.watch_only && !scan.has_other_plugin;
  if (is_the_plugin && host.exists("/sys/module/nvidia")) make_device_nodes(request, scan.changes_made);
  for (const std::string_view path : words(kWatchedPaths)) add_stamp(host, std::string(path), scan.stamps);

  Snapshot snapshot = collect(request.to_collect());
  scan.gpus = list_scanned_gpus(snapshot);
  if (makes_instances(host, request)) note_gpus_on_demand(scan.gpus, snapshot);
  Report report = diagnose(snapshot);
  std::vector<Fault> certain = assess(snapshot, report).faults;
  std::erase_if(certain, [](const Fault& fault) { return fault.effect.is_silence; });
  Notices faults = notices_of(snapshot, report, certain);
  std::erase_if(faults, [](const Notice& notice) { return notice.withdraws.empty(); });
  scan.silent = silent_gpus(snapshot.driver, scan.gpus, faults);
  if (is_inconclusive(snapshot, request, scan.silent))
    return {.silent = scan.silent, .is_inconclusive = true, .notices = faults};

  scan.driver_version = snapshot.driver.version;
  scan.session = session_for(*snapshot.driver_files);
  scan.cuda_version = snapshot.driver.cuda_version;
  const size_t earlier_changes = scan.changes_made.size();
  Notices obstacles =
      is_the_plugin && !scan.gpus.empty() ? provide(host, snapshot, request, scan) : Notices();
  const Engine* engine = engine_for_pods(snapshot);
  if (scan.changes_made.size() > earlier_changes) {  // the findings must be of the specs as they are now
    snapshot.cdi_specs =
        read_cdi_specs(host, engine != nullptr ? engine->config.cdi_folders : Strings(), snapshot.gaps);
    report = diagnose(snapshot);
  }
  if (is_the_plugin) drop_superseded_findings(snapshot, scan, report);
  if (request.may_offer_claims) drop_missing_dra_driver(host, snapshot, report);
  scan.diagnosis = conclude_diagnosis(request.root, snapshot, report);
  // Another plugin would give the faulty GPU to the next pod.
  if (is_the_plugin) scan.repair = report_repairs(host, snapshot, report, request, scan.diagnosis.health);
  scan.has_no_gpu = !Node(snapshot).may_have_gpus();
  scan.notices = notices_of(snapshot, report, scan.diagnosis.health.faults);
  // An obstacle says the same more precisely.
  std::erase_if(scan.notices, [&](const Notice& notice) {
    return notice.pods.empty() && std::ranges::count(obstacles, notice.id, &Notice::id) > 0;
  });
  if (scan.has_other_plugin) {
    obstacles.push_back(
        {.id = "another-device-plugin",
         .text = fmt::format("another device plugin answers on {}, so gpunode only watches until it is gone",
                             printable(other_plugin)),
         .is_error = false});
  }
  // After the faults of the driver and the GPUs, and before whatever else may follow from them.
  const auto after_faults =
      std::ranges::find_if(scan.notices, [](const Notice& notice) { return notice.withdraws.empty(); });
  scan.notices.insert(after_faults, obstacles.begin(), obstacles.end());
  for (const std::string& path : {other_plugin, snapshot.driver_files->nvml, snapshot.driver_files->cuda})
    add_stamp(host, path, scan.stamps);
  return scan;
}

}  // namespace

CollectRequest ScanRequest::to_collect() const {
  CollectRequest request{
      .root = root, .driver_root = driver_root, .policy = policy, .unsaved_faults = unsaved_faults};
  if (confirm_silence) request.silence_of_a_hang = to_duration(*confirm_silence);
  if (!confirm_silence) request.timeout = timeout;
  return request;
}

void serve_scan_job(const Host& host, const ScanRequest& request) { send_reply(scan_node(host, request)); }

void serve_log_verdict_job(const Host& host, const ScanRequest& request) {
  const KernelLog& events = request.unsaved_faults;
  const Snapshot snapshot{.pci = read_pci(host),
                          .kernel_log = events,
                          .policy = request.policy ? *request.policy : read_site_policy(host),
                          .module = KernelModule{.loaded = true}};
  const Report report = diagnose(snapshot);
  Notices notices = notices_of(snapshot, report, assess(snapshot, report).faults);
  // The rules know too little here to speak of anything that the messages do not name.
  std::erase_if(notices, [&](const Notice& notice) {
    return std::ranges::none_of(events,
                                [&](const KernelEvent& one) { return has(notice.subjects, one.gpu); });
  });
  send_reply(notices);
}

}  // namespace gpunode
