"""The release binary, and what `cmake --install`, the .deb and the tarball make of it."""

import re
import subprocess

import pytest
from harness import needs

GLIBC = re.compile(r"lib(c|m|dl|pthread|rt)\.so\.\d|ld-linux.*")


def output(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def package(pattern):
    found = sorted(needs.RELEASE_BUILD.glob(f"packages/{pattern}"), key=lambda path: path.stat().st_mtime)
    if not found:
        pytest.skip("needs the packages: run make package")
    return found[-1]


@pytest.fixture(params=["deb", "tarball", "cmake-install"])
def prefix(request, tmp_path):
    """Where the product was unpacked or installed, outside the checkout."""
    deb, tarball = package("*.deb"), package("*.tar.gz")
    if request.param == "deb":
        output("dpkg-deb", "--extract", deb, tmp_path)
        return tmp_path / "usr"
    if request.param == "tarball":
        output("tar", "--extract", "--strip-components=1", "--file", tarball, "--directory", tmp_path)
    else:
        output("cmake", "--install", needs.RELEASE_BUILD, "--strip", "--prefix", tmp_path)
    return tmp_path


def test_holds_the_binary_and_its_documents_only(prefix):
    files = {str(path.relative_to(prefix)) for path in prefix.rglob("*") if path.is_file()}
    documents = {name for name in files if name.startswith("share/doc/gpunode/")}
    assert files - documents == {
        "bin/gpunode",
        "bin/gpunode-runtime",
        "lib/systemd/system/gpunode-cdi.path",
        "lib/systemd/system/gpunode-cdi.service",
        "lib/systemd/system/gpunode-metrics.service",
        "lib/udev/rules.d/71-gpunode.rules",
        "share/gpunode/gpunode-alerts.yaml",
        "share/gpunode/gpunode.json",
    }
    assert {
        f"share/doc/gpunode/{name}" for name in ("LICENSE", "README.md", "docs/development.md")
    } <= documents


def test_binary_needs_only_glibc_and_is_stripped(prefix):
    description = output("readelf", "--wide", "--dynamic", "--sections", prefix / "bin/gpunode")
    needed = re.findall(r"\(NEEDED\).*\[(.*)\]", description)
    assert "libc.so.6" in needed
    assert [name for name in needed if not GLIBC.fullmatch(name)] == []
    assert re.findall(r"RPATH|RUNPATH|\.symtab|\.debug_\w+", description) == []


def test_runs_with_its_knowledge_built_in(prefix):
    def gpunode(*arguments):
        return output(prefix / "bin/gpunode", *arguments, cwd="/", env={})

    assert output("dpkg-deb", "--field", package("*.deb"), "Version").strip() in gpunode("--version")
    assert "gpu-fell-off-bus" in gpunode("explain", "xid 79")


def test_deb_depends_only_on_glibc():
    assert re.fullmatch(r"libc6 \(>= [\d.]+\)\n", output("dpkg-deb", "--field", package("*.deb"), "Depends"))
