"""kubectl gpunode check network, through a stand-in for kubectl.

tests/e2e/test_network_job.py has the real Kubernetes.
"""

import json
import signal
import subprocess
import sys

import pytest
import yaml
from conftest import passed_environment

# It answers from cluster.json. A pod has its first status until the Secret exists, and then its last.
KUBECTL = f"""#!{sys.executable} -IS
import json, os, sys
here, words = os.path.dirname(sys.argv[0]), sys.argv[1:]
cluster, flags = json.load(open(here + "/cluster.json")), dict(word.partition("=")[::2] for word in words)
verb, *objects = [word for word in words if not word.startswith("-")]
with open(here + "/calls", "a") as calls:
    print(json.dumps(words), file=calls)
rows = []
if verb in cluster["refused"]:
    sys.exit("Error from server (Forbidden): not for you")
if verb == "create":
    made = json.load(open(flags["--filename"]))
    json.dump(made, open(here + "/" + made["kind"], "w"))
    print("uid-1", end="")
elif verb == "logs":
    print(cluster["log"], end="")
elif objects[0] in ("nodes", "events"):
    rows = cluster[objects[0]]
elif "--all-namespaces" in flags:
    rows = cluster["agents" if "--selector" in flags else "users"]
elif verb == "get":
    for at, (node, *statuses) in enumerate(cluster["pods"]):
        rows.append([f"pod-{{at}}", str(at), node, statuses[-os.path.exists(here + "/Secret")]])
for row in rows:
    print(*(cell if isinstance(cell, str) else json.dumps(cell, separators=",:") for cell in row), sep="\\t")
"""
GPU = "nvidia.com/gpu"
FAILED = "2 nodes\n\nfailed: n2 is slow\n"


def a_node(name, gpus=8, spec=None, **labels):
    resources = {GPU: str(gpus), "rdma/ib": "63"}
    return [name, {"kubernetes.io/hostname": name} | labels, spec or {}, resources, resources, ""]


def status(**state):
    return {"podIP": "10.0.0.7", "containerStatuses": [{"name": "check", "state": state}]}


def exited(code):
    return status(terminated={"exitCode": code, "reason": "Error"})


HELD = status(waiting={"reason": "CreateContainerConfigError"})
RUNNING = status(running={})
NO_IMAGE = status(waiting={"reason": "ImagePullBackOff", "message": "no such image"})
PENDING = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}


class Plugin:
    def __init__(self, directory, binary):
        self.directory = directory
        (directory / "kubectl-gpunode").symlink_to(binary)
        (directory / "kubectl").write_text(KUBECTL)
        (directory / "kubectl").chmod(0o755)

    def start(self, *arguments, **cluster):
        usual = {
            "nodes": [a_node("n1", leaf="a"), a_node("n2", leaf="b")],
            "agents": [["", "forged"], ["", "forged"], ["true", "gpunode:1"]],
            "pods": [["n1", HELD, exited(1)], ["n2", HELD, exited(0)]],
            "log": "gpunode: joining\n" + FAILED,
        }
        empty = {"users": [], "events": [], "refused": []}
        (self.directory / "cluster.json").write_text(json.dumps(usual | empty | cluster))
        return subprocess.Popen(
            [self.directory / "kubectl-gpunode", "check", "network", "--image=train:1", *arguments],
            env=passed_environment() | {"PATH": str(self.directory)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, *arguments, exits, **cluster):
        process = self.start(*arguments, **cluster)
        output, errors = process.communicate(timeout=100)
        assert process.returncode == exits, output + errors
        return output, errors

    def made(self, kind):
        path = self.directory / kind
        return json.loads(path.read_text()) if path.exists() else None

    def calls(self):
        return [json.loads(line) for line in (self.directory / "calls").read_text().splitlines()]

    def has_cleaned_up(self):
        name = self.made("Job")["metadata"]["name"]
        return self.calls()[-1][:3] == ["delete", f"job/{name}", f"secret/{name}"]


@pytest.fixture
def plugin(tmp_path, binary):
    return Plugin(tmp_path, binary)


def test_the_result_comes_back_with_its_exit_code(plugin):
    output, _ = plugin.run("-n", "ml", "--leaf-label=leaf", exits=1)
    assert output == FAILED and plugin.has_cleaned_up() and "--namespace=ml" in plugin.calls()[-1]
    secret = plugin.made("Secret")
    assert secret["metadata"]["ownerReferences"][0]["uid"] == "uid-1"
    assert secret["stringData"]["coordinator"] == "10.0.0.7"
    assert secret["stringData"]["token"] not in json.dumps([plugin.made("Job"), plugin.calls()])
    assert ["annotate", "pod/pod-1", "gpunode/leaf=b", "--namespace=ml"] in plugin.calls()


def test_dry_run_takes_the_nodes_that_are_free(plugin):
    nodes = [a_node(f"n{at}") for at in (1, 2, 3)] + [a_node("cpu", 0), a_node("small", 4), a_node("big", 16)]
    nodes.append(a_node("cordoned", spec={"unschedulable": True}))
    users = [["n3", "ml", "train", {GPU: "1"}, "", ""]]
    output, errors = plugin.run("--dry-run", "--env", "NCCL_X=$(Y)", exits=0, nodes=nodes, users=users)
    job, secret = yaml.safe_load_all(output)
    pod = job["spec"]["template"]["spec"]
    assert job["spec"]["completions"] == 2 and secret["kind"] == "Secret" and not plugin.made("Job")
    assert pod["containers"][0]["resources"]["limits"] == {GPU: 8, "rdma/ib": 1}
    assert {"name": "NCCL_X", "value": "$$(Y)"} in pod["containers"][0]["env"]
    assert pod["initContainers"][0]["image"] == "gpunode:1"
    assert all(f"{name}: left out" in errors for name in ("n3", "small", "big", "cordoned"))


def test_named_nodes_resources_and_the_nodes_own_copy(plugin):
    flags = ["--resource=x.example/nic=4", "--gpunode-path=/usr/bin/gpunode", "-o", "json", "--dry-run"]
    output, _ = plugin.run("n[1-2]", *flags, exits=0, agents=[])
    pod = json.loads(output)["items"][0]["spec"]["template"]["spec"]
    assert pod["containers"][0]["resources"]["limits"] == {GPU: 8, "x.example/nic": 4}
    assert "initContainers" not in pod and pod["volumes"][0]["hostPath"]["path"] == "/usr/bin/gpunode"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["n9"], "no node named n9"),
        (["N 1"], "not a node's name"),
        (["n1", "-l", "a=b"], "not both"),
        (["--env=NCCL_DEBUG"], "NAME=VALUE"),
        (["--env=GPUNODE_NETWORK_TOKEN=x"], "sets GPUNODE_NETWORK_TOKEN itself"),
        (["--resource=rdma/ib=many"], "a resource and a count"),
        ([], "--gpunode-image or --gpunode-path"),
    ],
)
def test_bad_flags_create_nothing(plugin, arguments, words):
    assert words in plugin.run(*arguments, exits=2, agents=[])[1] and not plugin.made("Job")


def test_a_pending_pod_is_named_and_the_rest_run(plugin):
    cluster = {
        "pods": [["n1", HELD, exited(3)], ["", PENDING]],
        "users": [["n2", "ml", "train", {GPU: "1"}, "", ""]],
        "log": '{"status": "unknown"}\n',
    }
    output, errors = plugin.run("n1", "n2", "--join-timeout=0.5", "-o", "json", exits=3, **cluster)
    assert json.loads(output) == {"status": "unknown"} and plugin.has_cleaned_up()
    assert "pod-1: Unschedulable" in errors and f"n2: it got no pod: {GPU} in use" in errors


@pytest.mark.parametrize(
    ("cluster", "words"),
    [
        ({"pods": [["n1", NO_IMAGE], ["n2", NO_IMAGE]]}, "n[1-2]: ImagePullBackOff: no such image"),
        ({"pods": [], "events": [["FailedCreate", "exceeded quota"]]}, "FailedCreate: exceeded quota"),
        (
            {"log": "version GLIBC_2.28 not found\x1b[2J\n"},
            "exited with 1 and no whole result: version GLIBC",
        ),
        ({"pods": [["n1", HELD, {"phase": "Failed", "reason": "Evicted"}], ["n2", HELD]]}, "Evicted"),
        ({"refused": ["logs"]}, "not for you"),
    ],
)
def test_a_run_without_a_result_says_why(plugin, cluster, words):
    output, errors = plugin.run(exits=3, **cluster)
    assert not output and words in errors and "\x1b" not in errors and plugin.has_cleaned_up()


def test_a_job_that_is_left_is_named(plugin):
    output, errors = plugin.run(exits=1, refused=["delete"])
    assert output == FAILED and "Try: kubectl delete job/gpunode-network-" in errors


@pytest.mark.parametrize(("first", "shown"), [(PENDING, "1 of 2 pods ready"), (HELD, "round 1")])
def test_an_interrupt_deletes_the_job(plugin, first, shown):
    process = plugin.start(pods=[["n1", first, RUNNING], ["n2", HELD, RUNNING]], log="gpunode: round 1\n")
    assert any(shown in line for line in process.stderr)
    process.send_signal(signal.SIGINT)
    assert "interrupted" in process.communicate(timeout=100)[1]
    assert process.returncode == 3 and plugin.has_cleaned_up()
