"""What sixteen RDMA adapters add to `doctor` on the busy node."""

from pathlib import Path

from busy_node import busy_node
from gpusim import build_node
from measure import median_milliseconds

Row = tuple[str, float, str, float | None]


def measure_adapters(gpunode: str, libraries: Path, scratch: Path, runs: int) -> list[Row]:
    """RoCE costs the most, since each port's GIDs are read too."""
    nodes: dict[str, dict[str, object]] = {
        "plain": {},
        "roce": {"adapters": {"kind": "roce", "functions": 2}},
    }
    for name, adapters in nodes.items():
        build_node({**busy_node(100, 2_000), **adapters}, scratch / name, libraries)
    commands = [[gpunode, "doctor", "--root", str(scratch / name)] for name in nodes]
    without, with_adapters = median_milliseconds(commands, 5 * runs)
    return [
        ("doctor, the busy node with 16 RDMA adapters", with_adapters, "ms", None),
        ("  time against the same without them", with_adapters / without, "x", 1.1),
    ]
