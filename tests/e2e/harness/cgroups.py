"""A cgroup of the node's own below ours, so that its containers stay apart from everything else."""

import os
import subprocess
from pathlib import Path

from .waiting import wait_until

UNIFIED = ""


def own_cgroups():
    """Our directory in each mounted hierarchy, by its controllers."""
    directories = {}
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        kind = ["-t", "cgroup2"] if controllers == UNIFIED else ["-t", "cgroup", "-O", controllers]
        found = subprocess.run(["findmnt", "-nfo", "TARGET", *kind], capture_output=True, text=True)
        if found.returncode == 0:
            directories[controllers] = Path(found.stdout.strip() + path)
    return directories


def v1_controllers():
    return [controllers for controllers in own_cgroups() if controllers != UNIFIED]


def remove_tree(top):
    try:
        for directory, _, _ in os.walk(top, topdown=False):
            os.rmdir(directory)
    except OSError:  # its processes are still exiting
        return False
    return True


class Cgroup:
    def __init__(self, name):
        self.directories = [parent / name for parent in own_cgroups().values()]
        for directory in self.directories:
            directory.mkdir()
            # A v1 cpuset takes no process until it has processors and memory.
            if (directory / "cpuset.mem_exclusive").exists():
                for setting in ("cpuset.cpus", "cpuset.mems"):
                    (directory / setting).write_text((directory.parent / setting).read_text())

    def launcher(self):
        """The start of a command line that runs the rest of it in this cgroup."""
        join = 'while [ "$1" != -- ]; do echo $$ >"$1/cgroup.procs"; shift; done; shift; exec "$@"'
        return ["sh", "-ec", join, "sh", *self.directories, "--"]

    def remove(self):
        wait_until(
            lambda: all(remove_tree(directory) for directory in self.directories),
            "the node's cgroup is empty",
        )
