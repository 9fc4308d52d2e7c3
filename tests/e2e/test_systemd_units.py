"""The shipped units, under a real systemd."""

import pytest
from harness import needs
from harness.gpu import SHOW_KERNEL_FILES, SimulatedGpu
from harness.node import booted_node
from harness.waiting import wait_until

UNITS = sorted((needs.PROJECT / "deploy/systemd").glob("gpunode-[cm]*"))
SPEC = "/var/run/cdi/nvidia.yaml"
# It gets our units and empty targets alone, and no kernel setting to write, so it boots nothing else.
BOOT = f"""
    mount --bind -o ro /proc/sys /proc/sys
    {SHOW_KERNEL_FILES}
    exec env container=e2e SYSTEMD_UNIT_PATH=/etc/systemd/system /lib/systemd/systemd --unit=multi-user.target
"""


@pytest.fixture
def node(tmp_path):
    needs.program("systemd-analyze")
    with booted_node(tmp_path, 2) as node:
        node.shell("rm -rf /etc/systemd/system /lib/systemd/system-generators; mkdir /etc/systemd/system")
        node.run("cp", *UNITS, "/etc/systemd/system")
        yield node


def test_systemd_finds_no_fault_in_the_units(node):
    done = node.attempt("systemd-analyze", "verify", *(unit.name for unit in UNITS))
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


def test_the_spec_follows_the_driver_and_the_exporter_serves(node):
    gpu = SimulatedGpu(node)
    gpu.install_driver()
    node.shell("ln -sf /bin/true /usr/local/bin/modprobe")
    for target in ("sysinit", "basic", "multi-user"):
        node.write(
            f"/etc/systemd/system/{target}.target", "[Unit]\nDefaultDependencies=no\nAllowIsolate=yes\n"
        )
    # Each run lingers, so that the socket goes while the one that it started is not over.
    node.shell("mkdir /etc/systemd/system/gpunode-cdi.service.d")
    node.write("/etc/systemd/system/gpunode-cdi.service.d/slow.conf", "[Service]\nExecStart=sleep 2\n")
    node.run("systemctl", "enable", "gpunode-cdi.service", "gpunode-metrics.service")
    namespaces = ["--pid", "--fork", "--mount-proc"]
    node.start("unshare", *namespaces, "sh", "-ec", BOOT, ready=lambda: node.succeeds("test", "-e", SPEC))
    assert gpu.uuid in node.run("cat", SPEC) and node.succeeds("test", "-c", "/dev/char/195:0")

    def spec_has(text):
        return text in node.run("cat", SPEC)

    def page():
        return node.attempt(needs.program("busybox"), "wget", "-qO-", "http://127.0.0.1:9400/metrics").stdout

    wait_until(lambda: "DCGM_FI_DEV_GPU_TEMP" in page(), "the exporter serves")
    socket = "/run/nvidia-persistenced/socket"
    listen = f"import socket; socket.socket(socket.AF_UNIX).bind('{socket}')"
    node.shell('mkdir "${1%/*}"; /usr/bin/python3 -c "$2"', socket, listen)
    wait_until(lambda: spec_has(socket), "the spec has nvidia-persistenced's socket")
    node.run("rm", socket)
    wait_until(lambda: not spec_has(socket), "the spec has lost it")
