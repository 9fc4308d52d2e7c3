#include "remedy/after_configure.h"

#include <algorithm>
#include <utility>

#include "base/format.h"
#include "diagnose/advice.h"
#include "diagnose/engine_rules.h"

namespace gpunode {
namespace {

// A container keeps the runtime that it was created with, so a restart does not give it the driver.
void add_containers_to_recreate(const Snapshot& snapshot, const Plan& plan, std::vector<FixStep>& steps) {
  const Node node(snapshot);
  for (const Engine& engine : *snapshot.engines) {
    if (engine.pid != plan.engine.pid) continue;
    for (const ExaminedContainer* examined : node.lacking_driver(engine)) {
      FixStep step = recreate(*examined);
      step.text = fmt::format("Recreate {}, which has no driver.", describe(*examined));
      if (std::ranges::count(steps, step) == 0) steps.push_back(std::move(step));
    }
  }
}

}  // namespace

std::vector<FixStep> steps_after_configure(const ConfigureRequest& request, const Plan& plan,
                                           const std::function<Result<Snapshot>()>& scan) {
  if (!plan.restart_hazard.empty()) return {correct_before_restart(plan.engine, plan.restart_hazard)};
  if (!plan.needs_restart()) return {};
  std::vector<FixStep> steps = {restart(plan.engine)};
  if (plan.undoes) {
    steps.push_back({.text = "Recreate the pods and containers that were created with the handler."});
    return steps;
  }
  if (!request.as_default && plan.engine.config.default_handler != request.name) {
    steps.push_back(
        {.text = plan.engine.kind == EngineKind::docker
                     ? fmt::format("Start GPU containers with --runtime={}.", request.name)
                     : fmt::format("Give GPU pods a RuntimeClass whose handler is {}, or run this "
                                   "again with --set-as-default.",
                                   request.name)});
  }
  const size_t general = steps.size();
  if (plan.engine.pid) {
    if (const Result<Snapshot> snapshot = scan()) add_containers_to_recreate(*snapshot, plan, steps);
  }
  if (steps.size() == general) {
    steps.push_back({.text =
                         "Recreate GPU pods and containers that are older than the restart: each keeps the "
                         "runtime that it was created with."});
  }
  return steps;
}

}  // namespace gpunode
