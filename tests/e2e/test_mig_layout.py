"""The agent changes a MIG layout by label on a real cluster, beside a running pod."""

from harness import image
from harness.cluster import KUBECONFIG, NODE_NAME, Cluster
from harness.gpu import SimulatedGpu
from harness.node import booted_node
from harness.waiting import wait_until

SMALL, MEDIUM, LARGE = (f"nvidia.com/mig-{profile}" for profile in ("1g.10gb", "2g.20gb", "3g.40gb"))
STATE = "nvidia.com/mig.config.state"


class PartitionableGpu(SimulatedGpu):
    def __init__(self, node):
        super().__init__(node)
        # The simulated driver shows new instances in its own tree.
        node.run("mount", "--bind", self.tree / "proc/driver", "/proc/driver")

    def _build(self, description):
        return super()._build({"model": "H100-PCIe"} | description)


class Site:
    def __init__(self, cluster):
        self.cluster, self.node = cluster, cluster.node

    def ask_for(self, layout):
        self.cluster.kubectl("label", "node", NODE_NAME, "--overwrite", f"nvidia.com/mig.config={layout}")

    def wait_for(self, state, counts):
        def is_reached():
            node = self.cluster.get(f"nodes/{NODE_NAME}")
            allocatable = node["status"].get("allocatable", {})
            found = [int(allocatable.get(resource, 0)) for resource in (SMALL, MEDIUM, LARGE)]
            return (node["metadata"]["labels"].get(STATE), found) == (state, counts)

        wait_until(is_reached, f"the state is {state}, with {counts} instances allocatable")

    def run_pod(self, name, resource):
        container = {
            "name": "main",
            "image": image.NAME,
            "command": ["train"],
            "resources": {"limits": {resource: 1}},
        }
        spec = {"containers": [container], "terminationGracePeriodSeconds": 0}
        self.cluster.create({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
        wait_until(lambda: self.status(name).get("phase") == "Running", f"{name} runs")
        return self.node.run("pgrep", "--newest", "--exact", "train")

    def status(self, name):
        return self.cluster.get(f"namespaces/default/pods/{name}").get("status", {})

    def instances(self):
        return {one["uuid"] for one in self.node.gpunode("gpus")["gpus"][0]["mig_instances"]}


def test_a_label_changes_the_layout_beside_a_running_pod(tmp_path, archive):
    with booted_node(tmp_path) as node:
        PartitionableGpu(node).install_driver()
        site = Site(Cluster(node, archive))
        node.run("gpunode", "prepare", "--engine=restart")
        wait_until(lambda: node.succeeds("kubectl", "get", "node", NODE_NAME), "the node has joined")
        site.ask_for("all-balanced")
        flags = [
            "--manage-mig",
            "--mig-strategy=mixed",
            f"--kubeconfig={KUBECONFIG}",
            f"--node-name={NODE_NAME}",
        ]
        node.start("gpunode", "agent", "--listen=127.0.0.1:9400", *flags, ready=lambda: True)
        site.wait_for("success", [2, 1, 1])
        stays = site.run_pod("stays", SMALL)
        site.run_pod("leaves", LARGE)
        before = site.instances()
        assert len(node.run("ls", f"/proc/{stays}/root/dev/nvidia-caps").split()) == 2

        site.ask_for("all-1g.10gb")
        site.wait_for("pending", [2, 0, 0])
        wait_until(
            lambda: "pod default/leaves" in site.cluster.kubectl("get", "events", "-A"), "the pod is named"
        )
        assert site.instances() == before

        site.cluster.kubectl("delete", "pod", "leaves")
        site.wait_for("success", [7, 0, 0])
        assert len(site.instances() & before) == 2
        assert node.run("cat", f"/proc/{stays}/comm") == "train"
        site.run_pod("arrives", SMALL)
