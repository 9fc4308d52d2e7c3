"""Describes the GPUs of a real machine, from a gpunode snapshot or from a capture that gpunode can read."""

import json
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .merge import merged
from .models import nearest_model
from .node import MIB
from .schema import DescriptionError

Data = dict[str, Any]
COMPUTE_MODES = {0: "default", 2: "prohibited", 3: "exclusive"}
FABRIC_HEALTH = {1: "healthy", 2: "unhealthy", 3: "limited-capacity"}
FAULT_KINDS = {"hung": "hang", "crashed": "crash", "error": "error"}
PASSTHROUGH, VGPU_GUEST, FABRIC_PENDING, CUDA_NOT_READY = 1, 2, (1, 2), 802


def with_capture(data: Mapping[str, object], gpunode: Path) -> Mapping[str, object]:
    """Replaces the key `capture` with what its file describes. The other keys override that."""
    file = data.get("capture")
    if not isinstance(file, str):
        return data
    try:
        captured = _node(_snapshot(Path(file), gpunode))
    except (OSError, ValueError) as error:
        raise DescriptionError(f"node.capture: {file}: {error}") from error
    except (AttributeError, LookupError, TypeError) as error:
        raise DescriptionError(f"node.capture: {file}: the snapshot is damaged ({error!r})") from error
    return merged(captured, {**data, "capture": None})


def _snapshot(file: Path, gpunode: Path) -> Any:
    with file.open("rb") as opened:
        if re.search(rb'"schema":\s*"gpunode\.snapshot/', opened.read(4096)):
            return json.loads(file.read_bytes())
    done = subprocess.run([gpunode, "snapshot", "--from", file.absolute()], capture_output=True, text=True)
    if done.returncode != 0:
        raise ValueError(done.stderr.strip())
    return json.loads(done.stdout)


def _node(snapshot: Data) -> Data:
    driver, proc = _known(snapshot.get("driver")), _known(snapshot.get("driver_proc"))
    on_bus = {device["address"]: device for device in _known(snapshot.get("pci")).get("gpus", [])}
    in_proc = {gpu["address"]: gpu | {"name": gpu.get("model")} for gpu in proc.get("gpus", [])}
    listed = driver.get("gpus", [])
    # Give each GPU that NVML lists without an address one of the addresses that no listed GPU has.
    rest = [at for at in on_bus | in_proc if at not in [gpu.get("address") for gpu in listed]]
    listed = [
        gpu if gpu.get("address") or not rest else {"address": rest.pop(0)} | _given(gpu) for gpu in listed
    ]
    gpus = [in_proc.get(gpu.get("address"), {}) | _given(gpu) for gpu in listed]
    gpus += [in_proc.get(at, {"address": at}) | {"unlisted": driver.get("count") is not None} for at in rest]
    if not gpus:
        raise ValueError("it shows no GPU")

    first = next((gpu["name"] for gpu in gpus if gpu.get("name")), "")
    states = [_gpu(gpu, on_bus.get(gpu.get("address"), {})) for gpu in gpus]
    # If the ports' widths are unknown, a link counts as narrow only if another GPU's is wider.
    widest = max(state.get("pcie_width", 16) for state in states)
    states = [{"slot_width": widest} | state for state in states]
    for key in ("uuid", "address"):  # a published capture may have the same placeholder for each
        if len({state.get(key) for state in states} - {None}) < sum(key in state for state in states):
            states = [state | {key: None} for state in states]
    return {
        "model": nearest_model(first),
        "gpus": len(gpus),
        "gpu": dict(enumerate(states)),
        "virtual_machine": any(gpu.get("virtualization") in (PASSTHROUGH, VGPU_GUEST) for gpu in gpus)
        or bool(_known(snapshot.get("system")).get("virtual_machine")),
        "driver": _driver(driver, proc),
        "processes": [{"uses": [use]} for index, gpu in enumerate(gpus) for use in _uses(gpu, index)],
    }


def _driver(driver: Data, proc: Data) -> Data:
    version = driver.get("version") or proc.get("version") or ""
    cuda = driver.get("cuda_status")
    states = [gpu.get("links", {}).get("fabric_state") for gpu in driver.get("gpus", [])]
    is_pending = cuda == CUDA_NOT_READY or (cuda != 0 and any(state in FABRIC_PENDING for state in states))
    is_slice = len(states) < 8 and any(states)  # part of a board whose Fabric Manager is on the hypervisor
    return _given(
        {
            "fabric": is_slice or None,
            "fabric_ready": not is_pending if is_slice else None,
            "version": version if re.fullmatch(r"\d+(\.\d+)+", version) else None,
            "flavour": "open" if proc.get("open") else None,
            "fabric_manager": not is_pending and not is_slice,
            "cuda_init": cuda if isinstance(cuda, int) and cuda not in (0, CUDA_NOT_READY) else None,
            "fault": _faults(driver.get("fault")) + _faults(driver.get("cuda_fault")),
        }
    )


def _gpu(gpu: Data, device: Data) -> Data:
    memory, links = gpu.get("memory", {}), gpu.get("links", {})
    nvlinks = links.get("nvlinks_up", []) + links.get("nvlinks_down", [])
    instances = _listed(gpu, "mig_instances")
    in_processes = sum(use["mib"] or 0 for use in _uses(gpu, 0))
    failed = [call.split(" returned ") for call in gpu.get("failed_calls", [])]
    refusals = [{"kind": "error", "code": int(code), "only_call": call} for call, code in failed]
    return _given(
        {
            "name": " ".join((gpu.get("name") or "").split()),
            "uuid": gpu.get("uuid") if re.fullmatch(r"GPU-[\w-]+", gpu.get("uuid") or "") else None,
            "address": gpu.get("address"),
            "minor": gpu.get("minor_number"),
            "pci_id": device.get("device_id"),
            "capability": gpu.get("compute_capability"),
            "bound_to": device.get("driver") if device.get("driver") in ("nouveau", "vfio-pci") else None,
            "initialised": not gpu.get("unlisted"),
            "on_bus": not device.get("silent"),
            "mib": (gpu.get("total_bytes") or 0) // MIB or None,
            "unlisted_mib": max(0, (gpu.get("used_bytes") or 0) // MIB - in_processes),
            "watts": (gpu.get("limit_milliwatts") or 0) // 1000 or None,
            "celsius": gpu.get("celsius"),
            "clock_reasons": gpu.get("clock_reasons"),
            "compute_mode": COMPUTE_MODES.get(gpu.get("compute_mode", 0)),
            "persistence": gpu.get("persistence"),
            "recovery_action": gpu.get("recovery_action"),
            "vgpu": _licence(gpu),
            "mig": [_profile(instance, gpu) for instance in instances] if gpu.get("mig_enabled") else None,
            "mig_uuids": [
                each["uuid"] for each in instances if re.fullmatch(r"MIG-[\w/-]+", each.get("uuid", ""))
            ],
            "ecc": any(value is not None for value in memory.values()) if gpu.get("total_bytes") else None,
            "ecc_corrected": memory.get("corrected"),
            "ecc_uncorrected": memory.get("uncorrected"),
            **{key: memory.get(key) for key in ("remap_pending", "remap_failed", "retirement_pending")},
            "sram_threshold_exceeded": memory.get("sram_threshold_exceeded"),
            "pcie_width": links.get("pcie_width") or device.get("link_width"),
            "max_pcie_width": links.get("pcie_max_width") or device.get("max_link_width"),
            "slot_width": device.get("port_max_width"),
            "pcie_generation": links.get("pcie_generation"),
            "max_pcie_generation": links.get("pcie_max_generation"),
            "nvlinks": max(nvlinks) + 1 if nvlinks else None,
            "nvlinks_down": links.get("nvlinks_down"),
            "fabric_health": FABRIC_HEALTH.get(links.get("fabric_health")),
            "fault": _faults(gpu.get("fault")) + refusals,
        }
    )


def _licence(gpu: Data) -> str | None:
    if gpu.get("virtualization") != VGPU_GUEST:
        return None
    return "unlicensed" if gpu.get("licensed") is False else "licensed"


def _faults(fault: Data | None) -> list[Data]:
    if not fault or fault["kind"] not in FAULT_KINDS:
        return []
    # A capture does not tell which version of a function was called.
    call = re.sub(r"(nvmlInit|HandleByIndex|GetCount)$", r"\1_v2", fault.get("call", ""))
    first = call if re.fullmatch(r"(nvml|cu)[A-Z]\w+", call) else None
    return [{"kind": FAULT_KINDS[fault["kind"]], "code": fault.get("code", 0), "from_call": first}]


def _profile(instance: Data, gpu: Data) -> str:
    """`nvidia-smi -q` names no profile, so there the instances get equal shares."""
    if named := re.search(r"\d+g\.\d+gb", instance.get("name", "")):
        return f"{named[0]}{instance.get('variant', '')}"
    slices = max(1, 7 // len(gpu["mig_instances"]))
    return f"{slices}g.{max(1, round((gpu.get('total_bytes') or 0) * slices / 8 / 2**30))}gb"


def _uses(gpu: Data, index: int) -> list[Data]:
    instances = [instance.get("gpu_instance") for instance in _listed(gpu, "mig_instances")]
    return [
        {
            "gpu": index,
            "mib": None if process.get("memory_bytes") is None else process["memory_bytes"] // MIB,
            "kind": (process.get("kinds") or ["compute"])[0],
            "mig": instances.index(own) if (own := process.get("gpu_instance")) in instances else None,
            "utilization": 0 if at else gpu.get("utilization") or 0,
        }
        for at, process in enumerate(_listed(gpu, "processes"))
    ]


def _known(section: Any) -> Data:
    return section if isinstance(section, dict) and "unreadable" not in section else {}


def _listed(gpu: Data, key: str) -> list[Data]:
    value = gpu.get(key)
    return value if isinstance(value, list) else []


def _given(values: Data) -> Data:
    """Drops the values that the capture lacks, so that they keep their defaults."""
    return {key: value for key, value in values.items() if value is not None and value != ""}
