"""A worker that SIGKILL cannot end. The freezer of cgroup v1 holds one as a wedged driver does."""

from harness import needs
from harness.gpu import SimulatedGpu
from harness.node import booted_node
from harness.waiting import wait_until

FREEZER = "/sys/fs/cgroup/freezer/stuck"
MARK = "/run/gpunode/stuck-driver"


def page(node):
    return node.attempt(needs.program("busybox"), "wget", "-qO-", "127.0.0.1:9400/metrics").stdout


def test_a_stuck_worker_that_dies_later_leaves_no_zombie(tmp_path):
    with booted_node(tmp_path, 1) as node:
        SimulatedGpu(node).install_driver()

        flags = ["--listen=127.0.0.1", "--collect-interval=200", "--timeout=3"]
        node.start("gpunode", "metrics", *flags, ready=lambda: "DCGM_FI_DEV_GPU_TEMP" in page(node))
        worker = node.run("pgrep", "--exact", "gpunode-sample")
        try:
            node.shell(
                'mkdir "$1"; cd "$1"; echo "$2" >cgroup.procs; echo FROZEN >freezer.state', FREEZER, worker
            )
            wait_until(lambda: 'reason="hung"' in page(node), "the exporter has given the worker up")
            assert node.succeeds("test", "-e", f"/proc/{worker}")
        finally:
            node.write(f"{FREEZER}/freezer.state", "THAWED")
        wait_until(lambda: not node.succeeds("test", "-e", f"/proc/{worker}"), "the worker is reaped")
        wait_until(lambda: "DCGM_FI_DEV_GPU_TEMP" in page(node), "the GPU is back")


def start_exporter(node):
    """Returns the PIDs of the exporter and of its worker that holds the driver."""
    SimulatedGpu(node).install_driver()
    node.start("gpunode", "metrics", "--listen=127.0.0.1", ready=lambda: "DCGM_FI_DEV_GPU_TEMP" in page(node))
    worker = node.run("pgrep", "--exact", "gpunode-sample")
    return node.run("ps", "-o", "ppid=", "-p", worker).strip(), worker


def has_workers(node):
    return node.succeeds("pgrep", "--full", "^gpunode worker")


def test_the_worker_of_a_killed_parent_ends_and_leaves_no_mark(tmp_path):
    with booted_node(tmp_path, 1) as node:
        exporter, _ = start_exporter(node)
        node.run("kill", "-KILL", exporter)
        wait_until(lambda: not has_workers(node), "the workers have ended")
        assert not node.succeeds("test", "-L", MARK)


def test_a_stuck_worker_is_marked_though_its_parent_was_killed_first(tmp_path):
    with booted_node(tmp_path, 1) as node:
        exporter, worker = start_exporter(node)
        try:
            # Only the main thread is held, as it is by a call into a wedged driver.
            node.shell('mkdir "$1"; cd "$1"; echo "$2" >tasks; echo FROZEN >freezer.state', FREEZER, worker)
            node.run("kill", "-KILL", exporter)
            wait_until(lambda: node.succeeds("test", "-L", MARK), "the worker is marked")
            assert node.run("readlink", MARK).split()[0] == worker
            second_run = node.attempt("gpunode", "doctor", "--debug", "--timeout=3").stderr
            assert "system[" in second_run and "driver[" not in second_run
        finally:
            node.write(f"{FREEZER}/freezer.state", "THAWED")
        wait_until(lambda: not has_workers(node), "the worker has ended")
        assert "driver[" in node.attempt("gpunode", "doctor", "--debug").stderr
