#!/usr/bin/python3
"""Does nvidia-container-runtime's job: adds the driver to a container that asks for GPUs, then runs runc."""

import json
import os
import sys
from pathlib import Path


def inject(spec, driver_files, devices):
    for path in driver_files:
        spec["mounts"].append({"source": path, "destination": path, "options": ["ro", "bind"]})
    for path in devices:
        number = os.stat(path).st_rdev
        device = {"type": "c", "major": os.major(number), "minor": os.minor(number)}
        spec["linux"].setdefault("devices", []).append(device | {"path": path, "fileMode": 0o666})
        spec["linux"]["resources"]["devices"].append(device | {"allow": True, "access": "rwm"})


if __name__ == "__main__":
    if "create" in sys.argv:
        config = Path(sys.argv[sys.argv.index("--bundle") + 1], "config.json")
        spec = json.loads(config.read_text())
        if any(entry.startswith("NVIDIA_VISIBLE_DEVICES=") for entry in spec["process"]["env"]):
            inject(spec, **json.loads(Path("/run/nvidia-handler.json").read_text()))
            config.write_text(json.dumps(spec))
    os.execvp("runc", ["runc", *sys.argv[1:]])
