#pragma once

#include <string>
#include <string_view>

#include "base/tree.h"
#include "snapshot/snapshot.h"

namespace gpunode {

constexpr std::string_view kSnapshotSchema = "gpunode.snapshot/1";
constexpr size_t kMaxSnapshotSize = 64 * kMebibyte;

Tree snapshot_to_tree(const Snapshot& snapshot);
[[nodiscard]] Result<Snapshot> parse_snapshot(std::string_view text);
// Replaces the sections that `sections` has, and leaves the others alone.
[[nodiscard]] Result<void> merge_sections(const Tree& sections, Snapshot& snapshot);

}  // namespace gpunode
