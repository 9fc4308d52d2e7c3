#pragma once

#include "cli/arguments.h"

// Each adds one command, with its flags and what it does.
namespace gpunode {

void declare_cdi(Arguments program);
void declare_doctor(Arguments program);
void declare_drop_in(Arguments program);
void declare_explain(Arguments program);
void declare_gpus(Arguments program);
void declare_metrics(Arguments program);
void declare_ps(Arguments program);
void declare_runtime(Arguments program);
void declare_snapshot(Arguments program);

// `runtime configure` as nvidia-ctk spells it.
void declare_ctk_runtime(Arguments program);
// The whole command line under the name dcgm-exporter.
void declare_dcgm_exporter(Arguments program);

}  // namespace gpunode
