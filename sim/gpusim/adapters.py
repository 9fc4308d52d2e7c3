"""RDMA adapters in sysfs, with their devices and libraries."""

import posixpath
from dataclasses import dataclass

from .description import Adapters, File, Files, Port
from .hardware import BRIDGE, BROADCOM, INTEL, ROOT_BUS, SPEEDS, Function, add_function, add_switch
from .node import Node
from .schema import unknown

MELLANOX, AMAZON, CONNECTX7, EFA = 0x15B3, 0x1D0F, 0x1021, 0xEFA1
ETHERNET, INFINIBAND = 0x020000, 0x020700
VERBS_MAJOR, FIRST_VERBS_MINOR = 231, 192
LINK_LAYERS = {"infiniband": "InfiniBand", "roce": "Ethernet", "efa": "Unknown"}
LANES = {100: "4X EDR", 200: "2X NDR", 400: "4X NDR", 800: "4X XDR"}
COUNTERS = [
    "link_downed",
    "symbol_error",
    "link_error_recovery",
    "port_rcv_errors",
    "local_link_integrity_errors",
    "excessive_buffer_overrun_errors",
]
ROUTES = "Iface\tDestination\tGateway\tFlags\tRefCnt\tUse\tMetric\tMask\n"


@dataclass(frozen=True)
class Adapter:
    number: int
    card: int
    address: str
    name: str
    kind: str
    gbps: int
    port: Port

    @property
    def has_device(self) -> bool:
        return self.port.on_bus and self.port.bound_to == "driver"


def adapters_of(node: Node) -> list[Adapter]:
    """In PCI order."""
    described = node.adapters
    if described is None:
        return []
    count = (len(node.gpus) if described.cards is None else described.cards) * described.functions
    for index in described.port:
        if index != "all" and index not in range(count):
            raise unknown("port", index, ["all", *range(count)], "node.adapters.port")
    return [_adapter(described, number) for number in range(count)]


def _adapter(described: Adapters, number: int) -> Adapter:
    port = described.port.get(number) or described.port.get("all") or Port()
    card, function = divmod(number, described.functions)
    kind = port.kind or described.kind
    name = port.name or (f"rdmap{card + 1}s{function}" if kind == "efa" else f"mlx5_{number}")
    return Adapter(
        number, card, f"0001:{card + 1:02x}:00.{function}", name, kind, port.gbps or described.gbps, port
    )


def verbs_devices(node: Node, chosen: bool | list[int] = True) -> dict[str, tuple[int, int]]:
    numbers = [each.number for each in adapters_of(node) if each.has_device] if node.adapters else [0]
    return {
        f"/dev/infiniband/uverbs{number}": (VERBS_MAJOR, FIRST_VERBS_MINOR + number)
        for number in (chosen if isinstance(chosen, list) else numbers if chosen else [])
    }


def rdma_libraries(node: Node, directory: str) -> Files:
    if node.adapters is None or not node.adapters.libraries:
        return {}
    own = ["libefa.so.1", "libnccl-net.so"] if node.adapters.kind == "efa" else ["libmlx5.so.1"]
    return {f"{directory}/{name}": File(library=name) for name in ["libibverbs.so.1", *own]}


def write_adapters(node: Node) -> None:
    if node.adapters is None:
        return
    uplink = "eth0"
    for adapter in adapters_of(node):
        node.names |= {
            f"nic{adapter.number}.address": adapter.address,
            f"nic{adapter.number}.name": adapter.name,
        }
        if adapter.port.on_bus:
            _add_adapter(node, adapter, _add_slot(node, node.adapters, adapter.card))
        if adapter.port.default_route:
            uplink = f"ens{adapter.number}"
    node.tree.write("/proc/net/route", f"{ROUTES}{uplink}\t00000000\t0100000A\t0003\t0\t0\t100\t00000000\n")
    for path, (major, minor) in verbs_devices(node).items():
        node.tree.device(path, major, minor)
    node.tree.add(rdma_libraries(node, "/usr/lib"), node.expand)
    if node.adapters.peermem and node.driver.loaded:
        node.tree.attributes("/sys/module/nvidia_peermem", {"version": node.driver.version})


def _add_slot(node: Node, described: Adapters, card: int) -> str:
    if node.described.virtual_machine:
        return ROOT_BUS
    if described.beside_gpus and card < len(node.gpus):
        slot = f"{add_switch(node, card)}/0000:12:{card:02x}.0"
        add_function(node, slot, Function(BROADCOM, 0xC010, BRIDGE, "pcieport"))
    else:
        slot = f"/sys/devices/pci0001:00/0001:00:{card:02x}.0"
        add_function(node, slot, Function(INTEL, 0x347A, BRIDGE, "pcieport"))
    node.tree.attributes(slot, {"max_link_width": 16})
    return slot


def _add_adapter(node: Node, adapter: Adapter, slot: str) -> None:
    port, directory = adapter.port, f"{slot}/{adapter.address}"
    _add_pci_function(node, adapter, directory)
    link = {"current_link_width": port.pcie_width, "max_link_width": 16}
    node.tree.attributes(
        directory, link | {"current_link_speed": f"{SPEEDS[port.pcie_generation]} GT/s PCIe"}
    )
    if port.manages_nvswitches:
        node.tree.write(f"{directory}/vpd", b"\x82\x0a\x00ConnectX-7\x90\x0e\x00VA\x0bSMDL=SW_MNG\x78")
    if not adapter.has_device:
        return
    _add_rdma_device(node, adapter, directory)
    verbs = f"{directory}/infiniband_verbs/uverbs{adapter.number}"
    node.tree.attributes(verbs, {"ibdev": adapter.name})
    _add_to_class(node, verbs, directory)
    if adapter.kind != "efa":
        _add_to_class(node, f"{directory}/net/ens{adapter.number}", directory)
    for index in range(port.virtual_functions):
        address, name = (
            f"{adapter.address[:8]}{index + 1:02x}{adapter.address[10:]}",
            f"{adapter.name}v{index}",
        )
        child = Adapter(adapter.number, adapter.card, address, name, adapter.kind, adapter.gbps, Port("down"))
        _add_pci_function(node, child, f"{slot}/{address}")
        node.tree.link(f"{slot}/{address}/physfn", f"../{adapter.address}")
        _add_rdma_device(node, child, f"{slot}/{address}")


def _add_pci_function(node: Node, adapter: Adapter, directory: str) -> None:
    vendor, device, driver = (
        (AMAZON, EFA, "efa") if adapter.kind == "efa" else (MELLANOX, CONNECTX7, "mlx5_core")
    )
    bound = {"driver": driver, "vfio-pci": "vfio-pci"}.get(adapter.port.bound_to)
    kind = INFINIBAND if adapter.kind == "infiniband" else ETHERNET
    add_function(node, directory, Function(vendor, adapter.port.pci_id or device, kind, bound))
    node.tree.attributes(directory, {"numa_node": 0})


def _add_to_class(node: Node, directory: str, function: str) -> None:
    listed = "/sys/class/" + "/".join(directory.split("/")[-2:])
    node.tree.link(listed, posixpath.relpath(directory, posixpath.dirname(listed)))
    node.tree.link(f"{directory}/device", f"../../../{posixpath.basename(function)}")


def _add_rdma_device(node: Node, adapter: Adapter, function: str) -> None:
    tree, port, directory = node.tree, adapter.port, f"{function}/infiniband/{adapter.name}"
    guid = f"a088:c203:00ad:{adapter.number:04x}"
    _add_to_class(node, directory, function)
    tree.attributes(directory, {"node_guid": guid, "fw_ver": port.firmware})
    no_link = "2: Polling" if adapter.kind == "infiniband" else "3: Disabled"
    files: dict[str, object] = {
        "state": {"active": "4: ACTIVE", "init": "2: INIT", "down": "1: DOWN"}[port.state],
        "phys_state": no_link if port.state == "down" else "5: LinkUp",
        "rate": "10 Gb/sec (4X SDR)"
        if port.state == "down"
        else f"{adapter.gbps} Gb/sec ({LANES.get(adapter.gbps, '1X EDR')})",
        "link_layer": LINK_LAYERS[adapter.kind],
        "pkeys/0": f"{port.partition_key:#06x}",
        "gids/0": f"fe80:0000:0000:0000:{guid}",
    }
    if adapter.kind == "efa":
        tree.attributes(f"{directory}/hw_counters", {"no_completion_cmds": 0} | port.counters)
    else:
        tree.attributes(directory, {"hca_type": "MT4129", "board_id": port.board})
        tree.attributes(f"{directory}/ports/1/counters", dict.fromkeys(COUNTERS, 0) | port.counters)
    if adapter.kind == "roce":
        mapped = f"0000:0000:0000:0000:0000:ffff:c0a8:{adapter.number:02x}03"
        gids = [files["gids/0"]] * 2 + [mapped] * (2 if port.has_address else 0)
        for index, gid in enumerate(gids):
            files |= {
                f"gids/{index}": gid,
                f"gid_attrs/types/{index}": "RoCE v2" if index % 2 else "IB/RoCE v1",
            }
    tree.attributes(f"{directory}/ports/1", files)
