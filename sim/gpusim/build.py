"""Builds a node, layer by layer."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from .adapters import write_adapters
from .capture import with_capture
from .cdi import write_spec
from .containers import start_containers
from .description import UPTIME, Description
from .engines import write_engine, write_toolkit
from .hardware import write_hardware
from .inside import write_view
from .kernel import write_kernel
from .libraries import install_driver
from .node import Node, Origin
from .processes import start_on_host, start_system
from .rootfs import write_rootfs
from .schema import DescriptionError, parse, unknown
from .slurm import start_slurm
from .state import save_recipe
from .system import write_package_database, write_system
from .workload import Workload


@dataclass(frozen=True)
class BuiltContainer:
    id: str
    pod_uid: str
    pid: int | None  # none unless it is running
    root: Path


@dataclass(frozen=True)
class BuiltNode:
    root: Path  # what to pass as --root: the host, or the container named by `inside`
    host: Path  # what to pass to change_node
    addresses: list[str]
    uuids: list[str]
    containers: dict[str, BuiltContainer]  # by pod or container name
    pids: list[int]  # of the description's `processes`
    expand: Callable[[str], str]  # fills in <gpu0.address>, <train-0.pid> and the like


def build_node(data: Mapping[str, object], root: Path, libraries: Path) -> BuiltNode:
    """`libraries` is the build's sim directory, beside its gpunode. `root` must be empty or absent."""
    data = with_capture(data, libraries.absolute().parent / "gpunode")
    origin = Origin(str(root.absolute()), str(libraries.absolute()), int(time.time()) - UPTIME)
    node = Node(parse(Description, data, "node"), origin, root.absolute())
    root.mkdir(parents=True, exist_ok=True)
    if any(root.iterdir()):
        raise DescriptionError(f"{root} is not empty")
    built = write_node(node)
    save_recipe(node.tree, origin, data)
    return built


def write_node(node: Node) -> BuiltNode:
    described = node.described
    write_system(node)
    write_hardware(node)
    write_adapters(node)
    write_kernel(node)
    start_system(node)
    workloads = _start_workloads(node)
    pids = [start_on_host(node, process) for process in described.processes]
    install_driver(node)  # after the processes, because NVML lists them
    for workload in workloads:
        _finish(node, workload)
    for spec in described.cdi:
        write_spec(node, spec)
    write_package_database(node)
    node.tree.remove(map(node.expand, described.remove))
    node.tree.add(described.files, node.expand)

    containers = {
        each.described.name: BuiltContainer(each.id, each.pod_uid, each.pid, node.tree.under(each.root).root)
        for each in workloads
    }
    addresses, uuids = [gpu.address for gpu in node.gpus], [gpu.uuid for gpu in node.gpus]
    return BuiltNode(
        _viewpoint(node, workloads), node.tree.root, addresses, uuids, containers, pids, node.expand
    )


def _start_workloads(node: Node) -> list[Workload]:
    described, workloads = node.described, []
    if described.engine:
        write_engine(node, described.engine)
        if described.toolkit:
            write_toolkit(node, described.toolkit)
        workloads += start_containers(node, described.engine)
    if described.slurm:
        workloads += start_slurm(node, described.slurm)
    return workloads


def _finish(node: Node, workload: Workload) -> None:
    name = workload.described.name
    node.names |= {f"{name}.id": workload.id, f"{name}.pid": str(workload.pid)}
    if workload.pid:
        write_rootfs(node, workload)


def _viewpoint(node: Node, workloads: list[Workload]) -> Path:
    name = node.described.inside
    if name is None:
        return node.tree.root
    running = {each.described.name: each for each in workloads if each.pid}
    if name not in running:
        raise unknown("running container", name, running, "node.inside")
    write_view(node, running[name])
    return node.tree.under(running[name].root).root
