"""`gpunode check container` with real Docker, Podman and containerd, all on one node."""

import json

import pytest
from harness import image, needs
from harness.containerd import Containerd
from harness.docker import Docker
from harness.gpu import SimulatedGpu
from harness.node import booted_node
from harness.podman import Podman, cdi_spec

SPEC = "/etc/cdi/nvidia.json"
DOCKER_BY_TCP = "tcp://127.0.0.1:2375"
HANDLER = "/usr/local/bin/nvidia-container-runtime"
# All that a run could leave behind.
INVENTORY = """
    docker ps -aq; docker images -aq; docker volume ls -q
    podman ps -aq; podman images -aq; podman volume ls -q
    ctr containers ls -q; ctr tasks ls -q; ctr snapshots ls; ls -A /run/scratch
    find /sys/fs/cgroup /run -name '*gpunode-check*'; grep gpunode-check /proc/mounts || :
    pgrep -f '^/gpunode-check' || :
"""
RUNC = """#!/bin/sh
case " $* " in *" {verb} "*) {commands} ;; esac
exec /usr/sbin/runc.real "$@"
"""
INTERRUPT = """
gpunode check container --runtime "$1" --output json & check=$!
until [ -e /run/started ]; do sleep 0.1; done
kill -INT $check
wait $check
"""


class Site:
    def __init__(self, node, archive):
        self.node, self.gpu = node, SimulatedGpu(node, count=2)
        self.files = self.gpu.install_driver()
        node.shell('rm /usr/local/bin/gpunode; cp "$1" /usr/local/bin; mkdir /run/scratch', needs.GPUNODE)
        node.run("gpunode", "drop-in", "install", "--dir", "/usr/local/bin")
        Podman(node, self.files, archive)
        node.run("gpunode", "cdi", "generate", "--output", SPEC)
        self.spec = json.loads(node.run("cat", SPEC))
        Containerd(node, self.files, archive).set_default_handler(HANDLER)
        node.write("/etc/docker/daemon.json", json.dumps({"runtimes": {"nvidia": {"path": HANDLER}}}))
        Docker(node, archive, "--host=unix:///run/docker.sock", f"--host={DOCKER_BY_TCP}", "--tls=false")
        self.inventory = node.shell(INVENTORY)

    def attempt(self, *command):
        done = self.node.attempt("env", "TMPDIR=/run/scratch", *command)
        print(done.stdout, done.stderr)  # shown if the test fails
        assert self.node.shell(INVENTORY) == self.inventory
        return done

    def check(self, *flags, exits):
        done = self.attempt("gpunode", "check", "container", *flags, "--output", "json")
        assert done.returncode == exits
        return {result["part"]: result for result in json.loads(done.stdout)["results"]}


@pytest.fixture(scope="module")
def shared_site(tmp_path_factory, archive):
    with booted_node(tmp_path_factory.mktemp("node")) as node:
        yield Site(node, archive)


@pytest.fixture
def site(shared_site):
    yield shared_site
    shared_site.node.write(SPEC, json.dumps(shared_site.spec))


def breaks(results):
    return {part: (result["status"], result["link"]) for part, result in results.items()}


@pytest.mark.parametrize("flags", [[], ["--image", image.NAME]], ids=["no image", "an image"])
def test_every_route_works(site, flags):
    results = site.check(*flags, exits=0)
    assert list(results) == ["docker-gpus", "docker-handler", "podman-cdi", "containerd-handler"]
    for result in results.values():
        assert (result["status"], result["link"]) == ("passed", None)
        assert [gpu["uuid"] for gpu in result["gpus"]] == site.gpu.uuids
    assert "without the CRI" in results["containerd-handler"]["reason"]


def test_no_image_is_pulled(site):
    results = site.check("--image", "localhost/absent:1", exits=3)
    assert all(one["status"] == "skipped" and "pulls none" in one["reason"] for one in results.values())


def test_a_missing_spec_breaks_the_request(site):
    site.node.run("rm", SPEC)
    done = site.attempt("gpunode", "check", "container", "--runtime", "podman")
    assert done.returncode == 1
    for words in ("link request", "unresolvable CDI devices", "[cdi-spec-missing]", "gpunode cdi generate"):
        assert words in " ".join(done.stdout.split())


def test_a_stale_spec_breaks_the_injection(site):
    site.node.write(SPEC, json.dumps(site.spec).replace(site.gpu.driver, "535.104.05"))
    result = site.check("--runtime", "podman", exits=1)["podman-cdi"]
    assert result["link"] == "injection" and "535.104.05" in result["error"]
    assert (result["causes"][0]["id"], result["causes"][0]["confirmed"]) == ("cdi-spec-stale", True)


def test_a_spec_without_a_gpu_or_without_the_hook(site):
    spec = cdi_spec(site.files)
    site.node.write(SPEC, json.dumps(spec))
    result = site.check("--runtime", "podman", exits=1)["podman-cdi"]
    assert (result["link"], result["reason"]) == ("devices", "the container has no /dev/nvidia1")

    spec["containerEdits"]["deviceNodes"].append({"path": "/dev/nvidia1"})
    site.node.write(SPEC, json.dumps(spec))
    result = site.check("--runtime", "podman", exits=1)["podman-cdi"]
    assert result["link"] == "libraries" and "libcuda.so.1" in result["reason"]


def test_devices_that_the_cgroup_denies(site):
    spec = json.loads(json.dumps(site.spec))
    edits = spec["containerEdits"]
    edits["deviceNodes"] = [one for one in edits["deviceNodes"] if one["path"] != "/dev/nvidiactl"]
    edits["mounts"].append(
        {"hostPath": "/dev/nvidiactl", "containerPath": "/dev/nvidiactl", "options": ["bind", "dev"]}
    )
    site.node.write(SPEC, json.dumps(spec))
    result = site.check("--runtime", "podman", exits=1)["podman-cdi"]
    assert (result["link"], result["reason"]) == ("devices", "the container may not open /dev/nvidiactl")


def test_an_images_stub_breaks_cuda(site):
    spec = json.loads(json.dumps(site.spec))
    spec["containerEdits"]["env"].append(f"LD_LIBRARY_PATH={image.STUBS}")
    site.node.write(SPEC, json.dumps(spec))
    result = site.check("--runtime", "podman", "--image", image.NAME, exits=1)["podman-cdi"]
    assert (result["link"], result["causes"][0]["id"]) == ("cuda", "stub-library-shadows-driver")


@pytest.mark.parametrize(
    "program, link",
    [("/usr/sbin/runc", "injection"), ("/nonexistent", "request")],
    ids=["plain runc", "gone"],
)
def test_a_handler_that_does_not_inject(site, program, link):
    site.node.run("ln", "-sf", program, HANDLER)
    try:
        results = site.check(exits=1)
    finally:
        site.node.run("ln", "-sf", "gpunode", HANDLER)
    assert breaks(results) == {
        "docker-gpus": ("passed", None),
        "docker-handler": ("failed", link),
        "podman-cdi": ("passed", None),
        "containerd-handler": ("failed", link),
    }
    assert "containerd" not in json.dumps([cause["summary"] for cause in results["docker-handler"]["causes"]])


@pytest.fixture
def before_runc(site):
    """Sets shell commands that run before one of runc's commands."""
    site.node.run("mv", "/usr/sbin/runc", "/usr/sbin/runc.real")

    def install(verb, commands):
        site.node.write("/usr/sbin/runc", RUNC.format(verb=verb, commands=commands))
        site.node.run("chmod", "+x", "/usr/sbin/runc")

    yield install
    site.node.shell("mv /usr/sbin/runc.real /usr/sbin/runc; rm -f /run/started")


def test_a_runtime_that_starts_nothing(site, before_runc):
    before_runc("create", "echo 'no room for a keyring' >&2; exit 1")
    result = site.check("--runtime", "podman", exits=1)["podman-cdi"]
    assert (result["link"], result["causes"]) == ("runtime", []) and "keyring" in result["error"]


def test_what_is_out_of_reach_is_not_blamed(site):
    command = ["gpunode", "check", "container", "--runtime", "docker"]
    done = site.attempt("env", f"DOCKER_HOST={DOCKER_BY_TCP}", *command)
    assert done.returncode == 3 and "another machine" in " ".join(done.stdout.split())
    site.node.shell('cp --remove-destination "$(realpath "$1")" "$1"', "/usr/local/bin/docker")
    done = site.attempt("setpriv", "--reuid=1000", "--regid=1000", "--clear-groups", *command)
    assert done.returncode == 3 and "permission denied" in " ".join(done.stdout.split())


@pytest.fixture
def hanging(site, before_runc):
    """Once the node has been examined and the container created, NVML starts to hang."""
    library = site.gpu.library("libnvidia-ml")
    hangs = site.gpu.nvml_of({"driver": {"version": site.gpu.driver, "fault": {"kind": "stubborn-hang"}}})
    site.node.run("cp", library, "/run/working-nvml")
    before_runc("start", f"cat {hangs} 1<>{library}; touch /run/started")
    yield site
    site.node.shell('cat /run/working-nvml 1<>"$1"', library)


@pytest.mark.parametrize("runtime", ["docker", "podman", "containerd"])
def test_an_interrupt_leaves_nothing(hanging, runtime):
    done = hanging.attempt("sh", "-c", INTERRUPT, "sh", runtime)
    assert done.returncode == 3
    assert {result["reason"] for result in json.loads(done.stdout)["results"]} == {
        "the check was interrupted"
    }


def test_a_timeout_leaves_nothing(hanging):
    (result,) = hanging.check("--runtime", "containerd", "--timeout", "6", exits=3).values()
    assert result["status"] == "unknown"


@pytest.mark.parametrize("runtime", ["docker", "podman", "containerd"])
def test_an_interrupt_while_the_container_is_created_leaves_nothing(site, before_runc, runtime):
    before_runc("create", "touch /run/started; sleep 1.5")
    done = site.attempt("sh", "-c", INTERRUPT, "sh", runtime)
    assert done.returncode == 3 and "-cleanup" not in done.stdout


def test_composes_count_is_refused_in_plain_words(site):
    done = site.node.attempt("docker", "run", "--rm", "--network=none", "--gpus=3", image.NAME, "true")
    assert "it asks for 3, and the node has 2 GPUs" in done.stderr
    assert "Compose's count" in done.stderr and "kubectl" not in done.stderr


def test_a_pod_is_told_to_be_recreated(site):
    pod = [f"--annotation=io.kubernetes.cri.sandbox-{part}" for part in ("name=train-0", "namespace=ml")]
    flags = ["--rm", f"--runc-binary={HANDLER}", "--env=NVIDIA_VISIBLE_DEVICES=GPU-gone", *pod]
    error = site.node.attempt("ctr", "run", *flags, image.NAME, "pod", "true").stderr
    assert "this node does not have: 'GPU-gone'" in error and "kubectl -n ml delete pod train-0" in error
