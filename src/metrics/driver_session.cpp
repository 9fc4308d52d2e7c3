#include "metrics/driver_session.h"

#include <algorithm>

namespace gpunode {
namespace {

void store_identity(const Gpu& gpu, GpuState& state) {
  if (!gpu.uuid.empty()) state.identity = {.address = gpu.address, .uuid = gpu.uuid, .name = gpu.name};
}

std::optional<Outage> outage_in(const Gpu& gpu) {
  if (gpu.fault) return outage_of(*gpu.fault);
  // A single call may fail on a healthy GPU, but every working GPU reports memory, temperature or power.
  if (gpu.failed_calls.empty() || gpu.total_bytes || gpu.celsius || gpu.milliwatts) return std::nullopt;
  return Outage{.reason = "error", .detail = gpu.failed_calls.front().to_text()};
}

void store_reading(GpuReading reading, Clock::duration window, GpuState& state) {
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
  Session(const SessionPlan& plan, const MetricsSettings& settings, SharedNodeState& shared)
      : plan_(&plan), settings_(&settings), shared_(&shared), watch_(plan.request.session, plan.limits) {}

  SessionResult run() {
    const Lifecycle& lifecycle = shared_->lifecycle();
    SamplingReply reply;
    const Ending ending =
        call_worker({.job = kSamplingJob,
                     .root = settings_->root,
                     .deadline = [this] { return watch_.deadline(); },
                     .keep_environment = false,
                     .exclusive_key = plan_->exclusive_key,
                     .is_dismissed = [this] { return must_release_devices(); },
                     .wakeup_fd = holds_devices() ? lifecycle.holder_wakeup_fd() : lifecycle.stop_fd()},
                    plan_->request, reply, [&] { take(std::exchange(reply, {})); });
    if (holds_devices()) shared_->edit([](NodeState& node) { node.holds_devices = false; });
    if (ending.kind != Ending::Kind::dismissed) record_ending(ending);
    return result_;
  }

 private:
  [[nodiscard]] bool holds_devices() const { return plan_->request.interval_ms.has_value(); }

  [[nodiscard]] bool must_release_devices() const {
    if (shared_->lifecycle().is_stopped() || shared_->lifecycle().is_released()) return true;
    const auto needs_devices_closed = [](const NodeState& node) {
      return node.diagnosis->health.needs_devices_closed;
    };
    return holds_devices() && (shared_->read(needs_devices_closed) ||
                               (!result_.failed.empty() && watch_.pending_gpus().empty()));
  }

  void take(SamplingReply reply) {
    if (const std::optional<DriverEvent>& event = reply.driver) {
      watch_.take(*event);
      if (event->state && event->state->count > 0U) begin_reading(event->state->count.value_or(0));
      if (event->data)
        edit_gpu(event->data->index, [&](NodeState&, GpuState& gpu) { store_identity(*event->data, gpu); });
    }
    if (const std::optional<int> xid = reply.xid) {
      edit_gpu(reply.gpu, [&](NodeState& node, const GpuState& gpu) {
        node.xids.add_event(gpu.identity.address, *xid, Clock::now(), settings_->xid_window);
      });
    }
    if (reply.reading) take_reading(reply.gpu, std::move(*reply.reading));
  }

  void begin_reading(unsigned count) {
    for (const unsigned gpu : plan_->request.session.chosen(count)) readings_[gpu] = 0;
    if (!plan_->request.session.only.empty()) return;
    shared_->edit([&](NodeState& node) {
      node.gpus.resize(count);
      node.outage.reset();
      node.holds_devices = holds_devices();
    });
  }

  void edit_gpu(unsigned index, const std::function<void(NodeState&, GpuState&)>& change) {
    shared_->edit([&](NodeState& node) {
      if (index < node.gpus.size()) change(node, node.gpus[index]);
    });
  }

  void take_reading(unsigned index, GpuReading reading) {
    if (const std::optional<Outage> outage = outage_in(reading.gpu)) {
      result_.failed[index] = *outage;
    } else {
      edit_gpu(index, [&](NodeState&, GpuState& gpu) {
        store_reading(std::move(reading), settings_->clock_events_window, gpu);
      });
    }
    ++readings_[index];
    if (!holds_devices() || !result_.failed.empty() ||
        std::ranges::any_of(readings_, [&](const auto& gpu) { return gpu.second <= result_.rounds; }))
      return;
    ++result_.rounds;
    shared_->edit([](NodeState& node) { ++node.rounds; });
  }

  void record_ending(const Ending& ending) {
    const DriverState driver = watch_.conclude(ending);
    if (driver.fault) {
      result_.outage = {.reason = std::string(name_of(driver.fault->kind)),
                        .detail = describe(*driver.fault)};
    } else if (!driver.not_asked.empty() || driver.count == 0U) {
      result_.outage = {.reason = "error", .detail = driver.count ? "NVML sees no GPU" : driver.not_asked};
    }
    if (ending.is_finished() || ending.kind == Ending::Kind::blocked) return;
    result_.worker_failure = describe(ending);
    for (const Gpu& gpu : driver.gpus) {
      if (gpu.fault && gpu.fault->kind != FaultKind::left_out)
        result_.failed[gpu.index] = outage_of(*gpu.fault);
    }
    result_.culprit_is_open = watch_.leaves_culprit_open(ending) || ending.kind == Ending::Kind::failed;
  }

  const SessionPlan* plan_;
  const MetricsSettings* settings_;
  SharedNodeState* shared_;
  DriverWatch watch_;
  std::map<unsigned, int64_t> readings_;  // by GPU
  SessionResult result_;
};

}  // namespace

SessionResult run_session(const SessionPlan& plan, const MetricsSettings& settings, SharedNodeState& shared) {
  return Session(plan, settings, shared).run();
}

}  // namespace gpunode
