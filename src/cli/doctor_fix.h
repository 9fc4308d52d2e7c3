#pragma once

#include "base/tree.h"
#include "cli/options.h"
#include "snapshot/snapshot.h"

// The dialogue of `doctor --fix`, on standard error, and its part of the JSON report.
namespace gpunode {

struct FixFlags {
  bool fix = false, yes = false, dry_run = false;
};

struct FixSummary {
  Tree repairs = Tree::List(), left_steps = Tree::List();
  bool attempted = false, failed = false;
};

[[nodiscard]] Result<FixSummary> run_fix(const NodeOptions& options, const FixFlags& flags,
                                         const Snapshot& snapshot);

}  // namespace gpunode
