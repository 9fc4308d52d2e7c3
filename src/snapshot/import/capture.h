#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/text_stream.h"
#include "snapshot/snapshot.h"

// Imports the output of NVIDIA's own tools as a Snapshot. A fact that the capture lacks is unreadable.
namespace gpunode {

enum class CaptureKind : uint8_t { none, bug_report, smi_text, smi_xml, smi_failure };

// Recognizes a capture by its first lines.
CaptureKind capture_kind(std::string_view start);
[[nodiscard]] Result<Snapshot> read_capture(TextStream& stream);
// A capture or a snapshot. "-" is standard input, and errors name the file.
[[nodiscard]] Result<Snapshot> load_snapshot(const std::string& path);

}  // namespace gpunode
