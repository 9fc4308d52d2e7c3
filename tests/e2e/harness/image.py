"""A one-layer image like a CUDA development image, made of this machine's busybox and glibc."""

import hashlib
import json
import shutil
import subprocess
import tarfile
from pathlib import Path

from . import needs
from .gpu import LIBRARY_DIRECTORY

NAME = "localhost/cuda-workload:1"
STUBS = "/usr/local/cuda/lib64/stubs"
STUB = f"{STUBS}/libcuda.so"
# Builds of workload.cpp, by the linker options that steer their search for libraries.
WORKLOADS = {
    "train": [],
    "train-rpath": [f"-Wl,--disable-new-dtags,-rpath,{STUBS}"],
    "train-runpath": [f"-Wl,--enable-new-dtags,-rpath,{STUBS}"],
    "train-origin": ["-Wl,--enable-new-dtags,-rpath,$ORIGIN/../local/cuda/lib64/stubs"],
}


def command(workload="train", arguments=(), prepare=":"):
    """A container's command. ldconfig does what the toolkit's hook does after mounting the driver."""
    return ["sh", "-ec", f'{prepare}; ldconfig; exec "$@"', "sh", workload, *arguments]


def build(directory):
    """Returns an archive that `podman load` and `ctr images import` accept."""
    root = directory / "root"
    add_system(root)
    add_workloads(root, directory / "workload.o")
    add_cuda_stub(root)
    return pack(root, directory)


def add_system(root):
    for name in ("usr/bin", "usr/sbin", "usr/lib64", "etc/ld.so.conf.d", "tmp", LIBRARY_DIRECTORY[1:]):
        (root / name).mkdir(parents=True)
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    busybox = needs.program("busybox")
    shutil.copy(busybox, root / "usr/bin")
    for applet in set(subprocess.check_output([busybox, "--list"], text=True).split()) - {"busybox"}:
        (root / "usr/bin" / applet).symlink_to("busybox")
    shutil.copy(needs.program("ldconfig"), root / "usr/sbin")
    glibc = ("libc.so.6", "libdl.so.2", "libm.so.6", "libpthread.so.0", "libresolv.so.2", "librt.so.1")
    for name in (*glibc, "libgcc_s.so.1", "libstdc++.so.6"):
        shutil.copy(f"{LIBRARY_DIRECTORY}/{name}", root / LIBRARY_DIRECTORY[1:])
    for loader in Path(LIBRARY_DIRECTORY).glob("ld-linux*.so.*"):
        for directory in ("usr/lib", "usr/lib64"):  # Arm's programs name the first, x86's the second
            shutil.copy(loader, root / directory)
    (root / "etc/passwd").write_text("root:x:0:0::/:/bin/sh\n")
    (root / "etc/ld.so.conf").write_text("include /etc/ld.so.conf.d/*.conf\n")


def add_workloads(root, compiled):
    source = Path(__file__).with_name("workload.cpp")
    subprocess.run(["g++", "-std=c++20", "-c", source, "-o", compiled], check=True)
    for name, options in WORKLOADS.items():
        subprocess.run(["g++", compiled, *options, "-o", root / "usr/bin" / name], check=True)


def add_cuda_stub(root):
    """The toolkit's link-time stub, with the libcuda.so.1 link that image builders add."""
    stub = root / STUB[1:]
    stub.parent.mkdir(parents=True)
    subprocess.run(
        ["g++", "-shared", "-fPIC", "-xc++", "-", "-Wl,-soname,libcuda.so.1", "-o", stub],
        input=b'extern "C" int cuInit(unsigned) { return 34; }',
        check=True,
    )
    stub.with_name("libcuda.so.1").symlink_to(stub.name)


def pack(root, directory):
    with tarfile.open(directory / "layer.tar", "w") as layer:
        layer.add(root, arcname=".")
    digest = hashlib.sha256((directory / "layer.tar").read_bytes()).hexdigest()
    config = {
        "architecture": subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip(),
        "os": "linux",
        # With this command the image also serves as a pod's sandbox.
        "config": {"Env": ["PATH=/usr/local/bin:/usr/sbin:/usr/bin"], "Cmd": ["sleep", "2147483647"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [NAME], "Layers": ["layer.tar"]}]
    (directory / "config.json").write_text(json.dumps(config))
    (directory / "manifest.json").write_text(json.dumps(manifest))
    with tarfile.open(directory / "image.tar", "w") as archive:
        for name in ("manifest.json", "config.json", "layer.tar"):
            archive.add(directory / name, arcname=name)
    return directory / "image.tar"
