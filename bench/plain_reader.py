"""A plain C program that reads the files of `doctor` or `ps` once, as a measure that follows the machine.

The patterns name what gpunode read on the busy node when the targets were set. They stay as they are, so that
reading more makes the ratio worse.
"""

import subprocess
from pathlib import Path

from measure import Command

BUNDLE = "run/containerd/io.containerd.runtime.v2.task/k8s.io/*"
LIBRARIES = [
    "etc/ld.so.cache",
    "usr/lib/x86_64-linux-gnu/libcuda.so.1",
    "usr/lib/x86_64-linux-gnu/libnvidia-ml.so.1",
]
PROCESS = ["stat", "status", "cgroup"]
OF_BOTH = [
    *LIBRARIES,
    "etc/os-release",
    "etc/passwd",
    "proc/cpuinfo",
    "proc/modules",
    "proc/stat",
    "proc/uptime",
    "proc/sys/kernel/hostname",
    "proc/sys/kernel/osrelease",
    "sys/firmware/efi/efivars/SecureBoot-*",
    "sys/kernel/security/lockdown",
    "sys/module/nvidia/version",
    "var/lib/kubelet/device-plugins/kubelet_internal_checkpoint",
]
OF_DOCTOR = [
    "dev/kmsg",
    "etc/containerd/config.toml",
    "etc/nvidia-container-runtime/config.toml",
    "proc/[0-9]*/comm",
    "proc/driver/nvidia/gpus/*/information",
    "sys/bus/pci/devices/*/class",
    "sys/bus/pci/devices/*/config",
    "sys/bus/pci/devices/*/device",
    "sys/bus/pci/devices/*/*_link_width",
    "sys/bus/pci/devices/*/vendor",
    "var/lib/dpkg/status",
    "var/log/pods/*/*/0.log",
]


def files_of_doctor(root: Path) -> list[Path]:
    files = _matching(root, OF_BOTH + OF_DOCTOR)
    for bundle, process in _containers(root):
        files += [bundle / name for name in ("config.json", "init.pid", "runtime")]
        files += [process / name for name in PROCESS]
        if (bundle / "rootfs/dev/nvidiactl").exists():
            files += [process / name for name in ("environ", "limits", "mountinfo")]
            files += _matching(bundle / "rootfs", LIBRARIES)
    return files


def files_of_ps(root: Path) -> list[Path]:
    files = _matching(root, OF_BOTH)
    for bundle, process in _containers(root):
        if (bundle / "rootfs/dev/nvidiactl").exists():
            files += [bundle / "config.json", *(process / name for name in PROCESS)]
    return files


def reader_of(files: list[Path], scratch: Path) -> Command:
    program, names = scratch / "read_files", scratch / "files.txt"
    subprocess.run(["cc", "-O2", "-o", program, Path(__file__).with_name("read_files.c")], check=True)
    names.write_text("".join(f"{file}\n" for file in files))
    return [str(program), str(names)]


def _matching(root: Path, patterns: list[str]) -> list[Path]:
    return [file for pattern in patterns for file in sorted(root.glob(pattern))]


def _containers(root: Path) -> list[tuple[Path, Path]]:
    """The bundle of each container, and its process's directory."""
    return [
        (bundle, root / "proc" / (bundle / "init.pid").read_text().strip()) for bundle in root.glob(BUNDLE)
    ]
