"""The lines that make calls hang, crash, wait or fail. sim/driver/faults.cpp reads them."""

from collections.abc import Iterator

from .description import Fault, Faults
from .node import Gpu, Node

KINDS = ["hang", "stubborn-hang", "crash", "delay", "error"]
ALWAYS, FROM_CALL, ONLY_CALL = range(3)


def fault_answers(node: Node, gpus: list[Gpu], prefix: str = "") -> str:
    """The faults of the functions whose names begin with `prefix`."""
    lines = []
    for handle, faults in enumerate([node.driver.fault, *(gpu.state.fault for gpu in gpus)]):
        entries = [
            f"{KINDS.index(fault.kind)} {fault.milliseconds if fault.kind == 'delay' else fault.code}"
            f" {extent} {call}"
            for fault in _listed(faults)
            for extent, call in _reach(fault, of_driver=handle == 0)
            if call.startswith(prefix)
        ]
        if entries:
            lines.append(f"{handle} fault={' '.join(entries)}\n")
    return "".join(lines)


def faulty_calls(node: Node) -> Iterator[str]:
    for faults in [node.driver.fault, *(gpu.state.fault for gpu in node.gpus)]:
        for fault in _listed(faults):
            yield from (call for extent, call in _reach(fault, of_driver=False) if extent != ALWAYS)


def _listed(faults: Faults) -> list[Fault]:
    return [faults] if isinstance(faults, Fault) else faults or []


def _reach(fault: Fault, of_driver: bool) -> list[tuple[int, str]]:
    if fault.only_call:
        calls = [fault.only_call] if isinstance(fault.only_call, str) else fault.only_call
        return [(ONLY_CALL, call) for call in calls]
    if fault.from_call:
        return [(FROM_CALL, fault.from_call)]
    # An error's code is NVML's, and would mean something else to CUDA.
    return [(ALWAYS, "nvml"), (ALWAYS, "cu")] if of_driver and fault.kind != "error" else [(ALWAYS, "nvml")]
