#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/tree.h"
#include "host/host.h"
#include "mig/layout.h"

// Gives a node's GPUs a layout, with the smallest change. See docs/mig.md.
namespace gpunode {

// Of several, the later one is the node's.
enum class MigStatus : uint8_t { left_out, in_place, changed, planned, pending, unknown, failed, impossible };
constexpr auto names_of(MigStatus /*tag*/) {
  return std::to_array<std::string_view>(
      {"left-out", "in-place", "changed", "planned", "pending", "unknown", "failed", "impossible"});
}

// A unit is what a container can be given: a whole GPU or a MIG device. Units are named by UUID.
struct MigRequest {
  std::string root = "/", driver_root;
  MigLayout layout;
  bool dry_run = false;
  bool is_restoring = false;  // the layout comes from the record, and may be only a part of it
  bool has_lock = false;      // the caller holds the node's lock
  std::function<void(const std::string&)> warn = [](const std::string& /*text*/) {};

  // For the agent.
  Strings offered;              // units that pods may yet be given, and that therefore cannot end
  bool may_change_mode = true;  // that has all daemons close the devices
  std::optional<std::string> pod_resources_socket;
};

struct GpuChange {
  size_t index = 0;
  std::string address, uuid;
  MigStatus status = MigStatus::left_out;
  Strings steps;       // that were made, or are to be
  std::string reason;  // for pending, and the statuses after it
  // Its units that belong to the layout. None if the layout does not apply, or cannot be applied.
  std::optional<Strings> wanted_units;
  bool awaits_mode_change = false;  // only `may_change_mode` is missing
  bool was_touched = false;
  GPUNODE_FIELDS(index, address, uuid, status, steps, reason, wanted_units, awaits_mode_change, was_touched)
};

struct MigOutcome {
  std::vector<GpuChange> gpus;
  GPUNODE_FIELDS(gpus)

  [[nodiscard]] MigStatus status() const;
  // Of each GPU that has the node's status.
  [[nodiscard]] std::string reason() const;
};

// Each run starts from the GPUs as they are, so it completes one that was killed. An error means that the
// node could not be read or locked.
[[nodiscard]] Result<MigOutcome> apply_layout(const Host& host, const MigRequest& request);

// The document gpunode.mig/1.
Tree mig_outcome_to_json(const MigOutcome& outcome, const std::string& layout);

}  // namespace gpunode
