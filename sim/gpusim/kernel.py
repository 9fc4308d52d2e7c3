"""The kernel module: its files on disk, and what it shows in /proc, /sys, /dev and the log."""

import os

from .description import LogLine
from .hardware import switch_addresses
from .node import Gpu, Node
from .tree import Tree

GPU_MAJOR, UVM_MAJOR, CAPS_MAJOR, SWITCH_MAJOR = 195, 234, 237, 238
Devices = dict[str, tuple[int, int]]


def device_nodes(node: Node, gpus: list[Gpu]) -> Devices:
    """What a program needs in /dev to use these GPUs."""
    if node.wsl:
        return {"/dev/dxg": (10, 127)}
    if not node.driver.loaded:
        return {}
    devices = {"/dev/nvidiactl": (GPU_MAJOR, 255)}
    if node.driver.uvm:
        devices |= {"/dev/nvidia-uvm": (UVM_MAJOR, 0), "/dev/nvidia-uvm-tools": (UVM_MAJOR, 1)}
    return devices | {f"/dev/nvidia{gpu.minor}": (GPU_MAJOR, gpu.minor) for gpu in gpus}


def create_devices(node: Node, tree: Tree, devices: Devices) -> None:
    parameters = _parameters(node)
    for name, (major, minor) in devices.items():
        if major == GPU_MAJOR:
            tree.device(name, major, minor, parameters["DeviceFileMode"], parameters["DeviceFileGID"])
        else:
            tree.device(name, major, minor)


def write_kernel(node: Node) -> None:
    loaded = node.driver.loaded and not node.wsl
    _write_module_list(node, loaded)
    _write_module_files(node)
    _write_devices(node, loaded)
    if loaded:
        _write_driver_state(node)
    _write_log(node, loaded)


def _parameters(node: Node) -> dict[str, int]:
    defaults = {"ModifyDeviceFiles": 1, "DeviceFileUID": 0, "DeviceFileGID": 0, "DeviceFileMode": 0o666}
    defaults |= {"NvLinkDisable": 0, "RmProfilingAdminOnly": 1, "EnableGpuFirmware": 18}
    return defaults | node.driver.parameters


def _taint(node: Node) -> str:
    return "OE" if node.driver.flavour == "open" else "POE"


def _banner(node: Node) -> str:
    version, built = node.driver.version, "Mon Sep 16 09:41:12 UTC 2024"
    if node.driver.flavour == "open":
        return f"NVIDIA UNIX Open Kernel Module for x86_64  {version}  Release Build  (root@build)  {built}"
    return f"NVIDIA UNIX x86_64 Kernel Module  {version}  {built}"


def _write_module_list(node: Node, loaded: bool) -> None:
    modules, majors = ["nvme"], [(1, "mem"), (10, "misc")]
    modules += sorted({gpu.state.bound_to.replace("-", "_") for gpu in node.gpus} & {"nouveau", "vfio_pci"})
    if loaded:
        modules += ["nvidia", "nvidia_modeset"]
        majors += [(GPU_MAJOR, "nvidia"), (GPU_MAJOR, "nvidia-modeset"), (GPU_MAJOR, "nvidiactl")]
        majors += [(CAPS_MAJOR, "nvidia-caps"), (SWITCH_MAJOR, "nvidia-nvswitch")]
    if loaded and node.driver.uvm:
        modules.append("nvidia_uvm")
        majors.append((UVM_MAJOR, "nvidia-uvm"))
        node.tree.attributes("/sys/module/nvidia_uvm/parameters", {"uvm_disable_hmm": "N"})
    listing = ""
    for name in reversed(modules):
        taint = f" ({_taint(node)})" if name.startswith("nvidia") else ""
        listing += f"{name} 1437696 0 - Live 0x0000000000000000{taint}\n"
        node.tree.attributes(f"/sys/module/{name}", {"initstate": "live"})
        os.utime(node.tree.path(f"/sys/module/{name}"), (node.boot_time + node.driver.loaded_at,) * 2)
    node.tree.write("/proc/modules", listing)
    characters = "".join(f"{major:3} {name}\n" for major, name in sorted(majors))
    node.tree.write("/proc/devices", f"Character devices:\n{characters}\nBlock devices:\n  8 sd\n")


def _write_module_files(node: Node) -> None:
    driver, layout = node.driver, node.layout
    in_tree = "kernel/drivers/nvme/host/nvme.ko:\n"
    node.tree.write(f"/usr/lib/modules/{node.kernel}/modules.dep", in_tree)
    version = driver.module_on_disk
    if version == "same":
        version = node.library_version or driver.version
    if version is None or node.wsl:
        return
    kernel, root = driver.built_for or node.kernel, node.tree.under(layout.root)
    directory = layout.modules.format(kernel=kernel)
    licence = "Dual MIT/GPL" if driver.flavour == "open" else "NVIDIA"
    names = [f"{layout.module_name}{part}.ko" for part in ("", "-modeset", "-uvm")]
    for name in names:
        root.write(
            f"{directory}/{name}", f"\x7fELF\0version={version}\0license={licence}\0vermagic={kernel}\0"
        )
    top, found, relative = directory.partition(f"/{kernel}/")
    if found:
        root.write(f"{top}/{kernel}/modules.dep", in_tree + "".join(f"{relative}/{n}:\n" for n in names))
    if directory.endswith("/dkms"):
        built = f"{version}/{kernel}/x86_64"
        root.directory(f"/var/lib/dkms/{layout.module_name}/{built}/module")
        root.link(f"/var/lib/dkms/{layout.module_name}/kernel-{kernel}-x86_64", built)


def _write_devices(node: Node, loaded: bool) -> None:
    devices = device_nodes(node, node.bound_gpus)
    if loaded:
        devices["/dev/nvidia-modeset"] = (GPU_MAJOR, 254)
        devices |= {f"/dev/nvidia-nvswitch{i}": (SWITCH_MAJOR, i) for i in range(len(switch_addresses(node)))}
        devices |= _write_mig_capabilities(node)
    create_devices(node, node.tree, devices)
    if node.described.layout == "operator":
        create_devices(node, node.tree.under(node.layout.root), devices)
    for name, (major, minor) in devices.items():
        node.tree.link(f"/dev/char/{major}:{minor}", f"..{name.removeprefix('/dev')}")


def _write_mig_capabilities(node: Node) -> Devices:
    """Returns the nodes that give access to the MIG instances. Each has a GPU instance of its own."""
    devices: Devices = {}
    listing = "config 1\nmonitor 2\n"
    for gpu in node.bound_gpus:
        if not gpu.model.mig_slots and not gpu.state.mig:
            continue
        names = [
            f"gi{gi}/{part}access" for gi in range(15) for part in ("", *(f"ci{ci}/" for ci in range(8)))
        ]
        minors = {name: minor for minor, name in enumerate(names, 3 + 135 * gpu.minor)}
        listing += "".join(f"gpu{gpu.minor}/{name} {minor}\n" for name, minor in minors.items())
        node.tree.write("/proc/driver/nvidia-caps/mig-minors", listing)
        for instance in range(1, len(gpu.state.mig or []) + 1):
            for name in (f"gi{instance}/access", f"gi{instance}/ci0/access"):
                minor = minors[name]
                access = f"/proc/driver/nvidia/capabilities/gpu{gpu.minor}/mig/{name}"
                node.tree.write(access, f"DeviceFileMinor: {minor}\nDeviceFileMode: 292\n")
                devices[f"/dev/nvidia-caps/nvidia-cap{minor}"] = (CAPS_MAJOR, minor)
    return devices


def _write_driver_state(node: Node) -> None:
    tree = node.tree
    tree.attributes("/sys/module/nvidia", {"version": node.driver.version, "taint": _taint(node)})
    tree.write("/proc/driver/nvidia/version", f"NVRM version: {_banner(node)}\nGCC version:  gcc 12.2.0\n")
    tree.write("/proc/driver/nvidia/params", "".join(f"{k}: {v}\n" for k, v in _parameters(node).items()))
    for gpu in node.bound_gpus:
        tree.write(f"/proc/driver/nvidia/gpus/{gpu.address}/information", _information(node, gpu))
    for address in switch_addresses(node):
        tree.write(f"/proc/driver/nvidia-nvswitch/devices/{address}/information", "BIOS Version: N/A\n")


def _information(node: Node, gpu: Gpu) -> str:
    wants_gsp = node.driver.flavour == "open" or _parameters(node)["EnableGpuFirmware"] & 0xF != 0
    uses_gsp = wants_gsp and gpu.model.capability >= (7, 5) and gpu.state.initialised
    facts = {
        "IRQ": 140 + gpu.index,
        "GPU UUID": gpu.uuid if gpu.state.initialised else "GPU-????????-????-????-????-????????????",
        "Video BIOS": "94.02.5c.00.02",
        "Bus Type": "PCIe",
        "Bus Location": gpu.address,
        "Device Minor": gpu.minor,
        "GPU Firmware": node.driver.version if uses_gsp else None,
        "GPU Excluded": "No",
    }
    lines = [f"{key}: \t {value}\n" for key, value in facts.items() if value is not None]
    return f"Model: \t\t {gpu.model.name}\n" + "".join(lines)


def _write_log(node: Node, loaded: bool) -> None:
    lines = [LogLine(f"Linux version {node.kernel}", 0)]
    if node.described.secure_boot:
        lines.append(LogLine("secureboot: Secure boot enabled", 0))
    if loaded:
        lines.append(LogLine(f"NVRM: loading {_banner(node)}", node.driver.loaded_at))
    lines += [LogLine(line) if isinstance(line, str) else line for line in node.described.kernel_log]
    records = []
    for sequence, line in enumerate(sorted(lines, key=lambda each: each.at)):
        # The kernel escapes the newlines within one record.
        text = node.expand(line.text).rstrip("\n").replace("\n", "\\x0a")
        records.append(f"4,{sequence},{line.at * 10**6 + sequence},-;{text}\n")
    node.tree.write("/dev/kmsg", "".join(records))
