"""gpunode's gRPC client against a real kubelet."""

from harness import image
from harness.gpu import SimulatedGpu
from harness.kubelet import Kubelet


def test_the_kubelets_list_of_pods_is_understood(node, archive):
    kubelet = Kubelet(node, SimulatedGpu(node).install_driver(), archive)
    kubelet.running_container(kubelet.create_pod("idle", image.command()))
    # With the socket named, its absence is logged like any failure of the call.
    socket = "/var/lib/kubelet/pod-resources/kubelet.sock"
    done = node.attempt("gpunode", "metrics", "--timeout", "120", "--pod-resources-kubelet-socket", socket)
    assert "DCGM_FI_DEV_GPU_TEMP" in done.stdout
    assert "kubelet" not in done.stderr
    assert "pod=" not in done.stdout, "the pod has no GPU"
