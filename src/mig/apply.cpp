#include "mig/apply.h"

#include <unistd.h>

#include <algorithm>
#include <tuple>

#include "base/format.h"
#include "daemon/device_release.h"
#include "driver/driver_limits.h"
#include "mig/gpu_plan.h"
#include "mig/instances.h"
#include "mig/node.h"
#include "remedy/executor.h"

namespace gpunode {
namespace {

// If this process is killed, the daemons are without their devices for the rest of it.
constexpr Seconds kReleaseForMode{90};

void conclude(GpuChange& change, MigStatus status, std::string reason = "") {
  change.status = status;
  change.reason = std::move(reason);
}

MigStatus status_after(const Error& error) {
  if (error.code == EBUSY) return MigStatus::pending;
  if (error.code == ETIMEDOUT) return MigStatus::unknown;
  return error.code == EDOM ? MigStatus::impossible : MigStatus::failed;
}

class MigRun {
 public:
  MigRun(const Host& host, const MigRequest& request) : host_(&host), request_(&request) {}

  Result<MigOutcome> run() {
    Result<void> looked = look();
    if (!looked) return fail(looked.error());
    if (request_->dry_run || outcome_.status() == MigStatus::impossible || !has_work()) return outcome_;
    if (::geteuid() != 0) return fail("a change of the MIG layout needs root", EPERM);
    const Result<UniqueFd> lock = request_->has_lock ? UniqueFd() : lock_node(*host_);
    if (!lock) return fail(lock.error());
    // Another run may have been half way through.
    if (!request_->has_lock) looked = look();
    if (!looked) return fail(looked.error());
    if (outcome_.status() != MigStatus::impossible) carry_out();
    return outcome_;
  }

 private:
  Result<void> look() {
    Result<MigNode> node = read_mig_node(*host_, request_->root, request_->driver_root);
    if (!node) return fail(node.error());
    node_ = std::move(*node);
    plan_all({});
    const auto disturbs = [](const auto& one) {
      return one.second.edit.mode || !one.second.edit.destroy.empty();
    };
    if (std::ranges::any_of(plans_, disturbs))
      plan_all(
          find_unit_holders(*host_, {request_->root, request_->driver_root, request_->pod_resources_socket}));
    return {};
  }

  void plan_all(const UnitHolders& holders) {
    outcome_ = {};
    plans_.clear();
    for (const NodeGpu& gpu : node_.gpus) {
      GpuChange& change = outcome_.gpus.emplace_back(
          GpuChange{.index = gpu.index, .address = gpu.mig.address, .uuid = gpu.mig.uuid});
      if (const LayoutEntry* entry = request_->layout.entry_for(gpu))
        plan_one(gpu.mig, *entry, holders, change);
    }
    if (!request_->is_restoring) refuse_layout_for_other_gpus();
  }

  // A file whose filters predate the node's model would otherwise succeed, and do nothing.
  void refuse_layout_for_other_gpus() {
    const auto has_entry = [](const GpuChange& gpu) { return gpu.status != MigStatus::left_out; };
    if (std::ranges::any_of(outcome_.gpus, has_entry)) return;
    for (const NodeGpu& gpu : node_.gpus) {
      if (!gpu.mig.enabled) continue;
      conclude(outcome_.gpus.at(gpu.index), MigStatus::impossible,
               fmt::format("no entry is for this node's GPUs; its device-filter is {}", gpu.device_id));
    }
  }

  void plan_one(const MigGpu& gpu, const LayoutEntry& entry, const UnitHolders& holders, GpuChange& change) {
    if (!gpu.error.empty()) return conclude(change, MigStatus::unknown, gpu.error);
    if (!gpu.enabled && entry.indexes && entry.layout.enabled)
      return conclude(change, MigStatus::impossible, "it has no MIG");
    if (!gpu.enabled) return conclude(change, MigStatus::in_place);
    const Result<GpuPlan> plan = plan_gpu(gpu, entry, holders);
    if (!plan) return conclude(change, MigStatus::impossible, plan.error().message);
    plans_[change.index] = *plan;
    change.steps = plan->steps;
    change.wanted_units = plan->wanted_units;
    if (plan->edit.is_empty()) return conclude(change, MigStatus::in_place);
    std::string obstacle = obstacle_to(gpu, *plan, holders);
    change.awaits_mode_change = obstacle.empty() && plan->edit.mode && !request_->may_change_mode;
    if (change.awaits_mode_change) obstacle = "the devices are being closed";
    conclude(change, obstacle.empty() ? MigStatus::planned : MigStatus::pending, obstacle);
  }

  [[nodiscard]] std::string obstacle_to(const MigGpu& gpu, const GpuPlan& plan,
                                        const UnitHolders& holders) const {
    Strings units = plan.ending_units;
    if (gpu.enabled != plan.layout.enabled) add_once(units, gpu.uuid);
    Strings names;
    for (const auto& [uuid, of_unit] : holders.by_uuid) {
      if (!has(units, uuid)) continue;
      for (const std::string& name : of_unit) add_once(names, name);
    }
    if (!names.empty()) return "it waits for " + join_some(names);
    if (!units.empty() && !holders.doubt.empty()) return "it is not known who uses it: " + holders.doubt;
    const auto is_offered = [&](const std::string& unit) { return has(request_->offered, unit); };
    return std::ranges::any_of(plan.ending_units, is_offered) ? "its devices are being withdrawn" : "";
  }

  // A GPU that did not get the layout keeps its earlier entry.
  [[nodiscard]] MigRecord with_outcome(const MigRecord& earlier) const {
    if (request_->is_restoring) return earlier;
    MigRecord record{.name = earlier.name};
    for (const GpuChange& change : outcome_.gpus) {
      if (plans_.contains(change.index) && change.status <= MigStatus::changed) {
        record.name = request_->layout.name;
        record.gpus[change.address] = plans_.at(change.index).layout;
      } else if (earlier.gpus.contains(change.address)) {
        record.gpus[change.address] = earlier.gpus.at(change.address);
      }
    }
    return record;
  }

  [[nodiscard]] bool has_work() const {
    const MigRecord earlier = read_mig_record(*host_).value_or(MigRecord());
    return std::ranges::count(outcome_.gpus, MigStatus::planned, &GpuChange::status) > 0 ||
           with_outcome(earlier) != earlier;
  }

  void carry_out() {
    Executor executor(*host_,
                      {.warn = request_->warn, .lock = [](const Host& /*host*/) { return UniqueFd(); }});
    for (GpuChange& change : outcome_.gpus) {
      if (change.status != MigStatus::planned) continue;
      change.was_touched = true;
      const Result<void> changed = change_gpu(executor, change);
      change.status = MigStatus::changed;
      if (!changed) conclude(change, status_after(changed.error()), changed.error().message);
    }
    if (has_released_) std::ignore = request_release(request_->root, {}, Clock::now() + kSilenceOfAHang);
    if (const Result<void> created = create_capability_nodes(request_->root); !created)
      request_->warn("the instances have no device nodes: " + created.error().message);
    // It is written even if it is the same, since gpunode-cdi.path then refreshes the CDI spec.
    const MigRecord record = with_outcome(read_mig_record(*host_).value_or(MigRecord()));
    if (record.gpus.empty()) return;
    if (const Result<void> written = write_mig_record(*host_, record); !written)
      request_->warn("the layout will not be restored after a boot: " + written.error().message);
  }

  // Fails with EDOM if the GPU turns out not to hold the layout.
  Result<void> change_gpu(Executor& executor, GpuChange& change) {
    MigGpu& gpu = node_.gpus.at(change.index).mig;
    const LayoutEntry* entry = request_->layout.entry_for(node_.gpus.at(change.index));
    GpuPlan& plan = plans_.at(change.index);
    Result<void> done = edit(executor, gpu, {.destroy = plan.edit.destroy});
    if (done) done = edit(executor, gpu, {.mode = plan.edit.mode});
    if (done && plan.awaits_profiles) {
      const Result<GpuPlan> rest = plan_gpu(gpu, *entry, {});
      if (!rest) {
        change.wanted_units.reset();
        return edit(executor, gpu, {.mode = false}).and_then([&] {
          return Result<void>(fail(rest.error().message, EDOM));
        });
      }
      plan = *rest;
      change.steps.pop_back();
      change.steps.insert(change.steps.end(), plan.steps.begin(), plan.steps.end());
    }
    if (done) done = edit(executor, gpu, {.create = plan.edit.create});
    const Result<GpuPlan> left = plan_gpu(gpu, *entry, {});
    if (left) change.wanted_units = left->wanted_units;
    if (done && (!left || !left->edit.is_empty()))
      return fail("the driver accepted each step, but the GPU does not have the layout");
    return done;
  }

  // Keeps `gpu` up to date.
  Result<void> edit(Executor& executor, MigGpu& gpu, const MigEdit& step) {
    if (step.is_empty()) return {};
    if (step.mode) {
      has_released_ = true;
      // A daemon that keeps the GPU open makes the driver refuse, which is reported then.
      std::ignore = request_release(request_->root, kReleaseForMode, Clock::now() + kSilenceOfAHang);
    }
    return edit_by_executor(executor, node_.access, gpu.address, step).map([&](const MigGpu& after) {
      gpu = after;
    });
  }

  const Host* host_;
  const MigRequest* request_;
  MigNode node_;
  std::map<size_t, GpuPlan> plans_;  // by index, for the GPUs that can have their layout
  MigOutcome outcome_;
  bool has_released_ = false;
};

}  // namespace

MigStatus MigOutcome::status() const {
  MigStatus worst = MigStatus::in_place;
  for (const GpuChange& gpu : gpus) worst = std::max(worst, gpu.status);
  return worst;
}

std::string MigOutcome::reason() const {
  std::map<std::string, Strings> indexes;  // by reason
  for (const GpuChange& gpu : gpus) {
    if (gpu.status == status() && !gpu.reason.empty())
      indexes[gpu.reason].push_back(std::to_string(gpu.index));
  }
  Strings reasons;
  for (const auto& [text, of] : indexes) reasons.push_back(fmt::format("GPU {}: {}", join(of), text));
  std::ranges::sort(reasons);
  return join(reasons, "; ");
}

Result<MigOutcome> apply_layout(const Host& host, const MigRequest& request) {
  return MigRun(host, request).run();
}

Tree mig_outcome_to_json(const MigOutcome& outcome, const std::string& layout) {
  Tree gpus = Tree::List();
  for (const GpuChange& gpu : outcome.gpus) {
    gpus.push(Tree::object({{"index", gpu.index},
                            {"address", gpu.address},
                            {"status", name_of(gpu.status)},
                            {"steps", gpu.steps},
                            {"reason", Tree::text_or_null(gpu.reason)}}));
  }
  return Tree::object({{"schema", "gpunode.mig/1"},
                       {"layout", Tree::text_or_null(layout)},
                       {"status", name_of(outcome.status())},
                       {"reason", Tree::text_or_null(outcome.reason())},
                       {"gpus", gpus}});
}

}  // namespace gpunode
