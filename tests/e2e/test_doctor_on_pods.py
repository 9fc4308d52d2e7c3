"""doctor on pods of a real kubelet, before, during and after the toolkit's installation."""

from harness import image
from harness.gpu import SimulatedGpu
from harness.kubelet import NAMESPACE, Kubelet
from harness.reports import problems
from harness.waiting import wait_until


def test_pods_keep_the_runtime_of_their_sandbox(node, archive):
    def diagnose(pod):
        return problems(node.gpunode("doctor", "--pod", f"{NAMESPACE}/{pod}"))

    gpu = SimulatedGpu(node)
    kubelet = Kubelet(node, gpu.install_driver(), archive)
    old = kubelet.create_pod("old", image.command())
    crashing = kubelet.create_pod("validator", ["nvidia-smi"])
    first = kubelet.running_container(old)
    wait_until(lambda: kubelet.container_ids(crashing), "the validator has tried to start")
    assert first.libcuda == "none"
    found = {"no handler": diagnose(old)}

    kubelet.make_nvidia_the_default()
    found["containerd not restarted"] = diagnose(old)

    kubelet.containerd.restart()
    kubelet.containerd.kill(first.id)
    assert kubelet.running_container(old).libcuda == "none"
    found["container restarted"] = diagnose(old)
    found["crash loop"] = diagnose(crashing)

    new = kubelet.create_pod("new", image.command())
    assert kubelet.running_container(new).libcuda == gpu.library("libcuda")
    found["new pod"] = diagnose(new)

    assert found == {
        "no handler": ["runtime-not-configured"],
        "containerd not restarted": ["runtime-restart-needed"],
        "container restarted": ["container-predates-runtime"],
        "crash loop": ["container-predates-runtime"],
        "new pod": [],
    }
