#include "agent/mig/mig_manager.h"

#include <algorithm>
#include <thread>

#include "agent/mig/mig_round.h"
#include "base/file.h"
#include "base/format.h"
#include "base/log.h"
#include "daemon/shared_state.h"

namespace gpunode {
namespace {

constexpr const char* kMigConfigLabel = "nvidia.com/mig.config";
constexpr const char* kMigStateLabel = "nvidia.com/mig.config.state";
constexpr const char* kMigManagerLabel = "nvidia.com/gpu.deploy.mig-manager";

// The time that the kubelet gets to finish an allocation that it began before a withdrawal. The layouts' file
// is read at this period too.
constexpr std::chrono::seconds kMigSettleTime{2};
// A round that only waits is repeated sooner than one that tried a change, which may disturb the node.
constexpr std::chrono::seconds kLongestMigWait{10}, kMigRetryAfterRefusal{30}, kMigRetryAfterFailure{120};
constexpr std::chrono::minutes kLongestMigRound{15};

using UnitsByGpu = std::map<std::string, Strings>;  // UUIDs, of the GPUs that have MIG

UnitsByGpu mig_units_of(const NodeScan& scan) {
  UnitsByGpu units;
  for (const ScannedGpu& gpu : scan.gpus) {
    if (!gpu.mig_enabled) continue;
    Strings& of_gpu = units[gpu.whole.uuid];
    if (gpu.mig_enabled == false) of_gpu.push_back(gpu.whole.uuid);
    for (const Unit& instance : gpu.instances) of_gpu.push_back(instance.uuid);
  }
  return units;
}

Strings all_units(const UnitsByGpu& units) {
  Strings all;
  for (const auto& [gpu, of_gpu] : units) all.insert(all.end(), of_gpu.begin(), of_gpu.end());
  std::ranges::sort(all);
  return all;
}

Strings units_missing_from(const Strings& others, const Strings& units) {
  Strings missing;
  std::ranges::copy_if(units, std::back_inserter(missing),
                       [&](const std::string& one) { return !has(others, one); });
  return missing;
}

// A round starts when any of this changes.
struct MigTask {
  std::string name;  // "" until the Node's labels are known
  UnitsByGpu units;  // a reset, or a change by hand, shows here
  bool leaves_instances = false;
  bool operator==(const MigTask&) const = default;
};

// Where the layout says nothing, or cannot be applied, the devices stay as they are.
Strings units_to_offer(const MigRound& round, UnitsByGpu units) {
  for (const GpuChange& gpu : round.gpus) {
    if (gpu.wanted_units && (round.status != MigStatus::impossible || gpu.was_touched))
      units[gpu.uuid] = *gpu.wanted_units;
  }
  return all_units(units);
}

void log_mig_round(const MigRound& round) {
  for (const GpuChange& gpu : round.gpus) {
    if (gpu.was_touched)
      log_line(fmt::format("MIG on GPU {}: {}: {}", gpu.address, join(gpu.steps), name_of(gpu.status)));
  }
  for (const std::string& warning : round.warnings) log_line(warning);
}

Notice mig_notice(std::string id, const std::string& text) {
  return {.id = std::move(id), .text = shorten(printable(text), kLongestNotice), .is_error = false};
}

Notice standing_back(std::string_view why) {
  return mig_notice("mig-manager-stands-back",
                    fmt::format("gpunode leaves the MIG layout alone, since {}", why));
}

// "" while the labels are not known.
std::string label_in(const AgentView& view, const char* key, const std::string& usual = "") {
  if (view.labels == nullptr) return {};
  const auto found = view.labels->find(key);
  return found != view.labels->end() ? found->second : usual;
}

std::string why_stand_back(const AgentView& view) {
  if (!has({"", "false"}, label_in(view, kMigManagerLabel)))
    return fmt::format("the label {} selects NVIDIA's MIG manager; set it to false to hand over",
                       kMigManagerLabel);
  return view.mode == AgentMode::watch ? "it does not offer the node's GPUs, and so cannot withdraw them"
                                       : "";
}

class MigManager final : public AgentPart {
 public:
  MigManager(PartContext context, MigManagerSettings settings, bool makes_instances_on_demand)
      : context_(std::move(context)),
        settings_(std::move(settings)),
        makes_instances_on_demand_(makes_instances_on_demand),
        shared_(*context_.lifecycle),
        thread_([this] { keep_applying(); }) {}

  PartStatus follow(const AgentView& view) override {
    const MigTask task{.name = label_in(view, kMigConfigLabel, settings_.default_name),
                       .units = mig_units_of(*view.scan),
                       .leaves_instances = makes_instances_on_demand_ && view.mode == AgentMode::dra};
    const std::string obstacle = why_stand_back(view);
    const bool has_task =
        obstacle.empty() && !view.scan->has_no_gpu && (!task.name.empty() || view.labels == nullptr);
    const bool only_watches = view.mode == AgentMode::watch;
    PartStatus status;
    if (!task.name.empty() && !obstacle.empty()) status.notices = {standing_back(obstacle)};
    const Strings units = all_units(task.units);
    shared_.edit([&](Progress& progress) {
      progress.task = has_task ? std::optional(task) : std::nullopt;
      if (!has_task && !progress.is_in_round) {
        progress.offered = only_watches ? Strings() : units;
        progress.round.reset();
      }
      progress.is_followed = true;
      if (!only_watches) status.held_back = units_missing_from(progress.offered, units);
      if (has_task) report(progress, task.name, units, status);
    });
    return status;
  }

 private:
  struct Progress {
    std::optional<MigTask> task;  // none while the layout is left alone
    Strings offered;              // all other units are held back
    bool is_followed = false;     // the agent has seen `offered`
    bool is_in_round = false;
    std::optional<MigRound> round;  // the last one
    std::string name_of_round;
  };

  static void report(const Progress& progress, const std::string& name, const Strings& units,
                     PartStatus& status) {
    if (!progress.round || progress.name_of_round.empty()) return;
    const MigRound& round = *progress.round;
    if (round.has_other_manager)
      return status.notices.push_back(standing_back("nvidia-mig-manager runs on the node"));
    std::string& state = status.labels[kMigStateLabel] = "pending";
    if (progress.name_of_round != name) return;
    if (round.status <= MigStatus::changed) {
      // Only the next scan has the new devices.
      if (progress.offered == units) state = "success";
    } else if (round.status == MigStatus::pending) {
      status.notices.push_back(mig_notice(
          "mig-change-pending", fmt::format("the MIG layout '{}' is pending: {}", name, round.reason)));
    } else {
      state = "failed";
      status.notices.push_back(mig_notice(
          "mig-change-failed", fmt::format("the MIG layout '{}' was not applied: {}", name, round.reason)));
    }
  }

  // A file that cannot be read is an error only when a layout is looked up.
  [[nodiscard]] Result<std::string> read_layouts() const {
    return settings_.layouts_file.empty() ? std::string() : read_input(settings_.layouts_file, kMebibyte);
  }

  [[nodiscard]] MigRound call_round(const MigRoundRequest& request) const {
    const Result<MigRound> round = call_worker<MigRound>(
        context_.lifecycle->worker_call(kMigRoundJob, context_.root, Clock::now() + kLongestMigRound),
        request);
    return round ? *round : MigRound{.status = MigStatus::unknown, .reason = round.error().message};
  }

  // None while the devices are released.
  [[nodiscard]] std::optional<MigRound> run_round(const MigTask& task, const Result<std::string>& layouts,
                                                  const Strings& offered) const {
    if (!layouts && !task.name.empty())
      return MigRound{.status = MigStatus::impossible, .reason = layouts.error().message};
    MigRoundRequest request{.root = context_.root,
                            .driver_root = context_.driver_root,
                            .pod_resources_socket = context_.pod_resources_socket,
                            .name = task.name,
                            .file = settings_.layouts_file,
                            .bytes = layouts.value_or(""),
                            .leaves_instances = task.leaves_instances,
                            .offered = offered};
    std::optional<MigRound> round;
    context_.lifecycle->use_devices([&] { round = call_round(request); });
    if (!round) return round;
    log_mig_round(*round);
    if (std::ranges::none_of(round->gpus, &GpuChange::awaits_mode_change) ||
        round->status == MigStatus::impossible || context_.lifecycle->is_released())
      return round;
    // This round asks the agent to close the devices, so it must not count as one of their users.
    request.may_change_mode = true;
    round = call_round(request);
    log_mig_round(*round);
    return round;
  }

  // Returns whether a device was withdrawn.
  bool publish(const MigTask& task, const std::optional<MigRound>& round) {
    bool has_withdrawn = false;
    bool needs_scan = false;
    shared_.edit([&](Progress& progress) {
      progress.is_in_round = false;
      if (!round) return;
      // One that waits for the node's lock or its labels has not seen the GPUs.
      if (round->status != MigStatus::pending || !round->gpus.empty()) {
        const Strings earlier = std::exchange(progress.offered, units_to_offer(*round, task.units));
        has_withdrawn = !units_missing_from(progress.offered, earlier).empty();
      }
      needs_scan = std::ranges::any_of(round->gpus, &GpuChange::was_touched) ||
                   (round->status <= MigStatus::changed && progress.offered != all_units(task.units));
      progress.is_followed = false;
      progress.round = round;
      progress.name_of_round = task.name;
    });
    context_.ask_to_follow();
    if (needs_scan) context_.ask_for_scan();
    return has_withdrawn;
  }

  // `waits` is the number of rounds that this task has had.
  static Clock::time_point time_of_next_round(const std::optional<MigRound>& round, int waits) {
    if (!round) return Clock::now() + kMigSettleTime;
    if (round->has_other_manager) return Clock::now() + kMigRetryAfterRefusal;
    if (round->status <= MigStatus::changed || round->status == MigStatus::impossible)
      return Clock::time_point::max();
    const auto was_refused = [](const GpuChange& gpu) {
      return gpu.was_touched && gpu.status != MigStatus::changed;
    };
    if (std::ranges::none_of(round->gpus, was_refused))
      return Clock::now() + std::min(kMigSettleTime * waits, kLongestMigWait);
    return Clock::now() +
           (round->status == MigStatus::pending ? kMigRetryAfterRefusal : kMigRetryAfterFailure);
  }

  void keep_applying() {
    std::optional<MigTask> last_task;
    std::string last_layouts;
    Clock::time_point due = Clock::time_point::max();
    int waits = 0;
    const auto has_new_task = [&](const Progress& progress) { return progress.task != last_task; };
    while (shared_.wait_until(settings_.layouts_file.empty() ? due : Clock::now() + kMigSettleTime,
                              has_new_task)) {
      const Result<std::string> layouts = read_layouts();
      bool is_new = std::exchange(last_layouts, layouts.value_or("")) != layouts.value_or("");
      bool is_due = false;
      Strings offered;
      shared_.edit([&](Progress& progress) {
        is_new = std::exchange(last_task, progress.task) != progress.task || is_new;
        progress.is_in_round = is_due = progress.task && (is_new || Clock::now() >= due);
        offered = progress.offered;
      });
      if (!last_task) due = Clock::time_point::max();
      if (!last_task || !is_due) continue;
      waits = is_new ? 1 : std::min(waits + 1, 100);
      const std::optional<MigRound> round = run_round(*last_task, layouts, offered);
      if (context_.lifecycle->is_stopped()) return;
      due = time_of_next_round(round, waits);
      if (!publish(*last_task, round)) continue;
      shared_.wait_until(Clock::time_point::max(),
                         [](const Progress& progress) { return progress.is_followed; });
      context_.lifecycle->sleep_for(kMigSettleTime);
    }
  }

  PartContext context_;
  MigManagerSettings settings_;
  bool makes_instances_on_demand_;
  SharedState<Progress> shared_;
  std::jthread thread_;  // last, so that it ends first
};

}  // namespace

std::unique_ptr<AgentPart> make_mig_manager(const PartContext& context, const MigManagerSettings& settings,
                                            bool makes_instances_on_demand) {
  return std::make_unique<MigManager>(context, settings, makes_instances_on_demand);
}

}  // namespace gpunode
