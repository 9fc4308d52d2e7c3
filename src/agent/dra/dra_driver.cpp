#include "agent/dra/dra_driver.h"

#include <thread>

#include "agent/dra/claim_book.h"
#include "agent/dra/claim_calls.h"
#include "agent/dra/kubelet_server.h"
#include "agent/dra/publisher.h"
#include "base/documents.h"

namespace gpunode {
namespace {

// The time that the kubelet gets to finish with a pod that was on its way when the mode changed.
constexpr std::chrono::seconds kTimeToSettle{2};

DraNode dra_node_of(const AgentView& view) {
  const NodeScan& scan = *view.scan;
  DraNode node{.driver_version = scan.driver_version,
               .cuda_version = scan.cuda_version,
               .gpus = scan.gpus,
               .can_inject = uses_cdi(scan.injection.strategies),
               .spec_path = scan.gpu_spec_path,
               .session = scan.session,
               .held_back = view.held_back};
  for (const auto& [address, withdrawal] : view.health->withdrawn)
    node.withdrawn[address] = {.id = withdrawal.cause.id, .text = withdrawal.cause.text};
  return node;
}

// What the device plugin must leave alone.
Strings uuids_of_claims(const DraState& state) {
  Strings uuids;
  if (state.takes_claims || !state.are_claims_known) {
    for (const ScannedGpu& gpu : state.node->gpus) uuids.push_back(gpu.whole.uuid);
    return uuids;
  }
  const DraDevices devices = existing_devices(state.node->gpus);
  for (const PreparedClaim& claim : state.claims) {
    for (const ClaimedDevice& claimed : claim.devices) {
      if (claimed.has_admin_access) continue;
      add_once(uuids, claimed.is_made_on_demand ? claimed.gpu_uuid : claimed.uuid);
      // After a reboot, the record may not have caught up with the name yet.
      if (const DraDevice* device = find_device(devices, claimed.name)) add_once(uuids, device->uuid());
    }
  }
  return uuids;
}

class DraDriver final : public AgentPart {
 public:
  explicit DraDriver(const PartContext& context)
      : shared_(context),
        has_unfinished_work_(context.host->exists(kPreparedClaimsPath) ||
                             context.host->exists(kPublishedDevicesPath)) {
    load_claims(shared_);
  }

  PartStatus follow(const AgentView& view) override {
    const bool offers = view.mode == AgentMode::dra;
    const bool is_first = !std::exchange(has_followed_, true);
    if (threads_.empty() && !offers && !has_unfinished_work_) return {};
    DraNode node = dra_node_of(view);
    std::string text = to_json(encode(node), JsonStyle::one_line);
    const bool has_changed = text != node_text_;
    node_text_ = std::move(text);
    PartStatus status;
    shared_.state.edit([&](DraState& state) {
      if (has_changed) state.node = std::make_shared<const DraNode>(std::move(node));
      if (std::exchange(state.is_offering, offers) != offers) {
        state.settled = is_first ? Clock::now() : Clock::now() + kTimeToSettle;
        state.takes_claims = true;
        if (offers) state.plugin_uuids.reset();
      }
      if (!offers) status.held_back = uuids_of_claims(state);
      for (const auto& [id, notice] : state.notices) status.notices.push_back(notice);
    });
    if (threads_.empty()) {
      for (const auto work : {keep_serving_kubelet, keep_answering_claims, keep_publishing_slices})
        threads_.emplace_back([this, work] { work(shared_); });
    }
    shared_.wake_server();
    return status;
  }

 private:
  DraShared shared_;
  std::string node_text_;  // to tell whether the node has changed
  bool has_unfinished_work_, has_followed_ = false;
  std::vector<std::jthread> threads_;  // last, so that they end first
};

}  // namespace

std::unique_ptr<AgentPart> make_dra_driver(const PartContext& context) {
  return std::make_unique<DraDriver>(context);
}

}  // namespace gpunode
