"""`kubectl gpunode doctor` on pods that a real scheduler cannot place. The Nodes are only objects."""

import json

import pytest
from harness import needs
from harness.cluster import DAEMONS, ControlPlane
from harness.node import booted_node
from harness.waiting import wait_until

GPU, MIG = "nvidia.com/gpu", "nvidia.com/mig-1g.10gb"
DRA = "resource.k8s.io/v1"
GATES = "--feature-gates=DRADeviceTaints=true,DRAExtendedResource=true"
FAULT = "GPU 3 has fallen off the bus"


def an_object(kind, name, version="v1", labels=None, **rest):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name, "labels": labels or {}}} | rest


def a_node(name, capacity, allocatable=None, problem=None, labels=None):
    basics = {"cpu": "8", "memory": "8Gi", "pods": "50"}
    conditions = [{"type": "Ready", "status": "True"}]
    if problem:
        conditions.append({"type": "GPUProblem", "status": "True", "message": problem})
    status = {
        "capacity": basics | capacity,
        "allocatable": basics | (allocatable or capacity),
        "conditions": conditions,
    }
    return an_object("Node", name, labels={"pool": name} | (labels or {}), status=status)


def a_pod(name, limits, pool=None, **spec):
    spec = {"containers": [{"name": "main", "image": "none", "resources": {"limits": limits}}]} | spec
    return an_object("Pod", name, spec=spec | ({"nodeSelector": {"pool": pool}} if pool else {}))


def a_claim(name, device_class="gpu.nvidia.com", **more):
    request = {"name": "gpu", "exactly": {"deviceClassName": device_class} | more}
    return an_object("ResourceClaim", name, DRA, spec={"devices": {"requests": [request]}})


def a_class(name, driver=None, kind=None, **spec):
    expression = f"device.driver == '{driver or name}'"
    if kind:
        expression += f" && device.attributes['{driver}'].type == '{kind}'"
    return an_object(
        "DeviceClass", name, DRA, spec={"selectors": [{"cel": {"expression": expression}}]} | spec
    )


def a_slice(node, driver, *devices):
    pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
    listed = [
        {"name": f"gpu-{at}", "attributes": {"type": {"string": "gpu"}}} | more
        for at, more in enumerate(devices)
    ]
    spec = {"driver": driver, "nodeName": node, "pool": pool, "devices": listed}
    return an_object("ResourceSlice", f"{node}-{driver}", DRA, spec=spec)


def claiming(name, claim):
    return a_pod(name, {}, resourceClaims=[{"name": "gpu", "resourceClaimName": claim}])


def affinity(*expressions):
    terms = [{"matchExpressions": [{"key": k, "operator": op, "values": v}]} for k, op, v in expressions]
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}


NODES = {
    "full": (a_node("full", {GPU: "8"}), {}),
    "broken": (a_node("broken", {GPU: "4"}, {GPU: "3"}, FAULT), {}),
    "cordoned": (a_node("cordoned", {GPU: "2"}), {"unschedulable": True}),
    "tainted": (
        a_node("tainted", {GPU: "2"}),
        {"taints": [{"key": "team", "value": "a", "effect": "NoSchedule"}]},
    ),
    "down": (
        a_node("down", {GPU: "2"}),
        {"taints": [{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}]},
    ),
    "silent": (a_node("silent", {}, labels={"nvidia.com/gpu.count": "2"}), {}),
    "mig": (a_node("mig", {MIG: "7"}), {}),
    "dra": (a_node("dra", {}), {}),
}
LOST = {"key": "gpu.nvidia.com/gpu-lost", "value": "gpu-fell-off-bus", "effect": "NoSchedule"}
OTHERS = [
    an_object("ServiceAccount", "default"),
    an_object("RuntimeClass", "nvidia", "node.k8s.io/v1", handler="nvidia"),
    a_slice("dra", "gpu.nvidia.com", {}, {}),
    a_slice("dra", "sick.example.com", {"taints": [LOST]}),
    a_class("gpu.nvidia.com", "gpu.nvidia.com", "gpu", extendedResourceName="example.com/gpu"),
    a_class("mig.nvidia.com", "gpu.nvidia.com", "mig"),
    a_class("sick.example.com"),
    a_claim("mig", "mig.nvidia.com"),
    a_claim("sick", "sick.example.com"),
    a_class("absent.nvidia.com"),
    a_claim("held"),
    a_claim("two", count=2),
    a_claim("three", count=3),
    a_claim("no-class", "typo.nvidia.com"),
    a_claim("no-driver", "absent.nvidia.com"),
    a_claim("picky", selectors=[{"cel": {"expression": "false"}}]),
]
SIDECAR = {"name": "side", "image": "none", "restartPolicy": "Always", "resources": {"limits": {GPU: 2}}}
PLACED = [
    a_pod("holder", {GPU: 5}, "full", initContainers=[SIDECAR]),
    a_pod("tolerant", {GPU: 1}, "tainted", tolerations=[{"key": "team", "operator": "Exists"}]),
    a_pod("classless", {MIG: 1}, runtimeClassName="nvidia"),
    claiming("claimer", "held"),
]
# Each pod, its cause, and words of the answer.
PENDING = [
    (a_pod("sixteen", {GPU: 16}), "too-many-gpus", "full: has only 8"),
    (a_pod("profile", {"nvidia.com/mig-3g.40gb": 1}), "mig-profile-not-offered", f"{MIG} 7 6 7 mig"),
    (a_pod("typo", {"nvidia.com/gpus": 1}), "resource-not-offered", f"{GPU} 18 9 8"),
    (a_pod("five", {GPU: 5}), "gpus-taken", "has 1 of 8 × nvidia.com/gpu free; held by default/holder"),
    (a_pod("on-broken", {GPU: 4}, "broken"), "nodes-unfit", f"withholds 1 of its 4 × {GPU}: {FAULT}"),
    (a_pod("on-cordoned", {GPU: 1}, "cordoned"), "nodes-cordoned", "kubectl uncordon cordoned"),
    (a_pod("on-tainted", {GPU: 1}, "tainted"), "nodes-tainted", "team=a:NoSchedule"),
    (a_pod("on-down", {GPU: 1}, "down"), "nodes-not-ready", "down: is not ready"),
    (a_pod("on-silent", {GPU: 1}, "silent"), "gpus-not-advertised", "doctor node/silent"),
    (
        a_pod("nowhere", {GPU: 1}, affinity=affinity(("pool", "In", ["h200"]), ("zone", "Exists", []))),
        "nodes-not-selected",
        "pool In h200, or zone Exists",
    ),
    (
        a_pod("gated", {GPU: 1}, schedulingGates=[{"name": "example.com/queue"}]),
        "scheduling-gated",
        "example.com/queue",
    ),
    (claiming("dra-absent", "absent"), "claim-missing", "ResourceClaim absent"),
    (claiming("dra-class", "no-class"), "device-class-missing", "typo.nvidia.com"),
    (claiming("dra-driver", "no-driver"), "resource-not-offered", "no node offers absent.nvidia.com (DRA)"),
    (claiming("dra-mig", "mig"), "resource-not-offered", "gpu.nvidia.com (DRA) 2 1 2 dra"),
    (claiming("dra-sick", "sick"), "devices-tainted", "gpu.nvidia.com/gpu-lost=gpu-fell-off-bus:NoSchedule"),
    (a_pod("dra-extended", {"example.com/gpu": 2}), "gpus-taken", "held by default/held"),
    (claiming("dra-three", "three"), "too-many-gpus", "its claim three is not allocated"),
    (claiming("dra-two", "two"), "gpus-taken", "held by default/held"),
    (claiming("dra-picky", "picky"), "claim-unallocated", "does not evaluate"),
]
HUNGRY = a_pod("hungry", {GPU: 1, "cpu": 100})


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with booted_node(tmp_path_factory.mktemp("cluster")) as node:
        node.run("ln", "-s", needs.GPUNODE, "/usr/local/bin/kubectl-gpunode")
        with pytest.MonkeyPatch.context() as patch:
            for daemon in ("kube-apiserver", "kube-scheduler"):
                patch.setitem(DAEMONS, daemon, [*DAEMONS[daemon], GATES])
            alpha = "--runtime-config=resource.k8s.io/v1alpha3=true"  # the scheduler reads DeviceTaintRules
            DAEMONS["kube-apiserver"].append(alpha)
            plane = ControlPlane(node)
        plane.create(*(document for document, _ in NODES.values()), *OTHERS)
        # A new Node is tainted as not ready, and no controller is here to end that.
        replaced = [document | {"spec": spec} for document, spec in NODES.values()]
        plane.kubectl("replace", "--filename=-", "--validate=false", stdin="".join(map(json.dumps, replaced)))

        def pods():
            return plane.get("namespaces/default/pods")["items"]

        plane.create(*PLACED)
        wait_until(lambda: all(pod["spec"].get("nodeName") for pod in pods()), "the first pods are placed")
        plane.kubectl("delete", "runtimeclass", "nvidia")
        plane.create(HUNGRY, *(pod for pod, _, _ in PENDING))
        # The scheduler says nothing at all about a pod whose claim does not exist.
        wait_until(
            lambda: sum("conditions" not in pod["status"] for pod in pods()) == 1,
            "the scheduler has tried the rest",
        )
        assert sum(bool(pod["spec"].get("nodeName")) for pod in pods()) == len(PLACED)
        yield plane


def doctor(cluster, *arguments, exits=1):
    done = cluster.node.attempt("kubectl-gpunode", "doctor", *arguments)
    print(done.stdout, done.stderr)  # shown if the test fails
    assert done.returncode == exits
    return " ".join((done.stdout + done.stderr).split())


@pytest.mark.parametrize("pod, cause, words", PENDING, ids=[pod["metadata"]["name"] for pod, _, _ in PENDING])
def test_the_cause_is_named(cluster, pod, cause, words):
    text = doctor(cluster, "--pod", pod["metadata"]["name"])
    assert text.startswith(f"pending[{cause}]") and words in text and "not checked" not in text


def test_a_runtime_class_that_was_deleted(cluster):
    assert json.loads(doctor(cluster, "classless", "-o", "json"))["cause"] == "runtime-class-missing"


def test_the_gpus_are_not_blamed_for_a_lack_of_processors(cluster):
    text = doctor(cluster, "hungry", exits=3)
    assert "has enough free" in text and "Insufficient cpu" in text


def test_a_user_who_may_not_list_pods_is_told_what_was_not_checked(cluster):
    rules = [
        {"apiGroups": [""], "resources": [kind], "verbs": [verb]}
        for kind, verb in (("nodes", "list"), ("pods", "get"))
    ]
    rbac = "rbac.authorization.k8s.io"
    cluster.create(
        an_object("ClusterRole", "tenant", f"{rbac}/v1", rules=rules),
        an_object(
            "ClusterRoleBinding",
            "tenant",
            f"{rbac}/v1",
            subjects=[{"kind": "User", "name": "tenant"}],
            roleRef={"apiGroup": rbac, "kind": "ClusterRole", "name": "tenant"},
        ),
    )
    flags = ["--kubeconfig", cluster.kubeconfig_as("tenant", {}), "-o", "json"]
    answer = json.loads(doctor(cluster, "five", *flags, exits=3))
    assert answer["cause"] is None and "forbidden" in answer["unchecked"][0]
    assert {offer["free"] for offer in answer["offers"]} == {None}


def test_a_claim_that_its_node_refuses(cluster):
    pod = cluster.get("namespaces/default/pods/claimer")["metadata"]
    about = {"kind": "Pod", "namespace": "default", "name": "claimer", "uid": pod["uid"]}
    reason = "FailedPrepareDynamicResources"
    cluster.create(
        an_object("Event", "claimer.1", involvedObject=about, reason=reason, message="unknown key")
    )
    text = doctor(cluster, "claimer")
    assert text.startswith("pending[claim-not-prepared]") and "dra: unknown key" in text
