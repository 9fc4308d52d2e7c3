"""gpunode prepare on a real containerd, which a stand-in for systemd brings back."""

import pytest
from harness.containerd import CONFIGURATION_FILE, SupervisedContainerd
from harness.gpu import SimulatedGpu
from harness.waiting import wait_until


@pytest.fixture
def gpu_node(node):
    SimulatedGpu(node).install_driver()
    # Only the process's name matters here.
    node.shell("cp /usr/bin/sleep /usr/local/bin/kubelet")
    node.start("kubelet", "infinity", ready=lambda: True)
    return node


def prepare(node, *flags):
    done = node.attempt("gpunode", "prepare", *flags)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def test_the_restart_is_made_when_asked_for_and_only_once(gpu_node):
    containerd = SupervisedContainerd(gpu_node, "containerd")
    first, original = containerd.pid, gpu_node.run("cat", CONFIGURATION_FILE)
    assert "Made nvidia the default handler" in prepare(gpu_node)
    assert containerd.pid == first
    assert not gpu_node.succeeds("gpunode", "validate", "runtime")

    assert "containerd is back" in prepare(gpu_node, "--engine=restart")
    second = containerd.pid
    assert second != first
    assert "its nvidia handler" in gpu_node.run("gpunode", "validate", "runtime", "--timeout=120")
    assert "already" in prepare(gpu_node, "--engine=restart")

    gpu_node.write(CONFIGURATION_FILE, original)  # as a configuration manager would
    assert "once since the node booted" in prepare(gpu_node, "--engine=restart")
    assert containerd.pid == second


def test_an_edit_that_keeps_the_daemon_down_is_taken_back(gpu_node):
    containerd = SupervisedContainerd(gpu_node)
    original = gpu_node.run("cat", CONFIGURATION_FILE)
    refusing = f"#!/bin/sh\n! grep -q enable_cdi {CONFIGURATION_FILE} && exec /usr/bin/containerd\n"
    gpu_node.write("/usr/local/bin/containerd", refusing)
    gpu_node.run("chmod", "+x", "/usr/local/bin/containerd")
    assert "its configuration was restored" in prepare(gpu_node, "--engine=restart", "--timeout=12")
    assert gpu_node.run("cat", CONFIGURATION_FILE) == original
    wait_until(containerd.answers, "containerd is back")
    assert "did not start with gpunode's edit" in prepare(gpu_node)
    assert gpu_node.run("cat", CONFIGURATION_FILE) == original
