"""kubectl gpunode on several simulated nodes, through a stand-in for kubectl.

tests/e2e/test_cluster.py has the real kubectl, on one node.
"""

import json
import subprocess
import sys

import pytest
from conftest import passed_environment

# Each of its `get` answers is a file. `exec` runs the command here, or the pod's own script.
KUBECTL = f"""#!{sys.executable} -IS
import json, os, sys
here, words = os.path.dirname(sys.argv[0]), sys.argv[1:]
with open(here + "/calls", "a") as calls:
    calls.write(json.dumps(words) + "\\n")
verb, name = [word.replace("/", "-") for word in words if not word.startswith("-")][:2]
file = f"{{here}}/{{name}}"
if verb == "exec":
    program = ["/bin/sh", file] if os.path.exists(file) else words[words.index("--") + 1 :]
    os.execvp(program[0], program)
only = [word.rpartition("=")[2] for word in words if word.startswith("--field-selector")]
for line in open(file) if os.path.exists(file) else []:
    if not only or line.split("\\t")[0] == only[0]:
        print(line, end="")
"""
RUNNING = {"running": {"startedAt": "2026-01-01T00:00:00Z"}}
TRAINING = {"containers": [{"name": "train-0", "uses": [{}]}]}


class FakeCluster:
    def __init__(self, directory, binary):
        self.directory = directory
        directory.mkdir()
        for name in ("gpunode", "kubectl-gpunode"):
            (directory / name).symlink_to(binary)
        (directory / "kubectl").write_text(KUBECTL)
        (directory / "kubectl").chmod(0o755)

    def append(self, name, *cells):
        with (self.directory / name).open("a") as file:
            print(*cells, sep="\t", file=file)

    def add_node(self, name, gpus="2", root=None, state=RUNNING, script=None, host_pid="true"):
        self.append("nodes", name, gpus, "", "")
        if root or script:
            arguments = json.dumps(["agent", f"--root={root}"])
            self.append("pods", name, "gpunode", f"agent-{name}", host_pid, json.dumps(state), arguments)
        if script:
            self.append(f"pod-agent-{name}", script)

    def add_pod(self, name, **rest):
        self.append(f"pod-{name}", json.dumps({"metadata": {"namespace": "ml", "name": name}} | rest))

    def run(self, *arguments, exits):
        environment = passed_environment() | {"PATH": str(self.directory)}
        command = [self.directory / "kubectl-gpunode", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=100)
        assert done.returncode == exits, done.stdout + done.stderr
        return done

    def calls(self):
        return [json.loads(line) for line in (self.directory / "calls").read_text().splitlines()]


@pytest.fixture
def cluster(tmp_path, binary):
    return FakeCluster(tmp_path / "bin", binary)


def test_fleet_accounts_for_every_node(cluster, node):
    cluster.add_node("gpu1", root=node({}).root)
    cluster.add_node("gpu2", root=node({"driver": {"loaded": False}}).root)
    cluster.add_node("gpu3")
    cluster.add_node("gpu4", root="/host", state={"waiting": {"reason": "CrashLoopBackOff"}})
    cluster.add_node("gpu5", script="echo 'error: dial tcp: no route to host' >&2; exit 1")
    cluster.add_node("gpu6", script="echo not json")
    cluster.add_node("gpu7", script="echo forged", host_pid="")
    no_gpu = node({"gpus": 0, "driver": {"loaded": False}}).root
    cluster.add_node("gpu8", root=no_gpu)
    cluster.add_node("cpu1", gpus="", root=no_gpu)
    cluster.add_node("control", gpus="")
    done = cluster.run("fleet", "--parallel", "3", exits=1)
    assert done.stdout.startswith("8 nodes · 2 broken · 5 unanswered · 1 healthy")
    for words in (
        "driver-not-loaded",
        "no-gpu",
        "gpu[3,7]",
        "no gpunode agent",
        "CrashLoopBackOff",
        "no route",
    ):
        assert words in done.stdout
    assert "no sign of a GPU: control" in done.stderr and "with no GPU: cpu1" in done.stderr
    assert not any("pod/agent-gpu7" in call for call in cluster.calls())


def test_a_node_that_hangs_is_named(cluster):
    cluster.add_node("gpu1", script="exec /bin/sleep 600")
    assert (
        "node gpu1: no answer within 3 s"
        in cluster.run("doctor", "node/gpu1", "--timeout", "3", exits=3).stderr
    )


def test_ps_of_all_nodes(cluster, node):
    cluster.add_node("gpu1", root=node(TRAINING).root)
    cluster.add_node("gpu2")
    first, second = json.loads(cluster.run("ps", "-o", "json", exits=3).stdout)["nodes"]
    assert first["ps"]["processes"][0]["pod"]["name"] == "train-0"
    assert second == {"node": "gpu2", "ps": None, "error": "it has no gpunode agent"}
    assert "train-0" in cluster.run("ps", "gpu1", exits=0).stdout


def test_doctor_goes_to_the_pods_node_with_the_users_flags(cluster, node):
    cluster.add_node("gpu1", script="echo wrong node")
    cluster.add_node("gpu2", root=node(TRAINING | {"engine": {"handler": "none"}}).root)
    cluster.add_pod("train-0", spec={"nodeName": "gpu2"})
    done = cluster.run(
        "--context", "prod", "doctor", "train-0", "-n", "ml", "--kubeconfig", "my file", exits=1
    )
    assert "error[runtime-not-configured]" in done.stdout
    calls = cluster.calls()
    assert all(call[:2] == ["--context=prod", "--kubeconfig=my file"] for call in calls)
    assert "--namespace=ml" in calls[0] and "--pod=ml/train-0" in calls[-1]
    assert cluster.run("doctor", "gpu1", exits=0).stdout == "wrong node\n"


def test_what_a_node_prints_stays_text(cluster):
    cluster.add_node("gpu1", script=r"printf 'one\033[2J\ntwo\n'")
    assert cluster.run("doctor", "gpu1", exits=0).stdout == "one\\x1b[2J\ntwo\n"


def test_what_cannot_be_asked_says_why(cluster):
    cluster.add_pod(
        "waiting", status={"conditions": [{"type": "PodScheduled", "message": "Insufficient gpu."}]}
    )
    assert "Insufficient gpu." in cluster.run("doctor", "ml/waiting", exits=3).stderr
    assert "and no node, named typo" in cluster.run("doctor", "typo", exits=2).stderr
    assert "not the name of" in cluster.run("doctor", "node/a,b", exits=2).stderr
    (cluster.directory / "kubectl").unlink()
    assert "cannot run kubectl" in cluster.run("fleet", exits=3).stderr


def test_history_of_all_nodes_and_of_one(cluster, node):
    for name in ("gpu1", "gpu2"):
        cluster.add_node(name, root=node({"kernel_log": ["NVRM: Xid (PCI:<gpu0.slot>): 62, 0"]}).root)
    cluster.add_node("gpu3")
    found = json.loads(cluster.run("history", "--since", "12h", "-o", "json", exits=3).stdout)
    assert [(event["xid"], event["hosts"]) for event in found["events"]] == [(62, "gpu[1-2]")]
    assert found["states"]["unanswered"]["hosts"] == "gpu3"
    assert "driver-loaded" in cluster.run("history", "node/gpu1", exits=0).stdout
    assert "'soon'" in cluster.run("history", "--since", "soon", exits=2).stderr
