"""Puts the simulator's GPU, kernel module and driver files into a node. Processes and cgroups stay real."""

import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from . import needs

LIBRARY_DIRECTORY = f"/usr/lib/{subprocess.check_output(['g++', '-print-multiarch'], text=True).strip()}"
SIMULATED_LIBRARY_DIRECTORY = "usr/lib/x86_64-linux-gnu"
KERNEL_FILES = "/run/simulated-kernel"
DEVICES = ["/dev/nvidia0", "/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools"]

# The rest of /sys/devices has to stay real, so the PCI devices are linked from elsewhere.
COPY_KERNEL_FILES = f"""
    mkdir {KERNEL_FILES}
    cp -a "$1/sys" "$1/proc/driver" "$1/proc/devices" "$1/proc/modules" {KERNEL_FILES}
    for link in {KERNEL_FILES}/sys/bus/pci/devices/*; do ln -sfn "$(realpath "$link")" "$link"; done
    cp -a "$1"/dev/nvidia* "$1/dev/kmsg" /dev
"""
SHOW_KERNEL_FILES = f"""
    for name in bus/pci module; do mount --bind {KERNEL_FILES}/sys/$name /sys/$name; done
    for name in driver devices modules; do
        if [ -e /proc/$name ]; then mount --bind {KERNEL_FILES}/$name /proc/$name; fi
    done
"""


class SimulatedGpu:
    def __init__(self, node, driver="550.127.05", count=1, model=None):
        self.node, self.driver, self.count = node, driver, count
        self._model = {"model": model} if model else {}
        self.tree = self._build({})
        node.shell(COPY_KERNEL_FILES + SHOW_KERNEL_FILES, self.tree)
        self.uuids = node.shell("grep -ho 'GPU-.*' /proc/driver/nvidia/gpus/*/information").split()
        self.uuid = self.uuids[0]
        self.addresses = node.run("ls", "/proc/driver/nvidia/gpus").split()

    def install_driver(self):
        """Returns the files that a runtime mounts into a container."""
        files = sorted((self.tree / SIMULATED_LIBRARY_DIRECTORY).glob(f"*.so.{self.driver}"))
        self.node.run("cp", *files, LIBRARY_DIRECTORY)
        self.node.run("cp", self.tree / "usr/bin/nvidia-smi", "/usr/bin")
        self.node.run("ldconfig")
        return [*(f"{LIBRARY_DIRECTORY}/{file.name}" for file in files), "/usr/bin/nvidia-smi"]

    def let_the_chart_change_it(self):
        """Lets pods with hostPID reach the tree in which the driver keeps its modes and instances."""
        tree = str(self.tree)
        self.node.run("mount", "--bind", self.tree / "proc/driver", "/proc/driver")
        self.node.run("ln", "-s", f"/proc/1/root{tree}", "/dev/simulated")
        # The path is inside the library, so its length has to stay.
        link = "/dev/simulated".rjust(len(tree), "/")
        self.node.run("sed", "--in-place", f"s,{tree},{link},g", self.library("libnvidia-ml"))

    def library(self, name):
        return f"{LIBRARY_DIRECTORY}/{name}.so.{self.driver}"

    def answer_as(self, description):
        """NVML answers as on this simulated node from now on, in the running containers too."""
        self.node.shell('cat "$1" 1<>"$2"', self.nvml_of(description), self.library("libnvidia-ml"))

    def log(self, message):
        """The kernel logs this now."""
        sequence = self.node.shell("wc -l </dev/kmsg")
        microseconds = int(float(self.node.run("cat", "/proc/uptime").split()[0]) * 1e6)
        self.node.shell('echo "$1" >>/dev/kmsg', f"4,{sequence},{microseconds},-;{message}")

    def answer_inside(self, container, own, *others):
        """In `container` alone, NVML answers as it does in the simulated container `own`."""
        answers = f"{KERNEL_FILES}/nvml-{container.id}"
        description = {"containers": [own | {"name": "own"}, *others], "inside": "own"}
        self.node.run("cp", self.nvml_of(description), answers)
        self.node.run(
            "nsenter",
            "--target",
            container.pid,
            "--mount",
            "mount",
            "--bind",
            answers,
            self.library("libnvidia-ml"),
        )

    def nvml_of(self, description):
        return self._build(description) / SIMULATED_LIBRARY_DIRECTORY / f"libnvidia-ml.so.{self.driver}"

    def _build(self, description):
        directory = Path(tempfile.mkdtemp(prefix="simulated-", dir=self.node.state))
        described = directory / "node.yaml"
        described.write_text(
            yaml.safe_dump(
                {"gpus": self.count, "driver": {"version": self.driver}} | self._model | description
            )
        )
        builder = [sys.executable, needs.PROJECT / "sim/build-node", "--libraries", needs.SIMULATOR]
        return Path(subprocess.check_output([*builder, described, directory / "root"], text=True).strip())
