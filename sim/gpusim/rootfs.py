"""A container's files: its image, and the driver as it is injected."""

import posixpath

from . import elf
from .adapters import rdma_libraries, verbs_devices
from .kernel import create_devices, device_nodes
from .layouts import LAYOUTS, MULTIARCH
from .libraries import CAPABILITIES, CUDA, add_caller, file_name, installed_path, library_content
from .loader import write_loader_files
from .models import paired_driver
from .node import Caller, Node
from .system import write_distribution
from .tree import Tree
from .workload import Workload

GKE_MOUNT = "/usr/local/nvidia"


def injected_libraries(node: Node, workload: Workload) -> dict[str, str]:
    """SONAME: the path of its file in the container."""
    if workload.injection == "none" or node.library_version is None:
        return {}
    directory = f"{GKE_MOUNT}/lib64" if workload.injection == "mount" else MULTIARCH
    wanted = (workload.env | workload.described.env).get("NVIDIA_DRIVER_CAPABILITIES") or "compute,utility"
    return {
        soname: f"{directory}/{posixpath.basename(installed_path(node, soname))}"
        for soname, capability in CAPABILITIES.items()
        if workload.injection != "hook" or {"all", capability} & set(wanted.split(","))
    }


def bind_mounts(node: Node, workload: Workload) -> dict[str, str]:
    """Path in the container: path on the host."""
    root, libraries = node.layout.root, injected_libraries(node, workload)
    if workload.injection == "mount":
        return workload.described.host_mounts | {GKE_MOUNT: root or node.layout.libraries}
    mounts = {path: root + installed_path(node, soname) for soname, path in libraries.items()}
    if libraries:
        mounts["/usr/bin/nvidia-smi"] = f"{root}{node.layout.programs}/nvidia-smi"
    return workload.described.host_mounts | mounts


def mount_table(node: Node, workload: Workload) -> str:
    lines = [
        "0:310 / / rw,relatime - overlay overlay rw,lowerdir=/lower,upperdir=/upper,workdir=/work",
        "0:311 / /proc rw,nosuid,nodev,noexec - proc proc rw",
        "0:312 / /dev rw,nosuid - tmpfs tmpfs rw,size=65536k,mode=755",
        f"0:313 / /dev/shm rw,nosuid,nodev - tmpfs shm rw,size={workload.described.shm_mib * 1024}k",
    ]
    for target, source in bind_mounts(node, workload).items():
        lines.append(f"8:2 {source} {target} ro,nosuid,nodev,relatime - ext4 /dev/sda2 rw")
    return "".join(f"{1500 + i} {1500 if i else 1400} {line}\n" for i, line in enumerate(lines))


def write_rootfs(node: Node, workload: Workload) -> None:
    """Needs the host's driver files in place."""
    tree, described = node.tree.under(workload.root), workload.described
    directories = {"x86_64-linux-gnu.conf": [MULTIARCH]}
    write_distribution(tree, LAYOUTS["ubuntu"])
    tree.device("/dev/null", 1, 3)
    if described.cuda:
        directories["000_cuda.conf"] = [_install_cuda(tree, described.cuda)]
    for path, (major, minor) in verbs_devices(node, described.rdma).items():
        tree.device(path, major, minor)
    tree.add(rdma_libraries(node, MULTIARCH) if described.rdma else {}, node.expand)
    tree.add(described.files, node.expand)
    cache_sees_driver = described.ldcache_updated and workload.injection != "mount"
    if not cache_sees_driver:
        write_loader_files(tree, directories)
    _inject(node, workload, tree)
    if cache_sees_driver:
        write_loader_files(tree, directories)
    tree.remove(map(node.expand, described.remove))


def _install_cuda(tree: Tree, release: str) -> str:
    home, major = f"/usr/local/cuda-{release}", release.split(".")[0]
    runtime = "libcudart.so.11.0" if major == "11" else f"libcudart.so.{major}"
    for directory, soname, version in [
        ("lib64", runtime, f"{release}.140"),
        ("compat", CUDA, paired_driver(release)),
    ]:
        tree.write(f"{home}/{directory}/{file_name(soname, version)}", elf.shared_object(soname), 0o755)
        tree.link(f"{home}/{directory}/{soname}", file_name(soname, version))
    tree.write(f"{home}/lib64/stubs/libcuda.so", elf.shared_object(CUDA), 0o755)
    tree.link("/usr/local/cuda", f"cuda-{release}")
    return "/usr/local/cuda/lib64"


def _inject(node: Node, workload: Workload, tree: Tree) -> None:
    described = workload.described
    if workload.injection == "none":
        return
    create_devices(node, tree, device_nodes(node, workload.gpus))
    libraries = injected_libraries(node, workload)
    if node.described.inside == described.name:
        gpus = [gpu for gpu in node.listed_gpus if gpu in workload.gpus]
        add_caller(node, workload.root, Caller(gpus, workload.id, described.devices_allowed))
    for soname, path in libraries.items():
        if node.described.inside == described.name:
            tree.write(path, library_content(node, soname, workload.root), 0o755)
        else:
            tree.bind(path, node.tree.path(node.layout.root + installed_path(node, soname)))
        # ldconfig makes the SONAME links; a mounted directory brings its own.
        if not node.wsl and (described.ldcache_updated or workload.injection == "mount"):
            tree.link(f"{posixpath.dirname(path)}/{soname}", posixpath.basename(path))
    if libraries:
        tree.program(f"{GKE_MOUNT if workload.injection == 'mount' else '/usr'}/bin/nvidia-smi")
