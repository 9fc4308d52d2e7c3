"""A throwaway machine: private namespaces, loopback only, and its own /etc, /usr, /run, /var and /dev."""

import contextlib
import json
import shlex
import subprocess
import uuid
from pathlib import Path

import pytest

from . import cgroups, needs
from .waiting import PATIENCE_SECONDS, wait_until

NAMESPACES = ["--mount", "--net", "--pid", "--uts", "--ipc", "--cgroup"]
ENVIRONMENT = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/run"}


class Machine:
    """Something that runs commands: the node, or a container on it."""

    def attempt(self, *command, stdin=""):
        raise NotImplementedError

    def run(self, *command, stdin=""):
        done = self.attempt(*command, stdin=stdin)
        assert done.returncode == 0, f"{command} exited {done.returncode}:\n{done.stdout}{done.stderr}"
        return done.stdout.strip()

    def succeeds(self, *command):
        return self.attempt(*command).returncode == 0

    def shell(self, script, *arguments):
        return self.run("sh", "-ec", script, "sh", *arguments)

    def write(self, path, text):
        self.run("sh", "-ec", 'mkdir -p "${1%/*}"; cat >"$1"', "sh", path, stdin=text)

    def gpunode(self, *arguments):
        """The JSON that a command prints. The deadline is long, for a busy machine."""
        done = self.attempt("gpunode", *arguments, "--output", "json", "--timeout", "120")
        assert done.returncode in (0, 1, 3), f"gpunode exited {done.returncode}:\n{done.stderr}"
        print("gpunode", *arguments, done.stdout)  # shown if the test fails
        return json.loads(done.stdout)

    def snapshot(self, *target):
        return json.loads(self.run("gpunode", "snapshot", *target, "--timeout", "120"))


class Node(Machine):
    def __init__(self, state, cgroup, first_pid):
        self.state, self.first_pid = state, first_pid
        self._launcher = [*cgroup.launcher(), "nsenter", "--target", first_pid, *NAMESPACES]

    def attempt(self, *command, stdin=""):
        return subprocess.run(
            [str(word) for word in (*self._launcher, *command)],
            input=stdin,
            capture_output=True,
            text=True,
            env=ENVIRONMENT,
            timeout=PATIENCE_SECONDS,
        )

    def install(self, *programs):
        self.run("ln", "-sf", *programs, "/usr/local/bin/")

    def start(self, name, *arguments, ready):
        """Starts a daemon, which ends with the node, and waits until `ready` holds. Returns its PID."""
        log = f"/var/log/{name}.log"
        pid = self.shell(f"{shlex.join([name, *arguments])} </dev/null >>{log} 2>&1 & echo $!")

        def is_ready():
            assert self.succeeds("test", "-e", f"/proc/{pid}"), self.run("tail", "-n20", log)
            return ready()

        wait_until(is_ready, f"{name} is ready (its log is in {self.state}/log)")
        return pid

    def hide_unmounted_cgroups(self, pid):
        """A kernel that has both cgroup versions lists both for a process, even where only v2 is mounted."""
        if self.succeeds("test", "-e", "/sys/fs/cgroup/cgroup.controllers"):
            self.shell(
                'grep ^0:: "$1" >"$2"; mount --bind "$2" "$1"', f"/proc/{pid}/cgroup", f"/run/cgroup-{pid}"
            )

    def stop(self, pid, signal="TERM"):
        self.shell('kill -s "$1" "$2"', signal, pid)
        wait_until(lambda: not self.succeeds("test", "-e", f"/proc/{pid}"), f"process {pid} has ended")


def hierarchies(cgroup_version):
    """The v1 hierarchies to mount; none means v2. Without a version, the node is like this machine."""
    controllers = cgroups.v1_controllers()
    if cgroup_version == 1 and "devices" not in controllers:
        pytest.skip("needs a machine with cgroup v1")
    if cgroup_version == 2 and cgroups.UNIFIED not in cgroups.own_cgroups():
        pytest.skip("needs a machine with cgroup v2")
    return [] if cgroup_version == 2 else controllers


@contextlib.contextmanager
def booted_node(state, cgroup_version=None):
    needs.namespaces()
    needs.program("ip")
    controllers = hierarchies(cgroup_version)
    for directory in ("root", "layers", "log"):
        (state / directory).mkdir()
    # A first process named init tells gpunode that this PID namespace is a machine, not a container.
    (state / "init").symlink_to(needs.program("tini"))
    boot = [state / "init", "--", "bash", Path(__file__).with_name("boot.sh"), state, *controllers]
    cgroup = cgroups.Cgroup(f"gpunode-e2e-{uuid.uuid4().hex[:8]}")
    command = [*cgroup.launcher(), "unshare", *NAMESPACES, "--kill-child", "--mount-proc", *boot]
    try:
        # Closing the input ends the first process, and with it all others; so does our own death.
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=ENVIRONMENT
        ) as unshare:
            assert unshare.stdout.readline() == b"ready\n", "the node did not boot"
            first_pid = subprocess.check_output(["pgrep", "--parent", str(unshare.pid)], text=True).strip()
            node = Node(state, cgroup, first_pid)
            node.run("ln", "-sf", needs.GPUNODE, "/usr/local/bin/gpunode")
            yield node
    finally:
        cgroup.remove()
