#pragma once

#include <optional>
#include <string>

#include "controller/api_jobs.h"

namespace gpunode {

// While the breaker is open, this annotation of the Lease says why. A person removes it.
constexpr const char* kBreakerAnnotation = "gpunode/breaker";
constexpr const char* kLeaseLabel = "app.kubernetes.io/name";
constexpr const char* kLeaseLabelValue = "gpunode-controller";

struct LeaseSettings {
  std::string lease_namespace = "default", name = "gpunode";
  std::string identity;
  int64_t duration = 15;  // seconds
};

struct Breaker {
  std::string reason;                // "" while it is closed
  std::optional<int64_t> closed_at;  // empty until a controller has noted that a person closed it
};

// Only its holder writes. It is held only while there is work, so a quiet cluster sees no write at all. It
// also stores the breaker, where no agent can reach it.
class Lease {
 public:
  Lease(LeaseSettings settings, const BoundedApi& api) : settings_(std::move(settings)), api_(&api) {}

  [[nodiscard]] Result<void> read();
  // Takes or renews it. False while another holds it.
  [[nodiscard]] Result<bool> hold();
  [[nodiscard]] Result<void> release();

  // No call may last beyond this, since another may then take over.
  [[nodiscard]] Clock::time_point held_until() const;
  [[nodiscard]] bool is_held() const { return Clock::now() < held_until(); }
  // Changes whenever another may have written since this controller last did.
  [[nodiscard]] int64_t term() const { return term_; }

  [[nodiscard]] Breaker breaker() const;
  // "" notes that it was closed just now.
  [[nodiscard]] Result<void> set_breaker(const std::string& reason);

 private:
  [[nodiscard]] std::string collection() const;
  [[nodiscard]] const std::string& holder() const { return object_["spec"]["holderIdentity"].text(); }
  void adopt(Tree object);
  // Fails with EEXIST if it has changed since it was read.
  Result<void> write(const Tree& spec, const Tree& annotations = Tree::object());

  LeaseSettings settings_;
  const BoundedApi* api_;
  Tree object_;  // null if there is none
  // On this process's clock, so that no other machine's matters.
  Clock::time_point changed_;
  std::optional<Clock::time_point> renewed_;
  int64_t term_ = 0;
};

std::string command_to_close_breaker(std::string_view lease_namespace, std::string_view name);

}  // namespace gpunode
