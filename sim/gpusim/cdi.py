"""CDI specifications, as a generator would have written them."""

import json

import yaml

from .description import CdiSpec
from .kernel import UVM_MAJOR, device_nodes
from .libraries import CAPABILITIES, installed_path
from .node import Node


def common_edits(node: Node, spec: CdiSpec) -> dict[str, object]:
    edits: dict[str, object] = {
        "env": ["NVIDIA_VISIBLE_DEVICES=void"],
        "deviceNodes": _common_devices(node, spec),
        "mounts": _mounts(node, spec),
        "hooks": [_hook(node, spec)],
    }
    if spec.additional_gids:
        edits["additionalGids"] = [44]
    return edits


def write_spec(node: Node, spec: CdiSpec) -> None:
    document = {
        "cdiVersion": spec.version,
        "kind": spec.kind,
        "devices": _devices(node),
        "containerEdits": common_edits(node, spec),
    }
    text = (
        json.dumps(document) if spec.path.endswith(".json") else yaml.dump(document, Dumper=yaml.CSafeDumper)
    )
    node.tree.write(spec.path, text)


def _devices(node: Node) -> list[dict[str, object]]:
    paths = {name: [f"/dev/nvidia{gpu.minor}"] for gpu in node.gpus for name in (str(gpu.index), gpu.uuid)}
    paths["all"] = [f"/dev/nvidia{gpu.minor}" for gpu in node.gpus]
    return [
        {"name": name, "containerEdits": {"deviceNodes": [{"path": path} for path in each]}}
        for name, each in ({"all": ["/dev/dxg"]} if node.wsl else paths).items()
    ]


def _kept(spec: CdiSpec, path: str) -> bool:
    return not any(word in path for word in spec.omit)


def _common_devices(node: Node, spec: CdiSpec) -> list[dict[str, object]]:
    entries: list[dict[str, object]] = []
    for path, (major, minor) in device_nodes(node, []).items():
        pinned = spec.uvm_major is not None and major == UVM_MAJOR
        numbers = {"type": "c", "major": spec.uvm_major, "minor": minor} if pinned else {}
        if _kept(spec, path):
            entries.append({"path": path, **numbers})
    return entries


def _mounts(node: Node, spec: CdiSpec) -> list[dict[str, object]]:
    paths = [installed_path(node, soname, spec.driver) for soname in CAPABILITIES]
    return [
        {"hostPath": node.layout.root + path, "containerPath": path, "options": ["ro", "nosuid", "rbind"]}
        for path in [*paths, f"{node.layout.programs}/nvidia-smi"]
        if _kept(spec, path)
    ]


def _hook(node: Node, spec: CdiSpec) -> dict[str, object]:
    hook: dict[str, object] = {
        "hookName": "createContainer",
        "path": f"{node.layout.toolkit}/nvidia-cdi-hook",
        "args": ["nvidia-cdi-hook", "update-ldcache", "--folder", node.layout.libraries],
    }
    return hook | {"env": ["NVIDIA_CTK_DEBUG=false"]} if spec.hook_env else hook
