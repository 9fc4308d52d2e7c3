#include "metrics/driver_session.h"

#include <algorithm>

#include "base/codec.h"

namespace gpunode {
namespace {

void note_identity(const Gpu& gpu, GpuState& state) {
  if (!gpu.uuid.empty()) state.identity = {.address = gpu.address, .uuid = gpu.uuid, .name = gpu.name};
}

std::optional<Outage> outage_in(const Gpu& gpu) {
  if (gpu.fault) return outage_of(*gpu.fault);
  // One call may fail by itself, but every working GPU tells at least one of these.
  if (gpu.failed_calls.empty() || gpu.total_bytes || gpu.celsius || gpu.milliwatts) return std::nullopt;
  return Outage{.reason = "error", .detail = gpu.failed_calls.front().to_text()};
}

void note_reading(GpuReading reading, Clock::duration window, GpuState& state) {
  const Clock::time_point now = Clock::now();
  for (uint64_t bit = 1; bit != 0; bit <<= 1U) {
    if ((reading.gpu.clock_reasons.value_or(0) & bit) != 0) state.clock_events[bit].add(now, window);
  }
  state.reading = std::move(reading);
  state.read_at = now;
  state.outage.reset();
}

class Session {
 public:
  Session(const SessionPlan& plan, const MetricsSettings& settings, Board& board)
      : plan_(&plan), settings_(&settings), board_(&board) {}

  SessionResult run() {
    const Ending ending = run_job({.name = std::string(kSamplingJob),
                                   .request = encode(plan_->request),
                                   .deadline = [this] { return deadline(); },
                                   .on_message = [this](const Tree& message) { take(message); },
                                   .keep_environment = false,
                                   .exclusive_key = plan_->exclusive_key,
                                   .nudge = holds_devices() ? board_->nudge() : -1});
    if (holds_devices()) board_->edit([](NodeState& node) { node.holds_devices = false; });
    if (ending.kind != Ending::Kind::finished && !dismissed_) judge(ending);
    return result_;
  }

 private:
  struct Progress {
    Clock::time_point begins;  // its reading that is under way, or its next
    std::string call;          // "" between readings
    int64_t readings = 0;
  };

  [[nodiscard]] bool holds_devices() const { return plan_->request.interval_ms.has_value(); }

  [[nodiscard]] bool must_let_go() const {
    const bool asked = board_->read(
        [&](const NodeState& node) { return node.released || (holds_devices() && node.needs_recovery()); });
    return asked || board_->has_ended() || (holds_devices() && !result_.failed.empty() && !is_reading());
  }

  static bool is_due(const Progress& gpu) { return !gpu.call.empty() || gpu.begins <= Clock::now(); }

  [[nodiscard]] bool is_reading() const {
    return std::ranges::any_of(gpus_, [](const auto& gpu) { return !gpu.second.call.empty(); });
  }

  Clock::time_point deadline() {
    dismissed_ = dismissed_ || must_let_go();
    if (dismissed_) return {};
    const auto silent = std::ranges::count_if(gpus_, [&](const auto& gpu) { return is_due(gpu.second); });
    Clock::time_point begins = gpus_.empty() ? last_step_ : Clock::time_point::max();
    for (const auto& [index, gpu] : gpus_) begins = std::min(begins, gpu.begins);
    const Clock::duration limit = !started_    ? plan_->start_limit
                                  : silent > 1 ? plan_->patience
                                               : plan_->limit;
    const Clock::time_point end = std::min(plan_->end, begins + limit);
    return holds_devices() ? end : board_->at_latest(end);
  }

  void take(const Tree& message) {
    if (const auto gpu = message["gpu"].integer()) {
      take_about(static_cast<unsigned>(*gpu), message);
      return;
    }
    last_step_ = Clock::now();
    if (message["call"].is_text()) call_ = message["call"].text();
    if (message["problem"].is_text())
      result_.outage = {.reason = "error", .detail = message["problem"].text()};
    if (const auto count = message["count"].integer()) begin_reading(static_cast<unsigned>(*count));
  }

  void begin_reading(unsigned count) {
    started_ = true;
    for (const unsigned gpu : plan_->request.chosen(count)) gpus_[gpu] = {.begins = Clock::now()};
    if (!plan_->request.only.empty()) return;
    board_->edit([&](NodeState& node) {
      node.gpus.resize(count);
      node.outage.reset();
      node.holds_devices = holds_devices();
    });
  }

  void edit_gpu(unsigned index, const std::function<void(NodeState&, GpuState&)>& change) {
    board_->edit([&](NodeState& node) {
      if (index < node.gpus.size()) change(node, node.gpus[index]);
    });
  }

  void take_about(unsigned index, const Tree& message) {
    if (!gpus_.contains(index)) return;
    if (message["call"].is_text()) {
      gpus_[index].call = message["call"].text();
    } else if (const auto xid = message["xid"].integer()) {
      edit_gpu(index, [&](NodeState& node, const GpuState& gpu) {
        node.xids.add_event(gpu.identity.address, static_cast<int>(*xid), Clock::now(),
                            settings_->xid_window);
      });
    } else if (Gpu gpu; decode(message["identity"], gpu)) {
      edit_gpu(index, [&](NodeState&, GpuState& state) { note_identity(gpu, state); });
    } else if (GpuReading reading; decode(message["reading"], reading)) {
      take_reading(index, std::move(reading));
    }
  }

  void take_reading(unsigned index, GpuReading reading) {
    if (const std::optional<Outage> outage = outage_in(reading.gpu)) {
      result_.failed[index] = *outage;
    } else {
      edit_gpu(index, [&](NodeState&, GpuState& gpu) {
        note_reading(std::move(reading), settings_->clock_events_window, gpu);
      });
    }
    if (!holds_devices()) {
      gpus_.erase(index);
      last_step_ = Clock::now();
      return;
    }
    gpus_[index] = {.begins = Clock::now() + settings_->interval, .readings = gpus_[index].readings + 1};
    if (!result_.failed.empty() ||
        std::ranges::any_of(gpus_, [&](const auto& gpu) { return gpu.second.readings <= result_.rounds; }))
      return;
    ++result_.rounds;
    board_->edit([](NodeState& node) { ++node.rounds; });
  }

  void judge(const Ending& ending) {
    const bool crashed = ending.kind == Ending::Kind::crashed;
    const auto outage_during = [&](const std::string& call) {
      return outage_of({.kind = crashed ? FaultKind::crashed : FaultKind::hung,
                        .call = call.empty() ? "the wait for events" : call,
                        .detail = crashed ? ending.detail : "by its deadline"});
    };
    if (ending.kind == Ending::Kind::blocked_by_earlier) {
      result_.outage = {
          .reason = "hung",
          .detail = "an earlier worker is stuck in the driver and cannot be killed, so no other is started"};
      return;
    }
    result_.worker_failure = crashed                             ? "ended by " + ending.detail
                             : ending.kind == Ending::Kind::late ? "missed its deadline"
                                                                 : "did not start";
    if (call_.empty()) {
      result_.outage = {.reason = "error",
                        .detail = "the worker did not start: " +
                                  (ending.detail.empty() ? "no time was left" : ending.detail)};
    } else if (!started_) {
      result_.outage = outage_during(call_);
    }
    size_t silent = 0;
    for (const auto& [index, gpu] : gpus_) {
      if (!is_due(gpu)) continue;
      result_.failed[index] =
          outage_during(gpu.call.empty() && gpu.readings == 0 ? "its first call" : gpu.call);
      ++silent;
    }
    // NVML has locks of its own, so one stuck GPU can hold up the others, and a crash ends them all.
    result_.culprit_is_open = silent > (crashed ? 0U : 1U);
  }

  const SessionPlan* plan_;
  const MetricsSettings* settings_;
  Board* board_;
  std::map<unsigned, Progress> gpus_;  // those that still owe a reading
  std::string call_;
  Clock::time_point last_step_ = Clock::now();
  bool started_ = false, dismissed_ = false;
  SessionResult result_;
};

}  // namespace

SessionResult run_session(const SessionPlan& plan, const MetricsSettings& settings, Board& board) {
  return Session(plan, settings, board).run();
}

}  // namespace gpunode
