"""Fixtures for tests with real engines. harness/needs.py names the variables that locate the builds."""

from dataclasses import dataclass

import pytest

pytest.register_assert_rewrite("harness")

from harness import image, needs  # noqa: E402
from harness.containerd import Containerd  # noqa: E402
from harness.gpu import SimulatedGpu  # noqa: E402
from harness.node import Node, booted_node  # noqa: E402
from harness.podman import Podman  # noqa: E402

# The engine and the cgroup version. On a machine that has both versions, only Podman can use v2.
SETUPS = {"podman-cgroup1": (Podman, 1), "podman-cgroup2": (Podman, 2), "containerd": (Containerd, None)}


@dataclass
class GpuNode:
    node: Node
    gpu: SimulatedGpu
    engine: Podman | Containerd


@pytest.fixture(scope="session")
def archive(tmp_path_factory):
    needs.namespaces()
    return image.build(tmp_path_factory.mktemp("image"))


@pytest.fixture
def node(tmp_path):
    """A node of this test's own, with no GPU and no engine."""
    with booted_node(tmp_path) as booted:
        yield booted


@pytest.fixture(scope="module", params=SETUPS)
def shared_gpu_node(request, tmp_path_factory, archive):
    engine, cgroup_version = SETUPS[request.param]
    with booted_node(tmp_path_factory.mktemp("node"), cgroup_version) as booted:
        gpu = SimulatedGpu(booted)
        yield GpuNode(booted, gpu, engine(booted, gpu.install_driver(), archive))


@pytest.fixture
def gpu_node(shared_gpu_node):
    """A node with a simulated GPU and, in turn, each engine. It has no containers yet."""
    yield shared_gpu_node
    shared_gpu_node.engine.remove_containers()
