"""What a GPU adds to a container's start, through gpunode's handler and through NVIDIA's runtime.

Both handlers look at the machine that they run on. So measure_handler() boots a throwaway node, as the
end-to-end tests do, and runs this file again inside it.
"""

import importlib
import json
import os
import sys
import tempfile
from pathlib import Path

from injection import Bundle, Row, build_image, compared, find_toolkit, medians

PROJECT = Path(__file__).resolve().parents[1]
HANDLERS = ["/usr/bin/gpunode-runtime", "/usr/bin/nvidia-container-runtime"]
SLOW_DRIVER = {
    "driver": {"version": "550.127.05", "start_milliseconds": 1_000},
    "gpu": {"all": {"persistence": False}},
}


def main() -> None:
    """Prints the times of one round."""
    image = Path("/run/image")
    if not image.exists():
        build_image(image)
    scratch = Path(tempfile.mkdtemp(dir="/run"))
    with_gpu, plain = (
        Bundle(scratch / devices, image, None, "", [f"NVIDIA_VISIBLE_DEVICES={devices}"])
        for devices in ("all", "void")
    )
    times = []
    for handler in HANDLERS:
        plain.time_creation(handler, gets_gpu=False)  # warms the caches
        times += [
            with_gpu.time_creation(handler, gets_gpu=True),
            plain.time_creation(handler, gets_gpu=False),
        ]
    print(json.dumps(times))


def measure_handler(gpunode: str, libraries: Path, scratch: Path, runs: int) -> list[Row]:
    toolkit = find_toolkit("handler")
    if toolkit is None:
        return []
    # The harness reads these when it is imported.
    os.environ.update(GPUNODE=gpunode, GPUNODE_SIM=str(libraries.absolute()))
    sys.path.append(str(PROJECT / "tests/e2e"))
    nodes, gpus = (importlib.import_module(f"harness.{name}") for name in ("node", "gpu"))
    with nodes.booted_node(scratch) as node:
        gpu = gpus.SimulatedGpu(node, count=8)
        gpu.install_driver()
        gpu.answer_as(SLOW_DRIVER)
        node.run("cp", gpunode, *toolkit.glob("nvidia-*"), "/usr/bin")
        node.run("ln", "-s", "gpunode", HANDLERS[0])
        inside = ["env", f"PYTHONPATH={PROJECT / 'sim'}", sys.executable, __file__]
        # One round at a time, since the node gives each command a deadline. Each takes the toolkit seconds.
        rounds: list[list[float]] = [json.loads(node.run(*inside)) for _ in range(runs // 3 + 2)]
    ours, ours_plain, theirs, theirs_plain = medians(rounds)
    return [
        ("runc create through the handler, no GPU", ours_plain, "ms", None),
        ("  with NVIDIA's toolkit", theirs_plain, "ms", None),
        *compared(
            "added by a GPU, with a slow driver", [ours - ours_plain, theirs - theirs_plain], "ms", 0.02
        ),
    ]


if __name__ == "__main__":
    main()
