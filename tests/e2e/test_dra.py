"""The DRA driver with a real API server, scheduler, kubelet and containerd, on simulated GPUs."""

import contextlib
import json
import sys

import pytest
from harness import image, needs
from harness.cluster import DAEMONS, KUBECONFIG, NODE_NAME, Cluster, build_gpunode_image
from harness.gpu import SimulatedGpu
from harness.node import booted_node
from harness.waiting import wait_until

sys.path.insert(0, str(needs.PROJECT / "sim"))
from gpusim import build_node  # noqa: E402
from gpusim.dra_host import DraHost  # noqa: E402

RESOURCES = "/apis/resource.k8s.io/v1"
GATES = "--feature-gates=DRADeviceTaints=true,DRAPartitionableDevices=true"
FURTHER_FLAGS = {
    "kube-apiserver": [GATES, "--runtime-config=resource.k8s.io/v1alpha3=true"],
    "kube-controller-manager": [GATES, "--controllers=resourceclaim-controller"],
    "kube-scheduler": [GATES],
    "kubelet": [GATES],
}
ATTRIBUTES = "device.attributes['gpu.nvidia.com']"


class Site:
    def __init__(self, cluster, gpu):
        self.cluster, self.node, self.gpu = cluster, cluster.node, gpu

    def get(self, path):
        return self.cluster.get(f"../..{RESOURCES}/{path}")

    def slices(self, node_name=NODE_NAME):
        return [
            each
            for each in self.get("resourceslices").get("items", [])
            if each["spec"]["nodeName"] == node_name
        ]

    def wait_for_taints(self, wanted):
        def taints():
            devices = [device for each in self.slices() for device in each["spec"]["devices"]]
            return {one["name"]: [taint["value"] for taint in one.get("taints", [])] for one in devices}

        wait_until(lambda: taints() == wanted, f"the devices and their taints are {wanted}")

    def create_template(self, name, device_class, selector, sharing=None):
        """In the form that NVIDIA's driver documents."""
        exactly = {"deviceClassName": device_class, "selectors": [{"cel": {"expression": selector}}]}
        devices = {"requests": [{"name": "gpu", "exactly": exactly}]}
        if sharing:
            parameters = {
                "apiVersion": "resource.nvidia.com/v1beta1",
                "kind": "GpuConfig",
                "sharing": sharing,
            }
            devices["config"] = [
                {"requests": ["gpu"], "opaque": {"driver": "gpu.nvidia.com", "parameters": parameters}}
            ]
        head = {
            "apiVersion": "resource.k8s.io/v1",
            "kind": "ResourceClaimTemplate",
            "metadata": {"name": name},
        }
        self.cluster.create(head | {"spec": {"spec": {"devices": devices}}})

    def create_pod(self, name, template):
        container = {"name": "main", "image": image.NAME, "command": ["train", "/dev/nvidiactl"]}
        spec = {
            "containers": [container | {"resources": {"claims": [{"name": "gpu"}]}}],
            "resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": template}],
            "terminationGracePeriodSeconds": 0,
            "tolerations": [{"operator": "Exists"}],
        }
        self.cluster.create({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})

    def pod(self, name):
        return self.cluster.get(f"namespaces/default/pods/{name}")

    def wait_until_unschedulable(self, name):
        wait_until(lambda: "Unschedulable" in json.dumps(self.pod(name)), f"{name} finds no device")

    def gpus_of(self, name):
        """Once its workload has loaded libcuda."""
        wait_until(lambda: self.pod(name).get("status", {}).get("phase") == "Running", f"{name} runs")
        pid = self.node.run("pgrep", "--newest", "--exact", "train")
        found = wait_until(
            lambda: self.node.attempt("cat", f"/proc/{pid}/root/tmp/libcuda").stdout, "it has looked"
        )
        assert found.strip() == self.gpu.library("libcuda")
        names = self.node.run("ls", f"/proc/{pid}/root/dev").split()
        return [int(name[6:]) for name in names if name.startswith("nvidia") and name[6:].isdigit()]


@pytest.fixture(scope="module")
def site(tmp_path_factory, archive):
    state = tmp_path_factory.mktemp("dra")
    with booted_node(state) as node, pytest.MonkeyPatch.context() as patch:
        for daemon, flags in FURTHER_FLAGS.items():
            patch.setitem(DAEMONS, daemon, DAEMONS[daemon] + flags)
        gpu = SimulatedGpu(node, count=2, model="H100-PCIe")
        gpu.install_driver()
        gpu.let_the_chart_change_it()
        node.run("cp", needs.cached("mps/usr/bin/nvidia-cuda-mps-control", "mps"), "/usr/bin")
        node.run("cp", "/bin/true", "/usr/bin/nvidia-cuda-mps-server")
        node.run("rm", "/usr/local/bin/gpunode")
        cluster = Cluster(node, archive, build_gpunode_image(state))
        cluster.helm_install("--set=mode=dra,prepare.engine=restart,mps.enabled=true,mig.manage=true")
        yield Site(cluster, gpu)


def assert_claims_are_understood(site):
    """From what the real kubelet records: `train` holds GPU 1, and the claim of `bad` is refused."""

    def gpunode(*arguments):
        return site.node.attempt("/opt/gpunode/bin/gpunode", *arguments, "--timeout=100").stdout

    listing = json.loads(gpunode("ps", "-o", "json"))
    assert [[each["pod"]["name"] for each in gpu["allocated_to"]] for gpu in listing["gpus"]] == [
        [],
        ["train"],
    ]
    temperatures = [
        line for line in gpunode("metrics").splitlines() if line.startswith("DCGM_FI_DEV_GPU_TEMP")
    ]
    assert ['pod="train"' in line for line in temperatures] == [False, True]
    train, bad = (json.loads(gpunode("doctor", "--pod", name, "-o", "json")) for name in ("train", "bad"))
    assert (train["findings"], train["target"]["gpus"]) == ([], site.gpu.addresses[1:])
    assert bad["target"]["cause"] == "claim-not-prepared"


def test_a_claim_for_nvidias_driver_runs_and_its_gpu_is_withdrawn_and_returns(site):
    site.wait_for_taints({"gpu-0": [], "gpu-1": []})
    second = f"{ATTRIBUTES}.uuid == '{site.gpu.uuids[1]}'"
    roomy = "device.capacity['gpu.nvidia.com'].memory.compareTo(quantity('10Gi')) >= 0"
    recent = f"{ATTRIBUTES}.driverVersion.isGreaterThan(semver('550.0.0'))"
    site.create_template(
        "second", "gpu.nvidia.com", f"{second} && {roomy} && {recent}", {"strategy": "TimeSlicing"}
    )
    site.create_template("bad", "gpu.nvidia.com", f"!({second})", {"strategy": "Timeslicing"})
    site.create_pod("train", "second")
    site.create_pod("bad", "bad")
    assert site.gpus_of("train") == [1]
    explanation = "and must be TimeSlicing or MPS"
    wait_until(
        lambda: explanation in json.dumps(site.cluster.get("namespaces/default/events")),
        "an Event explains it",
    )
    assert_claims_are_understood(site)

    site.gpu.log(f"NVRM: Xid (PCI:{site.gpu.addresses[1][:-2]}): 79, GPU has fallen off the bus.")
    site.wait_for_taints({"gpu-0": [], "gpu-1": ["gpu-fell-off-bus"]})
    site.cluster.kubectl("delete", "pod", "train", "bad", "--force")
    wait_until(
        lambda: not site.node.succeeds("test", "-e", "/var/lib/gpunode/claims.json"), "it is unprepared"
    )
    wait_until(lambda: site.get("resourceclaims").get("items") == [], "the claims are gone")

    # A kubelet that starts deletes the slices.
    [before] = site.slices()
    site.cluster.kill("kubelet")
    site.cluster.start("kubelet")
    wait_until(
        lambda: [each for each in site.slices() if each["metadata"]["uid"] != before["metadata"]["uid"]],
        "the slice is made again",
    )

    site.create_pod("next", "second")
    site.wait_until_unschedulable("next")
    site.gpu.log(f"NVRM: loading NVIDIA UNIX x86_64 Kernel Module  {site.gpu.driver}")
    site.wait_for_taints({"gpu-0": [], "gpu-1": []})
    assert site.gpus_of("next") == [1]


def test_the_scheduler_keeps_instances_that_are_made_on_demand_apart(site):
    """A second Node has a stand-in for its kubelet, and a GPU in MIG mode."""
    description = {
        "model": "H100",
        "gpus": 1,
        "gpu": {0: {"mig": []}},
        "toolkit": None,
        "device_plugin": None,
    }
    description |= {"engine": {"version": "2.1.4", "handler": "none"}, "files": {"/usr/bin/gpunode": ""}}
    root = build_node(description, site.node.state / "split", needs.SIMULATOR).root
    status = {"capacity": {"pods": "10"}}
    site.cluster.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "split"}, "status": status})
    with contextlib.closing(DraHost(root)) as kubelet:
        flags = [f"--root={root}", "--mode=dra", "--mig-on-demand", "--hook-path=/usr/bin/gpunode"]
        flags += [f"--kubeconfig={KUBECONFIG}", "--node-name=split", "--listen=127.0.0.1:0"]
        site.node.shell('ln -s "$1" /usr/local/bin/split-agent', needs.GPUNODE)
        site.node.start("split-agent", "agent", *flags, ready=kubelet.finds_driver)
        kubelet.register()
        site.create_template("large", "mig.nvidia.com", f"{ATTRIBUTES}.profile == '4g.40gb'")
        site.create_template("half", "mig.nvidia.com", f"{ATTRIBUTES}.profile == '3g.40gb'")
        for name in ("large", "half"):
            site.create_pod(name, name)
            wait_until(
                lambda pod=name: site.pod(pod).get("spec", {}).get("nodeName") == "split",
                f"{name} is scheduled",
            )
        site.create_pod("third", "half")
        site.wait_until_unschedulable("third")
        claims = [
            each
            for each in site.get("resourceclaims")["items"]
            if each["metadata"]["name"].startswith(("large", "half"))
        ]
        prepared = kubelet.prepare_all(*claims)
        assert [(each.error, each.devices) for each in prepared] == [
            ("", [("gpu", "split", "gpu-0-mig-3g40gb-9-4")]),
            ("", [("gpu", "split", "gpu-0-mig-4g40gb-5-0")]),
        ]
        # The agent has read its slice again since, and found the server's form of it equal to its own.
        assert [each["spec"]["pool"]["generation"] for each in site.slices("split")] == [1]


def test_the_charts_mps_pod_serves_a_claim_and_its_agent_follows_the_mig_label(site):
    def first_gpu():
        names = [device["name"] for each in site.slices() for device in each["spec"]["devices"]]
        return [name for name in names if name.startswith("gpu-0")]

    site.create_template(
        "mps", "gpu.nvidia.com", f"{ATTRIBUTES}.uuid == '{site.gpu.uuid}'", {"strategy": "MPS"}
    )
    site.create_pod("mps", "mps")
    wait_until(lambda: site.gpus_of("mps") == [0], "the newest workload has the first GPU")
    pid = site.node.run("pgrep", "--newest", "--exact", "train")
    pipes = site.node.shell(
        'tr "\\0" "\\n" <"$1" | sed -n s/^CUDA_MPS_PIPE_DIRECTORY=//p', f"/proc/{pid}/environ"
    )
    assert site.node.succeeds("test", "-S", f"/proc/{pid}/root{pipes}/control")

    site.cluster.kubectl("label", "node", NODE_NAME, "nvidia.com/mig.config=all-1g.10gb")
    wait_until(
        lambda: "pending" in site.cluster.get(f"nodes/{NODE_NAME}")["metadata"]["labels"].values(),
        "the layout waits",
    )
    site.cluster.kubectl("delete", "pod", "mps", "--wait=false")
    wait_until(lambda: len(first_gpu()) == 7, "its instances are published")
    answers = [one["responseStatus"]["code"] for one in site.cluster.requests_of_service_accounts()]
    assert 403 not in answers


def test_an_agent_may_publish_only_its_own_nodes_slices(site):
    claims = {"authentication.kubernetes.io/node-name": [NODE_NAME]}
    as_agent = site.cluster.kubeconfig_as("system:serviceaccount:gpunode:gpunode", claims)

    def publish(node_name):
        pool = {"name": node_name, "generation": 1, "resourceSliceCount": 1}
        spec = {"driver": "gpu.nvidia.com", "nodeName": node_name, "pool": pool}
        head = {"apiVersion": "resource.k8s.io/v1", "kind": "ResourceSlice", "metadata": {"name": "trial"}}
        create = ("create", "--filename=-", "--validate=false", "--dry-run=server")
        return site.node.attempt(
            "kubectl", f"--kubeconfig={as_agent}", *create, stdin=json.dumps(head | {"spec": spec})
        )

    assert "for its own node" in publish("another").stderr
    assert publish(NODE_NAME).returncode == 0
