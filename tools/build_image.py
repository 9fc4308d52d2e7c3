#!/usr/bin/python3
"""Packs a gpunode binary and glibc into an OCI image archive. The same input gives the same bytes."""

import argparse
import gzip
import hashlib
import io
import json
import re
import subprocess
import sys
import tarfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
MEDIA_TYPE = "application/vnd.oci.image"

# What gpunode and NVIDIA's libraries link to. The driver itself is loaded from the node.
GLIBC = ["libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1", "libutil.so.1"]
# glibc loads it when a thread is cancelled.
UNWINDER = "libgcc_s.so.1"
# Every usual library path leads to one directory, so any distribution's loader finds the libraries.
LINKS = {
    "bin": "usr/bin",
    "lib": "usr/lib",
    "lib64": "usr/lib",
    "usr/lib64": "lib",
    "usr/bin/gpunode-runtime": "gpunode",
    "var/run": "../run",
    # NVML reaches the daemon's socket here. A mount would go stale when the daemon makes its directory anew.
    "run/nvidia-persistenced": "../host/run/nvidia-persistenced",
}
DIRECTORIES = ["dev", "etc", "host", "proc", "run", "sys"]


class InputError(Exception):
    pass


@dataclass(frozen=True)
class Architecture:
    name: str
    triplet: str
    loader: str


# By ELF's e_machine.
ARCHITECTURES = {
    62: Architecture("amd64", "x86_64-linux-gnu", "ld-linux-x86-64.so.2"),
    183: Architecture("arm64", "aarch64-linux-gnu", "ld-linux-aarch64.so.1"),
}


@dataclass(frozen=True)
class Entry:
    """A file, a link or, with neither data nor target, a directory."""

    path: str
    data: bytes | None = None
    target: str | None = None
    mode: int = 0o755


def architecture_of(file: Path) -> Architecture | None:
    with file.open("rb") as opened:
        header = opened.read(20)
    is_elf64 = header.startswith(b"\x7fELF\x02\x01")
    return ARCHITECTURES.get(int.from_bytes(header[18:], "little")) if is_elf64 else None


def find_library(sysroot: Path, architecture: Architecture, name: str) -> Path | None:
    triplet = architecture.triplet
    for directory in (
        f"usr/lib/{triplet}",
        f"lib/{triplet}",
        f"usr/{triplet}/lib",
        "lib64",
        "usr/lib64",
        "lib",
    ):
        file = sysroot / directory / name
        if file.is_symlink() and file.readlink().is_absolute():
            file = sysroot / file.readlink().relative_to("/")
        if file.is_file() and architecture_of(file) == architecture:
            return file
    return None


def libraries(sysroot: Path, architecture: Architecture) -> dict[str, Path]:
    found = {}
    for name in (architecture.loader, *GLIBC, UNWINDER):
        if file := find_library(sysroot, architecture, name):
            found[name] = file
        elif name != UNWINDER:
            raise InputError(f"{sysroot} has no {name} for {architecture.name}; name another with --sysroot")
    return found


def check_needs(binary: Path, shipped: Iterable[str]) -> None:
    dynamic = subprocess.check_output(["readelf", "--dynamic", binary], text=True)
    if missing := set(re.findall(r"\(NEEDED\).*\[(.+)\]", dynamic)) - set(shipped):
        raise InputError(f"{binary} needs {', '.join(sorted(missing))}, which the image does not hold")


def library_licences(directory: Path) -> dict[str, Path]:
    files = [file for file in directory.rglob("*") if file.is_file()]
    if not files:
        raise InputError(f"{directory} holds no licence; give the directory `licenses` of a build")
    return {f"gpunode/licenses/{file.relative_to(directory)}": file for file in files}


def contents(binary: Path, sysroot: Path, architecture: Architecture, licenses: Path | None) -> list[Entry]:
    shipped = libraries(sysroot, architecture)
    check_needs(binary, shipped)
    licences = {
        "gpunode/LICENSE": PROJECT / "LICENSE",
        "libc6/copyright": sysroot / "usr/share/doc/libc6/copyright",
        "libc6/LGPL-2.1": sysroot / "usr/share/common-licenses/LGPL-2.1",
        **(library_licences(licenses) if licenses else {}),
    }
    return [
        Entry("usr/bin/gpunode", binary.read_bytes()),
        *(Entry(f"usr/lib/{name}", file.read_bytes()) for name, file in shipped.items()),
        *(
            Entry(f"usr/share/doc/{name}", file.read_bytes(), mode=0o644)
            for name, file in licences.items()
            if file.is_file()
        ),
        *(Entry(path, target=target) for path, target in LINKS.items()),
        *(Entry(path) for path in DIRECTORIES),
        Entry("tmp", mode=0o1777),
    ]


def to_tar(entries: list[Entry]) -> bytes:
    """Sorted, with every parent directory, owned by root and dated 1970."""
    parents = {str(parent) for entry in entries for parent in Path(entry.path).parents[:-1]}
    by_path = {path: Entry(path) for path in parents} | {entry.path: entry for entry in entries}
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for path, entry in sorted(by_path.items()):
            info = tarfile.TarInfo(path)
            info.mode = entry.mode
            if entry.data is not None:
                info.size = len(entry.data)
            elif entry.target is not None:
                info.type, info.linkname = tarfile.SYMTYPE, entry.target
            else:
                info.type = tarfile.DIRTYPE
            archive.addfile(info, io.BytesIO(entry.data or b""))
    return buffer.getvalue()


def to_json(document: object) -> bytes:
    return json.dumps(document, sort_keys=True, separators=(",", ":")).encode()


def digest(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def blob_path(data: bytes) -> str:
    return f"blobs/{digest(data).replace(':', '/')}"


def descriptor(kind: str, data: bytes) -> dict[str, object]:
    return {"mediaType": f"{MEDIA_TYPE}.{kind}", "digest": digest(data), "size": len(data)}


def project_version() -> str:
    return str(re.findall(r"project\([^)]*?VERSION ([\d.]+)", (PROJECT / "CMakeLists.txt").read_text())[0])


def build(binary: Path, sysroot: Path, name: str, licenses: Path | None) -> bytes:
    architecture = architecture_of(binary)
    if architecture is None:
        raise InputError(f"{binary} is not a program for x86-64 or arm64")
    files = to_tar(contents(binary, sysroot, architecture, licenses))
    layer = gzip.compress(files, compresslevel=6, mtime=0)
    platform = {"architecture": architecture.name, "os": "linux"}
    labels = {"title": "gpunode", "version": project_version(), "licenses": "Apache-2.0"}
    settings = {
        "Entrypoint": ["/usr/bin/gpunode"],
        "Env": ["PATH=/usr/bin"],
        "Labels": {f"org.opencontainers.image.{key}": value for key, value in labels.items()},
    }
    config = to_json(
        platform | {"config": settings, "rootfs": {"type": "layers", "diff_ids": [digest(files)]}}
    )
    manifest = to_json(
        {
            "schemaVersion": 2,
            "mediaType": f"{MEDIA_TYPE}.manifest.v1+json",
            "config": descriptor("config.v1+json", config),
            "layers": [descriptor("layer.v1.tar+gzip", layer)],
        }
    )
    names = {"io.containerd.image.name": name, "org.opencontainers.image.ref.name": name}
    listed = descriptor("manifest.v1+json", manifest) | {"platform": platform, "annotations": names}
    top = {
        "oci-layout": {"imageLayoutVersion": "1.0.0"},
        "index.json": {"schemaVersion": 2, "mediaType": f"{MEDIA_TYPE}.index.v1+json", "manifests": [listed]},
        # For `docker load`.
        "manifest.json": [{"Config": blob_path(config), "RepoTags": [name], "Layers": [blob_path(layer)]}],
    }
    return to_tar(
        [Entry(path, to_json(document), mode=0o644) for path, document in top.items()]
        + [Entry(blob_path(blob), blob, mode=0o644) for blob in (layer, config, manifest)]
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, required=True, metavar="FILE", help="gpunode, packed as it is")
    parser.add_argument("--output", type=Path, required=True, metavar="FILE.tar")
    parser.add_argument(
        "--sysroot", type=Path, default=Path("/"), metavar="DIR", help="where glibc comes from (default: /)"
    )
    parser.add_argument(
        "--name", default=f"localhost/gpunode:{project_version()}", help="default: %(default)s"
    )
    parser.add_argument(
        "--licenses",
        type=Path,
        metavar="DIR",
        help="the licences of the libraries in the binary, such as build/release/licenses; "
        "an image that is distributed needs them",
    )
    options = parser.parse_args()
    partial = options.output.with_name(f".{options.output.name}.partial")
    try:
        partial.write_bytes(build(options.binary, options.sysroot, options.name, options.licenses))
        partial.replace(options.output)
    except (InputError, OSError, subprocess.CalledProcessError) as error:
        partial.unlink(missing_ok=True)
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
