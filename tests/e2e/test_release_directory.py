"""The release directory, and the install commands of the README and the docs, run as they are written.

The directory is made from the native packages alone.
"""

import hashlib
import json
import platform
import re
import shutil
import subprocess
import sys
import tarfile

import pytest
import yaml
from harness import needs
from harness.cluster import NODE_NAME, Cluster
from harness.gpu import SimulatedGpu
from harness.waiting import wait_until

sys.path.insert(0, str(needs.PROJECT / "tools"))

import build_image  # noqa: E402
import build_release  # noqa: E402

NAME = build_release.NAME
STEM = f"{NAME}-linux-{platform.machine()}"
REGISTRY = "127.0.0.1:5000"
PAGES = [needs.PROJECT / "README.md", *sorted(needs.PROJECT.glob("docs/*.md"))]


def commands_in(page):
    """The lines of its shell blocks, and its code spans."""
    text = page.read_text()
    blocks = "".join(re.findall(r"^ *```sh\n(.*?)^ *```", text, re.S | re.M)).replace("\\\n", " ")
    return [line.strip() for line in blocks.splitlines()] + re.findall(r"`([^`\n]+)`", text)


def documented(pattern):
    """Each different command of the README and the docs that matches."""
    found = [line for page in PAGES for line in commands_in(page) if re.match(pattern, line)]
    assert found, f"no page has a command like {pattern}"
    return list(dict.fromkeys(re.sub(r"\s+#.*", "", line) for line in found))


def make_release(output, *builds):
    tool = [sys.executable, needs.PROJECT / "tools/build_release.py", "--output", output]
    helm = needs.cached("kubelet/bin/helm", "kubernetes")
    return subprocess.run([*tool, "--helm", helm, *builds], capture_output=True, text=True)


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    if not (needs.RELEASE_BUILD / "packages").exists():
        pytest.skip("needs the packages: run make package")
    directory = tmp_path_factory.mktemp("release") / "with a blank"
    done = make_release(directory, needs.RELEASE_BUILD)
    assert done.returncode == 0, done.stderr
    return directory


@pytest.fixture
def paste(node, release):
    """Runs a command in the release directory, on a node that has no gpunode."""
    node.run("rm", "/usr/local/bin/gpunode")
    node.write("/usr/local/bin/sudo", '#!/bin/sh\nexec "$@"\n')
    node.run("chmod", "+x", "/usr/local/bin/sudo")
    return lambda command: node.run("bash", "-ec", f'cd "$0"; {command}', release)


def glibc_from_dpkg(node):
    architecture = node.run("dpkg", "--print-architecture")
    node.write(
        "/var/lib/dpkg/status",
        f"Package: libc6\nStatus: install ok installed\nArchitecture: {architecture}\nMulti-Arch: same\n"
        f"Version: {platform.libc_ver()[1]}\nMaintainer: none\nDescription: glibc\n",
    )
    node.shell("mkdir -p /var/lib/dpkg/info /var/lib/dpkg/updates /var/lib/apt/lists /var/log/apt")
    # This machine's own hooks, sources and lists of files to leave out.
    node.shell(
        "rm -rf /etc/apt/apt.conf.d/* /etc/apt/sources.list /etc/apt/sources.list.d/* /etc/dpkg/dpkg.cfg.d/*"
    )


def glibc_from_rpm(node):
    needed = node.run(
        "rpm", "--query", "--requires", "--package", *needs.RELEASE_BUILD.glob("packages/*.rpm")
    )
    provides = "".join(f"Provides: {line}\n" for line in needed.splitlines() if not line.startswith("rpmlib"))
    header = "Name: glibc\nVersion: 2.28\nRelease: 1\nSummary: none\nLicense: none\n"
    node.write("/run/glibc.spec", f"{header}{provides}%description\n%files\n")
    node.shell("rpmbuild -bb /run/glibc.spec; rpm --install /run/rpmbuild/RPMS/*/*.rpm")


# How the node got its glibc, the command for installing by hand, and what then shows that gpunode is there.
HOSTS = {
    "deb": (glibc_from_dpkg, r"sudo apt install \./gpunode", "dpkg --search /usr/bin/gpunode"),
    "rpm": (glibc_from_rpm, r"sudo rpm .*gpunode", "rpm --query --file /usr/bin/gpunode"),
    "tarball": (lambda node: None, r"sudo tar .*gpunode", "ls /usr/local/bin/gpunode"),
}


@pytest.mark.parametrize("by_hand", [False, True], ids=["script", "by-hand"])
@pytest.mark.parametrize("kind", HOSTS)
def test_one_command_installs_on_a_host(node, paste, kind, by_hand):
    prepare, manual_command, proof = HOSTS[kind]
    prepare(node)
    [script] = documented(r"(sudo )?\./install host")
    [command] = documented(manual_command) if by_hand else [script]
    paste(command)
    assert "gpunode" in paste(proof)
    assert "gpu-fell-off-bus" in paste("gpunode explain xid 79")
    assert f"Installed gpunode {build_release.VERSION}" in paste(script)


def test_the_docs_find_their_files_after_the_deb(node, paste):
    glibc_from_dpkg(node)
    paste(*documented(r"(sudo )?\./install host"))
    for command in documented(r"sudo (install -|gpunode drop-in install --dir /)"):
        paste(command)
    for command in documented(r"sudo systemctl enable .*gpunode-"):
        paste(command.replace(" --now", ""))  # systemd does not run here
    configuration = node.run("cat", "/usr/share/gpunode/slurm/slurm.conf")
    hooks = re.findall(r"^\w+=(/\S+)", configuration, re.M)
    assert len(hooks) >= 3
    assert [hook for hook in hooks if not node.succeeds("test", "-x", hook)] == []


def test_the_script_refuses_a_damaged_package_and_bad_arguments(node, release, tmp_path):
    copy = shutil.copytree(release, tmp_path / "copy")
    with (copy / f"{STEM}.tar.gz").open("ab") as file:
        file.write(b"\0")
    for arguments, complaint in {
        ("host",): f"{STEM}.tar.gz is damaged",
        ("host", "--dry-run"): "Usage:",
        ("cluster", "--set", "a=b"): "name the registry first",
        ("cluster", f"http://{REGISTRY}"): "is not a registry",
    }.items():
        done = node.attempt(copy / "install", *arguments)
        assert (done.returncode, complaint in done.stderr) == (2, True), done.stderr
    assert not node.succeeds("test", "-e", "/usr/local/share/gpunode")


def start_registry(node):
    needs.program("skopeo")
    node.install(needs.cached("registry/usr/bin/docker-registry", "registry"))
    settings = {"version": "0.1", "storage": {"inmemory": {}}, "http": {"addr": REGISTRY}}
    node.write("/etc/registry.json", json.dumps(settings))
    node.write("/etc/containers/registries.conf", f'[[registry]]\nlocation = "{REGISTRY}"\ninsecure = true\n')
    probe = ["curl", "--silent", "--fail", f"http://{REGISTRY}/v2/"]
    node.start("docker-registry", "serve", "/etc/registry.json", ready=lambda: node.succeeds(*probe))


def test_one_command_installs_on_a_cluster(node, paste, archive):
    SimulatedGpu(node, count=2).install_driver()
    start_registry(node)
    cluster = Cluster(node, archive)
    commands = [line.replace("REGISTRY", REGISTRY) for line in documented(r"\./install cluster REGISTRY")]

    def offered():
        return (
            cluster.get(f"nodes/{NODE_NAME}").get("status", {}).get("allocatable", {}).get("nvidia.com/gpu")
        )

    def values():
        return json.loads(
            node.run("helm", "get", "values", "gpunode", "--namespace=gpunode", "--output=json")
        )

    paste(commands[0])  # the README's
    wait_until(lambda: offered() == "2", "both GPUs are offered")
    [pod] = cluster.get("namespaces/gpunode/pods")["items"]
    assert pod["spec"]["containers"][0]["image"] == f"{REGISTRY}/gpunode:{build_release.VERSION}"
    first = values()
    for command in commands[1:]:
        paste(command)
    assert values().keys() >= first.keys() > {"image"}
    # Some of these wait for nodes to change, so Helm only checks them against the cluster.
    for command in documented(r"helm (install|upgrade) gpunode (deploy/|gpunode-)"):
        directory = needs.PROJECT if " deploy/" in command else "."
        paste(f'cd "{directory}"; {command.replace("REGISTRY", REGISTRY)} --dry-run=server')

    paste(*documented(r"sudo ctr .*images import gpunode"))
    paste("./install cluster localhost")
    assert values()["image"]["repository"] == "localhost/gpunode"
    assert f"localhost/gpunode:{build_release.VERSION}" in node.run("ctr", "-n", "k8s.io", "images", "list")


def test_every_file_has_its_checksum_and_is_documented(release):
    checked = subprocess.check_output(["sha256sum", "--check", "SHA256SUMS"], cwd=release, text=True)
    files = {str(file.relative_to(release)) for file in release.rglob("*") if file.is_file()}
    assert set(re.findall(r"(.*): OK", checked)) == files - {"SHA256SUMS"}
    table = (needs.PROJECT / "docs/install.md").read_text().partition("| File | Is |")[2].partition("\n\n")[0]
    patterns = re.findall(r"`(\S+?)/?`", " ".join(re.findall(r"^\| (.*?) \|", table, re.M)))
    assert [pattern for pattern in patterns if not any(release.glob(pattern))] == []
    assert {file for pattern in patterns for file in release.glob(pattern)} == set(release.iterdir())


def test_the_bill_of_materials_has_the_versions_that_were_compiled(release):
    document = json.loads((release / f"{STEM}.cdx.json").read_text())
    binary = build_release.files_in(release / f"{STEM}.tar.gz")[f"{STEM}/bin/gpunode"]
    assert document["metadata"]["component"]["hashes"][0]["content"] == hashlib.sha256(binary).hexdigest()
    versions = {each["name"]: each["version"] for each in document["components"]}
    assert versions.keys() >= {file.stem for file in release.glob("licenses/*.txt")} > {"re2"}
    assert versions["glibc"] == platform.libc_ver()[1]
    cache = (needs.RELEASE_BUILD / "CMakeCache.txt").read_text()
    for library, variable, header, macro in [
        ("llhttp", "LLHTTP_INCLUDE", "llhttp.h", r"LLHTTP_VERSION_[A-Z]+ (\d+)"),
        ("mbedtls", "MBEDTLS_INCLUDE", "mbedtls/build_info.h", r'MBEDTLS_VERSION_STRING +"(.*)"'),
        ("zlib", "FMT_INCLUDE", "zlib.h", r'ZLIB_VERSION "(.*)"'),
    ]:
        directory = re.findall(rf"^{variable}:PATH=(.*)", cache, re.M)[0]
        text = (needs.PROJECT / directory / header).read_text()
        assert versions[library] == ".".join(re.findall(f"#define {macro}", text)), library


def test_the_krew_manifest_leads_to_a_working_plugin(release, tmp_path):
    [command] = documented("kubectl krew install")
    manifest, archive = re.findall(r"--(?:manifest|archive)=(\S+)", command)
    [entry] = yaml.safe_load((release / manifest).read_text())["spec"]["platforms"]
    assert (entry["uri"], entry["sha256"]) == (
        archive,
        hashlib.sha256((release / archive).read_bytes()).hexdigest(),
    )
    with tarfile.open(release / archive) as opened:
        assert all(member.isfile() or member.isdir() for member in opened), "krew refuses links"
        opened.extractall(tmp_path)
    assert "kubectl gpunode" in subprocess.check_output([tmp_path / entry["bin"], "--help"], text=True)


def test_the_image_of_two_architectures_holds_both(release, tmp_path):
    native = build_release.files_in(release / f"{STEM}.oci.tar")
    index = json.loads(native["index.json"])
    index["manifests"][0]["platform"]["architecture"] = "other"
    files = {"index.json": json.dumps(index).encode(), "blobs/sha256/other": b"its layer"}
    (tmp_path / "other.tar").write_bytes(
        build_image.to_tar([build_image.Entry(*each) for each in files.items()])
    )
    joined = tmp_path / "joined.tar"
    joined.write_bytes(build_release.join_images([release / f"{STEM}.oci.tar", tmp_path / "other.tar"]))
    raw = subprocess.check_output([needs.program("skopeo"), "inspect", "--raw", f"oci-archive:{joined}"])
    listed = [each["platform"]["architecture"] for each in json.loads(raw)["manifests"]]
    assert listed == [build_release.ARCHITECTURES[platform.machine()], "other"]
    assert build_release.files_in(joined).keys() > (native.keys() | files.keys()) - {"manifest.json"}


def test_a_failed_run_harms_no_directory(release, tmp_path):
    before = sorted(release.parent.rglob("*"))
    assert "has no packages" in make_release(release, needs.RELEASE_BUILD, tmp_path).stderr
    assert "neither empty nor" in make_release(release.parent, needs.RELEASE_BUILD).stderr
    assert sorted(release.parent.rglob("*")) == before
