#pragma once

#include "configure/document.h"
#include "configure/plan.h"

// What each engine needs. A planner adds its edits and notes to a plan that has its engine and binary.
namespace gpunode {

[[nodiscard]] Result<void> plan_containerd(const Host& host, const ConfigureRequest& request, Plan& plan);
// k3s and RKE2.
[[nodiscard]] Result<void> plan_rancher(const Host& host, const ConfigureRequest& request, Plan& plan);
[[nodiscard]] Result<void> plan_crio(const Host& host, const ConfigureRequest& request, Plan& plan);
[[nodiscard]] Result<void> plan_docker(const Host& host, const ConfigureRequest& request, Plan& plan);

// Adds the edits that take back those in the plan's backup directory.
[[nodiscard]] Result<void> plan_undo(const Host& host, Plan& plan);

// Adds the edit of each document that has changes.
[[nodiscard]] Result<void> add_edits(const std::vector<Document>& documents, Plan& plan);

}  // namespace gpunode
