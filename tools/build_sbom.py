#!/usr/bin/python3
"""Writes a CycloneDX bill of materials for a gpunode binary and its image.

Each version comes from the package that the build took the files from.
"""

import argparse
import csv
import hashlib
import json
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote

from build_image import UNWINDER, InputError, architecture_of, libraries, project_version

Component = dict[str, object]
GCC_LICENSE = "GPL-3.0-or-later WITH GCC-exception-3.1"
GLIBC_LICENSE = "LGPL-2.1-or-later"
# What cmake/Portable.cmake links in, by the start of conda-forge's name for it.
TOOLCHAIN = {
    "libstdcxx-devel": ("libstdc++", GCC_LICENSE),
    "libgcc-devel": ("libgcc", GCC_LICENSE),
    "sysroot": ("glibc-start-files", GLIBC_LICENSE),
}
IMAGE = {"libc.so.6": ("glibc", GLIBC_LICENSE), UNWINDER: ("libgcc_s", GCC_LICENSE)}
PACKAGE_FIELDS = "${Package}\t${Version}\t${Architecture}\t${source:Package}\n"


def component(name: str, version: str, licence: str, purl: str, place: str) -> Component:
    return {
        "type": "library",
        "bom-ref": name,
        "name": name,
        "version": version,
        "licenses": [{"expression": licence}],
        "purl": purl,
        "properties": [{"name": "gpunode:part-of", "value": place}],
    }


def debian_component(name: str, licence: str, package: str, root: str, place: str) -> Component:
    """`root` is where scripts/setup unpacked the package, or "" if it is installed."""
    if root:
        listing = Path(root, "packages.tsv").read_text()
    else:
        query = ["dpkg-query", "--show", f"--showformat={PACKAGE_FIELDS}", package]
        listing = subprocess.check_output(query, text=True)
    for line in listing.splitlines():
        found, version, architecture, source = line.split("\t")
        # Debian puts an epoch before the library's own version, and its changes after it.
        own = re.match(r"(?:\d+:)?(\d+(?:\.\d+)*)", version)
        if found == package.partition(":")[0] and own:
            purl = (
                f"pkg:deb/debian/{quote(found)}@{quote(version)}?arch={architecture}&upstream={quote(source)}"
            )
            return component(name, own[1], licence, purl, place)
    raise InputError(f"{root or 'dpkg'} has no version for {package}")


def linked_components(table: Path) -> list[Component]:
    with table.open() as opened:
        rows = list(csv.reader(opened, delimiter="\t"))
    return [debian_component(name, licence, package, root, "binary") for name, licence, package, root in rows]


def toolchain_components(toolchain: Path) -> list[Component]:
    components = []
    for start, (name, licence) in TOOLCHAIN.items():
        records = list(toolchain.glob(f"conda-meta/{start}_*.json"))
        if len(records) != 1:
            raise InputError(f"{toolchain} has {len(records)} packages named {start}, not one")
        record = json.loads(records[0].read_text())
        purl = f"pkg:conda/{record['name']}@{record['version']}?build={record['build']}&channel=conda-forge"
        components.append(component(name, record["version"], licence, purl, "binary"))
    return components


def image_components(binary: Path) -> list[Component]:
    architecture = architecture_of(binary)
    if architecture is None:
        raise InputError(f"{binary} is not a program for x86-64 or arm64")
    components = []
    for soname, file in libraries(Path("/"), architecture).items():
        if soname in IMAGE:
            # dpkg may know a file in /usr/lib by its name in /lib.
            query = ["dpkg-query", "--search", "*" + str(file).removeprefix("/usr")]
            package = subprocess.check_output(query, text=True).partition(": ")[0]
            components.append(debian_component(*IMAGE[soname], package, "", "image"))
    return components


def describe(binary: Path, table: Path, toolchain: Path | None) -> dict[str, object]:
    components = linked_components(table) + image_components(binary)
    if toolchain:
        components += toolchain_components(toolchain)
    product = {
        "type": "application",
        "bom-ref": "gpunode",
        "name": "gpunode",
        "version": project_version(),
        "licenses": [{"expression": "Apache-2.0"}],
        "hashes": [{"alg": "SHA-256", "content": hashlib.sha256(binary.read_bytes()).hexdigest()}],
    }
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.5",
        "version": 1,
        "metadata": {"component": product},
        "components": components,
        "dependencies": [{"ref": "gpunode", "dependsOn": [each["bom-ref"] for each in components]}],
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--binary", type=Path, required=True, metavar="FILE", help="gpunode, as it is shipped"
    )
    parser.add_argument(
        "--libraries", type=Path, required=True, metavar="FILE", help="the build's libraries.tsv"
    )
    parser.add_argument("--toolchain", type=Path, metavar="DIR", help="the old glibc, if the build used it")
    parser.add_argument("--output", type=Path, required=True, metavar="FILE.cdx.json")
    options = parser.parse_args()
    try:
        document = describe(options.binary, options.libraries, options.toolchain)
        options.output.write_text(json.dumps(document, indent=2) + "\n")
    except (InputError, OSError, subprocess.CalledProcessError) as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
