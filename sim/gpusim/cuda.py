"""What the simulated libcuda knows of each GPU. sim/driver/cuda_device.cpp reads these lines."""

from collections.abc import Iterator

from .node import Caller, Gpu, Node

# By the major of the compute capability: the memory's bus in bits, its clock in MHz, and TFLOP/s. These are
# round figures of the right size, not measurements.
RATINGS = {
    6: (4096, 715, 7),
    7: (4096, 877, 60),
    8: (5120, 1593, 200),
    9: (5120, 2619, 500),
    10: (7680, 3996, 900),
    12: (512, 14001, 180),
}
MEGABYTES_PER_LANE = {1: 250, 2: 500, 3: 985, 4: 1969, 5: 3938, 6: 7563}
MEGABYTES_PER_NVLINK = 21_000
MEGABYTES_ON_CHIP = 55_000


def device_answers(node: Node, caller: Caller) -> str:
    return "".join(line for handle, gpu in enumerate(caller.gpus, 1) for line in _device(node, gpu, handle))


def nvml_settings(node: Node, caller: Caller) -> str:
    """Lines that go before NVML's other answers, since the first answer to a question counts."""
    lines = []
    for handle, gpu in enumerate(caller.gpus, 1):
        if watts := gpu.state.power_limit_watts:
            lines.append(f"{handle} nvmlDeviceGetEnforcedPowerLimit=0 {watts * 1000}\n")
            lines.append(f"{handle} nvmlDeviceGetPowerManagementLimit=0 {watts * 1000}\n")
            lines.append(f"{handle} nvmlDeviceGetPowerManagementDefaultLimit=0 {gpu.model.watts * 1000}\n")
        load = gpu.state.cuda
        loaded = {
            "milliwatts": (watts or gpu.model.watts) * 10 * load.power,
            "celsius": gpu.state.celsius + load.power // 3 + handle * 5 % 7,
            "megahertz": 1410 * load.compute_speed // 100,
        }
        lines += [f"{handle} loaded {name}={value}\n" for name, value in loaded.items()]
        if node.unified_memory:
            lines += [f"{handle} nvmlDeviceGetMemoryInfo{version}=3\n" for version in ("", "_v2")]
    return "".join(lines)


def _device(node: Node, gpu: Gpu, handle: int) -> Iterator[str]:
    model, state, load = gpu.model, gpu.state, gpu.state.cuda
    bus_bits, megahertz, teraflops = RATINGS.get(model.capability[0], RATINGS[6])
    lane = MEGABYTES_PER_LANE[state.pcie_generation or model.pcie_generation]
    pcie = lane * gpu.pcie_width * 0.85
    pcie = MEGABYTES_ON_CHIP if model.integrated else pcie
    nvlink = MEGABYTES_PER_NVLINK * (model.nvlinks - len(state.nvlinks_down))
    numbers = [
        model.capability[0],
        model.capability[1],
        node.unified_memory,
        state.compute_mode == "prohibited",
        node.described.peer_access and not model.geforce,
        bus_bits,
        megahertz * 1000,
        megahertz * bus_bits / 4 * 0.92 * load.memory_speed / 100,
        pcie * load.host_speed / 100,
        (nvlink if model.switch_id is not None else pcie) * load.peer_speed / 100,
        teraflops * 1e6 * load.compute_speed / 100,
        load.stuck_bit,
        load.kernel_error,
    ]
    yield f"{handle} device={' '.join(str(int(number)) for number in numbers)}\n"
    uuids = [gpu.uuid] if state.mig is None else [gpu.mig_uuid(slot) for slot in range(len(state.mig))]
    yield from (f"0 {uuid}={handle}\n" for uuid in uuids)
    flaws = [
        ("spoils", load.wrong_result),
        ("spoils", load.corrupts),
        ("hangs", load.hangs_in),
        ("ignores", load.ignores),
    ]
    yield from (f"{handle} {flaw} {work}=\n" for flaw, work in flaws if work)
