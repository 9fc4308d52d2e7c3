"""gpunode inside gVisor, whose kernel lists no modules and has no PCI bus, kernel log or /proc/driver.

This runsc has no GPU proxy. The driver is the simulated one, and the device nodes are made in the sandbox.
"""

import json

import pytest
from harness import needs
from harness.gpu import SimulatedGpu
from harness.node import booted_node
from harness.reports import problems

DRIVER = "/usr/local/nvidia/lib64"
MAKE_DEVICES = "mknod /dev/nvidiactl c 195 255; mknod /dev/nvidia0 c 195 0; mknod /dev/nvidia-uvm c 511 0"


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    runsc = needs.cached("gvisor/usr/bin/runsc", "gvisor")
    with booted_node(tmp_path_factory.mktemp("node")) as node:
        # doctor would take a toolkit on this machine for the image's. The node has its own /usr and /etc.
        node.shell("rm -rf /usr/local/cuda /etc/ld.so.conf.d/*cuda* /etc/ld.so.conf.d/*gds*")
        gpu = SimulatedGpu(node)
        libraries = [path for path in gpu.install_driver() if ".so." in path]
        node.shell(f'mkdir -p {DRIVER}; mv "$@" {DRIVER}; ldconfig; ldconfig -n {DRIVER}', *libraries)

        def run(*words, prepare=MAKE_DEVICES, exits=0):
            script = f'dmesg | grep -q gVisor; {prepare}; LD_LIBRARY_PATH={DRIVER} exec "$@"'
            launcher = [runsc, "--network=none", "--ignore-cgroups", "do", "sh", "-ec", script, "sh"]
            done = node.attempt(*launcher, "gpunode", *words)
            assert done.returncode == exits, done.stdout + done.stderr
            return done.stdout

        run.uuid = gpu.uuid
        yield run


def test_doctor_asks_the_driver_and_names_what_the_sandbox_hides(sandbox):
    report = json.loads(sandbox("doctor", "--output=json"))
    assert (report["verdict"], problems(report)) == ("healthy", [])
    assert {"pci", "kernel-log"} <= {gap["area"] for gap in report["unchecked"]}


@pytest.mark.parametrize(
    "command", ["gpus -o json", "ps -o json", "metrics", "cdi generate", "check cuda -o json"]
)
def test_the_other_commands_use_the_gpu(sandbox, command):
    assert sandbox.uuid in sandbox(*command.split())


def test_validate_passes(sandbox):
    assert "ready" in sandbox("validate", "cuda", "--no-ready-file")


def test_a_sandbox_without_the_devices_has_no_driver(sandbox):
    assert "module is not loaded" in sandbox("gpus", prepare=":", exits=3)
