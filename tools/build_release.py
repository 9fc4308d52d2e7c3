#!/usr/bin/python3
"""Gathers the packages of one build for each architecture, and the chart, in one directory."""

import argparse
import gzip
import hashlib
import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import yaml
from build_image import (
    MEDIA_TYPE,
    PROJECT,
    Entry,
    InputError,
    blob_path,
    descriptor,
    project_version,
    to_json,
    to_tar,
)

VERSION = project_version()
NAME = f"gpunode-{VERSION}"
CHART = PROJECT / "deploy/helm/gpunode"
CHECKSUMS = "SHA256SUMS"
ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


def sha256(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def files_under(directory: Path) -> list[Path]:
    return sorted(file for file in directory.rglob("*") if file.is_file())


def files_in(archive: Path) -> dict[str, bytes]:
    with tarfile.open(archive) as opened:
        return {
            each.name: data.read() for each in opened if each.isfile() and (data := opened.extractfile(each))
        }


def copy_packages(build: Path, release: Path) -> str:
    """Returns the build's processor."""
    packages = build / "packages"
    for processor, architecture in ARCHITECTURES.items():
        names = [f"{NAME}-linux-{processor}.{kind}" for kind in ("tar.gz", "oci.tar", "cdx.json")]
        if not (packages / names[0]).exists():
            continue
        if (release / names[0]).exists():
            raise InputError(f"{build} is the second build for {processor}")
        for name in (*names, f"gpunode_{VERSION}_{architecture}.deb", f"{NAME}-1.{processor}.rpm"):
            shutil.copy(packages / name, release)
        shutil.copytree(build / "licenses", release / "licenses", dirs_exist_ok=True)
        return processor
    raise InputError(
        f"{packages} has no packages of version {VERSION}: run make package or make package-arm64"
    )


def join_images(archives: list[Path]) -> bytes:
    """One image with a manifest for each architecture, so that a node pulls its own."""
    blobs: dict[str, bytes] = {}
    manifests, names = [], {}
    for archive in archives:
        files = files_in(archive)
        blobs |= {path: data for path, data in files.items() if path.startswith("blobs/")}
        [manifest] = json.loads(files["index.json"])["manifests"]
        names = manifest.pop("annotations")
        manifests.append(manifest)
    header = {"schemaVersion": 2, "mediaType": f"{MEDIA_TYPE}.index.v1+json"}
    index = to_json(header | {"manifests": manifests})
    top = {
        "oci-layout": to_json({"imageLayoutVersion": "1.0.0"}),
        "index.json": to_json(
            header | {"manifests": [descriptor("index.v1+json", index) | {"annotations": names}]}
        ),
        blob_path(index): index,
    }
    return to_tar([Entry(path, data, mode=0o644) for path, data in (blobs | top).items()])


def pack_plugin(processor: str, release: Path, url: str) -> dict[str, object]:
    """Returns its entry in the krew manifest. krew refuses the links in the ordinary tarball."""
    stem = f"{NAME}-linux-{processor}"
    entries = [Entry("kubectl-gpunode", files_in(release / f"{stem}.tar.gz")[f"{stem}/bin/gpunode"])]
    for file in (release / "LICENSE", *files_under(release / "licenses")):
        entries.append(Entry(str(file.relative_to(release)), file.read_bytes(), mode=0o644))
    archive = release / f"kubectl-{stem}.tar.gz"
    archive.write_bytes(gzip.compress(to_tar(entries), mtime=0))
    return {
        "selector": {"matchLabels": {"os": "linux", "arch": ARCHITECTURES[processor]}},
        "uri": f"{url.rstrip('/')}/{archive.name}" if url else archive.name,
        "sha256": sha256(archive),
        "bin": "kubectl-gpunode",
    }


def krew_manifest(platforms: list[dict[str, object]]) -> str:
    spec = {
        "version": f"v{VERSION}",
        "shortDescription": "Find out why GPUs do not work in pods",
        "description": "Asks gpunode's agents about a pod, a node or the cluster, and names the cause.",
        "caveats": "The cluster needs gpunode's Helm chart.",
        "platforms": platforms,
    }
    plugin = {"apiVersion": "krew.googlecontainertools.github.com/v1alpha2", "kind": "Plugin"}
    return str(yaml.safe_dump({**plugin, "metadata": {"name": "gpunode"}, "spec": spec}, sort_keys=False))


def fill(release: Path, builds: list[Path], helm: str, url: str) -> None:
    processors = [copy_packages(build, release) for build in builds]
    documents = [PROJECT / name for name in ("LICENSE", "SECURITY.md", "CHANGELOG.md", "deploy/install")]
    for file in (*documents, *PROJECT.glob("deploy/kubernetes/*.yaml")):
        shutil.copy(file, release)
    shutil.copytree(CHART / "examples", release / "examples")
    subprocess.run([helm, "package", CHART, "--destination", release], check=True, stdout=subprocess.DEVNULL)
    if not (release / f"{NAME}.tgz").exists():
        raise InputError(f"{CHART}/Chart.yaml does not have the version {VERSION}")
    images = [release / f"{NAME}-linux-{processor}.oci.tar" for processor in processors]
    (release / f"{NAME}.oci.tar").write_bytes(join_images(images))
    (release / "krew.yaml").write_text(
        krew_manifest([pack_plugin(each, release, url) for each in processors])
    )
    sums = [f"{sha256(file)}  {file.relative_to(release)}\n" for file in files_under(release)]
    (release / CHECKSUMS).write_text("".join(sums))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("builds", type=Path, nargs="+", metavar="BUILD", help="such as build/release")
    parser.add_argument(
        "--output", type=Path, default=PROJECT / "build" / NAME, metavar="DIR", help="default: %(default)s"
    )
    parser.add_argument("--helm", default="helm", metavar="PROGRAM")
    parser.add_argument("--url", default="", help="where the files will be published, for the krew manifest")
    options = parser.parse_args()
    output: Path = options.output
    try:
        if output.exists() and any(output.iterdir()) and not (output / "krew.yaml").exists():
            raise InputError(f"{output} is neither empty nor an earlier release")
        # A run that fails leaves the earlier release, and no half of a new one.
        with tempfile.TemporaryDirectory(dir=output.parent, prefix=".release-") as work:
            release = Path(work, NAME)
            release.mkdir()
            fill(release, options.builds, options.helm, options.url)
            if output.exists():
                output.rename(Path(work, "earlier"))
            release.rename(output)
    except (InputError, OSError, subprocess.CalledProcessError) as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return 2
    print(f"The release is in {output}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
