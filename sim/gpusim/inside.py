"""The machine as a program in one of its containers sees it."""

import shutil
from dataclasses import replace

from .containers import private_namespaces
from .description import UPTIME
from .node import Node
from .processes import Place, write_process
from .rootfs import mount_table
from .workload import Workload

SHARED_DIRECTORIES = ["/sys", "/proc/sys", "/proc/driver"]
SHARED_FILES = ["cmdline", "cpuinfo", "devices", "modules", "stat", "uptime", "version"]
OWN_PID = 412


def write_view(node: Node, workload: Workload) -> None:
    """Adds /proc and /sys to the container's root. The kernel log stays out of reach."""
    tree, described = node.tree.under(workload.root), workload.described
    for directory in SHARED_DIRECTORIES:
        if node.tree.under(directory).root.is_dir():
            shutil.copytree(node.tree.path(directory), tree.path(directory), symlinks=True)
    for name in SHARED_FILES:
        tree.bind(f"/proc/{name}", node.tree.path(f"/proc/{name}"))
    tree.write("/proc/sys/kernel/hostname", f"{described.name}\n")
    namespaces = private_namespaces(workload.id)
    place = Place("/", "/", namespaces, mount_table(node, workload), workload.env, workload.id)
    for pid, process in enumerate([described, *described.workers], 1):
        write_process(node, tree, process, place, [pid])
    gpunode = replace(described, command="/tmp/gpunode", started=UPTIME, uses=[], holds=[])
    write_process(node, tree, gpunode, place, [OWN_PID])
    tree.link("/proc/self", str(OWN_PID))
