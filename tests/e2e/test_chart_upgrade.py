"""A release's life on a real cluster: from the released chart, through upgrades, to its removal.

The tests are its stages, in order.
"""

import pytest
from harness import image, needs
from harness.cluster import NODE_NAME, Cluster, build_gpunode_image
from harness.gpu import SimulatedGpu
from harness.node import booted_node
from harness.waiting import wait_until
from test_cluster import Site, assert_undisturbed

RELEASED = needs.PROJECT / "tests/released/95c57ac/chart"
TOOLKIT_CONFIG = "/etc/nvidia-container-runtime/config.toml"
KINDS = (
    "daemonsets,jobs,pods,podtemplates,serviceaccounts,configmaps,secrets,networkpolicies,roles,rolebindings,"
    "clusterroles,clusterrolebindings,validatingadmissionpolicies,validatingadmissionpolicybindings,runtimeclasses"
)


def traces(site):
    """All that an installation may leave, on the node and in the API."""
    places = ["/opt", "/etc/containerd", "/etc/nvidia-container-runtime", "/var/lib/gpunode", "/run/gpunode"]
    files = site.node.attempt("find", *places, "-not", "-path", "/opt/containerd/*").stdout
    plugins = site.node.attempt("find", "/run/cdi", "/var/lib/kubelet", "-name", "*nvidia*").stdout
    objects = site.cluster.kubectl("get", KINDS, "--all-namespaces", "--output=name")
    node = site.node_object()
    return {
        "files": sorted(files.split() + plugins.split()),
        "containerd": site.node.run("cat", "/etc/containerd/config.toml"),
        "objects": [name for name in objects.split() if "gpunode" in name or "nvidia" in name],
        "labels": node["metadata"]["labels"],
        "annotations": node["metadata"].get("annotations"),
        "conditions": sorted(condition["type"] for condition in node["status"]["conditions"]),
    }


@pytest.fixture(scope="module")
def site(tmp_path_factory, archive):
    state = tmp_path_factory.mktemp("upgrade")
    with booted_node(state) as node:
        gpu = SimulatedGpu(node, count=2)
        gpu.install_driver()
        node.run("rm", "/usr/local/bin/gpunode")
        site = Site(Cluster(node, archive, build_gpunode_image(state)), gpu)
        wait_until(site.node_object, "the node has joined")
        # Another's label, of a kind that gpunode sets too.
        site.cluster.kubectl("label", "node", NODE_NAME, "nvidia.com/gpu.present=true")
        site.before = traces(site)
        site.cluster.helm_install("--set=prepare.engine=restart", chart=RELEASED)
        site.wait_for_allocatable(2)
        site.workload = site.run_pod("train")
        yield site


def has_policy(site):
    return site.node.succeeds("kubectl", "get", "networkpolicy/gpunode", "--namespace=gpunode")


def gpus_by_variable(site, name):
    """How many GPUs a pod gets through the nvidia handler, without an allocation."""
    container = {
        "name": "main",
        "image": image.NAME,
        "command": ["sh", "-c", "ls /dev >/dev/termination-log"],
        "env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}],
    }
    spec = {"containers": [container], "runtimeClassName": "nvidia", "restartPolicy": "Never"}
    site.cluster.create({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
    wait_until(lambda: site.pod_status(name).get("phase") == "Succeeded", f"{name} has run")
    devices = site.pod_status(name)["containerStatuses"][0]["state"]["terminated"]["message"].split()
    return len({"nvidia0", "nvidia1"} & set(devices))


def test_an_upgrade_keeps_the_released_behaviour_and_the_pod(site):
    site.cluster.helm_install("--reuse-values")
    assert not has_policy(site)
    site.cluster.helm_install("--set=runtimeClass.create=true,extraArgs={--findings-interval=9}")
    site.agent("--findings-interval=9")
    assert not has_policy(site)
    site.node.run("/opt/gpunode/bin/gpunode", "runtime", "configure", "--runtime=containerd")
    site.cluster.containerd.restart()
    assert gpus_by_variable(site, "before") == 2
    assert_undisturbed(site, site.workload)


def test_a_label_moves_the_node_and_the_safe_defaults_last(site):
    values = "--set=mode=watch,runtimeClass.create=true,cleanup.enabled=true"
    site.cluster.helm_install(values, "--set=defaults=safe")
    site.cluster.helm_install(values)
    assert has_policy(site)
    pod = site.agent("--mode=watch")["metadata"]["name"]
    logs = ("kubectl", "logs", "--namespace=gpunode", pod, "prepare-runtime")
    wait_until(lambda: "Nothing changes until" in site.node.attempt(*logs).stdout, "prepare waits")
    site.wait_for_allocatable(0)
    assert not site.node.succeeds("test", "-e", TOOLKIT_CONFIG)

    agent = site.agent_pid()
    site.cluster.kubectl("label", "node", NODE_NAME, "gpunode/mode=plugin")
    site.wait_for_allocatable(2)
    wait_until(lambda: "is closed" in site.node.attempt(*logs).stdout, "the handler is closed")
    assert gpus_by_variable(site, "after") == 0
    assert site.agent_pid() == agent
    assert_undisturbed(site, site.workload)


def test_uninstalling_waits_for_the_pod_and_then_leaves_no_trace(site):
    uninstall = ("helm", "uninstall", "gpunode", "--namespace=gpunode")
    agent, installed = site.agent_pid(), traces(site)
    assert "GPUProblem" in installed["conditions"] and "nvidia.com/gpu.count" in installed["labels"]
    assert not site.node.succeeds(*uninstall)
    said = site.cluster.kubectl("logs", "--namespace=gpunode", "job/gpunode-cleanup")
    assert "default/train still has a GPU" in said and "Nothing was changed" in said
    assert site.agent_pid() == agent
    assert {**traces(site), "objects": []} == {**installed, "objects": []}
    assert_undisturbed(site, site.workload)

    site.cluster.kubectl("delete", "pods", "--all", "--wait=false")
    tenants = (
        "ctr",
        "--namespace=k8s.io",
        "containers",
        "list",
        'labels."io.kubernetes.pod.namespace"==default',
    )
    running = ("ctr", "--namespace=k8s.io", "tasks", "list", "--quiet")
    wait_until(
        lambda: not set(site.node.run(*tenants).split()) & set(site.node.run(*running).split()),
        "the pods have ended",
    )
    done = site.node.attempt(*uninstall)
    assert done.returncode == 0, done.stderr
    wait_until(lambda: not traces(site)["objects"], "the hook's objects are gone")
    assert traces(site) == site.before
