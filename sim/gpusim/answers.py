"""What the simulated NVML and CUDA libraries answer. sim/driver/answers.h has the table's format."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace

from .description import UPTIME
from .mig import mig_lines
from .models import branch, cuda_level, numeric
from .node import MIB, Caller, Client, Gpu, Node

Table = dict[str, object]  # a call with its arguments: a value, a tuple of values, or an Error
RESERVED_MIB = 320
NO_INSTANCE, NOT_AVAILABLE = 2**32 - 1, 2**64 - 1
RECOVERY_ACTIONS = {"none": 0, "reset": 1, "reboot": 2}
# The mask and the summary. The mask has two bits, 1 for yes and 2 for no, for each of: degraded bandwidth,
# route recovery, an unhealthy route, and recovery from a timeout.
FABRIC_HEALTH = {"healthy": (0xAA, 1), "unhealthy": (0x9A, 2), "limited-capacity": (0xA9, 3)}
CLOCK_REASONS = {
    "idle": 0x1,
    "power-cap": 0x4,
    "hw-slowdown": 0x8,
    "sw-thermal": 0x20,
    "hw-thermal": 0x40,
    "power-brake": 0x80,
}
PROCESS_LISTS = {"compute": "Compute", "graphics": "Graphics", "mps": "MPSCompute"}


@dataclass(frozen=True)
class Error:
    code: int


NOT_FOUND = Error(6)


def nvml_answers(node: Node, caller: Caller) -> str:
    lines = [*_lines(0, _system(node, caller)), *_start_and_exit(node, caller)]
    if _cuda_status(node, caller) and not _cuda_status(node, caller, needs_instance=False):
        lines.append("0 cuda-awaits-instance=\n")
    for handle, gpu in enumerate(caller.gpus, 1):
        table = _identity(node, gpu) | _health(node, gpu) | _links(node, gpu) | _load(node, gpu, caller)
        table |= _mig_slots(gpu, handle)
        table |= _telemetry(gpu) | _field_values(gpu) | _server_board(gpu)
        lines += _lines(handle, table, "nvmlDeviceGet")
        lines += _lines(handle, _events(gpu) | _profiling(gpu, handle))
        for slot in range(len(gpu.state.mig or [])):
            lines += _lines(_mig_handle(handle, slot), _instance(node, gpu, slot, caller), "nvmlDeviceGet")
            clients = [client for client in gpu.clients if client.use.mig == slot]
            lines += _lines(_mig_handle(handle, slot), _profile_of(clients))
        lines += mig_lines(gpu, handle)
    return "".join(lines)


def reset_answers(node: Node, caller: Caller) -> str:
    """How each GPU takes a reset, and its answers afterwards. sim/driver/reset.cpp reads them."""
    lines = []
    for handle, gpu in enumerate(caller.gpus, 1):
        lines += [f"0 reset {name}={handle} {gpu.state.reset}\n" for name in (gpu.uuid, gpu.address)]
        cured = copy(gpu)
        cured.state = replace(
            gpu.state,
            ecc_corrected=0,
            ecc_uncorrected=0,
            ecc_uncorrected_lifetime=gpu.state.ecc_uncorrected + gpu.state.ecc_uncorrected_lifetime,
            remap_pending=False,
            retirement_pending=False,
            recovery_action="none",
        )
        faulty, limit = _health(node, gpu), gpu.model.watts * 1000
        table: Table = {"ComputeMode": 0, "PowerManagementLimit": limit, "EnforcedPowerLimit": limit}
        if gpu.state.reset != "cures-nothing":
            table |= {call: value for call, value in _health(node, cured).items() if value != faulty[call]}
        changes = _lines(handle, table, "nvmlDeviceGet")
        lines += [f"{handle} after-reset {at}={line}" for at, line in enumerate(changes)]
    return "".join(lines)


def cuda_answers(node: Node, caller: Caller) -> str:
    status = _cuda_status(node, caller)
    table: Table = {
        "cuInit": Error(status),
        "cuDriverGetVersion": cuda_level(node.library_version or node.driver.version),
        "cuDeviceGetCount": Error(3) if status else len(caller.gpus),
    }
    return "".join([*_lines(0, table), *_start_and_exit(node, caller)])


def _start_and_exit(node: Node, caller: Caller) -> Iterator[str]:
    """The timing lines that both libraries have. sim/driver/timing.h reads them."""
    driver, registers = node.driver, node.model.capability >= (9, 0)
    durations = {
        "start": driver.start_milliseconds,
        "exit": driver.exit_milliseconds,
        "fabric-wait": driver.fabric_wait_milliseconds if registers else 0,
        "fabric-registration": driver.fabric_registration_milliseconds
        if registers and node.has_fabric
        else 0,
    }
    yield from (f"0 {name}={milliseconds}\n" for name, milliseconds in durations.items())
    for handle, gpu in enumerate(caller.gpus, 1):
        yield from _lines(handle, {"nvmlDeviceGetPersistenceMode": gpu.state.persistence})


def _cuda_status(node: Node, caller: Caller, needs_instance: bool = True) -> int:
    if node.driver.cuda_init is not None:
        return node.driver.cuda_init
    causes = [
        (not caller.gpus or not caller.devices_allowed, 100),
        (node.library_version != node.driver.version, 803),
        (not node.driver.uvm, 999),
        (node.has_fabric and not node.fabric_ready, 802),
        (needs_instance and all(gpu.state.mig == [] for gpu in caller.gpus), 100),
    ]
    return next((code for applies, code in causes if applies), 0)


def _lines(handle: int, table: Table, prefix: str = "") -> Iterator[str]:
    for call, value in table.items():
        values = value if isinstance(value, tuple) else (value,)
        words = [value.code] if isinstance(value, Error) else [0, *values]
        text = " ".join(word if isinstance(word, str) else str(int(word)) for word in words)
        yield f"{handle} {prefix}{call}={text}\n"


def _system(node: Node, caller: Caller) -> Table:
    causes = [
        (not node.driver.loaded, 9),
        (node.library_version != node.driver.version, 18),
        (not caller.devices_allowed, 999),
    ]
    start = Error(next((code for applies, code in causes if applies), 0))
    return {
        "nvmlInit_v2": start,
        "nvmlShutdown": (),
        "nvmlSystemGetConfComputeState": 0,
        "nvmlSystemGetDriverVersion": node.driver.version,
        "nvmlSystemGetNVMLVersion": f"{cuda_level(node.driver.version) // 1000}.{node.driver.version}",
        "nvmlSystemGetCudaDriverVersion_v2": cuda_level(node.driver.version),
        "nvmlDeviceGetCount_v2": len(caller.gpus),
    }


def _pci_numbers(gpu: Gpu) -> tuple[int, ...]:
    return tuple(int(part, 16) for part in gpu.address[:-2].split(":"))


def _identity(node: Node, gpu: Gpu) -> Table:
    model, vgpu = gpu.model, gpu.state.vgpu
    licence = (1, 1, 4, vgpu == "licensed", 1, "NVIDIA Virtual Compute Server") if vgpu else (0, 0, 0, 0, 0)
    table: Table = {
        "HandleByIndex_v2": (),
        "Name": model.name,
        "UUID": gpu.uuid,
        "PciInfo_v3": (*_pci_numbers(gpu), model.pci_id << 16 | 0x10DE, 0x145F10DE),
        "Brand": 5 if model.geforce else 2,
        "CudaComputeCapability": model.capability,
        "ComputeMode": {"default": 0, "prohibited": 2, "exclusive": 3}[gpu.state.compute_mode],
        "VirtualizationMode": 2 if vgpu else int(node.described.virtual_machine),
        "GridLicensableFeatures_v4": licence,
        "EnforcedPowerLimit": model.watts * 1000,
    }
    if model.capability >= (7, 5):
        table["AddressingMode"] = 1
    if model.capability >= (7, 5) and not model.geforce:
        table["GspFirmwareVersion"] = node.driver.version
    return table if node.wsl else table | {"MinorNumber": gpu.minor}


def _health(node: Node, gpu: Gpu) -> Table:
    state = gpu.state
    reasons = state.clock_reasons if state.clock_reasons is not None else [] if gpu.clients else ["idle"]
    mask = reasons if isinstance(reasons, int) else sum(CLOCK_REASONS[reason] for reason in reasons)
    table: Table = {
        "Temperature 0": state.celsius,
        "TemperatureThreshold 0": 95,
        "TemperatureThreshold 1": 92,
        "CurrentClocksEventReasons": mask,
        "CurrentClocksThrottleReasons": mask,
    }
    action = state.recovery_action
    action = RECOVERY_ACTIONS[action] if isinstance(action, str) else action
    if branch(node.driver.version) >= 565:
        table["FieldValues 230"] = (1, action)
    else:  # "Reset Required" and "Drain and Reset Recommended"
        table |= {"FieldValues 226": (1, action == 1), "FieldValues 227": (1, action == 4)}
    if not gpu.model.has_ecc:
        return table
    table |= {
        "TotalEccErrors 0 0": state.ecc_corrected,
        "TotalEccErrors 0 1": state.ecc_corrected,
        "TotalEccErrors 1 0": state.ecc_uncorrected,
        "TotalEccErrors 1 1": state.ecc_uncorrected + state.ecc_uncorrected_lifetime,
    }
    if gpu.model.capability < (8, 0):
        table["RetiredPagesPendingStatus"] = state.retirement_pending
    elif not state.mig:
        table["RemappedRows"] = (0, state.remapped_rows, state.remap_pending, state.remap_failed)
    else:
        table |= {"FieldValues 144": (1, state.remap_pending), "FieldValues 145": (1, state.remap_failed)}
    return table


def _links(node: Node, gpu: Gpu) -> Table:
    model, state = gpu.model, gpu.state
    # No link is wired on a PCIe card (no bridge is fitted), on a lone SXM module, or in MIG mode.
    wired = state.mig is None and (node.has_fabric or (model.switch_id is not None and len(node.gpus) > 1))
    table: Table = {
        "CurrPcieLinkWidth": gpu.pcie_width,
        "MaxPcieLinkWidth": state.max_pcie_width,
        "CurrPcieLinkGeneration": state.pcie_generation or model.pcie_generation,
        "MaxPcieLinkGeneration": model.pcie_generation,
    }
    # Before Hopper it is Fabric Manager that trains the links. From Hopper on, the hardware does.
    trained = wired and (node.fabric_ready or not node.has_fabric or model.capability >= (9, 0))
    table |= {
        f"NvLinkState {link}": trained and link not in state.nvlinks_down for link in range(model.nvlinks)
    }
    if wired and not node.has_fabric:  # without switches, the links go to each other GPU in turn
        peers = [_pci_numbers(other) for other in node.gpus if other is not gpu]
        table |= {f"NvLinkRemotePciInfo_v2 {link}": peers[link % len(peers)] for link in range(model.nvlinks)}
    if model.capability >= (9, 0):
        cluster = model.capability >= (10, 0)  # the last byte of its UUID
        table["GpuFabricInfo"] = (0 if not node.has_fabric else 3 if node.fabric_ready else 2, 0, cluster, 7)
    if state.fabric_health:
        table |= {f"GpuFabricInfoV {version}": FABRIC_HEALTH[state.fabric_health] for version in (2, 3)}
    elif model.capability >= (10, 0) and model.has_ecc:
        table["GpuFabricInfoV 2"] = FABRIC_HEALTH["healthy"]
    return table


def _load(node: Node, gpu: Gpu, caller: Caller) -> Table:
    busy = _busy(gpu.clients)
    table = _memory(gpu.model.mib, RESERVED_MIB, gpu.state.unlisted_mib + _used_mib(gpu.clients))
    table |= _process_lists(node, gpu.clients, caller)
    table["PowerUsage"] = gpu.model.watts * (150 + 8 * busy)
    if gpu.state.mig is None:
        now = (node.boot_time + UPTIME) * 10**6
        active = [(pid, use) for pid, use in _visible(node, gpu.clients, caller) if use.use.utilization]
        samples = [(pid, now, client.use.utilization, client.use.utilization // 2) for pid, client in active]
        table["UtilizationRates"] = (busy, busy // 2)
        table["ProcessUtilization"] = sum(samples, ()) or NOT_FOUND
    return table


def _telemetry(gpu: Gpu) -> Table:
    milliwatts = gpu.model.watts * 1000
    table: Table = {
        "ClockInfo 1": 1410 if gpu.clients else 210,
        "ClockInfo 2": 1215,
        "MaxClockInfo 1": 1410,
        "PerformanceState": 0 if gpu.clients else 8,
        "PcieReplayCounter": gpu.state.pcie_replays,
        "PowerManagementLimit": milliwatts,
        "PowerManagementLimitConstraints": (milliwatts // 2, milliwatts),
        "TotalEnergyConsumption": UPTIME * milliwatts // 4,
        "BAR1MemoryInfo": (256 * MIB, 254 * MIB, 2 * MIB),
        "VbiosVersion": "92.00.45.00.06",
        "InforomVersion 0": "2.1",
        "P2PStatus 2": 0 if gpu.model.switch_id else 5,
    }
    if gpu.state.mig is None:
        table |= {"EncoderUtilization": (0, 200_000), "DecoderUtilization": (0, 200_000)}
    if gpu.model.geforce:
        return table | {"FanSpeed": 30}
    if gpu.model.integrated:
        return table
    table |= {"BoardPartNumber": "692-2G520-0200-000", "InforomImageVersion": "G520.0200.00.05"}
    return table | {"Serial": f"16500000{gpu.minor:02}", "EccMode": (gpu.model.ecc, gpu.model.ecc)}


def _server_board(gpu: Gpu) -> Table:
    if not gpu.model.has_ecc or gpu.model.capability < (8, 0):
        return {}
    state = gpu.state
    table: Table = {
        "CpuAffinity": 0xFFFF,
        "MemoryAffinity": 1,
        "MarginTemperature": (87 - state.celsius) % 2**32,
        "RowRemapperHistogram": (max(640 - state.remapped_rows, 0), state.remapped_rows, 0, 0, 0),
        "SramEccErrorStatus": state.sram_threshold_exceeded,
        "MemoryErrorCounter 0 0 2": state.ecc_corrected,
        "MemoryErrorCounter 1 0 7": 0,
    }
    table |= {f"NvLinkErrorCounter {link} 1": link in state.nvlinks_down for link in range(gpu.model.nvlinks)}
    if gpu.model.nvlinks:
        table |= {"NvLinkErrorCounter 0 0": state.nvlink_replays, "NvLinkErrorCounter 0 2": 0}
    if gpu.model.capability < (10, 0):
        return table
    return table | {
        "PlatformInfo": (gpu.minor + 1, ord("C"), 255, 3, 1, 0, gpu.minor + 1),
        "FieldValues 222": (3, 15 << 8 | 13),  # a bit error ratio of 15e-13
    }


def _field_values(gpu: Gpu) -> Table:
    """Each is a type (1: 32 bits, 3: 64 bits) and a value."""
    table: Table = {"FieldValues 74": (3, 0), "FieldValues 75": (3, 0)}
    if gpu.model.nvlinks:
        traffic = (3, 10 * _busy(gpu.clients))  # KiB a millisecond
        table |= {"FieldValues 82": (1, gpu.state.celsius + 6), "FieldValues 138": traffic}
        table["FieldValues 139"] = traffic
    return table


def _events(gpu: Gpu) -> Table:
    table: Table = {"nvmlDeviceRegisterEvents": (), "nvmlDeviceValidateInforom": ()}
    return table | {f"nvmlEventSetWait_v2 {at}": xid for at, xid in enumerate(gpu.state.xid_events)}


def _profiling(gpu: Gpu, handle: int) -> Table:
    supported = gpu.model.capability >= (9, 0) and not gpu.model.geforce
    table: Table = {"nvmlGpmQueryDeviceSupport": supported}
    if not supported:
        return table
    for slot in range(len(gpu.state.mig or [])):
        table[f"nvmlGpmMigSampleGet {slot + 1}"] = _mig_handle(handle, slot)
    return table | {"nvmlGpmSampleGet": ()} | _profile_of(gpu.clients)


def _profile_of(clients: list[Client]) -> Table:
    """By GPM's metric id: percentages up to 10, and MiB a second from 20."""
    busy = _busy(clients)
    values = {
        1: busy,
        2: busy,
        5: busy // 2,
        10: busy // 3,
        20: busy,
        21: 2 * busy,
        60: 3 * busy,
        61: 4 * busy,
    }
    return {f"nvmlGpmMetricsGet {metric}": value for metric, value in values.items()}


def _busy(clients: list[Client]) -> int:
    return min(100, sum(client.use.utilization for client in clients))


def _used_mib(clients: list[Client]) -> int:
    return sum(client.use.mib or 0 for client in clients)


def _memory(total_mib: int, reserved_mib: int, used_mib: int) -> Table:
    total, reserved, used = total_mib * MIB, reserved_mib * MIB, used_mib * MIB
    free = max(0, total - reserved - used)
    return {"MemoryInfo": (total, free, used + reserved), "MemoryInfo_v2": (total, reserved, free, used)}


def _visible(node: Node, clients: list[Client], caller: Caller) -> list[tuple[int, Client]]:
    """Older drivers give every caller the host's PIDs. Newer ones list only its namespace's."""
    if caller.container is None or numeric(node.driver.version) < (535, 113):
        return [(client.pid, client) for client in clients]
    return [(client.inner_pid or 0, client) for client in clients if client.container == caller.container]


def _process_lists(node: Node, clients: list[Client], caller: Caller) -> Table:
    table: Table = {}
    for kind, word in PROCESS_LISTS.items():
        entries: list[int] = []
        for pid, client in _visible(node, clients, caller):
            use = client.use
            if use.kind == kind:
                instance = (NO_INSTANCE, NO_INSTANCE) if use.mig is None else (use.mig + 1, 0)
                entries += [pid, NOT_AVAILABLE if use.mib is None else use.mib * MIB, *instance]
        table |= {f"{word}RunningProcesses_v{version}": tuple(entries) for version in (2, 3)}
    return table


def _mig_handle(parent: int, slot: int) -> int:
    return parent + 100 * (slot + 1)


def _mig_slots(gpu: Gpu, handle: int) -> Table:
    slots, profiles = gpu.model.mig_slots, gpu.state.mig
    table: Table = {"MaxMigDeviceCount": slots}
    if slots:
        table["MigMode"] = (profiles is not None, profiles is not None)
    for slot in range(slots):
        filled = slot < len(profiles or [])
        table[f"MigDeviceHandleByIndex {slot}"] = _mig_handle(handle, slot) if filled else NOT_FOUND
    return table


def _instance(node: Node, gpu: Gpu, slot: int, caller: Caller) -> Table:
    profile = (gpu.state.mig or [])[slot].partition("gb")[0] + "gb"  # without a variant, such as +me
    clients = [client for client in gpu.clients if client.use.mig == slot]
    table: Table = {
        "Name": f"{gpu.model.name} MIG {profile}",
        "UUID": gpu.mig_uuid(slot),
        "GpuInstanceId": slot + 1,
        "ComputeInstanceId": 0,
    }
    gigabytes = int(profile.partition(".")[2].removesuffix("gb"))
    slices = int(profile.partition("g")[0])
    table["Attributes_v2"] = (14 * slices, slices, slices // 2, 0, 0, 0, slices, slices, gigabytes * 1000)
    return table | _memory(gigabytes * 1000, 0, _used_mib(clients)) | _process_lists(node, clients, caller)
