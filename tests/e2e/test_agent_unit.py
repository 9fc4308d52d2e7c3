"""A node set up without pods, under a real systemd: gpunode prepare, and gpunode-agent.service."""

from harness import containerd, needs
from harness.gpu import SimulatedGpu
from harness.node import booted_node
from harness.waiting import wait_until
from test_systemd_units import BOOT

UNITS = "/etc/systemd/system"
FILES = {
    **{f"{name}.target": "[Unit]\nDefaultDependencies=no\n" for name in ("sysinit", "basic", "multi-user")},
    # Without what a machine with few privileges may refuse, or would pass to its kernel.
    "containerd.service.d/e2e.conf": "[Service]\nExecStartPre=\nOOMScoreAdjust=0\nRestartSec=0.1\n",
    # Only the process's name matters here.
    "kubelet.service": "[Service]\nExecStart=/run/kubelet infinity\n[Install]\nWantedBy=multi-user.target\n",
}


def boot(node):
    """Returns the start of a command line that runs among systemd's processes."""
    node.shell(
        f"rm -rf {UNITS} /lib/systemd/system-generators; mkdir {UNITS}; cp /usr/bin/sleep /run/kubelet"
    )
    agent = needs.PROJECT / "deploy/systemd/gpunode-agent.service"
    node.run("cp", "/usr/lib/systemd/system/containerd.service", agent, UNITS)
    for name, text in FILES.items():
        node.write(f"{UNITS}/{name}", text)
    node.run("systemctl", "enable", "containerd", "kubelet", "gpunode-agent")
    namespaces = ["--pid", "--fork", "--mount-proc"]
    outer = node.start("unshare", *namespaces, "sh", "-ec", BOOT, ready=lambda: containerd.answers(node))
    return ["nsenter", "--target", node.run("pgrep", "--parent", outer), "--pid", "--mount"]


def test_systemd_brings_containerd_back_and_the_agent_then_writes_its_spec(tmp_path):
    needs.program("systemd-analyze")
    with booted_node(tmp_path, 2) as node:
        SimulatedGpu(node).install_driver()
        containerd.install_package(node)
        inside = boot(node)
        assert "containerd is back" in node.run(*inside, "gpunode", "prepare", "--engine=restart")
        assert node.run(*inside, "systemctl", "show", "--value", "--property=NRestarts", "containerd") == "1"
        gate = ["gpunode", "validate", "runtime", "--wait", "--interval=0.2", "--timeout=200"]
        assert "through CDI" in node.run(*inside, *gate)
        ready = [needs.program("busybox"), "wget", "-qO-", "http://127.0.0.1:9400/readyz"]
        wait_until(lambda: node.succeeds(*ready), "the agent is ready")
