#include "snapshot/import/capture.h"

#include <algorithm>

#include "base/format.h"
#include "snapshot/import/bug_report.h"
#include "snapshot/import/nvidia_smi.h"
#include "snapshot/snapshot_file.h"

namespace gpunode {
namespace {

// These bound the time that any input takes. nvidia-smi writes some 60 kB for a GPU.
constexpr size_t kMostReportLines = 16'000'000;
constexpr size_t kMaxSmiSize = 8 * kMebibyte;

Snapshot unreadable_snapshot(const std::string& reason) {
  Snapshot s{.driver = {.not_asked = reason}};
  const auto mark_unreadable = [&]<class... T>(Fact<T>&... facts) {
    ((facts = Fact<T>::unreadable(reason)), ...);
  };
  mark_unreadable(s.system, s.pci, s.kernel_log, s.module, s.driver_proc, s.driver_files, s.driver_roots,
                  s.driver.cuda_status, s.fabric, s.services, s.engines, s.toolkit, s.cdi_specs, s.checkpoint,
                  s.device_plugin, s.inotify, s.slurm, s.containers, s.users, s.holders);
  return s;
}

// Drops a last line that has no newline, since it may be cut in the middle of a number.
template <class Reader>
Result<void> read_whole_lines(TextStream& stream, Reader& reader, size_t most_bytes) {
  size_t count = 0;
  size_t bytes = 0;
  return stream.for_each_line([&](std::string_view line) -> Result<void> {
    bytes += line.size();
    if (bytes > most_bytes)
      return fail(fmt::format("line {}: larger than the limit of {}", count + 1, format_bytes(most_bytes)),
                  EFBIG);
    if (++count > kMostReportLines)
      return fail(fmt::format("longer than the limit of {} lines", kMostReportLines), EFBIG);
    const bool is_whole =
        line.ends_with('\n') || line.ends_with('.') || line.ends_with("None") || is_smi_failure(line);
    if (is_whole) reader.add_line(line.substr(0, line.find_last_not_of(" \t\r\n") + 1));
    return {};
  });
}

Result<Snapshot> read_bug_report(TextStream& stream) {
  Snapshot snapshot = unreadable_snapshot("not in this bug report");
  BugReportReader reader;
  const Result<void> read = read_whole_lines(stream, reader, kMaxExpandedSize);
  // An interrupted script leaves a truncated file (ENODATA), whose contents are still valid.
  if (!read && read.error().code != ENODATA) return fail(read.error());
  reader.finish(snapshot);
  return snapshot;
}

Result<Snapshot> read_smi(TextStream& stream, bool is_xml) {
  Snapshot snapshot = unreadable_snapshot("not in nvidia-smi's output");
  SmiReader reader;
  const auto add_xml = [&](std::string_view text) {
    // Drop a shell prompt before or after the XML. Blank lines in its place keep the line numbers right.
    constexpr std::string_view kEnd = "</nvidia_smi_log>";
    const size_t first = text.find("<nvidia_smi_log");
    const auto [body, rest] = cut(text.substr(first), kEnd);
    std::string xml(static_cast<size_t>(std::ranges::count(text.substr(0, first), '\n')), '\n');
    if (contains(rest, kEnd))
      snapshot.gaps.push_back({"gpu", "the file holds more than one capture, and only the first was read"});
    return reader.add_xml(xml.append(text.substr(first, body.size() + kEnd.size())));
  };
  const Result<void> read = is_xml ? stream.read_rest(kMaxSmiSize).and_then(add_xml)
                                   : read_whole_lines(stream, reader, kMaxSmiSize);
  if (!read) return fail(read.error());
  reader.finish(snapshot);
  return snapshot;
}

}  // namespace

CaptureKind capture_kind(std::string_view start) {
  constexpr int kMostLinesBefore = 40;
  CaptureKind kind = CaptureKind::none;
  for (int count = 0; count < kMostLinesBefore && !start.empty();) {
    const auto [raw, rest] = cut(start, "\n");
    const std::string_view line = trim(raw);
    if (line.starts_with('{')) return CaptureKind::none;
    if (is_bug_report_banner(line)) return CaptureKind::bug_report;
    if (is_smi_banner(line)) return CaptureKind::smi_text;
    if (line.starts_with('<') && contains(line, "<nvidia_smi_log")) return CaptureKind::smi_xml;
    if (is_smi_failure(line)) kind = CaptureKind::smi_failure;
    start = rest;
    if (!line.empty()) ++count;
  }
  return start.empty() ? kind : CaptureKind::none;
}

Result<Snapshot> read_capture(TextStream& stream) {
  const CaptureKind kind = capture_kind(stream.start());
  return kind == CaptureKind::bug_report ? read_bug_report(stream)
                                         : read_smi(stream, kind == CaptureKind::smi_xml);
}

Result<Snapshot> load_snapshot(const std::string& path) {
  const auto read = [](TextStream stream) -> Result<Snapshot> {
    if (capture_kind(stream.start()) != CaptureKind::none) return read_capture(stream);
    const std::string_view start = trim(stream.start());
    if (start.empty() || start.starts_with('{') || start.starts_with('['))
      return stream.read_rest(kMaxSnapshotSize).and_then(parse_snapshot);
    return fail(
        "line 1: this is not a snapshot, an nvidia-bug-report.log, or the output of `nvidia-smi -q` or `-q "
        "-x`; "
        "`gpunode explain -` reads other logs");
  };
  return TextStream::open(path).and_then(read).map_error([&](const Error& error) {
    return Error{error.code, input_name(path) + ": " + error.message};
  });
}

}  // namespace gpunode
