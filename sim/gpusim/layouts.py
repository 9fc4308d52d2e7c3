"""Where each operating system or installer puts the driver."""

from dataclasses import dataclass

MULTIARCH = "/usr/lib/x86_64-linux-gnu"
NIX_DRIVER = "/nix/store/7w1q0c3vzk5d8hxn2m4l6r9sbfyjgpia-nvidia-x11"
WSL_STORE = "/usr/lib/wsl/drivers/nv_dispi.inf_amd64_4b7c01e9a2d35f86"


@dataclass(frozen=True)
class Layout:
    os_id: str = "ubuntu"
    os_name: str = "Ubuntu 22.04.5 LTS"
    os_version: str = "22.04"
    kernel: str = "5.15.0-122-generic"
    root: str = ""  # the driver root; the next four are under it
    libraries: str = MULTIARCH
    programs: str = "/usr/bin"
    firmware: str = "/usr/lib/firmware"
    modules: str = "/usr/lib/modules/{kernel}/updates/dkms"
    module_name: str = "nvidia"
    toolkit: str = "/usr/bin"
    has_dpkg: bool = True
    packaged: bool = True  # the package manager knows the driver
    in_ld_cache: bool = True


LAYOUTS = {
    "ubuntu": Layout(),
    "runfile": Layout(modules="/usr/lib/modules/{kernel}/kernel/drivers/video", packaged=False),
    "debian": Layout(
        "debian", "Debian GNU/Linux 12 (bookworm)", "12", "6.1.0-26-amd64",
        libraries=f"{MULTIARCH}/nvidia/current", module_name="nvidia-current",
    ),
    "rhel": Layout(
        "rhel", "Red Hat Enterprise Linux 9.4 (Plow)", "9.4", "5.14.0-427.40.1.el9_4.x86_64",
        libraries="/usr/lib64", modules="/usr/lib/modules/{kernel}/extra", has_dpkg=False,
    ),
    "arch": Layout(
        "arch", "Arch Linux", "", "6.11.5-arch1-1",
        libraries="/usr/lib", modules="/usr/lib/modules/{kernel}/extramodules", has_dpkg=False,
    ),
    "operator": Layout(
        root="/run/nvidia/driver", modules="/usr/lib/modules/{kernel}/kernel/drivers/video",
        toolkit="/usr/local/nvidia/toolkit", packaged=False, in_ld_cache=False,
    ),
    "gke": Layout(
        "cos", "Container-Optimized OS from Google", "117", "6.6.56+",
        root="/home/kubernetes/bin/nvidia", libraries="/lib64", programs="/bin", firmware="/firmware",
        modules="/drivers", has_dpkg=False, in_ld_cache=False,
    ),
    "talos": Layout(
        "talos", "Talos (v1.9.1)", "v1.9.1", "6.12.6-talos",
        libraries="/usr/local/lib", programs="/usr/local/bin", modules="/usr/lib/modules/{kernel}/extras",
        toolkit="/usr/local/bin", has_dpkg=False, in_ld_cache=False,
    ),
    "nixos": Layout(
        "nixos", "NixOS 24.11 (Vicuna)", "24.11", "6.6.63",
        libraries=f"{NIX_DRIVER}/lib", programs=f"{NIX_DRIVER}/bin", firmware=f"{NIX_DRIVER}/lib/firmware",
        modules="/run/booted-system/kernel-modules/lib/modules/{kernel}/misc",
        toolkit="/run/current-system/sw/bin", has_dpkg=False, in_ld_cache=False,
    ),
    "wsl2": Layout(
        kernel="5.15.167.4-microsoft-standard-WSL2",
        libraries="/usr/lib/wsl/lib", programs="/usr/lib/wsl/lib", packaged=False,
    ),
}  # fmt: skip
