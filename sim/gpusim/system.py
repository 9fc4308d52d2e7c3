"""The operating system: identity, users, security settings and the package database."""

from . import elf
from .description import UPTIME
from .layouts import MULTIARCH, Layout
from .node import Node
from .tree import Tree

SECURE_BOOT_VARIABLE = "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"


def write_distribution(tree: Tree, layout: Layout) -> None:
    """What a host and a container image have in common."""
    release = {"PRETTY_NAME": layout.os_name, "ID": layout.os_id, "VERSION_ID": layout.os_version}
    tree.write("/etc/os-release", "".join(f'{key}="{value}"\n' for key, value in release.items() if value))
    tree.write("/etc/passwd", "root:x:0:0:root:/root:/bin/bash\nml:x:1000:1000::/home/ml:/bin/bash\n")
    tree.write("/etc/group", "root:x:0:\nvideo:x:44:\nml:x:1000:\n")
    system_libraries = MULTIARCH if layout.has_dpkg else "/usr/lib64"
    tree.write(f"{system_libraries}/libc.so.6", elf.shared_object("libc.so.6"), 0o755)
    tree.directory("/usr/lib")
    tree.program("/usr/sbin/ldconfig")
    if layout.os_id == "ubuntu":
        tree.program("/usr/sbin/ldconfig.real")
    for name in ("lib", "sbin", "bin"):
        tree.link(f"/{name}", f"usr/{name}")


def write_system(node: Node) -> None:
    tree, described = node.tree, node.described
    write_distribution(tree, node.layout)
    tree.write("/etc/hostname", f"{described.name}\n")
    tree.directory("/run")
    tree.link("/var/run", "../run")
    tree.device("/dev/null", 1, 3)
    in_guest = described.virtual_machine or node.wsl
    iommu = {"none": "", "passthrough": " intel_iommu=on iommu=pt", "translated": " intel_iommu=on"}
    proc = {
        "version": f"Linux version {node.kernel} (build@kernel) (gcc 12.2.0) #1 SMP PREEMPT_DYNAMIC",
        "cmdline": f"BOOT_IMAGE=/boot/vmlinuz-{node.kernel} root=/dev/sda2 ro{iommu[described.iommu]}",
        "uptime": f"{UPTIME}.00 {UPTIME * 30}.00",
        "stat": f"cpu  4705 0 1120 162500 20 0 25 0 0 0\nbtime {node.boot_time}",
        "cpuinfo": f"processor\t: 0\nflags\t\t: fpu sse2 avx2{' hypervisor' if in_guest else ''}",
        "sys/kernel/hostname": described.name,
        "sys/kernel/osrelease": node.kernel,
        **({"sys/kernel/random/boot_id": described.boot_id} if described.boot_id else {}),
        "sys/fs/inotify/max_user_instances": 128,
    }
    tree.attributes("/proc", proc)
    tree.attributes("/sys/class/dmi/id", {"sys_vendor": "QEMU" if in_guest else "Supermicro"})
    if described.cgroup_version == 2:
        tree.attributes("/sys/fs/cgroup", {"cgroup.controllers": "cpuset cpu io memory hugetlb pids"})
    else:
        tree.attributes("/sys/fs/cgroup/devices", {"devices.list": "a *:* rwm"})
    _write_security(node)


def _write_security(node: Node) -> None:
    tree, described = node.tree, node.described
    tree.write(SECURE_BOOT_VARIABLE, bytes([6, 0, 0, 0, described.secure_boot]))
    lockdown = "none [integrity]" if described.secure_boot else "[none] integrity"
    tree.write("/sys/kernel/security/lockdown", f"{lockdown} confidentiality\n")
    if described.selinux != "absent":
        allowed = int(described.container_use_devices)
        tree.write("/sys/fs/selinux/enforce", str(int(described.selinux == "enforcing")))
        tree.write("/sys/fs/selinux/booleans/container_use_devices", f"{allowed} {allowed}")


def write_package_database(node: Node) -> None:
    if node.layout.has_dpkg:
        stanzas = [
            f"Package: {name}\nStatus: install ok installed\nArchitecture: amd64\nVersion: {version}\n\n"
            for name, version in sorted(node.packages.items())
        ]
        node.tree.write("/var/lib/dpkg/status", "".join(stanzas))
