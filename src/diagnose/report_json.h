#pragma once

#include "base/tree.h"
#include "diagnose/report.h"

namespace gpunode {

constexpr std::string_view kReportSchema = "gpunode.report/1";

Tree steps_to_json(const std::vector<FixStep>& steps);
Tree findings_to_json(const std::vector<Finding>& findings);
Tree gaps_to_json(const Gaps& gaps);
Tree ports_to_json(const PlacedPorts& ports);
Tree report_to_json(const Report& report);

}  // namespace gpunode
