#include "agent/survey.h"

#include <algorithm>

#include "agent/cards.h"
#include "agent/delivery.h"
#include "agent/notices.h"
#include "agent/upkeep.h"
#include "base/format.h"
#include "diagnose/node.h"
#include "net/unix_socket.h"

namespace gpunode {
namespace {

// One of these changes when a driver comes, goes or is reloaded, or a daemon starts.
constexpr std::string_view kTellingPaths =
    "/sys/module/nvidia /sys/module/nvidia_uvm /dev/nvidiactl /dev/nvidia-uvm /dev/kmsg /etc/ld.so.cache "
    "/run/nvidia/driver/etc/ld.so.cache /run/nvidia/validations/.driver-ctr-ready "
    "/run/nvidia-persistenced/socket /run/nvidia-fabricmanager/socket "
    "/run/containerd/containerd.sock /run/k3s/containerd/containerd.sock /run/crio/crio.sock";

void add_stamp(const Host& host, const std::string& path, Stamps& stamps) {
  if (!path.empty()) stamps[path] = stamp_of(host, path);
}

// The socket of a device plugin for NVIDIA's GPUs that is not this worker's parent; "" if there is none.
std::string find_rival(const Host& host) {
  for (const std::string& path : host.glob(fmt::format("{}/nvidia*.sock", kPluginDirectory))) {
    if (const std::optional<int> pid = listener_at(host, path); pid && *pid != ::getppid()) return path;
  }
  return {};
}

// In their places in time, so that the rules see which reload or recovery came after them.
void add_remembered(const KernelLog& remembered, Snapshot& snapshot) {
  constexpr int64_t kSameMoment = 5;
  KernelLog log = *snapshot.kernel_log;
  const size_t logged = log.size();
  for (const KernelEvent& old : remembered) {
    const auto is_it = [&](const KernelEvent& one) {
      return !one.unverified && one.kind == old.kind && one.gpu == old.gpu && one.code == old.code &&
             one.since_boot.value_or(0) + kSameMoment >= old.since_boot;
    };
    if (std::ranges::any_of(log, is_it)) continue;
    log.insert(
        std::ranges::find_if(log, [&](const KernelEvent& one) { return one.since_boot > old.since_boot; }),
        old);
  }
  if (log.size() == logged) return;
  for (int64_t line = 0; KernelEvent & one : log) one.line = ++line;
  if (snapshot.kernel_log.is_unreadable())
    snapshot.gaps.push_back({.area = "kernel-log", .reason = snapshot.kernel_log.reason()});
  snapshot.kernel_log = std::move(log);
}

// Those that did not answer, and that none of these faults explains.
Strings silent_cards(const DriverState& driver, const std::vector<NodeGpu>& cards, const Notices& faults) {
  // CUDA starts for all GPUs or for none.
  const bool cuda_is_silent = driver.cuda_fault.has_value();
  Strings silent;
  for (const NodeGpu& card : cards) {
    const auto explains = [&](const Notice& notice) { return has(notice.withdraws, card.address); };
    if ((!card.answered || cuda_is_silent) && std::ranges::none_of(faults, explains))
      silent.push_back(card.address);
  }
  return silent;
}

// A GPU is withdrawn for silence only by a survey that has waited it out, and never for slowness.
bool is_doubtful(const Snapshot& snapshot, const SurveyRequest& request, const Strings& silent) {
  if (!request.earlier_silent) return false;  // nothing is on offer yet
  const bool is_news = std::ranges::any_of(
      silent, [&](const std::string& address) { return !has(*request.earlier_silent, address); });
  const bool is_slow =
      std::ranges::count(snapshot.driver.faults(), FaultKind::unfinished, &DriverFault::kind) > 0;
  return is_news && (!request.confirm_silence || is_slow);
}

Notices provide(const Host& host, Snapshot& snapshot, const SurveyRequest& request, Survey& survey) {
  Notices obstacles;
  survey.delivery = choose_delivery(snapshot, request.list_strategies, request.earlier_delivery, obstacles);
  const Result<void> prepared = prepare_units(host, snapshot, request, survey);
  if (prepared || !snapshot.driver.answered()) return obstacles;
  Notice& notice = obstacles.emplace_back(
      Notice{.id = std::string(kNotPrepared),
             .text = "no GPU can be given to a container: " + printable(prepared.error().message)});
  for (const NodeGpu& card : survey.cards) notice.withdraws.push_back(card.address);
  return obstacles;
}

std::string blind_spot_of(const Report& report) {
  if (report.verdict != Verdict::unknown) return {};
  Strings gaps;
  for (const Gap& gap : report.unchecked) gaps.push_back(fmt::format("{}: {}", gap.area, gap.reason));
  return "the GPUs could not be examined; " + printable(join_some(gaps, 2));
}

void conclude(const Snapshot& snapshot, Report report, bool is_the_plugin, Survey& survey) {
  // These two are about NVIDIA's plugin. The agent knows why it withholds a GPU, and uses no inotify.
  std::erase_if(report.findings, [&](const Finding& finding) {
    return is_the_plugin && (finding.id == "plugin-health-stuck" || finding.id == "inotify-exhausted");
  });
  survey.notices = notices_of(snapshot, report, survey.cards);
  // Unless a pod suffers, the choice of a delivery has the better word on the runtime.
  const auto is_superseded = [&](const Notice& notice) {
    return is_the_plugin && notice.pods.empty() &&
           (notice.id == "runtime-not-configured" || notice.id == "runtime-restart-needed");
  };
  for (const Notice& notice : survey.notices) {
    if (is_superseded(notice) && !survey.delivery.strategies.empty())
      std::erase_if(report.findings, [&](const Finding& finding) { return finding.id == notice.id; });
  }
  std::erase_if(survey.notices, is_superseded);
  survey.blind_spot = blind_spot_of(report);
  survey.diagnosis = summarize_diagnosis(snapshot, report);
  const Node node(snapshot);
  survey.has_no_gpu = !node.may_have_gpus();
  for (const KernelEvent* one : node.events()) {
    if (is_fault_message(*one)) survey.standing.push_back(*one);
  }
}

Survey take_survey(const Host& host, const SurveyRequest& request) {
  Survey survey{.machine = host.value("/sys/class/dmi/id/product_name")};
  const std::string rival = request.watch_only ? "" : find_rival(host);
  survey.has_rival = !rival.empty();
  const bool is_the_plugin = !request.watch_only && !survey.has_rival;
  if (is_the_plugin && host.exists("/sys/module/nvidia")) make_device_nodes(request, survey.deeds);
  for (const std::string_view path : words(kTellingPaths)) add_stamp(host, std::string(path), survey.stamps);

  Snapshot snapshot = collect(request.look());
  add_remembered(request.remembered, snapshot);
  survey.cards = list_cards(snapshot);
  Report report = diagnose(snapshot);
  Notices faults = notices_of(snapshot, report, survey.cards);
  std::erase_if(faults,
                [](const Notice& notice) { return notice.id == "driver-hung" || notice.withdraws.empty(); });
  survey.silent = silent_cards(snapshot.driver, survey.cards, faults);
  if (is_doubtful(snapshot, request, survey.silent))
    return {.silent = survey.silent, .is_doubtful = true, .notices = faults};

  survey.driver_version = snapshot.driver.version;
  survey.cuda_version = snapshot.driver.cuda_version;
  const size_t earlier_deeds = survey.deeds.size();
  Notices obstacles =
      is_the_plugin && !survey.cards.empty() ? provide(host, snapshot, request, survey) : Notices();
  const Engine* engine = engine_for_pods(snapshot);
  if (survey.deeds.size() > earlier_deeds) {  // the findings must be of the specs as they are now
    snapshot.cdi_specs =
        read_cdi_specs(host, engine != nullptr ? engine->config.cdi_folders : Strings(), snapshot.gaps);
    report = diagnose(snapshot);
  }
  conclude(snapshot, std::move(report), is_the_plugin, survey);
  if (survey.has_rival) {
    obstacles.push_back(
        {.id = "another-device-plugin",
         .text = fmt::format("another device plugin answers on {}, so gpunode only watches until it is gone",
                             printable(rival)),
         .is_error = false});
  }
  // After the faults of the driver and the GPUs, and before whatever else may follow from them.
  const auto after_faults =
      std::ranges::find_if(survey.notices, [](const Notice& notice) { return notice.withdraws.empty(); });
  survey.notices.insert(after_faults, obstacles.begin(), obstacles.end());
  for (const std::string& path : {rival, snapshot.driver_files->nvml, snapshot.driver_files->cuda})
    add_stamp(host, path, survey.stamps);
  return survey;
}

}  // namespace

CollectRequest SurveyRequest::look() const {
  if (!confirm_silence) return {.root = root, .driver_root = driver_root, .timeout = timeout};
  return {.root = root, .driver_root = driver_root, .silence_of_a_hang = to_duration(*confirm_silence)};
}

bool is_fault_message(const KernelEvent& one) {
  return !one.unverified && (one.kind == EventKind::xid || one.kind == EventKind::switch_xid ||
                             one.kind == EventKind::fell_off_bus);
}

std::string stamp_of(const Host& host, const std::string& path) {
  const Result<FileInfo> file = host.stat(path);
  if (!file) return {};
  // The times of the kernel's own files move without a cause.
  return file->is_regular() ? fmt::format("{} {} {}", file->inode, file->modified, file->size)
                            : std::to_string(file->inode);
}

void serve_survey_job(const Host& host, const SurveyRequest& request) {
  send_reply(take_survey(host, request));
}

void serve_log_verdict_job(const Host& host, const SurveyRequest& request) {
  const KernelLog& events = request.remembered;
  const Snapshot snapshot{
      .pci = read_pci(host), .kernel_log = events, .module = KernelModule{.loaded = true}};
  Notices notices = notices_of(snapshot, diagnose(snapshot), list_cards(snapshot));
  // The rules know too little here to speak of anything that the messages do not name.
  std::erase_if(notices, [&](const Notice& notice) {
    return std::ranges::none_of(events,
                                [&](const KernelEvent& one) { return has(notice.subjects, one.gpu); });
  });
  send_reply(notices);
}

}  // namespace gpunode
