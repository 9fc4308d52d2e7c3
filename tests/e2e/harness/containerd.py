"""containerd, driven by ctr as nerdctl would drive it, and configured for a kubelet."""

import secrets
from pathlib import Path

from . import image, needs
from .container import CUDA_ENVIRONMENT, TOOL_MOUNTS, Container, Gets
from .gpu import DEVICES
from .waiting import wait_until

CONFIGURATION_FILE = "/etc/containerd/config.toml"
CRI = 'plugins."io.containerd.grpc.v1.cri"'
CONFIGURATION = f"""version = 2

[{CRI}]
sandbox_image = "{image.NAME}"
restrict_oom_score_adj = true

[{CRI}.containerd]
default_runtime_name = "{{default}}"

[{CRI}.containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
"""
NVIDIA_HANDLER = f"""
[{CRI}.containerd.runtimes.nvidia]
runtime_type = "io.containerd.runc.v2"
options.BinaryName = "{{binary}}"
"""


def answers(node):
    # ctr waits long for a socket that is not there yet.
    return node.succeeds("sh", "-c", "test -S /run/containerd/containerd.sock && ctr version")


def install_package(node, release="containerd-1.7"):
    """Its programs, its unit and its record, with CDI off and no handler."""
    needs.program("runc")
    files = needs.cached(release, "kubernetes")
    for program in (files / "usr/bin").iterdir():
        node.shell('touch "$2"; mount --bind -o ro "$1" "$2"', program, f"/usr/bin/{program.name}")
    # Debian's build says its version only when it is run, so gpunode takes the package's.
    version = node.run("containerd", "--version").split()[2]
    package = f"Package: containerd\nStatus: install ok installed\nVersion: {version}\n\n"
    node.write("/var/lib/dpkg/status", package)
    node.run("cp", next(files.glob("**/containerd.service")), "/usr/lib/systemd/system/")
    node.write(CONFIGURATION_FILE, CONFIGURATION.format(default="runc"))


class SupervisedContainerd:
    """containerd under a stand-in for systemd, which brings it back."""

    def __init__(self, node, release="containerd-1.7"):
        self.node = node
        install_package(node, release)
        node.install(Path(__file__).with_name("supervise.sh"))
        node.start("supervise.sh", "containerd", ready=self.answers)

    @property
    def pid(self):
        return self.node.run("cat", "/run/containerd.pid")

    def answers(self):
        return answers(self.node)

    def restart(self):
        self.node.stop(self.pid)
        wait_until(self.answers, "containerd is back")


class Containerd:
    def __init__(self, node, driver_files, archive, namespace="default"):
        needs.program("runc")
        self.node, self.driver_files = node, driver_files
        self._ctr = ["ctr", "--namespace", namespace]
        node.install(*needs.cached("containerd/usr/bin").iterdir())
        node.write(CONFIGURATION_FILE, CONFIGURATION.format(default="runc"))
        self._start_daemon()
        self.ctr("images", "import", archive)

    def ctr(self, *arguments):
        return self.node.run(*self._ctr, *arguments)

    def set_default_handler(self, binary):
        """Takes effect at the next restart."""
        text = (CONFIGURATION + NVIDIA_HANDLER).format(default="nvidia", binary=binary)
        self.node.write(CONFIGURATION_FILE, text)

    def restart(self):
        self.node.stop(self._pid)
        self._start_daemon()

    def start(self, command, gets=Gets.DRIVER_AND_DEVICES, env=None):
        mounts = dict(TOOL_MOUNTS)
        options = [f"--env={key}={value}" for key, value in (CUDA_ENVIRONMENT | (env or {})).items()]
        if gets is Gets.DRIVER_AND_DEVICES:
            mounts |= {path: path for path in self.driver_files}
            options += [f"--device={path}" for path in DEVICES]
        elif gets is Gets.DENIED_DEVICES:
            mounts |= {path: path for path in self.driver_files + DEVICES}
        options += [f"--mount=type=bind,src={src},dst={dst},options=rbind:ro" for src, dst in mounts.items()]
        container_id = secrets.token_hex(32)
        self.ctr("run", "--detach", "--null-io", *options, image.NAME, container_id, *command)
        return self.container(container_id)

    def running(self):
        """The PID of each running container, by its id."""
        rows = (line.split() for line in self.ctr("tasks", "list").splitlines()[1:])
        return {container_id: pid for container_id, pid, status in rows if status == "RUNNING"}

    def container(self, container_id):
        def exec_command():
            return [*self._ctr, "tasks", "exec", "--exec-id", secrets.token_hex(4), container_id]

        return Container(self.node, container_id, self.running()[container_id], exec_command)

    def kill(self, container_id):
        self.ctr("tasks", "kill", "--signal=KILL", container_id)
        wait_until(lambda: container_id not in self.running(), "the container has ended")

    def remove_containers(self):
        for container_id in self.ctr("containers", "list", "--quiet").split():
            self.node.attempt(*self._ctr, "tasks", "delete", "--force", container_id)
            self.ctr("containers", "delete", container_id)

    def _start_daemon(self):
        self._pid = self.node.start("containerd", ready=lambda: answers(self.node))
