"""Docker Engine, which starts a containerd of its own."""

from . import image, needs
from .container import TOOL_MOUNTS, Container

# Nothing here needs systemd or a network.
NO_NETWORK = ["--bridge=none", "--iptables=false", "--ip-forward=false", "--userland-proxy=false"]
FLAGS = [*NO_NETWORK, "--exec-opt=native.cgroupdriver=cgroupfs"]


class Docker:
    def __init__(self, node, archive, *flags):
        needs.program("runc")
        self.node, self._flags = node, flags
        node.install(*needs.cached("containerd/usr/bin").iterdir())
        node.install(needs.cached("docker/usr/bin/docker"), needs.cached("docker/usr/sbin/dockerd"))
        self._start_daemon()
        node.run("docker", "load", "--input", archive)

    def restart(self):
        self.node.stop(self._pid)
        self._start_daemon()

    def attempt(self, options, *command):
        return self.node.attempt("docker", "run", "--rm", "--network=none", *options, image.NAME, *command)

    def start(self, options, *command):
        mounts = [f"--volume={source}:{target}:ro" for source, target in TOOL_MOUNTS.items()]
        name = self.node.run("docker", "run", "-d", "--network=none", *mounts, *options, image.NAME, *command)
        pid = self.node.run("docker", "inspect", "--format={{.State.Pid}}", name)
        return Container(self.node, name, pid, lambda: ["docker", "exec", name])

    def remove(self, container):
        self.node.run("docker", "rm", "--force", container.id)

    def _start_daemon(self):
        self._pid = self.node.start(
            "dockerd", *FLAGS, *self._flags, ready=lambda: self.node.succeeds("docker", "version")
        )
