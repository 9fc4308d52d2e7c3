"""A running container, whatever its engine."""

import enum

from . import needs
from .gpu import KERNEL_FILES, SHOW_KERNEL_FILES
from .node import Machine
from .waiting import wait_until

# The node's path: the container's path.
TOOL_MOUNTS = {str(needs.GPUNODE): "/usr/local/bin/gpunode", KERNEL_FILES: KERNEL_FILES}
# What an image built on nvidia/cuda sets, and a request for the first GPU.
CUDA_ENVIRONMENT = {
    "CUDA_VERSION": "12.2.0",
    "NVIDIA_VISIBLE_DEVICES": "0",
    "NVIDIA_DRIVER_CAPABILITIES": "compute,utility",
}


class Gets(enum.Enum):
    """What the engine gives a container."""

    DRIVER_AND_DEVICES = enum.auto()
    NOTHING = enum.auto()
    # The device nodes are only mounted, as by the toolkit's hook, so the cgroup has no rule for them.
    DENIED_DEVICES = enum.auto()


class Container(Machine):
    def __init__(self, node, container_id, pid, exec_command):
        """`exec_command` gives the start of the engine's command line for running a program inside."""
        self.node, self.id, self.pid, self._exec_command = node, container_id, int(pid), exec_command
        # The file that the real loader gave the workload, or "none".
        self.libcuda = wait_until(self._reported_libcuda, "the workload has started")
        # Engines mount a fresh /proc and /sys, which hold nothing of the simulated kernel module.
        node.run("nsenter", "--target", self.pid, "--mount", "sh", "-ec", SHOW_KERNEL_FILES)
        node.hide_unmounted_cgroups(self.pid)

    def attempt(self, *command, stdin=""):
        return self.node.attempt(*self._exec_command(), *command, stdin=stdin)

    def may_open(self, device):
        """No module is behind the device, so opening always fails, but only the cgroup answers EPERM."""
        error = self.attempt("cat", device).stderr
        assert "Operation not permitted" in error or "No such device" in error, error
        return "No such device" in error

    def _reported_libcuda(self):
        assert self.node.succeeds("test", "-e", f"/proc/{self.pid}"), "the workload has exited"
        return self.node.attempt("cat", f"/proc/{self.pid}/root/tmp/libcuda").stdout.strip()
