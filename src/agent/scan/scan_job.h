#pragma once

#include "agent/scan/node_scan.h"

// The workers' side of a scan.
namespace gpunode {

constexpr std::string_view kScanJob = "agent-scan";
constexpr std::string_view kLogVerdictJob = "agent-log";

// Replies with a NodeScan.
void serve_scan_job(const Host& host, const ScanRequest& request);
// Replies with the Notices for the `unsaved_faults` alone. It asks no driver, so a hung GPU cannot delay it.
void serve_log_verdict_job(const Host& host, const ScanRequest& request);

}  // namespace gpunode
