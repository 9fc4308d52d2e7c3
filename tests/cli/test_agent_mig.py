"""The agent follows the label nvidia.com/mig.config."""

import pytest
from gpusim import change_node, pod_resources
from test_agent_support import GPU, rig  # noqa: F401
from test_mig import MIXED, MigNode, entry, layouts_file, pytestmark  # noqa: F401

CONFIG, STATE = "nvidia.com/mig.config", "nvidia.com/mig.config.state"
FLAGS = ["--manage-mig", "--mig-strategy", "mixed"]
SMALL, LARGE = "nvidia.com/mig-1g.10gb", "nvidia.com/mig-3g.40gb"


@pytest.fixture
def site(rig, gpunode):  # noqa: F811
    """Gives a Rig with one GPU, whose `pods` are the kubelet's."""
    servers = []

    def make(model="H100", **gpu):
        here = rig({"model": model, "gpus": 1, "gpu": {0: gpu}})
        here.pods, here.node = [], MigNode(here.built, gpunode)
        servers.append(pod_resources.serve(here.root / pod_resources.SOCKET, lambda: b"".join(here.pods)))
        servers[-1].__enter__()
        return here

    yield make
    for server in servers:
        server.__exit__(None, None, None)


def until_state(here, state):
    here.until(lambda: here.api.labels.get(STATE) == state)


def until_healthy(here, resource, count):
    return here.until(lambda: len(ids := here.plugin(resource).healthy()) == count and [ids])[0]


def test_a_change_waits_for_the_pod_that_has_an_instance(site, tmp_path):
    here = site("A100-PCIe")  # its mode changes only while the agent has it closed
    file = tmp_path / "config.yaml"
    file.write_text(layouts_file(custom=[entry(MIXED)]))
    here.api.labels = {CONFIG: "custom"}
    here.start(*FLAGS, "--mig-layouts", file)
    until_state(here, "success")
    small = until_healthy(here, SMALL, 2)
    whole = here.kubelet.plugins.get(GPU)
    assert whole is None or not any("Healthy" in devices.values() for devices in whole.lists)

    here.pods.append(pod_resources.pod("train", until_healthy(here, LARGE, 1), LARGE))
    here.api.labels = {CONFIG: "all-1g.10gb"}
    here.until_event("MigChangePending", "pod ml/train")
    until_state(here, "pending")
    until_healthy(here, LARGE, 0)
    assert set(until_healthy(here, SMALL, 2)) == set(small) and here.node.counts() == [MIXED]

    here.pods.clear()
    until_state(here, "success")
    assert set(small) < set(until_healthy(here, SMALL, 7))

    file.write_text(layouts_file(**{"all-1g.10gb": [entry({"4g.40gb": 2})]}))
    here.until_event("MigChangeFailed", "at most 1 x 4g.40gb")
    until_state(here, "failed")
    until_healthy(here, SMALL, 7)


def test_an_agent_that_is_killed_inside_a_change_completes_it(site):
    here = site(mig=[], fault={"kind": "hang", "only_call": "nvmlGpuInstanceCreateComputeInstance"})
    here.start(*FLAGS, "--mig-default", "all-balanced")
    here.until(lambda: list(here.root.glob("proc/driver/nvidia/capabilities/gpu0/mig/gi*")))
    here.kill()
    change_node(here.root, {"gpu": {0: {"fault": None}}})
    here.start(*FLAGS, "--mig-default", "all-balanced")
    until_state(here, "success")
    until_healthy(here, SMALL, 2)

    # As after a boot, and before the API server can be reached.
    here.kill()
    here.node.reset(0)
    here.api.is_away = True
    here.start(*FLAGS)
    until_healthy(here, SMALL, 2)
    assert here.node.counts() == [MIXED]


def test_it_stands_back_for_nvidias_manager(site):
    here = site()
    here.api.labels = {CONFIG: "all-balanced", "nvidia.com/gpu.deploy.mig-manager": "true"}
    here.start(*FLAGS)
    here.until_event("MigManagerStandsBack", "gpu.deploy.mig-manager")
    here.until_offered(0)

    change_node(here.root, {"processes": [{"command": "nvidia-mig-manager"}]})
    here.api.labels = {"nvidia.com/gpu.deploy.mig-manager": "false"}
    here.until_logged("nvidia-mig-manager runs on the node")
    assert STATE not in here.api.labels and here.node.counts() == [None]
