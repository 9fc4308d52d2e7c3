"""The chart's controller on a real cluster of three nodes. The GPUs and their resets are simulated."""

import contextlib
import json
import re

import pytest
from harness import image, needs
from harness.cluster import API_ADDRESS, CERTIFICATE, KEY, NODE_NAME, Cluster, build_gpunode_image
from harness.gpu import SimulatedGpu
from harness.node import booted_node
from harness.waiting import wait_until

RESOURCE, STATE = "nvidia.com/gpu", "gpunode/repair-state"
FAULTY = "worker-1"
AGENT = "system:serviceaccount:gpunode:gpunode"


class Site:
    def __init__(self, cluster, gpus):
        self.cluster, self.gpus = cluster, gpus

    def node_object(self, name=FAULTY):
        return self.cluster.get(f"nodes/{name}")

    def wait_for_allocatable(self, name, count):
        def allocatable():
            return self.node_object(name).get("status", {}).get("allocatable", {}).get(RESOURCE)

        wait_until(lambda: allocatable() == str(count), f"{name} has {count} GPUs")

    def wait_for_phase(self, phase, says):
        def is_reached():
            state = json.loads(self.node_object()["metadata"]["annotations"].get(STATE, "{}"))
            assert state.get("phase") != "needs-person", state
            return state.get("phase", "in-service") == phase and says in state.get("reason", "")

        wait_until(is_reached, f"the repair is {phase}: {says}")

    def pod(self, name):
        return self.cluster.get(f"namespaces/default/pods/{name}")

    def run_pod(self, name):
        """Returns the index of its GPU."""
        container = {"name": "main", "image": image.NAME, "resources": {"limits": {RESOURCE: 1}}}
        container["command"] = ["train", "/dev/nvidiactl", "/dev/nvidia0", "/dev/nvidia1"]
        spec = {"containers": [container], "nodeSelector": {"kubernetes.io/hostname": FAULTY}}
        metadata = {"name": name, "labels": {"job": name}}
        self.cluster.create({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
        wait_until(lambda: self.pod(name).get("status", {}).get("phase") == "Running", f"{name} runs")
        return int(
            self.gpus[FAULTY].node.shell('cd "/proc/$(pgrep -n -x train)/root/dev"; ls nvidia[0-9]')[-1]
        )

    def events(self):
        events = sorted(
            self.cluster.get("events")["items"], key=lambda one: int(one["metadata"]["resourceVersion"])
        )
        return [
            (one["involvedObject"]["name"], one["reason"])
            for one in events
            if re.match("GpuRepair(?!Unfinished)", one["reason"])
        ]

    def repairs(self):
        return json.loads(self.cluster.node.attempt("kubectl", "gpunode", "repairs", "-o", "json").stdout)


@pytest.fixture(scope="module")
def site(tmp_path_factory, archive):
    directory = tmp_path_factory.mktemp("three-nodes")
    with contextlib.ExitStack() as stack:
        gpus = []
        for number in range(3):
            (directory / str(number)).mkdir()
            gpus.append(SimulatedGpu(stack.enter_context(booted_node(directory / str(number))), count=2))
            gpus[-1].install_driver()
        gpus[0].node.run("ln", "-s", needs.GPUNODE, "/usr/local/bin/kubectl-gpunode")
        cluster = Cluster(gpus[0].node, archive, build_gpunode_image(directory))
        names = [NODE_NAME, *(cluster.join(gpus[number].node, number) for number in (1, 2))]
        # The simulated driver changes through a file, which it opens by its absolute path.
        state = str(gpus[1].tree / "var/lib/gpusim")
        values = {
            "prepare": {"engine": "restart"},
            "controller": {"replicas": 2},
            "extraVolumes": [{"name": "simulator", "hostPath": {"path": state}}],
            "extraVolumeMounts": [{"name": "simulator", "mountPath": state}],
        }
        cluster.node.write("/run/values.json", json.dumps(values))
        example = needs.PROJECT / "deploy/helm/gpunode/examples/repair.yaml"
        cluster.helm_install(f"--values={example}", "--values=/run/values.json")
        site = Site(cluster, dict(zip(names, gpus, strict=True)))
        try:
            for name in names:
                site.wait_for_allocatable(name, 2)
            yield site
        finally:  # shown if a test fails
            for name, gpu in site.gpus.items():
                print(name, gpu.node.attempt("sh", "-c", "tail -n 40 /var/log/pods/gpunode_*/*/*.log").stdout)


def test_an_xid_under_a_pod_leads_to_a_tested_gpu_back_in_service(site):
    cluster, gpu = site.cluster, site.gpus[FAULTY]
    index = site.run_pod("hit")
    assert site.run_pod("neighbour") == 1 - index
    cluster.kubectl("create", "poddisruptionbudget", "training", "--selector=job=hit", "--min-available=1")

    gpu.log(f"NVRM: Xid (PCI:{gpu.addresses[index][:-2]}): 48, pid=1, name=train, a double bit error")
    site.wait_for_phase("draining", "The disruption budget training needs 1 healthy pods")
    assert (
        site.node_object()["spec"]["unschedulable"] and "deletionTimestamp" not in site.pod("hit")["metadata"]
    )
    site.wait_for_allocatable(FAULTY, 1)
    (row,) = site.repairs()["nodes"]
    assert (row["node"], row["phase"], row["cause"]) == (FAULTY, "draining", "gpu-memory-ecc-fault")
    assert (row["gpus"], row["pods"]) == ([gpu.addresses[index]], ["default/hit"])

    cluster.kubectl("patch", "poddisruptionbudget", "training", '--patch={"spec": {"minAvailable": 0}}')
    site.wait_for_phase("in-service", "passed the tests")
    site.wait_for_allocatable(FAULTY, 2)
    assert site.pod("hit") == {} and "unschedulable" not in site.node_object()["spec"]
    steps = json.loads(gpu.node.run("cat", "/var/lib/gpunode/repairs.json"))["entries"]
    assert [(step["action"], step["result"]) for step in steps[-2:]] == [("reset", "made"), ("test", "made")]
    assert site.run_pod("again") == index

    status = site.pod("neighbour")["status"]
    assert (status["phase"], status["containerStatuses"][0]["restartCount"]) == ("Running", 0)
    phases = [(FAULTY, "GpuRepairDraining"), ("hit", "GpuRepairEvicted"), (FAULTY, "GpuRepairResetting")]
    assert list(dict.fromkeys(site.events())) == [*phases, (FAULTY, "GpuRepairInService")]
    assert site.repairs()["open_breakers"] == []
    requests = cluster.requests_of_service_accounts()
    assert [one["requestURI"] for one in requests if one["responseStatus"]["code"] == 403] == []


def test_an_agent_can_neither_evict_nor_grant_itself_a_repair(site):
    def as_agent(method, path, body):
        """The reply to a dry run. kubectl would first read what it patches, which an agent may not."""
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        return site.cluster.node.run(
            *("curl", "--silent", "--cacert", CERTIFICATE, "--cert", CERTIFICATE, "--key", KEY),
            *("-H", f"Impersonate-User: {AGENT}", "-H", f"Content-Type: {kind}"),
            *("-H", f"Impersonate-Extra-authentication.kubernetes.io%2Fnode-name: {FAULTY}"),
            *("-X", method, "--data", json.dumps(body), f"https://{API_ADDRESS}{path}?dryRun=All"),
        )

    for path in (f"/api/v1/nodes/{FAULTY}", f"/api/v1/nodes/{FAULTY}/status"):
        for metadata, says in [
            ({"annotations": {"gpunode/repair-report": "{}"}}, '"kind": "Node"'),
            ({"annotations": {STATE: "{}"}}, "only the annotation"),
            ({"labels": {"gpunode/repairing": "true"}}, "only labels under"),
            ({"labels": {"kubernetes.io/arch": None}}, "only labels under"),
        ]:
            assert says in as_agent("PATCH", path, {"metadata": metadata})
    assert "cannot create" in as_agent("POST", "/api/v1/namespaces/default/pods/neighbour/eviction", {})
    assert "cannot patch" in as_agent(
        "PATCH", "/apis/coordination.k8s.io/v1/namespaces/gpunode/leases/gpunode", {}
    )
