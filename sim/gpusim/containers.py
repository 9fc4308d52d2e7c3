"""Starts the containers and pods of a node's engine."""

from . import bundles, kubelet
from .adapters import verbs_devices
from .claims import write_claims
from .description import Container, Engine, Environment, Process
from .engines import PRODUCTS
from .kernel import device_nodes
from .node import Node
from .processes import Place, start
from .rootfs import mount_table
from .workload import Workload, plan

FIRST_NAMESPACE = 4026532000
SCOPE_PREFIXES = {"crio": "crio", "docker": "docker", "podman": "libpod"}


def start_containers(node: Node, engine: Engine) -> list[Workload]:
    workloads = [_plan(node, engine, container) for container in node.described.containers]
    for workload in workloads:
        claim = workload.described.claim
        if claim is None or claim.prepared:
            _start(node, engine, workload)
    if engine.name == "podman":
        bundles.write_podman_index(node, workloads)
    if PRODUCTS[engine.name].kubernetes:
        kubelet.write_checkpoint(node, workloads)
        _start_device_plugin(node)
        write_claims(node, workloads)
    return workloads


def private_namespaces(seed: str) -> dict[str, int]:
    inode = FIRST_NAMESPACE + 2 * int(seed[:6], 16)
    return {"pid": inode, "mnt": inode + 1}


def _plan(node: Node, engine: Engine, container: Container) -> Workload:
    workload = plan(node, container, _default_injection(node, engine))
    workload.root = bundles.rootfs_path(engine, workload.id)
    if node.described.layout == "gke" and container.device_ids is None:
        workload.device_ids = [f"nvidia{gpu.minor}" for gpu in workload.gpus]
    if PRODUCTS[engine.name].kubernetes:
        workload.env |= {"HOSTNAME": container.name, "KUBERNETES_SERVICE_HOST": "10.96.0.1"}
    return workload


def _default_injection(node: Node, engine: Engine) -> str:
    if not node.driver.loaded or node.library_version is None:
        return "none"
    if node.described.layout == "gke":
        return "mount"
    if engine.name == "podman":
        return "cdi"
    return "hook" if engine.handler == "default" else "none"


def _start(node: Node, engine: Engine, workload: Workload) -> None:
    described = workload.described
    cgroup = _cgroup(node, engine, workload, workload.id)
    namespaces = private_namespaces(workload.id)
    place = Place(cgroup, workload.root, namespaces, mount_table(node, workload), workload.env, workload.id)
    if PRODUCTS[engine.name].kubernetes:
        _start_sandbox(node, engine, workload)
        kubelet.write_pod_logs(node, workload)
    if described.state == "running":
        workload.pid = start(node, described, place, inner_pid=1)
        for inner_pid, worker in enumerate(described.workers, 2):
            start(node, worker, place, inner_pid)
        bundles.write_container_bundle(node, engine, workload, place)
        _write_device_rules(node, workload, cgroup)
        _mark_root(node, engine, workload)
    if engine.name == "docker":
        bundles.write_docker_records(node, workload, place)


def _start_sandbox(node: Node, engine: Engine, workload: Workload) -> None:
    sandbox = workload.sandbox_id
    root = bundles.rootfs_path(engine, sandbox)
    node.tree.program(f"{root}/pause")
    place = Place(
        _cgroup(node, engine, workload, sandbox), root, private_namespaces(sandbox), container=sandbox
    )
    pid = start(node, Process("/pause", uid=65535, started=workload.pod_started), place, inner_pid=1)
    bundles.write_sandbox_bundle(node, engine, workload, pid)


def _start_device_plugin(node: Node) -> None:
    plugin = node.described.device_plugin
    if plugin and node.listed_gpus:
        env: Environment = {"DEVICE_LIST_STRATEGY": "envvar", **plugin.env}
        command = "nvidia-gpu-device-plugin" if node.described.layout == "gke" else "nvidia-device-plugin"
        process = Process(command, started=plugin.started, env=env, holds=["/dev/nvidiactl"])
        start(node, process, Place("/kubepods.slice/kubepods-besteffort.slice"))


def _cgroup(node: Node, engine: Engine, workload: Workload, container_id: str) -> str:
    systemd = node.described.cgroup_driver == "systemd"
    scope = f"{SCOPE_PREFIXES.get(engine.name, 'cri-containerd')}-{container_id}"
    if engine.name == "docker":
        return f"/system.slice/{scope}.scope" if systemd else f"/docker/{container_id}"
    if engine.name == "podman":
        return f"/machine.slice/{scope}.scope/container" if systemd else f"/libpod_parent/{scope}"
    if systemd:
        pod = f"kubepods-burstable-pod{workload.pod_uid.replace('-', '_')}.slice"
        return f"/kubepods.slice/kubepods-burstable.slice/{pod}/{scope}.scope"
    return f"/kubepods/burstable/pod{workload.pod_uid}/{scope if engine.name == 'crio' else container_id}"


def _write_device_rules(node: Node, workload: Workload, cgroup: str) -> None:
    """Only cgroup v1 shows its rules in a file; v2 keeps them in a BPF program."""
    if node.described.cgroup_version == 1:
        granted = workload.injection != "none" and workload.described.devices_allowed
        numbers = [(1, 3), (1, 5), *(device_nodes(node, workload.gpus).values() if granted else [])]
        numbers += verbs_devices(node, workload.described.rdma).values() if granted else []
        rules = "b *:* m\nc *:* m\n" + "".join(f"c {major}:{minor} rw\n" for major, minor in numbers)
        node.tree.write(f"/sys/fs/cgroup/devices{cgroup}/devices.list", rules)


def _mark_root(node: Node, engine: Engine, workload: Workload) -> None:
    marker = {"docker": "/.dockerenv", "podman": "/run/.containerenv"}.get(engine.name)
    if marker:
        node.tree.write(workload.root + marker)
