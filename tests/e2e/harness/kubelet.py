"""A kubelet that runs static pods through containerd's CRI. It needs no API server and opens no port."""

import json
import resource
from pathlib import Path

from . import image, needs
from .container import CUDA_ENVIRONMENT, TOOL_MOUNTS
from .containerd import Containerd
from .gpu import DEVICES
from .waiting import wait_until

NAMESPACE = "ml"
MANIFESTS = "/etc/kubernetes/manifests"
HANDLER = "/usr/bin/nvidia-container-runtime"
CONFIGURATION = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "staticPodPath": MANIFESTS,
    "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
    "cgroupDriver": "cgroupfs",
    "enableServer": False,
    "healthzPort": 0,
    "authentication": {"webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "protectKernelDefaults": True,
    "makeIPTablesUtilChains": False,
    "oomScoreAdj": 0,
    "maxOpenFiles": resource.getrlimit(resource.RLIMIT_NOFILE)[1],
    "failSwapOn": False,
    "failCgroupV1": False,
    "imageGCHighThresholdPercent": 100,
    "evictionHard": {"memory.available": "10Mi"},
}
# The kubelet insists on these values. It is shown files that hold them; the kernel's stay as they are.
KERNEL_SETTINGS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1000000,
    "kernel/keys/root_maxbytes": 25000000,
}


def show_kernel_settings(node):
    for name, value in KERNEL_SETTINGS.items():
        node.write(f"/run/sysctl/{name}", f"{value}\n")
        node.run("mount", "--bind", f"/run/sysctl/{name}", f"/proc/sys/{name}")


def manifest(name, command, env):
    mounts = {f"tool-{index}": paths for index, paths in enumerate(TOOL_MOUNTS.items())}
    container = {
        "name": "main",
        "image": image.NAME,
        "imagePullPolicy": "Never",
        "command": command,
        "env": [{"name": key, "value": value} for key, value in (CUDA_ENVIRONMENT | env).items()],
        "volumeMounts": [{"name": key, "mountPath": target} for key, (_, target) in mounts.items()],
    }
    volumes = [{"name": key, "hostPath": {"path": source}} for key, (source, _) in mounts.items()]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": NAMESPACE},
        "spec": {"hostNetwork": True, "containers": [container], "volumes": volumes},
    }


class Kubelet:
    def __init__(self, node, driver_files, archive):
        node.install(needs.cached("kubelet/bin/kubelet"))
        self.node = node
        self.containerd = Containerd(node, driver_files, archive, namespace="k8s.io")
        show_kernel_settings(node)
        node.write("/var/lib/kubelet/config.yaml", json.dumps(CONFIGURATION))
        node.run("mkdir", "-p", MANIFESTS)
        socket = "/var/lib/kubelet/pod-resources/kubelet.sock"
        node.start(
            "kubelet",
            "--config=/var/lib/kubelet/config.yaml",
            ready=lambda: node.succeeds("test", "-S", socket),
        )

    def make_nvidia_the_default(self):
        """What installing the container toolkit does. containerd has yet to be restarted."""
        self.node.run("cp", Path(__file__).with_name("nvidia_handler.py"), HANDLER)
        injected = {"driver_files": self.containerd.driver_files, "devices": DEVICES}
        self.node.write("/run/nvidia-handler.json", json.dumps(injected))
        self.containerd.set_default_handler(HANDLER)

    def create_pod(self, name, command, env=None):
        """Returns the pod's name, to which the kubelet adds the node's."""
        self.node.write("/run/pod.json", json.dumps(manifest(name, command, env or {})))
        self.node.run("cp", "/run/pod.json", f"{MANIFESTS}/.hidden")
        self.node.run("mv", f"{MANIFESTS}/.hidden", f"{MANIFESTS}/{name}.json")
        return f"{name}-{self.node.run('hostname')}"

    def container_ids(self, pod):
        """Exited ones too."""
        labels = f'labels."io.kubernetes.pod.name"=={pod},labels."io.cri-containerd.kind"==container'
        return set(self.containerd.ctr("containers", "list", "--quiet", labels).split())

    def running_container(self, pod):
        ids = wait_until(lambda: self.container_ids(pod) & self.containerd.running().keys(), f"{pod} runs")
        return self.containerd.container(ids.pop())
