#pragma once

#include <string>
#include <vector>

#include "base/tree.h"
#include "cli/ps_idle.h"
#include "cli/terminal.h"
#include "diagnose/usage.h"

namespace gpunode {

struct PsScan {
  Snapshot snapshot;
  IdleView idle;
};

// Everything that `ps` shows. It points into the scan.
struct PsView {
  PsView(const PsScan& scan, bool with_holders);

  // Inside a container, a process's PID on the node cannot be known.
  [[nodiscard]] std::optional<int> host_pid(const GpuUser& user) const;
  [[nodiscard]] std::optional<int> container_pid(const GpuUser& user) const;
  [[nodiscard]] int64_t age_seconds(const GpuUser& user) const;
  [[nodiscard]] int exit_code() const;

  const Snapshot* snapshot;
  const AllottedDevices* idle;
  bool holders;
  std::vector<GpuUse> usage;
  std::vector<Finding> findings;
  Gaps gaps;
};

Tree ps_to_json(const PsView& view);
// With `bars`, load and memory are also drawn as bars.
std::string render_ps(const Terminal& terminal, const PsView& view, bool bars);

}  // namespace gpunode
