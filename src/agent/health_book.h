#pragma once

#include <map>
#include <string>

#include "agent/survey.h"

namespace gpunode {

constexpr std::string_view kHealthBookPath = "/run/gpunode/agent.json";

struct Withdrawal {
  Notice cause;
  int64_t clean_surveys = 0;  // in a row, since
  GPUNODE_FIELDS(cause, clean_surveys)
};

// Which GPUs are withdrawn, and what the agent must still know after a restart. It holds for one boot.
struct HealthBook {
  std::string boot;
  std::map<std::string, Withdrawal> withdrawn;  // by address
  KernelLog faults;
  InjectionMethod delivery;
  GPUNODE_FIELDS(boot, withdrawn, faults, delivery)

  void withdraw(const Notices& notices);
  // A GPU returns once two surveys in a row have heard it answer, and found no fault. Gives those that did.
  Strings take(const Survey& survey);
  [[nodiscard]] bool awaits_confirmation() const;
  // All of them, and with no sign of recovery.
  [[nodiscard]] bool has_withdrawn(const Strings& addresses) const;
};

// That of another boot, or none at all, gives an empty book. A damaged file is an error.
[[nodiscard]] Result<HealthBook> load_health_book(const Host& host);
[[nodiscard]] Result<void> save_health_book(const Host& host, const HealthBook& book);
HealthBook empty_health_book(const Host& host);

}  // namespace gpunode
