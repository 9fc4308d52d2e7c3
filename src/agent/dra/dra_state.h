#pragma once

#include <memory>

#include "agent/dra/devices.h"
#include "agent/part.h"
#include "daemon/shared_state.h"
#include "runtimes/prepared_claims.h"

// What the threads of the DRA driver share.
namespace gpunode {

struct KubeletCall {
  uint64_t ticket = 0;
  bool prepares = false;  // else it unprepares
  PreparedClaims claims;  // with only their names and UIDs
};

struct DraState {
  std::shared_ptr<const DraNode> node;
  bool is_offering = false;   // the node is in the mode dra
  bool takes_claims = false;  // that, or it has only just left the mode
  // When the kubelet has finished what it had begun before the mode last changed.
  Clock::time_point settled;
  // The UUIDs that pods have from a device plugin. Not known until the kubelet has been asked in this mode.
  std::optional<Strings> plugin_uuids;

  PreparedClaims claims;
  bool are_claims_known = true;

  uint64_t registrations = 0;
  bool is_registered = false;
  std::optional<bool> has_rival;  // then the slices are another driver's
  std::vector<KubeletCall> calls;
  std::map<uint64_t, std::string> replies;  // by ticket

  std::map<std::string, Notice> notices;  // by id
};

class DraShared {
 public:
  explicit DraShared(PartContext part);

  // Raises a notice, or takes it back if `text` is "".
  void tell(const std::string& id, const std::string& text, bool is_error);
  // The kubelet's --root-dir.
  [[nodiscard]] std::string kubelet_root() const;
  void wake_server() const;
  [[nodiscard]] int server_wakeup_fd() const { return wakeup_fd_.get(); }

  PartContext context;
  SharedState<DraState> state;

 private:
  UniqueFd wakeup_fd_;
};

}  // namespace gpunode
