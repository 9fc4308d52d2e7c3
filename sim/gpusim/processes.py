"""Processes in /proc, and the GPUs that they have open."""

import os
import posixpath
from dataclasses import dataclass, field

from .description import UPTIME, Environment, Process
from .node import Client, Node
from .tree import Tree

HOST_NAMESPACES = {"pid": 4026531836, "mnt": 4026531841}
HOST_MOUNTS = "29 1 8:2 / / rw,relatime shared:1 - ext4 /dev/sda2 rw\n"
DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
ALL_CAPABILITIES, CONTAINER_CAPABILITIES = 0x1FFFFFFFFFF, 0xA80425FB
TICKS_PER_SECOND = 100


@dataclass(frozen=True)
class Place:
    """The cgroup, namespaces and environment that a process is started in."""

    cgroup: str
    root: str = "/"
    namespaces: dict[str, int] = field(default_factory=dict)  # those that are not the host's
    mounts: str = HOST_MOUNTS
    env: Environment = field(default_factory=dict)
    container: str | None = None


def start(node: Node, process: Process, place: Place, inner_pid: int | None = None) -> int:
    pid = process.pid or node.next_pid()
    for use in process.uses:
        node.gpu(use.gpu).clients.append(Client(use, pid, inner_pid, place.container))
    if not process.exited:
        write_process(node, node.tree, process, place, [pid, inner_pid] if inner_pid else [pid])
    return pid


def start_on_host(node: Node, process: Process) -> int:
    unit = process.unit or f"{_name(process)}.service"
    pid = start(node, process, Place(f"/system.slice/{unit}"))
    node.names.setdefault(f"{_name(process)}.pid", str(pid))
    return pid


def start_daemon(node: Node, command: str, unit: str, started: int = 30) -> int:
    return start_on_host(node, Process(command, unit=f"{unit}.service", started=started))


def start_system(node: Node) -> None:
    start(node, Process("/usr/lib/systemd/systemd", pid=1, started=0), Place("/init.scope"))
    session = Place("/user.slice/user-0.slice/session-4.scope")
    node.tree.link("/proc/self", str(start(node, Process("/usr/bin/gpunode", started=UPTIME), session)))
    if node.has_switches and node.driver.loaded:
        node.tree.program(f"{node.layout.root}{node.layout.programs}/nv-fabricmanager")
        if node.driver.fabric_manager:
            start_daemon(node, "/usr/bin/nv-fabricmanager -c /etc/fabricmanager.cfg", "nvidia-fabricmanager")
        else:
            node.next_pid()  # so that starting it changes no other process's PID


def environment(node: Node, process: Process, place: Place) -> list[str]:
    merged: Environment = {"PATH": DEFAULT_PATH, **place.env, **process.env}
    return [f"{key}={node.expand(value)}" for key, value in merged.items() if value is not None]


def write_process(node: Node, tree: Tree, process: Process, place: Place, pids: list[int]) -> None:
    """`pids` has the process's PID in each namespace, from that of `tree` to the innermost."""
    directory, arguments = f"/proc/{pids[0]}", process.command.split(" ")
    memlock = "unlimited" if process.memlock_kib is None else process.memlock_kib * 1024
    files = {
        "comm": f"{_name(process)}\n",
        "cmdline": "".join(f"{argument}\0" for argument in arguments),
        "environ": "".join(f"{entry}\0" for entry in environment(node, process, place)),
        "stat": _stat(process, pids[0]),
        "status": _status(process, place, pids),
        "cgroup": _cgroups(node, process.cgroup or place.cgroup),
        "mountinfo": place.mounts,
        "limits": f"{'Limit':26}{'Soft Limit':21}{'Hard Limit':21}Units\n"
        f"{'Max locked memory':26}{memlock:<21}{memlock:<21}bytes\n",
    }
    if node.described.selinux != "absent":
        domain = "container_t:s0:c12,c34" if place.container else "unconfined_service_t:s0"
        files["attr/current"] = (process.selinux_label or f"system_u:system_r:{domain}") + "\0"
    for name, text in files.items():
        tree.write(f"{directory}/{name}", text, at=process.started)
    tree.link(f"{directory}/exe", posixpath.join("/usr/bin", arguments[0]))
    tree.link(f"{directory}/root", f"../..{place.root}".rstrip("/"))
    for kind, inode in (HOST_NAMESPACES | place.namespaces).items():
        tree.link(f"{directory}/ns/{kind}", f"{kind}:[{inode}]")
    for number, target in enumerate(_descriptors(node, process)):
        tree.link(f"{directory}/fd/{number}", target)


def _name(process: Process) -> str:
    return os.path.basename(process.command.split(" ")[0])[:15]


def _parent(pid: int) -> int:
    return 0 if pid == 1 else 1


def _stat(process: Process, pid: int) -> str:
    before_start = [_parent(pid), pid, pid, 0, -1, 4194304, *[0] * 8, 20, 0, 1, 0]
    fields = [*before_start, process.started * TICKS_PER_SECOND, *[0] * 30]
    return f"{pid} ({_name(process)}) S {' '.join(map(str, fields))}\n"


def _status(process: Process, place: Place, pids: list[int]) -> str:
    bounding = CONTAINER_CAPABILITIES if place.container else ALL_CAPABILITIES
    fields = {
        "Name": _name(process).replace("\n", "\\n"),
        "State": "S (sleeping)",
        "Tgid": pids[0],
        "Pid": pids[0],
        "PPid": _parent(pids[0]),
        "Uid": "\t".join([str(process.uid)] * 4),
        "Gid": "\t".join([str(process.uid)] * 4),
        "Groups": " ".join(map(str, process.groups)),
        "NSpid": "\t".join(map(str, pids)),
        "CapEff": f"{0 if process.uid else bounding:016x}",
        "CapBnd": f"{bounding:016x}",
    }
    return "".join(f"{key}:\t{value}\n" for key, value in fields.items())


def _cgroups(node: Node, path: str) -> str:
    if node.described.cgroup_version == 2:
        return f"0::{path}\n"
    return f"9:devices:{path}\n6:cpu,cpuacct:{path}\n3:memory:{path}\n1:name=systemd:{path}\n"


def _descriptors(node: Node, process: Process) -> list[str]:
    gpus = [f"/dev/nvidia{node.gpu(use.gpu).minor}" for use in process.uses]
    devices = ["/dev/nvidiactl", "/dev/nvidia-uvm", *gpus] if gpus else []
    return ["/dev/null", *devices, *process.holds, *["anon_inode:inotify"] * process.inotify_instances]
