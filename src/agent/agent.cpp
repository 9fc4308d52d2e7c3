#include "agent/agent.h"

#include <malloc.h>

#include <algorithm>

#include "base/format.h"
#include "knowledge/xids.h"

namespace gpunode {
namespace {

constexpr Milliseconds kListeningPeriod{200}, kWatchingPeriod{500};
// Between surveys while something is amiss. The first is also the least, however fast things change.
constexpr Milliseconds kFirstPause{500}, kLongestPause{60'000};
// Beyond `doctor`'s timeout, a survey makes device nodes and lets late workers die.
constexpr Milliseconds kSurveyGrace{2000};
constexpr size_t kMostUnsurveyed = 256;

// A GPU that has stopped answering keeps its place in the kubelet's list, and its part in the labels.
void keep_what_was_known(const Survey& earlier, Survey& survey) {
  for (NodeGpu& card : survey.cards) {
    const auto known = std::ranges::find(earlier.cards, card.address, &NodeGpu::address);
    if (known == earlier.cards.end()) continue;
    // If a lookup misses its variant, an instance that is in use must not be offered as another resource.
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

std::string describe_offer(const PluginOffer& offer) {
  Strings parts;
  for (const Resource& resource : offer.resources) {
    parts.push_back(fmt::format(
        "{} of {} {}", std::ranges::count(resource.units, true, &OfferedUnit::healthy) * resource.replicas,
        std::ssize(resource.units) * resource.replicas, resource.name));
  }
  if (parts.empty() || offer.config.list_strategies.empty()) return "offering no GPU";
  return fmt::format("offering {} through {}", join(parts), join(offer.config.list_strategies, " and "));
}

}  // namespace

Agent::Agent(AgentSettings settings, Host host, Board& board)
    : settings_(std::move(settings)), host_(std::move(host)), board_(&board), listener_(host_) {
  const MetricsSettings& common = settings_.metrics;
  const Result<HealthBook> book = load_health_book(host_);
  if (!book) common.log(book.error().message + "; starting without it, from what the node shows now");
  book_ = book.value_or(empty_health_book(host_));
  if (!settings_.watch_only) plugin_.emplace(host_, common.log);
  if (settings_.kubeconfig) reporter_.emplace(*settings_.kubeconfig, common.node_name, common.log);
  threads_.emplace_back([this] { keep_surveying(); });
  threads_.emplace_back([this] { keep_listening(); });
  threads_.emplace_back([this] { keep_watching_files(); });
}

bool Agent::pause(Clock::duration time) const {
  return board_->wait_until(Clock::now() + time, [](const NodeState&) { return false; });
}

void Agent::ask_for_survey() {
  if (!survey_is_due_.exchange(true)) board_->edit([](NodeState&) {});  // wakes those who wait
}

SurveyRequest Agent::next_request() {
  const PluginConfig& plugin = settings_.plugin;
  const std::scoped_lock lock(mutex_);
  unsurveyed_.clear();
  SurveyRequest request{.root = settings_.metrics.root,
                        .driver_root = settings_.metrics.driver_root,
                        .hook_path = settings_.hook_path,
                        .timeout = settings_.metrics.timeout,
                        .confirm_silence = has_doubt_ ? std::optional(settings_.max_silence) : std::nullopt,
                        .watch_only = settings_.watch_only,
                        .list_strategies = plugin.list_strategies,
                        .imex_channels = plugin.imex_channels,
                        .imex_required = plugin.imex_required,
                        .earlier_delivery = book_.delivery,
                        .remembered = book_.faults,
                        .earlier_silent = silent_};
  for (const auto& [is_on, mode] : {std::pair(plugin.gds, "gds"), std::pair(plugin.mofed, "mofed"),
                                    std::pair(plugin.gdrcopy, "gdrcopy")}) {
    if (is_on) request.extras.emplace_back(mode);
  }
  return request;
}

void Agent::keep_surveying() {
  Backoff pauses(kFirstPause, std::min(kLongestPause, settings_.metrics.findings_interval));
  const auto is_due = [&](const NodeState& node) { return survey_is_due_ && !node.released; };
  for (Clock::time_point next; board_->wait_until(next, is_due);) {
    next = Clock::now() + kLongestPause;
    if (board_->read([](const NodeState& node) { return node.released; })) continue;
    if (survey_is_due_.exchange(false)) pauses.reset();
    const SurveyRequest request = next_request();
    const Clock::time_point end = Clock::now() + request.look().longest_time() * 3 / 2 + kSurveyGrace;
    Result<Survey> survey = call_worker<Survey>(
        {.job = kSurveyJob, .root = request.root, .deadline = [&] { return board_->at_latest(end); }},
        request);
    if (board_->has_ended()) return;
    const bool is_settled = take_survey_result(std::move(survey));
    ::malloc_trim(0);
    next = Clock::now() + (is_settled ? settings_.metrics.findings_interval : pauses.next());
    pause(kFirstPause);
  }
}

bool Agent::take_survey_result(Result<Survey> survey) {
  const std::scoped_lock lock(mutex_);
  failure_ = survey ? "" : "the look at the node failed: " + survey.error().message;
  if (!survey) {  // which says nothing about a GPU
    publish({});
    return false;
  }
  has_doubt_ = survey->is_doubtful;
  if (has_doubt_) {
    settings_.metrics.log(fmt::format(
        "no answer from {}; looking again before anything is withdrawn for that", join_some(survey->silent)));
    book_.withdraw(survey->notices);
    publish({});
    ask_for_survey();
    return false;
  }
  silent_ = survey->silent;
  for (const std::string& deed : survey->deeds) settings_.metrics.log(deed);
  board_->edit([&](NodeState& node) {
    node.needs_no_gpu = survey->has_no_gpu;
    node.diagnosis = survey->has_no_gpu ? Diagnosis() : survey->diagnosis;
    node.diagnosed_at = Clock::now();
  });
  const Strings returned = book_.take(*survey);
  book_.faults.insert(book_.faults.end(), unsurveyed_.begin(), unsurveyed_.end());
  keep_what_was_known(survey_, *survey);
  survey_ = std::move(*survey);
  publish(returned);
  if (book_.awaits_confirmation()) ask_for_survey();
  const bool lacks_way_in = plugin_ && survey_.delivery.strategies.empty();
  return survey_.has_no_gpu || (book_.withdrawn.empty() && survey_.blind_spot.empty() && !lacks_way_in);
}

bool Agent::is_driver_news(const KernelEvent& one) const {
  if (one.kind == EventKind::xid) return one.code == kRecoveryXid;
  if (one.kind == EventKind::driver_loaded || one.kind == EventKind::uvm_loaded ||
      one.kind == EventKind::resumed)
    return true;
  if (is_fault_message(one) || one.kind == EventKind::api_mismatch || one.kind == EventKind::selinux_denied)
    return false;
  // A GPU that cannot start is tried again at each open, so each survey has the driver say so anew.
  return one.gpu.empty() ? book_.withdrawn.empty() : !book_.has_withdrawn({one.gpu});
}

void Agent::take_messages(const KernelLog& events) {
  KernelLog faults;
  std::ranges::copy_if(events, std::back_inserter(faults), is_fault_message);
  const Clock::time_point end = Clock::now() + settings_.metrics.reading_timeout();
  const WorkerCall call{.job = kLogVerdictJob, .root = settings_.metrics.root, .deadline = [&] {
                          return board_->at_latest(end);
                        }};
  const Result<Notices> verdict =
      faults.empty() ? Notices() : call_worker<Notices>(call, SurveyRequest{.remembered = faults});
  Notices notices = verdict.value_or(Notices());
  const std::scoped_lock lock(mutex_);
  // Without a verdict, the survey has to judge them.
  if ((!verdict || !notices.empty()) && unsurveyed_.size() < kMostUnsurveyed) {
    for (KernelLog* log : {&book_.faults, &unsurveyed_})
      log->insert(log->end(), faults.begin(), faults.end());
  }
  // A storm of one message must not keep the surveys going.
  std::erase_if(notices, [&](const Notice& notice) {
    const auto is_known = [&](const Notice& known) {
      return known.id == notice.id && has(known.subjects, notice.subjects.front());
    };
    return notice.is_error ? book_.has_withdrawn(notice.withdraws)
                           : std::ranges::any_of(survey_.notices, is_known);
  });
  const bool has_news =
      std::ranges::any_of(events, [&](const KernelEvent& one) { return is_driver_news(one); });
  if (verdict && notices.empty() && !has_news) return;
  book_.withdraw(notices);
  if (has_looked_) publish({});
  ask_for_survey();
}

void Agent::keep_listening() {
  std::optional<std::string> symptoms;
  bool was_displaced = false;
  while (pause(kListeningPeriod)) {
    KernelLog events = listener_.from_kernel();
    bool has_changed = false;
    board_->read([&](const NodeState& node) {
      for (KernelEvent& heard : listener_.from_nvml(node.xids)) events.push_back(std::move(heard));
      if (node.rounds == 0) return;
      const std::string now = node.symptoms_of_driver();
      has_changed = std::exchange(symptoms, now).value_or(now) != now;
    });
    if (!events.empty()) take_messages(events);
    const bool is_displaced = plugin_ && plugin_->is_displaced();
    if (std::exchange(was_displaced, is_displaced) != is_displaced || has_changed) ask_for_survey();
  }
}

// Apart from the listening, since a look at a file can block on a dead mount.
void Agent::keep_watching_files() {
  while (pause(kWatchingPeriod)) {
    std::unique_lock lock(mutex_);
    const Stamps stamps = survey_.stamps;
    lock.unlock();
    for (const auto& [path, stamp] : stamps) {
      const std::string now = stamp_of(host_, path);
      if (now == stamp) continue;
      const std::scoped_lock again(mutex_);
      survey_.stamps[path] = now;
      ask_for_survey();
    }
  }
}

void Agent::log_on_change(std::string& last, const std::string& line) const {
  if (std::exchange(last, line) != line && !line.empty()) settings_.metrics.log(line);
}

void Agent::publish(const Strings& returned) {
  const bool is_the_plugin = plugin_ && !survey_.has_rival;
  const PluginOffer offer = is_the_plugin ? make_offer(survey_, book_, settings_.plugin) : PluginOffer();
  if (plugin_) plugin_->set_offer(offer);
  has_looked_ = true;

  // First what a GPU is withdrawn for, which the last survey may not know yet, or no longer.
  Notices notices;
  for (const auto& [address, withdrawal] : book_.withdrawn) {
    const auto is_it = [&](const Notice& notice) {
      return notice.id == withdrawal.cause.id && has(notice.withdraws, address);
    };
    if (std::ranges::none_of(survey_.notices, is_it) && std::ranges::none_of(notices, is_it))
      notices.push_back(withdrawal.cause);
  }
  for (const Notices* more : {&std::as_const(survey_.notices), &offer.notices})
    notices.insert(notices.end(), more->begin(), more->end());
  Bulletin::News news = bulletin_.update(notices, failure_.empty() ? survey_.blind_spot : failure_, returned);
  if (survey_.has_no_gpu) news = {.condition = news.condition};
  if (reporter_)
    reporter_->report(
        {.labels = labels_of(survey_, offer), .condition = news.condition, .has_no_gpu = survey_.has_no_gpu},
        news.events);

  for (const std::string& line : news.lines) settings_.metrics.log(line);
  log_on_change(told_offer_, survey_.has_no_gpu ? "this node has no NVIDIA GPU for containers"
                             : is_the_plugin    ? describe_offer(offer)
                                                : "watching only");
  if (survey_.has_no_gpu) return;
  const Result<void> saved = save_health_book(host_, book_);
  log_on_change(told_saving_,
                saved ? "" : saved.error().message + "; a restart would forget what is withdrawn");
}

}  // namespace gpunode
