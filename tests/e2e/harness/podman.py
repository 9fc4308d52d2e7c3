"""Podman, which injects the driver through CDI."""

import json

from . import image, needs
from .container import CUDA_ENVIRONMENT, TOOL_MOUNTS, Container, Gets
from .gpu import DEVICES

# Nothing here needs systemd, a network, a registry or the right to raise a limit.
CONFIGURATION = """
[containers]
netns = "none"
default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]
default_sysctls = []
pids_limit = 0
log_driver = "k8s-file"

[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
pull_policy = "never"
runtime = "runc"
"""


def cdi_spec(driver_files):
    gpu, *control = ({"path": path} for path in DEVICES)
    mounts = [{"hostPath": path, "containerPath": path, "options": ["ro", "bind"]} for path in driver_files]
    return {
        "cdiVersion": "0.5.0",
        "kind": "nvidia.com/gpu",
        "devices": [{"name": name, "containerEdits": {"deviceNodes": [gpu]}} for name in ("0", "all")],
        "containerEdits": {"deviceNodes": control, "mounts": mounts},
    }


class Podman:
    def __init__(self, node, driver_files, archive):
        needs.program("podman")
        needs.program("runc")
        self.node, self.driver_files = node, driver_files
        node.write("/etc/containers/containers.conf", CONFIGURATION)
        node.write("/etc/cdi/nvidia.json", json.dumps(cdi_spec(driver_files)))
        node.run("podman", "load", "--input", archive)

    def start(self, command, gets=Gets.DRIVER_AND_DEVICES, env=None, name=None):
        options = [f"--env={key}={value}" for key, value in (CUDA_ENVIRONMENT | (env or {})).items()]
        options += [f"--volume={source}:{target}:ro" for source, target in TOOL_MOUNTS.items()]
        if gets is Gets.DRIVER_AND_DEVICES:
            options.append("--device=nvidia.com/gpu=0")
        elif gets is Gets.DENIED_DEVICES:
            options += [f"--volume={path}:{path}:dev" for path in self.driver_files + DEVICES]
        if name:
            options.append(f"--name={name}")
        container_id = self.node.run("podman", "run", "--detach", *options, image.NAME, *command)
        pid = self.node.run("podman", "inspect", "--format={{.State.Pid}}", container_id)
        return Container(self.node, container_id, pid, lambda: ["podman", "exec", container_id])

    def remove_containers(self):
        self.node.run("podman", "rm", "--all", "--force", "--time=0")
