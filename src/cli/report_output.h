#pragma once

#include <string>
#include <vector>

#include "base/tree.h"
#include "cli/terminal.h"
#include "diagnose/report_json.h"

namespace gpunode {

Tone tone_of(Severity severity);
// "worker-0 · 4 × Tesla P100 · driver 580.105.08 (CUDA 13.0) · containerd"
std::string render_headline(const Terminal& terminal, const Snapshot& snapshot);
std::string render_finding(const Terminal& terminal, const Finding& finding);
std::string render_gaps(const Terminal& terminal, const Gaps& gaps);
std::string render_report(const Terminal& terminal, const Snapshot& snapshot, const Report& report);

}  // namespace gpunode
