"""What the kubelet keeps on disk: pod logs, and the devices that it has handed out."""

import json

from .description import RECENTLY
from .node import Gpu, Node
from .workload import Workload

CHECKPOINT = "/var/lib/kubelet/device-plugins/kubelet_internal_checkpoint"
RESOURCE = "nvidia.com/gpu"


def write_pod_logs(node: Node, workload: Workload) -> None:
    pod = workload.described
    directory = f"/var/log/pods/{pod.namespace}_{pod.name}_{workload.pod_uid}/{pod.container}"
    node.tree.directory(directory)
    if pod.state == "never-started":
        return
    restarts, at = (7, RECENTLY) if pod.state == "crash-looping" else (0, pod.started)
    text = "".join(f"{node.timestamp(at)} stderr F {node.expand(line)}\n" for line in pod.log)
    node.tree.write(f"{directory}/{restarts}.log", text, at=at)
    link = f"/var/log/containers/{pod.name}_{pod.namespace}_{pod.container}-{workload.id}.log"
    node.tree.link(link, f"{directory}/{restarts}.log")


def write_checkpoint(node: Node, workloads: list[Workload]) -> None:
    entries = [
        {
            "PodUID": workload.pod_uid,
            "ContainerName": workload.described.container,
            "ResourceName": RESOURCE,
            "DeviceIDs": {"0": workload.device_ids},
            "AllocResp": "",
        }
        for workload in workloads
        if workload.device_ids
    ]
    plugin = node.described.device_plugin
    offered = [gpu for gpu in node.listed_gpus if plugin and gpu.index not in plugin.unhealthy]
    registered = {RESOURCE: [each for gpu in offered for each in _device_ids(node, gpu)]} if plugin else {}
    data = {"PodDeviceEntries": entries or None, "RegisteredDevices": registered}
    node.tree.write(CHECKPOINT, json.dumps({"Data": data, "Checksum": 2741093856}), at=RECENTLY)


def _device_ids(node: Node, gpu: Gpu) -> list[str]:
    if gpu.state.mig is not None:
        return [gpu.mig_uuid(slot) for slot in range(len(gpu.state.mig))]
    return [f"nvidia{gpu.minor}" if node.described.layout == "gke" else gpu.uuid]
