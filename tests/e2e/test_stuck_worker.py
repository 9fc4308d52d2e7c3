"""A worker that SIGKILL cannot end. The freezer of cgroup v1 holds one as a wedged driver does."""

from harness import needs
from harness.gpu import SimulatedGpu
from harness.node import booted_node
from harness.waiting import wait_until

FREEZER = "/sys/fs/cgroup/freezer/stuck"


def test_a_stuck_worker_that_dies_later_leaves_no_zombie(tmp_path):
    with booted_node(tmp_path, 1) as node:
        SimulatedGpu(node).install_driver()

        def page():
            return node.attempt(needs.program("busybox"), "wget", "-qO-", "127.0.0.1:9400/metrics").stdout

        flags = ["--listen=127.0.0.1", "--collect-interval=200", "--timeout=3"]
        node.start("gpunode", "metrics", *flags, ready=lambda: "DCGM_FI_DEV_GPU_TEMP" in page())
        worker = node.run("pgrep", "--exact", "gpunode-sample")
        try:
            node.shell(
                'mkdir "$1"; cd "$1"; echo "$2" >cgroup.procs; echo FROZEN >freezer.state', FREEZER, worker
            )
            wait_until(lambda: 'reason="hung"' in page(), "the exporter has given the worker up")
            assert node.succeeds("test", "-e", f"/proc/{worker}")
        finally:
            node.write(f"{FREEZER}/freezer.state", "THAWED")
        wait_until(lambda: not node.succeeds("test", "-e", f"/proc/{worker}"), "the worker is reaped")
        wait_until(lambda: "DCGM_FI_DEV_GPU_TEMP" in page(), "the GPU is back")
