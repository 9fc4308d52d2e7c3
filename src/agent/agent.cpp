#include "agent/agent.h"

#include <fcntl.h>
#include <malloc.h>

#include <algorithm>

#include "agent/scan/scan_job.h"
#include "agent/state_file.h"
#include "base/file.h"
#include "base/format.h"
#include "base/log.h"
#include "knowledge/xids.h"
#include "metrics/exposition.h"
#include "runtimes/services.h"

namespace gpunode {
namespace {

constexpr Milliseconds kListeningPeriod{200}, kWatchingPeriod{500};
// Pauses between scans while there is a fault. Scans never come closer together than the first.
constexpr Milliseconds kFirstPause{500}, kLongestPause{60'000};
// Beyond `doctor`'s timeout, a scan makes device nodes and lets late workers die.
constexpr Milliseconds kScanGrace{2000};
constexpr Seconds kTimeForLogVerdict{10};
// The first scan waits this long for the Node's labels. A configuration's file is read at this period.
constexpr Milliseconds kTimeForLabels{2000}, kConfigPeriod{2000};
constexpr size_t kMostUnscanned = 256;

// A GPU that has stopped answering keeps its place in the kubelet's list, and its part in the labels.
void keep_what_was_known(const NodeScan& earlier, NodeScan& scan) {
  for (ScannedGpu& card : scan.gpus) {
    const auto known = std::ranges::find(earlier.gpus, card.address, &ScannedGpu::address);
    if (known == earlier.gpus.end()) continue;
    // A failed lookup drops the profile's variant ("+me"). That must not move the instance to another
    // resource.
    for (Unit& instance : card.instances) {
      const auto same = std::ranges::find(known->instances, instance.uuid, &Unit::uuid);
      if (same != known->instances.end() && same->profile.starts_with(instance.profile))
        instance.profile = same->profile;
    }
    if (card.answered || known->whole.uuid.empty()) continue;
    card = *known;
    card.answered = false;
  }
}

std::string describe_offer(const AdvertisedDevices& offer) {
  Strings parts;
  for (const Resource& resource : offer.resources) {
    parts.push_back(fmt::format(
        "{} of {} {}", std::ranges::count(resource.units, true, &AdvertisedUnit::healthy) * resource.replicas,
        std::ssize(resource.units) * resource.replicas, resource.name));
  }
  if (parts.empty() || offer.config.list_strategies.empty()) return "offering no GPU";
  return fmt::format("offering {} through {}", join(parts), join(offer.config.list_strategies, " and "));
}

std::string describe_config(const Assignment& assignment) {
  const std::optional<NamedConfig>& named = assignment.choices.config;
  if (!named || named->name.empty() || assignment.mode != AgentMode::plugin) return "";
  const Strings& ignored = assignment.config.ignored;
  return printable(fmt::format("using the configuration '{}'{}", named->name,
                               ignored.empty() ? "" : "; of no effect in gpunode: " + join(ignored)));
}

// `doctor` takes a process of the second name for the one that offers the GPUs.
void name_process(AgentMode mode) {
  const UniqueFd name(::open("/proc/self/comm", O_WRONLY | O_CLOEXEC));
  std::ignore = write_all(name.get(), "comm", mode == AgentMode::watch ? "gpunode" : kAgentProcess);
}

bool differ(const Assignment& one, const Assignment& other) {
  return one.choices != other.choices ||
         !std::ranges::equal(one.notices, other.notices, {}, &Notice::text, &Notice::text);
}

}  // namespace

Agent::Agent(AgentSettings settings, Host host, Lifecycle& lifecycle, Exporter& exporter)
    : settings_(std::move(settings)),
      host_(std::move(host)),
      lifecycle_(&lifecycle),
      exporter_(&exporter),
      listener_(host_),
      series_(lifecycle),
      repairer_({.kubeconfig = settings_.kubeconfig.value_or(""), .node_name = settings_.node_name},
                settings_.root, settings_.repair_flags, lifecycle, [this] { ask_for_scan(); }),
      parts_(settings_, {.host = &host_,
                         .lifecycle = &lifecycle,
                         .root = settings_.root,
                         .driver_root = settings_.driver_root,
                         .hook_path = settings_.hook_path,
                         .node_name = settings_.node_name,
                         .pod_resources_socket = settings_.pod_resources_socket,
                         .kubeconfig = settings_.kubeconfig,
                         .ask_for_scan = [this] { ask_for_scan(); },
                         .ask_to_follow = [this] { ask_to_follow(); }}) {
  const Result<GpuHealthState> state = load_agent_state(host_);
  if (!state) log_line(state.error().message + "; starting without it, from what the node shows now");
  state_ = state.value_or(GpuHealthState{.boot = read_boot_id(host_)});
  wanted_ = choose_assignment(settings_.rules, nullptr, state_.chosen);
  has_assignment_ = !settings_.needs_labels();
  if (!settings_.watch_only) plugin_.emplace(host_);
  if (settings_.kubeconfig) reporter_.emplace(*settings_.kubeconfig, settings_.node_name);
  threads_.emplace_back([this] { keep_scanning(); });
  threads_.emplace_back([this] { keep_listening(); });
  threads_.emplace_back([this] { keep_watching_files(); });
  threads_.emplace_back([this] { keep_following(); });
  if (settings_.needs_labels()) threads_.emplace_back([this] { keep_reading_labels(); });
  if (settings_.may_reset || settings_.may_reboot)
    threads_.emplace_back([this] { repairer_.keep_repairing(); });
}

void Agent::ask_for_scan() {
  lifecycle_->change([this] { scan_is_due_ = true; });
}

void Agent::ask_to_follow() {
  lifecycle_->change([this] { follow_is_due_ = true; });
}

void Agent::keep_reading_labels() {
  keep_watching_labels({.kubeconfig = settings_.kubeconfig.value_or(""), .node_name = settings_.node_name},
                       *lifecycle_, [this](const NodeLabels& labels) {
                         const std::scoped_lock lock(mutex_);
                         labels_ = labels;
                         ask_to_follow();
                       });
}

// Follows the Node's labels, the configuration's file and the parts.
void Agent::keep_following() {
  const auto next_reading = [&] {
    return settings_.rules.config_directory.empty() ? Clock::time_point::max() : Clock::now() + kConfigPeriod;
  };
  while (lifecycle_->wait_until(next_reading(), [&] { return follow_is_due_.load(); })) {
    const bool has_news = follow_is_due_.exchange(false);
    std::unique_lock lock(mutex_);
    const std::optional<NodeLabels> labels = labels_;
    const LabelChoices earlier = wanted_.choices;
    lock.unlock();
    Assignment wanted = choose_assignment(settings_.rules, labels ? &*labels : nullptr, earlier);
    lock.lock();
    if (differ(wanted, wanted_)) ask_for_scan();
    wanted_ = std::move(wanted);
    if (labels && !has_assignment_) lifecycle_->change([this] { has_assignment_ = true; });
    if (has_news && has_scanned_) publish({});
  }
}

ScanRequest Agent::next_request(Assignment& assignment) {
  const std::scoped_lock lock(mutex_);
  assignment = wanted_;
  name_process(assignment.mode);
  // The plugin's configuration says nothing about claims.
  const PluginConfig plugin = assignment.mode == AgentMode::dra ? PluginConfig() : assignment.config;
  unscanned_.clear();
  ScanRequest request{
      .root = settings_.root,
      .driver_root = settings_.driver_root,
      .hook_path = settings_.hook_path,
      .timeout = settings_.timeout,
      .policy = settings_.policy,
      .confirm_silence = must_confirm_silence_ ? std::optional(settings_.max_silence) : std::nullopt,
      // A bad configuration alone must not look like a node that is not set up for GPUs.
      .watch_only = assignment.choices.mode.value_or(AgentMode::watch) == AgentMode::watch,
      .may_reset = settings_.may_reset,
      .may_reboot = settings_.may_reboot,
      .offers_claims = assignment.mode == AgentMode::dra,
      .may_offer_claims = settings_.rules.follows_mode_label,
      .makes_mig_on_demand = settings_.makes_mig_on_demand,
      .list_strategies = plugin.list_strategies,
      .imex_channels = plugin.imex_channels,
      .imex_required = plugin.imex_required,
      .earlier_injection = state_.injection,
      .unsaved_faults = state_.unsaved_faults,
      .earlier_silent = silent_};
  for (const auto& [is_on, mode] : {std::pair(plugin.gds, "gds"), std::pair(plugin.mofed, "mofed"),
                                    std::pair(plugin.gdrcopy, "gdrcopy")}) {
    if (is_on) request.extras.emplace_back(mode);
  }
  return request;
}

void Agent::keep_scanning() {
  Backoff pauses(kFirstPause, std::min(kLongestPause, settings_.scan_interval));
  const auto is_due = [&] { return scan_is_due_ && !lifecycle_->is_released(); };
  lifecycle_->wait_until(Clock::now() + kTimeForLabels, [&] { return has_assignment_.load(); });
  for (Clock::time_point next; lifecycle_->wait_until(next, is_due);) {
    if (scan_is_due_.exchange(false)) pauses.reset();
    const Clock::time_point start = Clock::now();
    Result<NodeScan> scan;
    Assignment assignment;
    const bool has_run = lifecycle_->use_devices([&] {
      const ScanRequest request = next_request(assignment);
      const Clock::time_point end = Clock::now() + request.to_collect().longest_time() * 3 / 2 + kScanGrace;
      scan = call_worker<NodeScan>(lifecycle_->worker_call(kScanJob, request.root, end), request);
    });
    if (lifecycle_->is_stopped()) return;
    if (!has_run) {  // it runs once the release has ended
      scan_is_due_ = true;
      next = Clock::now() + kLongestPause;
      continue;
    }
    if (!scan || !scan->is_inconclusive) repairer_.take_scan(scan ? scan->repair : RepairReport(), start);
    const bool all_is_well = apply_scan(std::move(scan), std::move(assignment));
    ::malloc_trim(0);
    next = Clock::now() + (all_is_well ? settings_.scan_interval : pauses.next());
    lifecycle_->sleep_for(kFirstPause);
  }
}

bool Agent::apply_scan(Result<NodeScan> scan, Assignment assignment) {
  const std::scoped_lock lock(mutex_);
  scan_failure_ = scan ? "" : "the scan of the node failed: " + scan.error().message;
  if (!scan) {  // which says nothing about a GPU
    publish({});
    return false;
  }
  must_confirm_silence_ = scan->is_inconclusive;
  if (must_confirm_silence_) {
    log_line(fmt::format("no answer from {}; looking again before anything is withdrawn for that",
                         join_some(scan->silent)));
    state_.withdraw(scan->notices);
    publish({});
    ask_for_scan();
    return false;
  }
  silent_ = scan->silent;
  for (const std::string& change : scan->changes_made) log_line(change);
  assignment_ = std::move(assignment);
  state_.chosen = assignment_.choices;
  // The GPU Operator unloads the driver and reconfigures MIG, which an open device would prevent.
  scan->diagnosis.health.needs_devices_closed |= assignment_.mode == AgentMode::watch;
  exporter_->set_diagnosis(scan->diagnosis, scan->has_no_gpu);
  const Strings recovered = state_.apply(*scan);
  state_.unsaved_faults.insert(state_.unsaved_faults.end(), unscanned_.begin(), unscanned_.end());
  keep_what_was_known(scan_, *scan);
  scan_ = std::move(*scan);
  publish(recovered);
  if (state_.awaits_confirmation()) ask_for_scan();
  const bool cannot_inject = assignment_.mode != AgentMode::watch && scan_.injection.strategies.empty();
  return scan_.has_no_gpu ||
         (state_.withdrawn.empty() && scan_.diagnosis.health.unknown_reason.empty() && !cannot_inject);
}

bool Agent::calls_for_scan(const KernelEvent& one) const {
  if (one.kind == EventKind::xid) return one.code == kRecoveryXid;
  if (one.kind == EventKind::driver_loaded || one.kind == EventKind::uvm_loaded ||
      one.kind == EventKind::resumed)
    return true;
  if (one.is_fault() || one.kind == EventKind::api_mismatch || one.kind == EventKind::selinux_denied)
    return false;
  // A scan asks the adapter again, and makes it log another timeout.
  if (one.kind == EventKind::adapter_failed)
    return std::ranges::none_of(scan_.notices,
                                [&](const Notice& known) { return has(known.subjects, one.gpu); });
  // The driver retries a GPU that cannot start at each open, so every scan makes it log the failure again.
  return one.gpu.empty() ? state_.withdrawn.empty() : !state_.has_withdrawn({one.gpu});
}

void Agent::apply_messages(const KernelLog& events) {
  KernelLog faults;
  std::ranges::copy_if(events, std::back_inserter(faults), &KernelEvent::is_fault);
  const WorkerCall call =
      lifecycle_->worker_call(kLogVerdictJob, settings_.root,
                              Clock::now() + to_duration(settings_.timeout.value_or(kTimeForLogVerdict)));
  const Result<Notices> verdict =
      faults.empty()
          ? Notices()
          : call_worker<Notices>(call, ScanRequest{.policy = settings_.policy, .unsaved_faults = faults});
  Notices notices = verdict.value_or(Notices());
  const std::scoped_lock lock(mutex_);
  // Without a verdict, the scan has to judge them.
  if ((!verdict || !notices.empty()) && unscanned_.size() < kMostUnscanned) {
    for (KernelLog* log : {&state_.unsaved_faults, &unscanned_})
      log->insert(log->end(), faults.begin(), faults.end());
  }
  // A storm of one message must not keep the scans going.
  std::erase_if(notices, [&](const Notice& notice) {
    const auto is_known = [&](const Notice& known) {
      return known.id == notice.id && has(known.subjects, notice.subjects.front());
    };
    return notice.is_error ? state_.has_withdrawn(notice.withdraws)
                           : std::ranges::any_of(scan_.notices, is_known);
  });
  const bool has_news =
      std::ranges::any_of(events, [&](const KernelEvent& one) { return calls_for_scan(one); });
  if (verdict && notices.empty() && !has_news) return;
  state_.withdraw(notices);
  if (has_scanned_) publish({});
  ask_for_scan();
}

void Agent::keep_listening() {
  std::optional<std::string> symptoms;
  XidHistory::HeardCounts heard;
  bool was_displaced = false;
  while (lifecycle_->sleep_for(kListeningPeriod)) {
    // The kernel's log and NVML's events each miss some faults.
    KernelLog events = listener_.from_kernel();
    Exporter::DriverNews news = exporter_->driver_news(heard);
    for (KernelEvent& xid : news.xids) listener_.add_from_nvml(std::move(xid), events);
    const bool has_changed = symptoms && symptoms != news.symptoms;
    symptoms = std::move(news.symptoms);
    if (!events.empty()) apply_messages(events);
    const bool is_displaced = plugin_ && plugin_->is_displaced();
    if (std::exchange(was_displaced, is_displaced) != is_displaced || has_changed) ask_for_scan();
  }
}

// In a thread of its own, since stat() can block on a dead mount.
void Agent::keep_watching_files() {
  while (lifecycle_->sleep_for(kWatchingPeriod)) {
    std::unique_lock lock(mutex_);
    const Stamps stamps = scan_.stamps;
    lock.unlock();
    for (const auto& [path, stamp] : stamps) {
      const std::string now = stamp_of(host_, path);
      if (now == stamp) continue;
      const std::scoped_lock again(mutex_);
      scan_.stamps[path] = now;
      ask_for_scan();
    }
  }
}

void Agent::publish_series(const Notices& notices) {
  std::string text;
  Family affected(text, "gpunode_affected_pod", "gauge",
                  "1 for each pod that has a withdrawn GPU, with the cause");
  Strings listed;
  for (const Notice& notice : notices) {
    for (const AffectedPod& pod : notice.pods) {
      if (notice.withdraws.empty() || has(listed, pod.label())) continue;
      listed.push_back(pod.label());
      affected.add({{"Hostname", settings_.node_name},
                    {"id", notice.id},
                    {"namespace", pod.pod_namespace},
                    {"pod", pod.name}},
                   1);
    }
  }
  series_.edit([&](std::string& series) { series = std::move(text); });
}

std::string Agent::own_series() const {
  return series_.read([](const std::string& series) { return series; });
}

AgentMode Agent::mode() const { return scan_.has_other_plugin ? AgentMode::watch : assignment_.mode; }

// Returns what the node's labels describe, and adds the offer's notices to `status`.
AdvertisedDevices Agent::offer_devices(PartStatus& status) {
  AdvertisedDevices offer;
  if (mode() != AgentMode::watch)
    offer = devices_to_advertise(scan_, state_, assignment_.config, status.held_back);
  const bool is_the_plugin = mode() == AgentMode::plugin;
  if (plugin_) plugin_->set_offer(is_the_plugin ? offer : AdvertisedDevices());
  if (is_the_plugin)
    status.notices.insert(status.notices.begin(), offer.notices.begin(), offer.notices.end());
  state_.mode = mode();
  state_.held_back = status.held_back;
  return offer;
}

void Agent::publish(const Strings& recovered) {
  // Before a scan has been conclusive, a part could take the missing GPUs and mode for real.
  PartStatus status;
  if (silent_)
    status = parts_.follow({.scan = &scan_,
                            .health = &state_,
                            .config = &assignment_.config,
                            .labels = labels_ ? &*labels_ : nullptr,
                            .mode = mode()});
  const AdvertisedDevices offer = offer_devices(status);
  has_scanned_ = true;

  // The causes of withdrawals come first. The last scan may not have found them yet, or may no longer find
  // them.
  Notices notices;
  for (const auto& [address, withdrawal] : state_.withdrawn) {
    const auto is_it = [&](const Notice& notice) {
      return notice.id == withdrawal.cause.id && has(notice.withdraws, address);
    };
    if (std::ranges::none_of(scan_.notices, is_it) && std::ranges::none_of(notices, is_it))
      notices.push_back(withdrawal.cause);
  }
  for (const Notices* more : {&scan_.notices, &assignment_.notices, &status.notices})
    notices.insert(notices.end(), more->begin(), more->end());
  const Health health =
      scan_failure_.empty() ? scan_.diagnosis.health : Health{.unknown_reason = scan_failure_};
  EventDeduplicator::News news =
      deduplicator_.update(notices, health, recovered, std::chrono::system_clock::now());
  if (scan_.has_no_gpu) news = {.condition = news.condition};
  publish_series(notices);
  const RepairReport repair = repairer_.report();
  if (reporter_)
    reporter_->report({.labels = labels_of(scan_, offer),
                       .state_labels = status.labels,
                       .condition = news.condition,
                       .has_no_gpu = scan_.has_no_gpu,
                       .repair_report = assignment_.mode != AgentMode::watch ? to_annotation(repair) : "",
                       .needs_repair = !repair.unfit.empty()},
                      news.events);

  for (const std::string& line : news.lines) log_line(line);
  config_line_.set(describe_config(assignment_));
  offer_line_.set(scan_.has_no_gpu              ? "this node has no NVIDIA GPU for containers"
                  : mode() == AgentMode::plugin ? describe_offer(offer)
                  : mode() == AgentMode::dra    ? "offering the GPUs to claims only"
                                                : "watching only");
  if (scan_.has_no_gpu) return;
  const Result<void> saved = save_agent_state(host_, state_);
  save_error_line_.set(saved ? "" : saved.error().message + "; a restart would forget what is withdrawn");
}

}  // namespace gpunode
