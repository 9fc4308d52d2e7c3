"""What the simulated NCCL knows of the network between nodes. sim/driver/nccl_link.cpp reads these lines."""

from .adapters import adapters_of
from .node import Node


def fabric_answers(node: Node) -> str:
    network = node.described.nccl_network
    lines = [f"place 0={node.described.name} {network.leaf or '-'}"]
    active = [
        adapter for adapter in adapters_of(node) if adapter.has_device and adapter.port.state == "active"
    ]
    for at, adapter in enumerate(active):
        lines.append(f"adapter {at}={adapter.name} {adapter.gbps * 125} {int(adapter.kind == 'efa')}")
    for at, fault in enumerate(network.faults):
        places = " ".join(name or "*" for name in (fault.adapter, fault.peer, fault.leaf))
        numbers = (
            int(fault.uplink),
            fault.percent,
            fault.least_ranks,
            sum(1 << time for time in set(fault.times)),
        )
        lines.append(f"fault {at}={fault.kind} {places} {' '.join(map(str, numbers))}")
    return "".join(f"0 fabric {line}\n" for line in lines)
