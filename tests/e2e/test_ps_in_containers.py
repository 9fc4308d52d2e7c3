"""ps on real processes in real PID namespaces. Only NVML's list of them is simulated."""

from harness import image
from harness.gpu import DEVICES, SimulatedGpu
from harness.kubelet import NAMESPACE, Kubelet
from harness.podman import Podman

MIB = 1 << 20
HOLDS_THE_GPU = image.command(arguments=DEVICES)


def using(mib, **process):
    return process | {"uses": [{"gpu": 0, "mib": mib}]}


def test_from_the_node(gpu_node):
    container = gpu_node.engine.start(HOLDS_THE_GPU)
    gpu_node.gpu.answer_as({"processes": [using(9000, pid=container.pid)]})
    [process] = gpu_node.node.gpunode("ps")["processes"]
    assert (process["pid"], process["container_pid"]) == (container.pid, 1)
    assert (process["command"], process["user"], process["memory_bytes"]) == ("train", "root", 9000 * MIB)
    assert (process["container"]["id"], process["pod"]) == (container.id, None)


def test_from_inside_where_the_driver_translates_pids(gpu_node):
    container = gpu_node.engine.start(HOLDS_THE_GPU)
    gpu_node.gpu.answer_inside(container, using(2000), using(7000, name="other"))
    report = container.gpunode("ps")
    [process] = report["processes"]
    assert (process["container_pid"], process["command"], process["memory_bytes"]) == (1, "train", 2000 * MIB)
    assert report["gpus"][0]["unattributed_bytes"] == 7000 * MIB
    assert [finding["id"] for finding in report["findings"]] == ["pid-namespace-hides-processes"]


def test_from_inside_where_the_driver_gives_host_pids(node, archive):
    gpu = SimulatedGpu(node, driver="525.85.12")
    container = Podman(node, gpu.install_driver(), archive).start(HOLDS_THE_GPU)
    # Another container's process has, on the host, the PID that an unrelated process has in here.
    bystander = int(container.shell("sleep 2147483647 </dev/null >/dev/null 2>&1 & echo $!"))
    gpu.answer_as({"processes": [using(2000, pid=container.pid), using(7000, pid=bystander)]})
    report = container.gpunode("ps")
    assert [process["command"] for process in report["processes"] if process["command"]] == ["train"]
    assert [finding["id"] for finding in report["findings"]] == ["pid-namespace-hides-processes"]


def test_podman_container_is_named(node, archive):
    gpu = SimulatedGpu(node)
    container = Podman(node, gpu.install_driver(), archive).start(HOLDS_THE_GPU, name="notebook")
    gpu.answer_as({"processes": [using(500, pid=container.pid)]})
    [process] = node.gpunode("ps")["processes"]
    assert process["container"]["name"] == "notebook"


def test_pod_is_named(node, archive):
    gpu = SimulatedGpu(node)
    kubelet = Kubelet(node, gpu.install_driver(), archive)
    kubelet.make_nvidia_the_default()
    kubelet.containerd.restart()
    pod = kubelet.create_pod("train", HOLDS_THE_GPU)
    container = kubelet.running_container(pod)
    gpu.answer_as({"processes": [using(500, pid=container.pid)]})
    [process] = node.gpunode("ps")["processes"]
    assert (process["pod"]["namespace"], process["pod"]["name"]) == (NAMESPACE, pod)
    assert (process["container"]["id"], process["container"]["name"]) == (container.id, "main")


def test_holders(gpu_node):
    container = gpu_node.engine.start(HOLDS_THE_GPU)
    gpu_node.gpu.answer_as({})
    listing = gpu_node.node.run("gpunode", "ps", "--holders", "--timeout", "120")
    [row] = [line.split() for line in listing.splitlines() if "nvidiactl" in line]
    assert {str(container.pid), "train", "nvidia0", "nvidia-uvm"} <= set(row)
