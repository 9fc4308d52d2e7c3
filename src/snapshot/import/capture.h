#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/text_stream.h"
#include "snapshot/snapshot.h"

// What NVIDIA's own tools wrote about a node, as a Snapshot. Whatever they left out is unreadable.
namespace gpunode {

enum class CaptureKind : uint8_t { none, bug_report, smi_text, smi_xml, smi_failure };

// By the first lines of a file.
CaptureKind capture_kind(std::string_view start);
[[nodiscard]] Result<Snapshot> read_capture(TextStream& stream);
// A capture or a snapshot. "-" is standard input, and errors name the file.
[[nodiscard]] Result<Snapshot> load_snapshot(const std::string& path);

}  // namespace gpunode
