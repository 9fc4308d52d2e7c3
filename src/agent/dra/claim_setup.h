#pragma once

#include "agent/dra/dra_state.h"

namespace gpunode {

// Makes and removes what a claim needs on the node: MIG instances, MPS daemons and CDI specs. Each call may
// be repeated, and fails with EAGAIN while it is under way.
class ClaimSetup {
 public:
  explicit ClaimSetup(const PartContext& context) : context_(&context) {}

  [[nodiscard]] Result<void> make(const PreparedClaim& claim, const DraNode& node, const DraDevices& devices);
  [[nodiscard]] Result<void> remove(const PreparedClaim& claim, const DraNode& node,
                                    const DraDevices& devices);

 private:
  Result<void> change_instance(const DraDevice& device, const DraNode& node, bool is_wanted);
  [[nodiscard]] Result<void> check_gpu_spec(const PreparedClaim& claim, const DraNode& node) const;
  [[nodiscard]] Result<void> start_mps(const PreparedClaim& claim, const DraNode& node) const;

  struct Change {
    bool is_wanted = false;
    Clock::time_point overdue;
  };

  const PartContext* context_;
  std::map<std::string, Change> unscanned_;  // by the device's name: those that no scan has shown yet
};

}  // namespace gpunode
