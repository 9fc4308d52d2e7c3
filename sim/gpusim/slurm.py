"""slurmd, its configuration, and jobs with or without an Enroot container."""

from dataclasses import replace

from .containers import private_namespaces
from .description import Environment, Job, Process, Slurm
from .node import SECRET, Node
from .processes import Place, start, start_daemon
from .rootfs import mount_table
from .workload import Workload, plan


def start_slurm(node: Node, slurm: Slurm) -> list[Workload]:
    """Returns the jobs' Enroot containers."""
    count = len(node.gpus) if slurm.configured_gpus is None else slurm.configured_gpus
    line = f"NodeName={node.described.name} CPUs=64 Gres=gpu:{count} State=UNKNOWN"
    node.tree.write("/etc/slurm/slurm.conf", f"ClusterName=ml\nGresTypes=gpu\n{line}\n")
    node.tree.write("/etc/slurm/gres.conf", slurm.gres_conf or "AutoDetect=nvml\n")
    node.tree.write("/usr/lib/x86_64-linux-gnu/slurm-wlm/gpu_nvml.so", "plugin")
    start_daemon(node, "/usr/sbin/slurmd --systemd", "slurmd")
    return [workload for job in slurm.jobs if (workload := _start_job(node, job))]


def _start_job(node: Node, job: Job) -> Workload | None:
    if node.described.cgroup_version == 1:
        step = f"/slurm/uid_{job.uid}/job_{job.id}/step_{job.step}"
        task, supervisor = f"{step}/task_0", step
    else:
        step = f"/system.slice/slurmstepd.scope/{job.sluid or f'job_{job.id}'}/step_{job.step}"
        task, supervisor = f"{step}/user/task_0", f"{step}/slurm"
    stepd = start(node, Process("slurmstepd", started=job.started), Place(supervisor))
    node.tree.write(f"/proc/{stepd}/cmdline", f"slurmstepd: [{job.id}.{job.step}]\0")
    if node.described.cgroup_version == 2:
        node.tree.write(f"/sys/fs/cgroup{supervisor}/cgroup.procs", f"{stepd}\n")
    env: Environment = {"SLURM_JOB_ID": str(job.id), "SLURM_STEP_ID": job.step, "WANDB_API_KEY": SECRET}
    if job.gpus:
        env["SLURM_JOB_GPUS"] = ",".join(map(str, job.gpus))
        env["CUDA_VISIBLE_DEVICES"] = ",".join(map(str, range(len(job.gpus))))
    if job.enroot is None:
        node.names[f"job{job.id}.pid"] = str(start(node, job, Place(task, env=env)))
        return None
    workload = plan(node, replace(job.enroot, gpus=job.gpus, device_ids=[]), "hook")
    workload.root = f"/run/enroot/user-{job.uid}/pyxis_{job.id}.{job.step}"
    # Enroot gives a job its own mounts but leaves it in the host's PID namespace.
    namespaces = {"mnt": private_namespaces(workload.id)["mnt"]}
    env = workload.env | job.enroot.env | env
    workload.pid = start(node, job, Place(task, workload.root, namespaces, mount_table(node, workload), env))
    node.names[f"job{job.id}.pid"] = str(workload.pid)
    return workload
