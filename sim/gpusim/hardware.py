"""The PCI bus in sysfs. On bare metal the GPUs sit behind one PCIe switch; in a guest, on the root bus.

An integrated GPU has a root port of its own. On a node with RDMA adapters, each GPU has a switch of its own.
"""

import posixpath
import struct
from dataclasses import dataclass

from .node import Gpu, Node

ROOT_BUS = "/sys/devices/pci0000:00"
NVIDIA, INTEL, BROADCOM, MICROSOFT = 0x10DE, 0x8086, 0x1000, 0x1414
VGA, ACCELERATOR, BRIDGE, NVSWITCH, NVME = 0x030000, 0x030200, 0x060400, 0x068000, 0x010802
SPEEDS = {1: "2.5", 2: "5.0", 3: "8.0", 4: "16.0", 5: "32.0", 6: "64.0"}
ACS_CAPABILITY, ACS_SUPPORTED, ACS_REDIRECTING = 0x0001000D, 0x5F, 0x1D


@dataclass(frozen=True)
class Function:
    vendor: int
    device: int
    kind: int
    driver: str | None


def switch_addresses(node: Node) -> list[str]:
    taken = [gpu.address for gpu in node.gpus]
    free = [address for bus in range(0xC0, 0xE0) if (address := f"0000:{bus:02x}:00.0") not in taken]
    return free[: node.model.switches if node.has_switches else 0]


def write_hardware(node: Node) -> None:
    add_function(node, f"{ROOT_BUS}/0000:00:02.0", Function(INTEL, 0x0A54, NVME, "nvme"))
    if node.wsl:
        add_function(node, f"{ROOT_BUS}/c3d1:00:00.0", Function(MICROSOFT, 0x008E, ACCELERATOR, "dxgkrnl"))
        return
    for gpu in node.gpus:
        port = ROOT_BUS
        if not node.described.virtual_machine:
            upstream = None if node.model.integrated else add_switch(node, gpu.index if node.adapters else 0)
            own_root_port = f"{ROOT_BUS}/0000:00:{3 + gpu.index:02x}.0"
            port = f"{upstream}/0000:11:{gpu.index:02x}.0" if upstream else own_root_port
            vendor, device = (BROADCOM, 0xC010) if upstream else (INTEL, 0x347A)
            add_function(node, port, Function(vendor, device, BRIDGE, "pcieport"))
            node.tree.attributes(port, _link(gpu) | {"max_link_width": gpu.state.slot_width})
        _add_gpu(node, f"{port}/{gpu.address}", gpu)
    for address in switch_addresses(node):
        driver = "nvidia-nvswitch" if node.driver.loaded else None
        switch = Function(NVIDIA, node.model.switch_id or 0, NVSWITCH, driver)
        add_function(node, f"{ROOT_BUS}/{address}", switch)


def add_switch(node: Node, number: int) -> str:
    """Gives the directory of its upstream port."""
    root_port = f"{ROOT_BUS}/0000:00:{3 + number:02x}.0"
    upstream = f"{root_port}/0000:10:{number:02x}.0"
    add_function(node, root_port, Function(INTEL, 0x347A, BRIDGE, "pcieport"))
    add_function(node, upstream, Function(BROADCOM, 0xC010, BRIDGE, "pcieport"))
    return upstream


def _add_gpu(node: Node, directory: str, gpu: Gpu) -> None:
    tree, state = node.tree, gpu.state
    unbound = state.bound_to == "nothing" or (state.bound_to == "nvidia" and not node.driver.loaded)
    kind = VGA if "RTX" in gpu.model.name else ACCELERATOR
    add_function(
        node, directory, Function(NVIDIA, gpu.model.pci_id, kind, None if unbound else state.bound_to)
    )
    tree.attributes(directory, _link(gpu) | {"numa_node": 0, "resource": _resources(gpu)})
    if not state.on_bus:
        tree.write(f"{directory}/config", b"\xff" * 256)
        tree.attributes(directory, {"current_link_speed": "Unknown", "current_link_width": 63})
    if node.described.iommu != "none":
        group = f"/sys/kernel/iommu_groups/{20 + gpu.index}"
        tree.attributes(group, {"type": "identity" if node.described.iommu == "passthrough" else "DMA-FQ"})
        tree.link(f"{directory}/iommu_group", posixpath.relpath(group, directory))


def _link(gpu: Gpu) -> dict[str, object]:
    best = gpu.model.pcie_generation
    return {
        "current_link_speed": f"{SPEEDS[gpu.state.pcie_generation or best]} GT/s PCIe",
        "max_link_speed": f"{SPEEDS[best]} GT/s PCIe",
        "current_link_width": gpu.pcie_width,
        "max_link_width": gpu.state.max_pcie_width,
    }


def _resources(gpu: Gpu) -> str:
    registers, window, unused = 0xA0000000 + (gpu.index << 24), (0x200 + gpu.index) << 36, (0, 0, 0)
    bars = [
        (registers, registers + (1 << 24) - 1, 0x40200),
        (window, window + (1 << 35) - 1, 0x14220C) if gpu.state.bar_assigned else unused,
        unused,
        (window + (1 << 35), window + (1 << 35) + (1 << 25) - 1, 0x14220C),
        *[unused] * 3,
    ]
    return "\n".join(" ".join(f"{value:#018x}" for value in bar) for bar in bars)


def add_function(node: Node, directory: str, function: Function) -> None:
    tree, address = node.tree, posixpath.basename(directory)
    identity = {"vendor": f"{function.vendor:#06x}", "device": f"{function.device:#06x}"}
    tree.attributes(directory, identity | {"class": f"{function.kind:#08x}"})
    tree.write(f"{directory}/config", _configuration_space(function, node.described.acs))
    tree.link(f"/sys/bus/pci/devices/{address}", posixpath.relpath(directory, "/sys/bus/pci/devices"))
    if function.driver:
        driver = f"/sys/bus/pci/drivers/{function.driver}"
        tree.link(f"{driver}/{address}", posixpath.relpath(directory, driver))
        tree.link(f"{directory}/driver", posixpath.relpath(driver, directory))


def _configuration_space(function: Function, acs: bool) -> bytes:
    space = bytearray(4096)
    is_bridge = function.kind == BRIDGE
    header = (function.vendor, function.device, 0x0406, 0x0010, function.kind << 8 | 0xA1, is_bridge)
    struct.pack_into("<HHHHI2xB", space, 0, *header)
    if is_bridge:
        struct.pack_into("<IHH", space, 0x100, ACS_CAPABILITY, ACS_SUPPORTED, ACS_REDIRECTING if acs else 0)
    return bytes(space)
