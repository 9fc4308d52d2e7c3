"""What each engine keeps on disk about a container."""

import json

from .adapters import verbs_devices
from .description import Engine
from .engines import PRODUCTS, handler_binary
from .kernel import device_nodes
from .node import Node
from .processes import Place, environment
from .rootfs import bind_mounts
from .workload import Workload

IMAGE = "registry.example/ml/trainer:1.4"
GRAPH_ROOT = "/var/lib/containers/storage"
Document = dict[str, object]


def rootfs_path(engine: Engine, container_id: str) -> str:
    if engine.name in ("crio", "podman"):
        return f"{GRAPH_ROOT}/overlay/{container_id[::-1]}/merged"
    if engine.name == "docker":
        return f"/var/lib/docker/overlay2/{container_id[::-1]}/merged"
    return f"{PRODUCTS[engine.name].bundles}/{container_id}/rootfs"


def write_sandbox_bundle(node: Node, engine: Engine, workload: Workload, pid: int) -> None:
    spec: Document = {
        "process": {"args": ["/pause"], "env": []},
        "annotations": _pod_annotations(engine, workload, "sandbox"),
    }
    _write_bundle(node, engine, workload, workload.sandbox_id, pid, spec)


def write_container_bundle(node: Node, engine: Engine, workload: Workload, place: Place) -> None:
    described = workload.described
    declared = workload.injection in ("cdi", "mount")  # what the hook injects is not in the OCI spec
    mounts = bind_mounts(node, workload) if declared else described.host_mounts
    devices = device_nodes(node, workload.gpus) if declared else {}
    annotations = _pod_annotations(engine, workload, "container") if PRODUCTS[engine.name].kubernetes else {}
    if engine.name == "podman":
        annotations["io.container.manager"] = "libpod"
    if described.cdi_devices:
        annotations["cdi.k8s.io/gpu"] = node.expand(",".join(described.cdi_devices))
    spec: Document = {
        "process": {
            "args": described.command.split(" "),
            "env": environment(node, described, place),
            "user": {"uid": described.uid, "gid": described.uid, "additionalGids": described.groups},
        },
        "annotations": annotations,
        "mounts": [
            {"destination": target, "source": source, "type": "bind", "options": ["rbind", "ro"]}
            for target, source in mounts.items()
        ],
        "linux": {
            "cgroupsPath": place.cgroup,
            "devices": [{"path": p, "type": "c", "major": n[0], "minor": n[1]} for p, n in devices.items()],
        },
    }
    if workload.injection == "hook":
        hook = f"{node.layout.toolkit}/nvidia-container-runtime-hook"
        spec["hooks"] = {"prestart": [{"path": hook, "args": [hook, "prestart"]}]}
    _write_bundle(node, engine, workload, workload.id, workload.pid or 0, spec)


def _write_bundle(
    node: Node, engine: Engine, workload: Workload, container_id: str, pid: int, spec: Document
) -> None:
    directory = f"{PRODUCTS[engine.name].bundles}/{container_id}"
    spec = {"ociVersion": "1.1.0", "root": {"path": rootfs_path(engine, container_id)}, **spec}
    files = {"config.json": json.dumps(spec)}
    if engine.name in ("crio", "podman"):
        directory += "/userdata"
        files["pidfile"] = str(pid)
    else:
        binary = handler_binary(node, engine) if workload.uses_nvidia_handler else ""
        options = {"binary_name": binary} if binary else {}
        files |= {"init.pid": str(pid), "runtime": binary, "options.json": json.dumps(options)}
    at = workload.described.started if container_id == workload.id else workload.pod_started
    for name, text in files.items():
        node.tree.write(f"{directory}/{name}", text, at=at)
    if engine.name == "podman":
        # Podman keeps the specification with the container's storage, and only the PID under /run.
        stored = f"{GRAPH_ROOT}/overlay-containers/{container_id}/userdata/config.json"
        node.tree.write(stored, files["config.json"], at=at)


def _pod_annotations(engine: Engine, workload: Workload, kind: str) -> dict[str, str]:
    pod, is_sandbox = workload.described, kind == "sandbox"
    if engine.name == "crio":
        handler = "nvidia" if workload.uses_nvidia_handler and engine.handler != "default" else ""
        notes = {
            "pod.name": pod.name,
            "pod.namespace": pod.namespace,
            "pod.uid": workload.pod_uid,
            "container.name": "POD" if is_sandbox else pod.container,
            "cri-o.ContainerType": kind,
            "cri-o.SandboxID": workload.sandbox_id,
        }
        notes |= {"cri-o.RuntimeHandler": handler} if is_sandbox else {"cri-o.ImageName": IMAGE}
        return {f"io.kubernetes.{key}": value for key, value in notes.items()}
    notes = {
        "container-type": kind,
        "sandbox-id": workload.sandbox_id,
        "sandbox-name": pod.name,
        "sandbox-namespace": pod.namespace,
        "sandbox-uid": workload.pod_uid,
    }
    notes |= {} if is_sandbox else {"container-name": pod.container, "image-name": IMAGE}
    return {f"io.kubernetes.cri.{key}": value for key, value in notes.items()}


def write_docker_records(node: Node, workload: Workload, place: Place) -> None:
    described, directory = workload.described, f"/var/lib/docker/containers/{workload.id}"
    lines = [node.expand(line) for line in described.log]
    never_started = described.state == "never-started"
    state = {
        "Running": described.state == "running",
        "Restarting": described.state == "crash-looping",
        "Pid": workload.pid or 0,
        "ExitCode": {"running": 0, "crash-looping": 1, "never-started": 128}[described.state],
        "Error": "\n".join(lines) if never_started else "",
        "StartedAt": node.timestamp(described.started),
    }
    config = {"Image": IMAGE, "Env": environment(node, described, place), "Labels": {}}
    record = {"ID": workload.id, "Name": f"/{described.name}", "State": state, "Config": config}
    request = {"Driver": "", "DeviceIDs": workload.device_ids, "Capabilities": [["gpu"]]}
    if described.cdi_devices:
        request = {"Driver": "cdi", "DeviceIDs": described.cdi_devices}
    host = {
        "Runtime": "nvidia" if workload.uses_nvidia_handler else "runc",
        "DeviceRequests": [request] if request["DeviceIDs"] else None,
        "Devices": [{"PathOnHost": path} for path in verbs_devices(node, described.rdma)],
        "Binds": [f"{source}:{target}" for target, source in described.host_mounts.items()],
    }
    entries = [{"log": f"{line}\n", "stream": "stderr", "time": state["StartedAt"]} for line in lines]
    log = "" if never_started else "".join(json.dumps(entry) + "\n" for entry in entries)
    node.tree.write(f"{directory}/config.v2.json", json.dumps(record), at=described.started)
    node.tree.write(f"{directory}/hostconfig.json", json.dumps(host), at=described.started)
    node.tree.write(f"{directory}/{workload.id}-json.log", log, at=described.started)


def write_podman_index(node: Node, workloads: list[Workload]) -> None:
    index = [{"id": each.id, "names": [each.described.name], "layer": each.id[::-1]} for each in workloads]
    node.tree.write(f"{GRAPH_ROOT}/overlay-containers/containers.json", json.dumps(index))
