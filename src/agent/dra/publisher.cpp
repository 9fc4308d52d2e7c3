#include "agent/dra/publisher.h"

#include "agent/dra/api_jobs.h"
#include "agent/dra/claim_plan.h"
#include "base/documents.h"
#include "base/format.h"
#include "daemon/backoff.h"
#include "daemon/status_line.h"
#include "host/write.h"

namespace gpunode {
namespace {

// A kubelet that starts deletes the slices, even after it has registered the driver. So they are read again
// soon after each change, and then more rarely.
constexpr std::chrono::seconds kFirstSliceCheck{1}, kRarestSliceCheck{60}, kTimeForSlices{30};
constexpr int kFailuresToTell = 3;

// What the slices follow from.
struct Publication {
  enum class Kind : uint8_t { left_alone, withdrawn, offered };
  Kind kind = Kind::left_alone;
  bool has_rival = false;
  std::shared_ptr<const DraNode> node;
  Strings plugin_uuids, made_on_demand;
  uint64_t registrations = 0;
  bool operator==(const Publication&) const = default;
};

Publication publication_of(const DraState& state) {
  if (state.has_rival != false) return {.has_rival = state.has_rival.has_value()};
  if (!state.is_offering || !state.are_claims_known) return {.kind = Publication::Kind::withdrawn};
  // Until both are known, the slices of the agent's last run stay.
  if (!state.is_registered || !state.plugin_uuids) return {};
  return {.kind = Publication::Kind::offered,
          .node = state.node,
          .plugin_uuids = *state.plugin_uuids,
          .made_on_demand = made_on_demand(state.claims),
          .registrations = state.registrations};
}

class SlicePublisher {
 public:
  explicit SlicePublisher(DraShared& shared) : shared_(&shared), context_(&shared.context) {}

  void run() {
    Backoff pauses(kFirstSliceCheck, kRarestSliceCheck);
    Publication known;
    const auto has_changed = [&](const DraState& state) { return publication_of(state) != known; };
    for (Clock::time_point next = Clock::time_point::max(); shared_->state.wait_until(next, has_changed);) {
      const Publication wanted = shared_->state.read(publication_of);
      if (wanted.registrations != known.registrations) features_ = {};
      if (std::exchange(known, wanted) != wanted) pauses.reset();
      if (wanted.has_rival) record("");
      const bool is_final = wanted.kind == Publication::Kind::left_alone ||
                            (publish(wanted) && wanted.kind == Publication::Kind::withdrawn);
      next = is_final ? Clock::time_point::max() : Clock::now() + pauses.next();
    }
  }

 private:
  bool publish(const Publication& wanted) {
    SlicesRequest request{.kubeconfig = context_->kubeconfig.value_or(""),
                          .node_name = context_->node_name,
                          .node = wanted.node ? *wanted.node : DraNode(),
                          .made_on_demand = wanted.made_on_demand,
                          .features = features_};
    for (const std::string& uuid : wanted.plugin_uuids) add_once(request.node.held_back, uuid);
    const Result<SlicesOutcome> outcome = call_worker<SlicesOutcome>(
        context_->lifecycle->worker_call(kSlicesJob, "/", Clock::now() + kTimeForSlices), request);
    if (context_->lifecycle->is_stopped()) return false;
    const std::string problem = outcome ? outcome->problem : outcome.error().message;
    failures_ = problem.empty() ? 0 : failures_ + 1;
    shared_->tell(
        "dra-not-published",
        failures_ < kFailuresToTell ? "" : "the node's ResourceSlices are not up to date: " + problem, false);
    if (!problem.empty()) return false;
    features_ = outcome->features;
    shared_->tell(
        "mig-on-demand-unavailable",
        features_.counters != CounterLayout::unsupported
            ? ""
            : "no MIG instance is made on demand, since the cluster has no partitionable devices. Fix: "
              "turn on the feature gate DRAPartitionableDevices",
        false);
    if (outcome->has_written)
      log_line(fmt::format("{}: published {}", kDraDriver, count_of(outcome->device_count, "device")));
    Strings on_demand;
    for (const ScannedGpu& gpu : request.node.gpus) {
      if (!gpu.mig_profiles.empty() && features_.counters != CounterLayout::unsupported)
        on_demand.push_back(gpu.whole.uuid);
    }
    const Tree document = Tree::object(
        {{"schema", "gpunode.dra/1"}, {"published", outcome->fit_uuids}, {"on_demand", on_demand}});
    record(outcome->device_count > 0 ? to_json(document) + "\n" : "");
    return true;
  }

  void record(const std::string& text) {
    const Host& host = *context_->host;
    if (host.read(kPublishedDevicesPath).value_or("") == text) return;
    const Result<void> saved = text.empty() ? remove_entry(host, kPublishedDevicesPath)
                                            : replace_file(host, kPublishedDevicesPath, text);
    save_error_.set(saved ? "" : saved.error().message);
  }

  DraShared* shared_;
  const PartContext* context_;
  SliceFeatures features_;
  int failures_ = 0;
  StatusLine save_error_;
};

}  // namespace

void keep_publishing_slices(DraShared& shared) { SlicePublisher(shared).run(); }

}  // namespace gpunode
