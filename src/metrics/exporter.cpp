#include "metrics/exporter.h"

#include "metrics/chronicle.h"
#include "metrics/sampler.h"
#include "snapshot/collect.h"

namespace gpunode {
namespace {

// `doctor` may overrun its timeout by the time that its workers get to die.
constexpr Milliseconds kDiagnosisGrace{1500};
constexpr Milliseconds kLeastTimeAfterSampling{500};
// The GPUs of one round report within moments of each other, and share one rendering.
constexpr Milliseconds kGatheringTime{50};

void update_surroundings(const MetricsSettings& settings, Board& board, Clock::duration timeout) {
  SurroundingsRequest request{.root = settings.root,
                              .pods = settings.kubernetes.enabled,
                              .pod_uids = settings.kubernetes.pod_uid,
                              .kubelet_socket = settings.kubernetes.socket,
                              .job_directory = settings.job_directory,
                              .kubelet_ms = std::chrono::floor<Milliseconds>(timeout / 2).count()};
  board.read([&](const NodeState& node) {
    request.driver_version = node.driver_version;
    request.first_record = node.xids.next_record();
    for (const GpuState& gpu : node.gpus) {
      if (!gpu.reading) continue;
      for (const GpuProcess& process : *gpu.reading->gpu.processes) request.pids.push_back(process.pid);
    }
  });
  const Clock::time_point deadline = Clock::now() + timeout;
  Surroundings found = read_surroundings(request, [&] { return board.at_latest(deadline); });
  board.edit([&](NodeState& node) {
    if (found.xid_log.known()) node.xids.add_log(*found.xid_log, Clock::now(), settings.xid_window);
    node.surroundings = std::move(found);
  });
}

void update_diagnosis(const MetricsSettings& settings, Board& board, std::optional<Seconds> timeout) {
  const Clock::time_point deadline =
      Clock::now() + CollectRequest{.timeout = timeout}.longest_time() + kDiagnosisGrace;
  Result<Diagnosis> diagnosis = run_diagnosis({.root = settings.root,
                                               .driver_root = settings.driver_root,
                                               .timeout = timeout,
                                               .left_out = settings.devices.left_out(kMaxGpus)},
                                              [&] { return board.at_latest(deadline); });
  if (!diagnosis) {  // the earlier one stays, and its age grows
    if (!board.has_ended()) settings.log("the diagnosis did not finish: " + diagnosis.error().message);
    return;
  }
  board.edit([&](NodeState& node) {
    node.diagnosis = std::move(*diagnosis);
    node.diagnosed_at = Clock::now();
  });
}

// What makes a diagnosis out of date when it changes.
std::string symptoms(const NodeState& node) {
  std::string all = node.symptoms_of_driver();
  for (const auto& [address, tallies] : node.xids.all()) {
    for (const auto& [code, tally] : tallies) all += tally.latest ? address + std::to_string(code) : "";
  }
  return all;
}

HttpResponse plain(int status, std::string text) { return {.status = status, .tail = std::move(text)}; }

}  // namespace

NodeState measure_once(const MetricsSettings& settings) {
  const Clock::time_point start = Clock::now();
  Board board;
  // One after the other: two workers that hang at once may both be unkillable.
  DriverLimits limits =
      settings.timeout ? DriverLimits::until(start + to_duration(*settings.timeout * 3 / 5)) : DriverLimits();
  limits.on_wait = settings.on_wait;
  Sampler(settings, board).sample_once(limits);
  std::optional<Seconds> left;
  if (settings.timeout)
    left = std::max<Seconds>(kLeastTimeAfterSampling, *settings.timeout - (Clock::now() - start));
  {
    const std::jthread beside([&] {
      update_surroundings(settings, board, left ? to_duration(*left) : settings.reading_timeout());
    });
    update_diagnosis(settings, board, left);
  }
  NodeState node = board.read([](const NodeState& state) { return state; });
  for (const std::string& line : Chronicle().news(node, settings)) settings.log(line);
  return node;
}

Exporter::Exporter(MetricsSettings settings)
    : settings_(std::move(settings)),
      page_(std::make_shared<Page>(render_page({}, settings_, Clock::now()))) {
  threads_.emplace_back([this] { Sampler(settings_, board_).keep_sampling(); });
  threads_.emplace_back([this] { keep_reading_surroundings(); });
  if (settings_.diagnoses) threads_.emplace_back([this] { keep_diagnosing(); });
  threads_.emplace_back([this] { keep_publishing(); });
}

HttpResponse Exporter::answer(std::string_view path) const {
  const std::scoped_lock lock(page_mutex_);
  if (path == "/metrics") return {.body = {page_, &page_->text}, .tail = page_->ages_at(Clock::now())};
  if (path == "/healthz" || path == "/health") return plain(200, "OK");
  if (path == "/readyz") return ready_ ? plain(200, "OK") : plain(503, "The first reading is under way.\n");
  return plain(path == "/" ? 200 : 404, "gpunode serves /metrics, /healthz and /readyz.\n");
}

void Exporter::set_released(bool released) {
  board_.edit([&](NodeState& node) { node.released = released; });
}

void Exporter::keep_publishing() {
  Chronicle chronicle;
  for (uint64_t seen = 0; board_.wait_for_edit(seen);) {
    std::this_thread::sleep_for(kGatheringTime);
    auto [page, news, ready] = board_.read([&](const NodeState& node) {
      return std::tuple(std::make_shared<Page>(render_page(node, settings_, Clock::now())),
                        chronicle.news(node, settings_), node.rounds > 0);
    });
    {
      const std::scoped_lock lock(page_mutex_);
      page_ = std::move(page);
      ready_ = ready;
    }
    if (news.empty()) news.emplace_back();
    for (const std::string& line : news) settings_.log(line);
  }
}

// After each round, since that names the processes; and without one, since the log tells why there is none.
void Exporter::keep_reading_surroundings() {
  int64_t rounds = 0;
  const auto has_new_round = [&](const NodeState& node) {
    return std::exchange(rounds, node.rounds) != node.rounds;
  };
  while (board_.wait_until(Clock::now() + settings_.interval + settings_.reading_timeout(), has_new_round))
    update_surroundings(settings_, board_, settings_.reading_timeout());
}

void Exporter::keep_diagnosing() {
  std::string diagnosed;
  Clock::time_point due;
  const auto may_run = [](const NodeState& node) { return node.rounds > 0 && !node.released; };
  const auto is_outdated = [&](const NodeState& node) {
    return may_run(node) && (Clock::now() >= due || symptoms(node) != diagnosed);
  };
  while (board_.wait_until(Clock::now() + settings_.interval, is_outdated)) {
    if (!board_.read(is_outdated)) continue;
    diagnosed = board_.read(symptoms);
    update_diagnosis(settings_, board_, settings_.timeout);
    due = Clock::now() + settings_.findings_interval;
    // However fast the symptoms change, no more often than the GPUs are read.
    board_.wait_until(std::min(due, Clock::now() + settings_.interval),
                      [](const NodeState&) { return false; });
  }
}

}  // namespace gpunode
