#pragma once

#include <set>

#include "agent/dra/claim_setup.h"
#include "base/tree.h"
#include "daemon/status_line.h"

namespace gpunode {

// Reads the record of the prepared claims. While it is unreadable, no GPU is given out.
void load_claims(DraShared& shared);

// Decides which claim has which device, and keeps the record of that. Only one thread may use it.
// An error's code is EAGAIN if waiting may help.
class ClaimBook {
 public:
  explicit ClaimBook(DraShared& shared)
      : shared_(&shared), context_(&shared.context), setup_(shared.context) {}

  // `claim` has its names and UID. `status` is the one from the API server.
  [[nodiscard]] Result<PreparedClaim> prepare(const PreparedClaim& claim, const Tree& status);
  [[nodiscard]] Result<void> unprepare(const std::string& uid);

  // Asks the kubelet which GPUs pods have from a device plugin. Call it before prepare(). Any thread may.
  void look_for_plugin_pods();
  // Makes again what a reboot or a reset took from the claims, other than those that the kubelet is asking
  // about.
  void restore(const Strings& busy_uids);
  // Unprepares the claims that neither the kubelet nor the API server has on this node.
  void drop_forgotten();

 private:
  struct Inventory {
    std::shared_ptr<const DraNode> node;
    PreparedClaims claims;
    DraDevices devices;
  };

  [[nodiscard]] Inventory look() const;
  [[nodiscard]] bool is_given_up(const PreparedClaim& claim) const;
  [[nodiscard]] bool is_known_to_kubelet(const PreparedClaim& claim) const;
  Result<void> check_no_holder(const DraDevice& device, const PreparedClaim& claim, const Inventory& now);
  Result<void> check_free(const PreparedClaim& claim, const Inventory& now);
  Result<void> record(const PreparedClaims& claims, bool has_new_devices);

  DraShared* shared_;
  const PartContext* context_;
  ClaimSetup setup_;
  std::set<std::string> ending_;  // the UIDs of claims that are partly unprepared
  StatusLine restore_line_;
};

}  // namespace gpunode
