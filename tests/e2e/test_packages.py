"""The release binary, and what `cmake --install` and the packages make of it. arm64 runs under qemu."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
import yaml
from harness import needs

sys.path.insert(0, str(needs.PROJECT / "sim"))

import gpusim  # noqa: E402

BUILD = needs.RELEASE_BUILD
GLIBC = re.compile(r"lib(c|m|dl|pthread|rt)\.so\.\d|ld-linux.*")
PRIVATELY = ["unshare", "--user", "--map-root-user", "--mount"]
# A 64-bit little-endian ELF file whose machine is 183.
ARM64_RULE = (
    r":arm64:M::\x7fELF\x02\x01" + r"\x00" * 12 + r"\xb7\x00:" + r"\xff" * 6 + r"\x00" * 12 + r"\xff\xff:"
)


def output(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def package(pattern):
    found = list(BUILD.glob(f"packages/{pattern}"))
    if not found:
        pytest.skip("needs the packages: run make package")
    [only] = found
    return only


@pytest.fixture(scope="module")
def processor():
    package("*.deb")
    return "aarch64" if "AArch64" in output("readelf", "--file-header", BUILD / "gpunode") else "x86_64"


@pytest.fixture(scope="module")
def debian_architecture(processor):
    return {"x86_64": "amd64", "aarch64": "arm64"}[processor]


@pytest.fixture(scope="module")
def old_glibc(processor):
    return needs.cached(f"glibc-2.28-{processor}") / f"{processor}-conda-linux-gnu/sysroot"


@pytest.fixture(scope="module")
def launcher(processor, request, tmp_path_factory):
    """What goes before a command. Workers start by exec, so the kernel has to know qemu."""
    if processor == platform.machine():
        return []
    directory = tmp_path_factory.mktemp("binfmt")
    qemu = directory.with_name("qemu")
    sysroot = request.getfixturevalue("old_glibc")
    qemu.write_text(f'#!/bin/sh\nexec {needs.program("qemu-aarch64")} -L "{sysroot}" "$@"\n')
    qemu.chmod(0o755)
    # From Linux 6.7 on, a user namespace has a table of its own. Before, the mount is refused.
    script = 'mount -t binfmt_misc none "$1" && printf %s "$2" >"$1/register" && shift 2 && exec "$@"'
    command = [*PRIVATELY, "sh", "-c", script, "sh", directory, f"{ARM64_RULE}{qemu}:"]
    if subprocess.run([*command, "true"]).returncode != 0:
        pytest.skip("needs a private binfmt_misc: user namespaces and Linux 6.7")
    return command


def install_deb(root, architecture):
    """dpkg checks the dependencies against a database that holds only RHEL 8's version of glibc."""
    database = root / "var/lib/dpkg"
    database.mkdir(parents=True)
    (database / "arch").write_text(f"{architecture}\n")
    portable = "(>= 2.28)" in output("dpkg-deb", "--field", package("*.deb"), "Depends")
    (database / "status").write_text(
        f"Package: libc6\nStatus: install ok installed\nArchitecture: {architecture}\n"
        f"Version: {'2.28' if portable else platform.libc_ver()[1]}\nMaintainer: none\nDescription: glibc\n"
    )
    dpkg = ["dpkg", f"--root={root}", "--log=/dev/null", "--force-not-root,bad-path"]
    output(*dpkg, "--install", package("*.deb"))


def install_rpm(root):
    if os.geteuid() != 0:
        pytest.skip("needs root, since rpm installs through chroot")
    output("rpm", "--root", root, "--install", "--nodeps", "--ignorearch", "--noplugins", package("*.rpm"))


@pytest.fixture(scope="module", params=["deb", "rpm", "tarball", "cmake-install"])
def prefix(request, debian_architecture, tmp_path_factory):
    """Where the product was installed, outside the checkout."""
    root = tmp_path_factory.mktemp(request.param)
    prefix = root / "usr"
    prefix.mkdir()
    if request.param == "deb":
        install_deb(root, debian_architecture)
    elif request.param == "rpm":
        install_rpm(root)
    elif request.param == "tarball":
        output("tar", "--extract", "--strip-components=1", "--file", package("*.tar.gz"), "-C", prefix)
    else:
        output("cmake", "--install", BUILD, "--strip", "--prefix", prefix)
    return prefix


@pytest.fixture(scope="module")
def broken_node(processor, tmp_path_factory):
    if os.geteuid() != 0:
        pytest.skip("needs root, for the simulated node's devices")
    description = yaml.safe_load((needs.PROJECT / "sim/nodes/spark-no-handler.yaml").read_text())
    root = tmp_path_factory.mktemp("broken") / "node"
    with pytest.MonkeyPatch.context() as patch:
        if processor == "aarch64":
            patch.setattr("gpusim.elf._EM_X86_64", 183)
            patch.setattr("gpusim.loader._LIBC6_X86_64", 0x0A03)
        return gpusim.build_node(description, root, BUILD / "sim").root


def assert_diagnoses(command, node):
    arguments = ["doctor", "--root", node, "--timeout", "60", "--output", "json"]
    done = subprocess.run([*command, *arguments], capture_output=True, text=True, cwd="/")
    assert done.returncode == 1, done.stderr + done.stdout
    report = json.loads(done.stdout)
    assert report["findings"][0]["id"] == "runtime-not-configured"
    assert report["unchecked"] == []


def test_holds_the_product_and_nothing_else(prefix):
    files = {str(path.relative_to(prefix)) for path in prefix.rglob("*") if path.is_file()}
    documents = {name for name in files if name.startswith(("share/doc/gpunode/", "share/man/man1/"))}
    deploy = needs.PROJECT / "deploy"
    assert files - documents == {
        "bin/gpunode",
        "bin/gpunode-runtime",
        "bin/kubectl-gpunode",
        *(f"lib/systemd/system/{unit.name}" for unit in deploy.glob("systemd/*")),
        "lib/udev/rules.d/71-gpunode.rules",
        "share/bash-completion/completions/gpunode",
        "share/fish/vendor_completions.d/gpunode.fish",
        "share/zsh/site-functions/_gpunode",
        "share/zsh/vendor-completions/_gpunode",
        "share/gpunode/gpunode-alerts.yaml",
        "share/gpunode/gpunode-repair-alerts.yaml",
        "share/gpunode/gpunode.json",
        *(
            f"share/gpunode/{file.relative_to(deploy)}"
            for file in deploy.glob("slurm/**/*")
            if file.is_file()
        ),
    }
    assert documents >= {
        *(f"share/doc/gpunode/{name}" for name in ("LICENSE", "README.md", "docs/install.md")),
        *(f"share/man/man1/{name}.1" for name in ("gpunode", "gpunode-cdi-generate", "kubectl-gpunode")),
    }
    assert (prefix / "bin/kubectl-gpunode").readlink() == Path("gpunode")


def assert_has_licences(read):
    """`read` gives the text of a file in the directory of licences."""
    for library, words in {
        "cli11": "University of Cincinnati",
        "expected": "CC0",
        "fmt": "Victor Zverovich",
        "gcc-runtime": "GCC RUNTIME LIBRARY EXCEPTION",
        "libyaml": "Kirill Simonov",
        "llhttp": "Fedor Indutny",
        "mbedtls": "Apache-2.0",
        "nghttp2": "Tatsuhiro Tsujikawa",
        "nlohmann-json": "Niels Lohmann",
        "protozero": "Mapbox",
        "pugixml": "Arseny Kapoulkine",
        "re2": "RE2 Authors",
        "tomlplusplus": "Mark Gillard",
        "utfcpp": "Nemanja Trifunovic",
        "zlib": "Mark Adler",
    }.items():
        assert words in read(f"{library}.txt"), library
    assert "TERMS AND CONDITIONS" in read("common-licenses/Apache-2.0")


def test_holds_the_licences_of_its_libraries(prefix):
    assert_has_licences(lambda name: (prefix / "share/doc/gpunode/licenses" / name).read_text())


def test_binary_is_small_stripped_and_needs_only_glibc(prefix):
    binary = prefix / "bin/gpunode"
    description = output("readelf", "--wide", "--dynamic", "--sections", binary)
    needed = re.findall(r"\(NEEDED\).*\[(.*)\]", description)
    assert "libc.so.6" in needed
    assert [name for name in needed if not GLIBC.fullmatch(name)] == []
    assert re.findall(r"RPATH|RUNPATH|\.symtab|\.debug_\w+", description) == []
    assert binary.stat().st_size <= 8 * 2**20


def test_runs_with_its_knowledge_built_in(prefix, launcher):
    def gpunode(*arguments):
        return output(*launcher, prefix / "bin/gpunode", *arguments, cwd="/", env={})

    assert output("dpkg-deb", "--field", package("*.deb"), "Version").strip() in gpunode("--version")
    assert "gpu-fell-off-bus" in gpunode("explain", "xid 79")


def test_doctor_finds_a_fault(prefix, launcher, broken_node):
    assert_diagnoses([*launcher, prefix / "bin/gpunode"], broken_node)


def test_deb_depends_only_on_glibc():
    assert re.fullmatch(r"libc6 \(>= [\d.]+\)\n", output("dpkg-deb", "--field", package("*.deb"), "Depends"))


def test_rpm_requires_only_glibc_and_a_shell(processor):
    query = ["rpm", "--query", "--package", package("*.rpm"), "--queryformat"]
    assert output(*query, "%{ARCH}") == processor
    required = {name.partition("(")[0] for name in output(*query, "[%{REQUIRENAME}\n]").split()}
    assert "libc.so.6" in required
    assert {name for name in required if not GLIBC.fullmatch(name)} <= {
        "rpmlib",
        "rtld",
        "/bin/sh",
        "/bin/bash",
    }


def test_image_holds_the_stripped_binary_and_the_licences(debian_architecture):
    with tarfile.open(package("*.oci.tar")) as image:
        [manifest] = json.load(image.extractfile("manifest.json"))
        assert json.load(image.extractfile(manifest["Config"]))["architecture"] == debian_architecture
        with tarfile.open(fileobj=image.extractfile(manifest["Layers"][0])) as layer:
            packed = layer.extractfile("usr/bin/gpunode").read()
            assert_has_licences(
                lambda name: layer.extractfile(f"usr/share/doc/gpunode/licenses/{name}").read().decode()
            )
    with tarfile.open(package("*.tar.gz")) as tarball:
        [binary] = [member for member in tarball if member.name.endswith("/bin/gpunode")]
        assert packed == tarball.extractfile(binary).read()


@pytest.mark.usefixtures("old_glibc")
def test_names_no_symbol_newer_than_glibc_2_28():
    versions = set(re.findall(r"Name: (\S+)", output("readelf", "--version-info", BUILD / "gpunode")))
    assert all(re.fullmatch(r"GLIBC_2\.[\d.]+", version) for version in versions), versions
    assert max(int(version.split(".")[1]) for version in versions) <= 28


def test_doctor_runs_where_glibc_2_28_is_all_there_is(old_glibc, launcher, broken_node, tmp_path):
    if launcher:  # qemu takes every library from there
        assert_diagnoses([*launcher, BUILD / "gpunode"], broken_node)
        return
    needs.namespaces()
    shutil.copy(BUILD / "gpunode", tmp_path)
    mounts = {"lib": old_glibc / "lib64", "lib64": old_glibc / "lib64", "proc": "/proc", "dev": "/dev"}
    script = ""
    for place, source in {**mounts, str(broken_node)[1:]: broken_node}.items():
        (tmp_path / place).mkdir(parents=True)
        script += f'mount --rbind "{source}" "{tmp_path / place}" && '
    jail = ["unshare", "--mount", "sh", "-c", f'{script}exec chroot "$@"', "sh", tmp_path]
    assert "version 2.28" in output(*jail, "/lib64/libc.so.6")
    assert_diagnoses([*jail, "/gpunode"], broken_node)
