"""The driver's user-space files, as each layout installs them."""

import functools
import os
import posixpath
from pathlib import Path

from . import elf
from .answers import cuda_answers, nvml_answers, reset_answers
from .cuda import device_answers, nvml_settings
from .fabric import fabric_answers
from .faults import fault_answers, faulty_calls
from .layouts import MULTIARCH, NIX_DRIVER, WSL_STORE
from .loader import write_loader_files
from .models import branch
from .node import Caller, Node
from .schema import DescriptionError
from .state import STATE, create_state
from .system import write_distribution
from .tree import Tree

NVML, CUDA, NCCL = "libnvidia-ml.so.1", "libcuda.so.1", "libnccl.so.2"
TABLE_MARK, TABLE_SIZE = b"gpusim answer table, 131072 bytes", 131072
# SONAME: the NVIDIA_DRIVER_CAPABILITIES word that brings it into a container.
CAPABILITIES = {
    NVML: "utility",
    "libnvidia-cfg.so.1": "utility",
    CUDA: "compute",
    "libnvidia-ptxjitcompiler.so.1": "compute",
    "libnvidia-nvvm.so.4": "compute",
    "libnvidia-encode.so.1": "video",
    "libnvcuvid.so.1": "video",
    "libEGL_nvidia.so.0": "graphics",
    "libGLX_nvidia.so.0": "graphics",
}
FIRST_BRANCH_WITH = {
    "nvmlDeviceGetGridLicensableFeatures_v4": 495,
    "nvmlDeviceGetMemoryInfo_v2": 510,
    "nvmlDeviceGetComputeRunningProcesses_v3": 510,
    "nvmlDeviceGetGraphicsRunningProcesses_v3": 510,
    "nvmlDeviceGetMPSComputeRunningProcesses_v3": 510,
    "nvmlGpmQueryDeviceSupport": 520,
    "nvmlDeviceGetGpuFabricInfo": 525,
    "nvmlDeviceGetCurrentClocksEventReasons": 535,
}


def file_name(soname: str, version: str) -> str:
    return f"{soname.partition('.so')[0]}.so.{version}"


def installed_path(node: Node, soname: str, version: str | None = None) -> str:
    """Where the library's file is, under the driver root. WSL has no version suffixes."""
    name = soname if node.wsl else file_name(soname, version or node.library_version or node.driver.version)
    return f"{node.layout.libraries}/{name}"


def all_answers(node: Node, caller: Caller) -> str:
    """The answer lines of both libraries, NVML and CUDA."""
    return (
        _own_answers(node, NVML, caller) + _own_answers(node, CUDA, caller) + fault_answers(node, caller.gpus)
    )


def _own_answers(node: Node, soname: str, caller: Caller) -> str:
    if soname == NVML:
        return nvml_settings(node, caller) + nvml_answers(node, caller) + reset_answers(node, caller)
    return cuda_answers(node, caller) + device_answers(node, caller) + fabric_answers(node)


def add_caller(node: Node, root: str, caller: Caller) -> None:
    """Gives the host, or a container with libraries of its own, a state file."""
    create_state(node.tree.under(root))
    node.callers[root] = caller


def library_content(node: Node, soname: str, root: str = "") -> bytes:
    """`root` names a caller that add_caller() has added."""
    if soname not in (NVML, CUDA):
        return elf.shared_object(soname)
    caller, home = node.callers[root], f"{node.home}{root}"
    answers = _own_answers(node, soname, caller)
    answers += fault_answers(node, caller.gpus, "nvml" if soname == NVML else "cu")
    answers += f"0 state={home}/{STATE}\n0 mps-directory={home}/tmp/nvidia-mps\n"
    answers += f"0 capabilities={home}/proc/driver/nvidia/capabilities\n"
    library = _with_answers(_template(node.libraries / soname), answers)
    too_new = [name for name, first in FIRST_BRANCH_WITH.items() if branch(node.driver.version) < first]
    for symbol in too_new + node.driver.missing_symbols:
        library = _without_symbol(library, symbol)
    return library


def is_simulated_library(content: bytes) -> bool:
    return content.startswith(b"\x7fELF") and b"\n0 state=" in content


def install_driver(node: Node) -> None:
    layout, version = node.layout, node.library_version
    _check_function_names(node)
    add_caller(node, "", Caller(node.listed_gpus))
    if version:
        _install_files(node, node.tree.under(layout.root), version)
        _add_layout_extras(node, version)
    if node.described.nccl:
        for name in (NCCL, "libcudart.so.12"):
            node.tree.write(f"{node.described.nccl}/{name}", _template(node.libraries / name), 0o755)
    directories = {"x86_64-linux-gnu.conf": [MULTIARCH, "/usr/lib64", "/usr/lib"]}
    if node.wsl:
        directories["ld.wsl.conf"] = [layout.libraries]
    if layout.os_id not in ("nixos", "talos"):
        write_loader_files(node.tree, directories)


def _install_files(node: Node, root: Tree, version: str) -> None:
    layout = node.layout
    for soname in CAPABILITIES:
        path = installed_path(node, soname)
        root.write(path, library_content(node, soname), 0o755)
        if not node.wsl:
            root.link(f"{layout.libraries}/{soname}", posixpath.basename(path))
    root.link(f"{layout.libraries}/libcuda.so", CUDA)
    root.write(f"{layout.programs}/nvidia-smi", _template(node.libraries / "nvidia-smi"), 0o755)
    if not node.wsl:
        for family in ("tu10x", "ga10x"):
            root.write(f"{layout.firmware}/nvidia/{version}/gsp_{family}.bin", "firmware")
    if layout.packaged:
        package = "libcuda1" if layout.os_id == "debian" else f"libnvidia-compute-{branch(version)}"
        node.packages[package] = f"{version}-1"


def _add_layout_extras(node: Node, version: str) -> None:
    tree, layout, name = node.tree, node.layout, node.described.layout
    if name == "debian":
        for soname in CAPABILITIES:
            alternative = f"/etc/alternatives/nvidia--{soname}-x86_64-linux-gnu"
            tree.link(f"{MULTIARCH}/{soname}", alternative)
            tree.link(alternative, f"{layout.libraries}/{soname}")
    elif name == "runfile":
        tree.program("/usr/bin/nvidia-uninstall")
        tree.write("/var/log/nvidia-installer.log", f"installer version: {version}\n")
    elif name == "operator":
        write_distribution(tree.under(layout.root), layout)
        write_loader_files(tree.under(layout.root), {"x86_64-linux-gnu.conf": [MULTIARCH]})
        tree.write("/run/nvidia/validations/.driver-ctr-ready")
    elif name == "nixos":
        tree.link("/run/opengl-driver", NIX_DRIVER)
    elif name == "wsl2":
        tree.write(f"{layout.libraries}/libdxcore.so", elf.shared_object("libdxcore.so"), 0o755)
        tree.bind(f"{WSL_STORE}/libcuda.so.1.1", tree.path(installed_path(node, CUDA)))
        tree.bind(f"{WSL_STORE}/{NVML}", tree.path(installed_path(node, NVML)))


def _check_function_names(node: Node) -> None:
    calls: list[str | None] = [*faulty_calls(node)]
    loads = [gpu.state.cuda for gpu in node.gpus]
    calls += [name for load in loads for name in (load.wrong_result, load.hangs_in, load.ignores)]
    for name in filter(None, [*calls, *node.driver.missing_symbols]):
        if not any(f"\0{name}\0".encode() in _template(node.libraries / each) for each in (NVML, CUDA, NCCL)):
            raise DescriptionError(f"node: the simulated driver has no function '{name}'")


@functools.cache
def _template(path: Path) -> bytes:
    return path.read_bytes()


def _with_answers(template: bytes, answers: str) -> bytes:
    lines = sorted(
        os.fsencode(answers).splitlines(keepends=True), key=lambda line: line[: line.find(b"=") + 1]
    )
    table = b"\n" + b"".join(lines) + b"\0"
    if len(table) > TABLE_SIZE:
        raise DescriptionError(f"node: the driver's state takes {len(table)} bytes; {TABLE_SIZE} fit")
    at = template.index(TABLE_MARK)
    return template[:at] + table + template[at + len(table) :]


def _without_symbol(library: bytes, symbol: str) -> bytes:
    """Misspells the name in the dynamic string table, which comes first in the file, so dlsym misses it."""
    return library.replace(f"\0{symbol}\0".encode(), f"\0_{symbol[1:]}\0".encode(), 1)
