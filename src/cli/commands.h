#pragma once

#include "cli/arguments.h"

// Each adds one command, with its flags and what it does.
namespace gpunode {

void declare_agent(Arguments program);
void declare_cdi(Arguments program);
void declare_check(Arguments program);
void declare_cleanup(Arguments program);
void declare_controller(Arguments program);
void declare_doctor(Arguments program);
void declare_drop_in(Arguments program);
void declare_explain(Arguments program);
void declare_fleet(Arguments program);
void declare_gpus(Arguments program);
void declare_history(Arguments program);
void declare_manual(Arguments program);
void declare_metrics(Arguments program);
void declare_mps(Arguments program);
void declare_mig(Arguments program);
void declare_nics(Arguments program);
void declare_prepare(Arguments program);
void declare_probe(Arguments program);
void declare_ps(Arguments program);
void declare_release(Arguments program);
void declare_repair(Arguments program);
void declare_runtime(Arguments program);
void declare_slurm(Arguments program);
void declare_snapshot(Arguments program);
void declare_validate(Arguments program);

// All of the above.
void declare_commands(Arguments program);
// Only the command of that name, if there is one: all their flags together cost each start 2 ms and 400 KB.
std::function<void(Arguments)> declaration_for(std::string_view first_word);

struct RepairRules;
// --allow.
Flag declare_allowed_steps(Arguments command, RepairRules& rules, const std::string& help);

// `slurm gres`.
void declare_gres(Arguments slurm);
// `runtime configure` as nvidia-ctk spells it.
void declare_ctk_runtime(Arguments program);
// The whole command line under the name dcgm-exporter.
void declare_dcgm_exporter(Arguments program);
// The whole command line under the name nvidia-mig-parted.
void declare_mig_parted(Arguments program);
// The whole command line under the name kubectl-gpunode.
void declare_kubectl_plugin(Arguments program);

}  // namespace gpunode
