"""A DRA driver, and what it and the kubelet keep on disk about the claims of pods."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

import yaml

from .cdi import common_edits
from .description import RECENTLY, CdiSpec, Claim, Process
from .node import Gpu, Node, stable_uuid
from .processes import Place, start
from .workload import Workload

DRIVER = "gpu.nvidia.com"
KUBELET = "/var/lib/kubelet"
KINDS = {"nvidia": "k8s.gpu.nvidia.com/claim", "gpunode": "k8s.device-plugin.nvidia.com/gpu"}


@dataclass
class Device:
    gpu: Gpu
    name: str  # in the ResourceSlice
    uuid: str
    cdi_name: str
    nodes: list[str]


@dataclass
class HeldClaim:
    described: Claim
    pod: Workload
    name: str
    uid: str
    devices: list[Device]


def write_claims(node: Node, workloads: list[Workload]) -> None:
    driver = node.described.dra_driver
    if driver is None:
        return
    claims = [
        _claim(node, driver.name, each, each.described.claim) for each in workloads if each.described.claim
    ]
    state = {
        "kind": "DRACheckpoint",
        "ClaimInfoStateList": [_kubelets(node, driver.name, each) for each in claims],
    }
    _write_json(node, f"{KUBELET}/dra_manager_state", {"Data": json.dumps(state), "Checksum": 1656016162})
    node.tree.directory(f"{KUBELET}/plugins/{DRIVER}")
    prepared = [each for each in claims if each.devices]
    (_write_nvidias if driver.name == "nvidia" else _write_agents)(node, prepared)
    if driver.runs:
        node.tree.write(f"{KUBELET}/plugins_registry/{DRIVER}-reg.sock")
        process = Process("gpu-kubelet-plugin" if driver.name == "nvidia" else "gpunode-agent", started=90)
        start(node, process, Place("/kubepods.slice/kubepods-besteffort.slice"))


def _claim(node: Node, driver: str, pod: Workload, claim: Claim) -> HeldClaim:
    name = f"{pod.described.name}-gpu-x7k2p"
    uid = stable_uuid(f"claim {name}")
    prefix = f"{uid}-" if driver == "nvidia" else ""
    devices = [_device(node, gpu, claim.mig, prefix) for gpu in pod.gpus if claim.prepared]
    return HeldClaim(claim, pod, name, uid, devices)


def _device(node: Node, gpu: Gpu, slot: int | None, prefix: str) -> Device:
    name, uuid, nodes = f"gpu-{gpu.minor}", gpu.uuid, [f"/dev/nvidia{gpu.minor}"]
    if slot is not None:
        name, uuid = f"{name}-mig-3g40gb-9-{4 * slot}", gpu.mig_uuid(slot)
        listing = (node.tree.root / "proc/driver/nvidia-caps/mig-minors").read_text()
        minors = dict(line.split() for line in listing.splitlines())
        names = (f"gpu{gpu.minor}/gi{slot + 1}/{part}access" for part in ("", "ci0/"))
        nodes += [f"/dev/nvidia-caps/nvidia-cap{minors[each]}" for each in names]
    return Device(gpu, name, uuid, prefix + name, nodes)


def _kubelets(node: Node, driver: str, claim: HeldClaim) -> dict[str, object]:
    devices = [
        {
            "PoolName": node.described.name,
            "DeviceName": each.name,
            "RequestNames": ["gpu"],
            "CDIDeviceIDs": [f"{KINDS[driver]}={each.cdi_name}"],
        }
        for each in claim.devices
    ]
    return {
        "ClaimUID": claim.uid,
        "ClaimName": claim.name,
        "Namespace": claim.pod.described.namespace,
        "PodUIDs": {claim.pod.pod_uid: {}},
        "DriverState": {DRIVER: {"Devices": devices or None}},
    }


def _spec(node: Node, driver: str, claims: list[HeldClaim]) -> dict[str, object]:
    nodes = {each.cdi_name: each.nodes for claim in claims for each in claim.devices}
    devices = [
        {"name": name, "containerEdits": {"deviceNodes": [{"path": path} for path in paths]}}
        for name, paths in nodes.items()
    ]
    edits = common_edits(node, CdiSpec())
    return {"cdiVersion": "0.5.0", "kind": KINDS[driver], "devices": devices, "containerEdits": edits}


def _write_nvidias(node: Node, claims: list[HeldClaim]) -> None:
    prepared = {}
    for claim in claims:
        results = [
            {"device": each.name, "adminAccess": claim.described.admin or None} for each in claim.devices
        ]
        prepared[claim.uid] = {"status": {"allocation": {"devices": {"results": results}}}}
        if claim.described.has_spec:
            text = yaml.dump(_spec(node, "nvidia", [claim]), Dumper=yaml.CSafeDumper)
            node.tree.write(f"/var/run/cdi/k8s.{DRIVER}-claim_{claim.uid}.yaml", text)
    _write_json(node, f"{KUBELET}/plugins/{DRIVER}/checkpoint.json", {"v2": {"preparedClaims": prepared}})


def _write_agents(node: Node, claims: list[HeldClaim]) -> None:
    records = [
        {
            "uid": claim.uid,
            "claim_namespace": claim.pod.described.namespace,
            "name": claim.name,
            "devices": [
                {"name": each.name, "uuid": each.uuid, "has_admin_access": claim.described.admin}
                for each in claim.devices
            ],
        }
        for claim in claims
    ]
    _write_json(node, "/var/lib/gpunode/claims.json", {"schema": "gpunode.claims/1", "claims": records})
    boot = node.described.boot_id or ""
    _write_json(
        node, "/run/gpunode/agent.json", {"schema": "gpunode.agent-state/1", "boot": boot, "mode": "dra"}
    )
    published = [gpu.uuid for gpu in node.listed_gpus]
    _write_json(node, "/run/gpunode/dra.json", {"schema": "gpunode.dra/1", "published": published})
    if with_spec := [each for each in claims if each.described.has_spec]:
        _write_json(
            node, "/var/run/cdi/k8s.device-plugin.nvidia.com-gpu.json", _spec(node, "gpunode", with_spec)
        )


def _write_json(node: Node, path: str, document: Mapping[str, object]) -> None:
    node.tree.write(path, json.dumps(document), at=RECENTLY)
