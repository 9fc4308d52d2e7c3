#include "agent/parts.h"

#include "agent/dra/dra_driver.h"
#include "agent/mig/mig_manager.h"
#include "agent/mps/requester.h"
#include "agent/sharing_guard.h"
#include "agent/tenants/tenant_desk.h"

namespace gpunode {
namespace {

// A part may answer what another holds back by holding back more. Rounds beyond these would be a loop.
constexpr int kMostPartRounds = 4;

std::vector<std::unique_ptr<AgentPart>> make_parts(const AgentSettings& settings,
                                                   const PartContext& context) {
  std::vector<std::unique_ptr<AgentPart>> parts;
  if (!settings.rules.config_directory.empty()) parts.push_back(make_sharing_guard(context));
  if (settings.tenant_interval)
    parts.push_back(make_tenant_desk(context, *settings.tenant_interval, settings.policy));
  parts.push_back(make_mps_requester(context));
  if (settings.kubeconfig && !settings.watch_only) parts.push_back(make_dra_driver(context));
  if (settings.mig.is_on)
    parts.push_back(make_mig_manager(context, settings.mig, settings.makes_mig_on_demand));
  return parts;
}

PartStatus sum_of(const std::vector<PartStatus>& statuses, const PartStatus* left_out) {
  PartStatus sum;
  for (const PartStatus& status : statuses) {
    if (&status == left_out) continue;
    sum.notices.insert(sum.notices.end(), status.notices.begin(), status.notices.end());
    sum.labels.insert(status.labels.begin(), status.labels.end());
    for (const std::string& uuid : status.held_back) add_once(sum.held_back, uuid);
  }
  return sum;
}

}  // namespace

AgentParts::AgentParts(const AgentSettings& settings, const PartContext& context)
    : parts_(make_parts(settings, context)), statuses_(parts_.size()) {}

PartStatus AgentParts::follow(AgentView view) {
  bool has_changed = true;
  for (int round = 0; has_changed && round < kMostPartRounds; ++round) {
    has_changed = false;
    for (size_t at = 0; at < parts_.size(); ++at) {
      view.held_back = sum_of(statuses_, &statuses_[at]).held_back;
      const PartStatus earlier = std::exchange(statuses_[at], parts_[at]->follow(view));
      has_changed = has_changed || earlier.held_back != statuses_[at].held_back;
    }
  }
  return sum_of(statuses_, nullptr);
}

}  // namespace gpunode
