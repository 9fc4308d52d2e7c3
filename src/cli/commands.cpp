#include "cli/commands.h"

namespace gpunode {

void declare_commands(Arguments program) {
  declare_agent(program);
  declare_cdi(program);
  declare_check(program);
  declare_doctor(program);
  declare_drop_in(program);
  declare_explain(program);
  declare_fleet(program);
  declare_gpus(program);
  declare_manual(program);
  declare_metrics(program);
  declare_prepare(program);
  declare_ps(program);
  declare_runtime(program);
  declare_slurm(program);
  declare_snapshot(program);
  declare_validate(program);
}

}  // namespace gpunode
