#pragma once

#include <string>
#include <vector>

#include "base/tree.h"
#include "cli/terminal.h"
#include "diagnose/report.h"

namespace gpunode {

Tree steps_to_json(const std::vector<FixStep>& steps);
Tree findings_to_json(const std::vector<Finding>& findings);
Tree gaps_to_json(const Gaps& gaps);
Tree report_to_json(const Report& report);
// With the inventory by which `fleet` compares nodes.
Tree report_to_json(const Report& report, const Snapshot& snapshot);

Tone tone_of(Severity severity);
// "worker-0 · 4 × Tesla P100 · driver 580.105.08 (CUDA 13.0) · containerd"
std::string render_headline(const Terminal& terminal, const Snapshot& snapshot);
std::string render_gaps(const Terminal& terminal, const Gaps& gaps);
std::string render_report(const Terminal& terminal, const Snapshot& snapshot, const Report& report);

}  // namespace gpunode
