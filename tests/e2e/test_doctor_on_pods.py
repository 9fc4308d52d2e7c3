"""doctor on pods of a real kubelet, before, during and after the toolkit's installation."""

import pytest
from harness import image
from harness.gpu import SimulatedGpu
from harness.kubelet import NAMESPACE, Kubelet
from harness.node import booted_node
from harness.reports import problems
from harness.waiting import let_the_clock_advance, wait_until

# The GPU Operator's validator has no allocation, and counts on the default handler.
VALIDATOR_ENVIRONMENT = {"NVIDIA_VISIBLE_DEVICES": "all"}
VALIDATOR_ERROR = (
    'Error: error validating toolkit installation: exec: "nvidia-smi": executable file not found in $PATH'
)
VALIDATORS = {
    "logs": ["sh", "-c", 'which nvidia-smi || { echo "$0"; exit 1; }', VALIDATOR_ERROR],
    "silent": ["nvidia-smi"],  # the runtime cannot start it, so it logs nothing
}
EXPECTED = {
    "no handler": ["runtime-not-configured"],
    "containerd not restarted": ["runtime-restart-needed"],
    "container restarted in its old sandbox": ["container-predates-runtime"],
    "crash loop that logs": ["container-predates-runtime"],
    "crash loop that never starts": ["container-predates-runtime"],
    "new pod": [],
}


def install_the_toolkit_under_running_pods(node, archive):
    """Yields each stage's name and the pod to diagnose at that stage."""
    gpu = SimulatedGpu(node)
    kubelet = Kubelet(node, gpu.install_driver(), archive)
    allocation = {"NVIDIA_VISIBLE_DEVICES": gpu.uuid}  # as the device plugin sets it
    old = kubelet.create_pod("old", image.command(), allocation)
    validators = {
        kind: kubelet.create_pod(f"nvidia-operator-validator-{kind}", command, VALIDATOR_ENVIRONMENT)
        for kind, command in VALIDATORS.items()
    }
    first = kubelet.running_container(old)
    wait_until(
        lambda: all(map(kubelet.container_ids, validators.values())), "the validators have tried to start"
    )
    assert first.libcuda == "none"
    yield "no handler", old

    let_the_clock_advance()
    kubelet.make_nvidia_the_default()
    yield "containerd not restarted", old

    kubelet.containerd.restart()
    kubelet.containerd.kill(first.id)
    assert kubelet.running_container(old).libcuda == "none"
    yield "container restarted in its old sandbox", old
    yield "crash loop that logs", validators["logs"]
    yield "crash loop that never starts", validators["silent"]

    new = kubelet.create_pod("new", image.command(), allocation)
    assert kubelet.running_container(new).libcuda == gpu.library("libcuda")
    yield "new pod", new


@pytest.fixture(scope="module")
def reports(tmp_path_factory, archive):
    with booted_node(tmp_path_factory.mktemp("node")) as node:
        return {
            stage: node.gpunode("doctor", "--pod", f"{NAMESPACE}/{pod}")
            for stage, pod in install_the_toolkit_under_running_pods(node, archive)
        }


@pytest.mark.parametrize("stage", EXPECTED)
def test_names_the_cause(reports, stage):
    assert problems(reports[stage]) == EXPECTED[stage], reports[stage]
    assert reports[stage]["verdict"] == ("broken" if EXPECTED[stage] else "healthy")
