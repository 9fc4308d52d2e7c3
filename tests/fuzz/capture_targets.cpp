#include <algorithm>

#include "base/documents.h"
#include "diagnose/explanation.h"
#include "snapshot/import/capture.h"
#include "snapshot/snapshot_file.h"
#include "support/scratch_root.h"
#include "targets.h"

namespace gpunode {
namespace {

Host host_with_file(const char* path, std::string_view input) {
  static const ScratchRoot root;
  root.write(path, input);
  return Host::open(root.real()).value();
}

// A capture that is accepted gives a snapshot that can be stored, read again and diagnosed.
Outcome capture(std::string_view input) {
  Result<TextStream> stream =
      TextStream::open(host_with_file("/capture", input).open_regular("/capture").value());
  if (!stream || capture_kind(stream->start()) == CaptureKind::none) return Outcome::refused;
  const Result<Snapshot> read = read_capture(*stream);
  if (!read) return read.error().message.empty() ? Outcome::broke_its_promise : Outcome::refused;
  const Report report = diagnose(*read);
  const bool kept = parse_snapshot(to_json(snapshot_to_tree(*read))) && !report.unchecked.empty() &&
                    explain_report(*read, report).causes.size() <= report.findings.size();
  return kept ? Outcome::accepted : Outcome::broke_its_promise;
}

// Any user can have a line written to syslog, so every event from it must be marked as unverified.
Outcome syslog_file(std::string_view input) {
  const System system{.hostname = "node1", .boot_time = 1'772'600'000, .now = 1'772'620'000};
  const SavedLog log = read_saved_log(host_with_file("/var/log/kern.log", input), "/", system);
  if (log.this_boot && !std::ranges::all_of(*log.this_boot, &KernelEvent::unverified))
    return Outcome::broke_its_promise;
  return log.faults.empty() ? Outcome::refused : Outcome::accepted;
}

constexpr const char* kSyslog =
    R"(Mar  3 09:00:00 node1 kernel: [ 90.1] NVRM: Xid (PCI:0000:3b:00): 79, a#012NVRM: b
2026-03-04T08:00:00.5+01:00 node1 kernel: [ 0.0] Linux version 6.8
2026-03-04T08:00:09Z node1.example kernel: NVRM: loading NVIDIA UNIX
    NVRM: GPU 0000:3b:00.0: GPU has fallen off the bus.)";

}  // namespace

std::vector<FuzzTarget> capture_fuzz_targets() {
  const auto row = [](const char* name, const char* seed) {
    return FuzzTarget{.name = name,
                      .run = capture,
                      .seeds = {Host::open(GPUNODE_SNAPSHOTS)->read(seed).value()},
                      .runs = 100};
  };
  return {row("bug_report", "/nvidia-bug-report.log"),
          row("smi_text", "/nvidia-smi.txt"),
          row("smi_xml", "/nvidia-smi.xml"),
          {"syslog", syslog_file, {kSyslog}}};
}

}  // namespace gpunode
