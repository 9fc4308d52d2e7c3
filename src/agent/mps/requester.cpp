#include "agent/mps/requester.h"

#include <algorithm>
#include <thread>
#include <tuple>

#include "agent/device_plugin/advertised_devices.h"
#include "base/format.h"
#include "daemon/shared_state.h"
#include "kube/pod_resources.h"
#include "mps/daemons.h"

namespace gpunode {
namespace {

constexpr std::chrono::milliseconds kMpsReadPeriod{500};
// Also the time that the kubelet gets to finish an allocation that it began before the withdrawal.
constexpr std::chrono::seconds kMpsHandoverTime{2};
// A supervisor that starts beside the agent, as after a boot, is no fault.
constexpr std::chrono::seconds kTimeForSupervisor{60};

struct MpsWishes {
  std::map<std::string, MpsRequest> requests;  // by the GPU's UUID, which names its daemon
  Strings undecided;                           // GPUs that did not answer, whose daemons stay as they are
  Strings held_by_others;
  bool has_claims = false;  // the DRA driver may ask for daemons too
  bool operator==(const MpsWishes&) const = default;
};

MpsWishes mps_wishes_of(const AgentView& view) {
  MpsWishes wishes{.has_claims = view.mode == AgentMode::dra};
  if (view.mode != AgentMode::plugin || !view.config->uses_mps) return wishes;
  wishes.held_by_others = view.held_back;
  const int64_t replicas = view.config->replicas.begin()->second;
  for (const ScannedGpu& gpu : view.scan->gpus) {
    if (gpu.whole.uuid.empty() || !why_not_for_mps(gpu, replicas).empty()) continue;
    if (!gpu.answered || !gpu.total_bytes) {
      wishes.undecided.push_back(gpu.whole.uuid);
      continue;
    }
    const auto mib = static_cast<int64_t>(*gpu.total_bytes / kMebibyte);
    wishes.requests[gpu.whole.uuid] = {
        .devices = {{.uuid = gpu.whole.uuid, .address = gpu.address, .memory_mib = mib / replicas}},
        .thread_percent = 100 / replicas};
  }
  return wishes;
}

// Whether the plugin's request has to be changed or withdrawn.
bool is_outdated_request(const MpsDaemon& daemon, const MpsWishes& wishes) {
  if (!daemon.request || daemon.request->owner != MpsOwner::plugin || has(wishes.undecided, daemon.name))
    return false;
  const auto wish = wishes.requests.find(daemon.name);
  return wish == wishes.requests.end() || wish->second != *daemon.request;
}

class MpsRequester final : public AgentPart {
 public:
  explicit MpsRequester(const PartContext& context) : context_(context), shared_(*context.lifecycle) {
    // Before the first offer, so that a restart of the agent withdraws no replica.
    shared_.edit([found = look()](State& state) { state.seen = found; });
    thread_ = std::jthread([this] { keep_requesting(); });
  }

  PartStatus follow(const AgentView& view) override {
    const MpsWishes wishes = mps_wishes_of(view);
    if (shared_.read([&](const State& state) { return state.wishes != wishes; }))
      shared_.edit([&](State& state) { state.wishes = wishes; });
    return status_of(shared_.read([](const State& state) { return state.seen; }), wishes);
  }

 private:
  struct Seen {
    MpsDaemons all;
    std::string error;     // of reading or writing the files
    std::string obstacle;  // to changing the outdated requests
    bool is_supervisor_due = false;

    bool operator==(const Seen& other) const {
      const auto fields = [](const MpsDaemon& one) {
        return std::tie(one.name, one.request, one.status, one.damage);
      };
      return all.is_supervised == other.all.is_supervised && error == other.error &&
             obstacle == other.obstacle && is_supervisor_due == other.is_supervisor_due &&
             std::ranges::equal(all.daemons, other.all.daemons, {}, fields, fields);
    }
  };
  struct State {
    std::optional<MpsWishes> wishes;  // none until the first scan
    Seen seen;
  };

  // Why the GPU's replicas cannot be offered: "" if that needs no notice, and none if they can.
  static std::optional<std::string> why_withdrawn(const Seen& seen, const std::string& uuid) {
    const auto daemon = std::ranges::find(seen.all.daemons, uuid, &MpsDaemon::name);
    if (daemon == seen.all.daemons.end()) return seen.error;
    const Result<void> running = mps_daemon_problem(seen.all, *daemon);
    if (running) return std::nullopt;
    const int code = running.error().code;
    return code == EAGAIN || (code == ESRCH && !seen.is_supervisor_due) ? seen.error
                                                                        : running.error().message;
  }

  static PartStatus status_of(const Seen& seen, const MpsWishes& wishes) {
    PartStatus status;
    for (const MpsDaemon& daemon : seen.all.daemons) {
      if (is_outdated_request(daemon, wishes)) status.held_back.push_back(daemon.name);
    }
    if (!status.held_back.empty() && !seen.obstacle.empty()) {
      status.notices.push_back({.id = "mps-change-pending",
                                .text = fmt::format("the MPS daemons of {} are to change, and wait: {}",
                                                    join_some(status.held_back), seen.obstacle),
                                .is_error = false});
    }
    std::map<std::string, Strings> down;  // by the reason
    Strings shared = wishes.undecided;
    for (const auto& [uuid, request] : wishes.requests) shared.push_back(uuid);
    for (const std::string& uuid : shared) {
      const std::optional<std::string> reason = why_withdrawn(seen, uuid);
      if (!reason || has(status.held_back, uuid)) continue;
      status.held_back.push_back(uuid);
      if (!reason->empty()) down[*reason].push_back(uuid);
    }
    for (const MpsDaemon& daemon : seen.all.daemons) {
      // Until its daemon has ended, a GPU is in exclusive mode. Without a supervisor, that wait has no end.
      if (daemon.request || !daemon.status || !seen.all.is_supervised) continue;
      const std::string& problem = daemon.status->problem;
      for (const MpsDevice& device : daemon.status->request.devices) {
        add_once(status.held_back, device.uuid);
        if (!problem.empty()) add_once(down[problem], device.uuid);
      }
    }
    for (const auto& [reason, uuids] : down) {
      status.notices.push_back(
          {.id = "mps-daemon-down",
           .text = shorten(printable(fmt::format("{} cannot be offered: {}", join_some(uuids), reason)),
                           kLongestNotice),
           .is_error = uuids.size() == shared.size(),
           .subjects = uuids});
    }
    return status;
  }

  [[nodiscard]] Seen look() const {
    const Result<MpsDaemons> all = read_mps_daemons(*context_.host);
    return {.all = all.value_or(MpsDaemons()),
            .error = all || all.error().is_absence() ? "" : all.error().message};
  }

  // A pod that has a replica may start a client at any time, so its daemon stays until the pod has gone.
  // Removes those GPUs from `uuids`, and says why.
  std::string keep_free_gpus(Strings& uuids) const {
    if (!context_.lifecycle->sleep_for(kMpsHandoverTime)) uuids.clear();
    const auto pods =
        list_pod_resources(*context_.host, context_.pod_resources_socket, Clock::now() + kMpsHandoverTime);
    if (!pods) {
      uuids.clear();
      return printable("the kubelet cannot say who has them: " + pods.error().message);
    }
    const Strings asked = uuids;
    Strings holders;
    for (const PodDevices& pod : *pods) {
      for (const std::string& id : pod.ids) {
        const std::string uuid(cut(id, "::").first);
        if (has(asked, uuid)) add_once(holders, pod.pod_namespace + "/" + pod.pod_name);
        std::erase(uuids, uuid);
      }
    }
    return holders.empty() ? "" : printable("they are in use by " + join_some(holders));
  }

  [[nodiscard]] std::optional<MpsWishes> current_wishes() const {
    return shared_.read([](const State& state) { return state.wishes; });
  }

  Seen request_daemons(const MpsWishes& wishes) const {
    Seen seen = look();
    if (!seen.error.empty()) return seen;
    Strings changes;
    for (const MpsDaemon& daemon : seen.all.daemons) {
      if (is_outdated_request(daemon, wishes)) changes.push_back(daemon.name);
    }
    if (!changes.empty()) seen.obstacle = keep_free_gpus(changes);
    if (current_wishes() != wishes) return seen;
    // A first request does not wait for pods: after a boot, they wait for it.
    for (const auto& [uuid, request] : wishes.requests) {
      const auto daemon = std::ranges::find(seen.all.daemons, uuid, &MpsDaemon::name);
      if ((daemon == seen.all.daemons.end() || !daemon->request) && !has(wishes.held_by_others, uuid))
        changes.push_back(uuid);
    }
    for (const std::string& uuid : changes) {
      const auto wish = wishes.requests.find(uuid);
      const Result<void> written = wish != wishes.requests.end()
                                       ? request_mps_daemon(*context_.host, uuid, wish->second)
                                       : withdraw_mps_request(*context_.host, uuid);
      if (!written) seen.error = written.error().message;
    }
    if (!changes.empty()) seen.all = look().all;
    return seen;
  }

  void keep_requesting() {
    const auto has_work = [](const State& state) {
      return state.wishes && (*state.wishes != MpsWishes() || !state.seen.all.daemons.empty());
    };
    Clock::time_point supervisor_due = Clock::now() + kTimeForSupervisor;
    while (shared_.wait_until(Clock::time_point::max(), has_work)) {
      Seen seen = request_daemons(current_wishes().value_or(MpsWishes()));
      if (seen.all.is_supervised) supervisor_due = {};
      seen.is_supervisor_due = Clock::now() >= supervisor_due;
      if (shared_.read([&](const State& state) { return state.seen != seen; })) {
        shared_.edit([&](State& state) { state.seen = seen; });
        context_.ask_to_follow();
      }
      context_.lifecycle->sleep_for(kMpsReadPeriod);
    }
  }

  PartContext context_;
  SharedState<State> shared_;
  std::jthread thread_;  // last, so that it ends first
};

}  // namespace

std::unique_ptr<AgentPart> make_mps_requester(const PartContext& context) {
  return std::make_unique<MpsRequester>(context);
}

}  // namespace gpunode
