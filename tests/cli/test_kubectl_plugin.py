"""kubectl gpunode on several simulated nodes, through a stand-in for kubectl.

tests/e2e/test_cluster.py has the real kubectl, on one node.
"""

import json
import os
import pty
import shlex
import signal
import subprocess
import sys

import pytest
from conftest import passed_environment
from test_metrics_support import wait_for

# Each of its `get` answers is a file. `exec` runs the command here, or the pod's own script.
KUBECTL = f"""#!{sys.executable} -IS
import json, os, sys
here, words = os.path.dirname(sys.argv[0]), sys.argv[1:]
with open(here + "/calls", "a") as calls:
    calls.write(json.dumps(words) + "\\n")
verb, name = [word.replace("/", "-") for word in words if not word.startswith("-")][:2]
file = f"{{here}}/{{name}}"
if verb == "label":
    sys.exit()
if verb == "exec":
    program = ["/bin/sh", file] if os.path.exists(file) else words[words.index("--") + 1 :]
    os.chdir("/")
    os.execvp(program[0], program)
selectors = [word for word in words if word.startswith("--field-selector") and "driver" not in word]
only = [word.rpartition("=")[2] for word in selectors]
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

    def start(self, *arguments, stdin=subprocess.DEVNULL):
        return subprocess.Popen(
            [self.directory / "kubectl-gpunode", *arguments],
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env=passed_environment() | {"PATH": str(self.directory)},
            cwd=self.directory.parent,
        )

    def run(self, *arguments, exits, stdin=subprocess.DEVNULL):
        process = self.start(*arguments, stdin=stdin)
        output, errors = process.communicate(timeout=100)
        done = subprocess.CompletedProcess(arguments, process.returncode, output, errors)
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


def test_a_node_with_gpus_only_in_slices_is_a_gpu_node(cluster, node):
    cluster.add_node("gpu1", root=node({}).root)
    cluster.add_node("dra1", gpus="")
    cluster.append("resourceslices", "dra1")
    cluster.append("resourceslices", "gone")
    assert "1 unanswered" in cluster.run("fleet", exits=3).stdout


@pytest.mark.parametrize(
    "command, words",
    [
        ("gpus", "A10G"),
        ("ps --holders", "train-0"),
        ("cdi list", "nvidia.com/gpu=0"),
        ("validate driver", "driver: ready"),
        ("metrics", "DCGM_FI_DEV_FB_USED"),
    ],
)
def test_a_command_runs_on_the_named_node(cluster, node, command, words):
    built = node(TRAINING | {"model": "A10G", "cdi": [{}]})
    cluster.add_node("gpu1", root=built.root)
    assert words in cluster.run(*command.split(), "gpu1", exits=0).stdout
    assert not (built.root / "run/nvidia/validations/driver-ready").exists()


def test_the_files_are_the_callers(cluster, node, tmp_path):
    cluster.add_node("gpu1", root=node(TRAINING | {"engine": {"handler": "none"}}).root)
    cluster.add_pod("train-0", spec={"nodeName": "gpu1"})
    cluster.run("snapshot", "--pod", "train-0", "node.json", exits=0)
    assert json.loads((tmp_path / "node.json").read_text())["target"]["pod"] == "ml/train-0"
    assert "kubectl gpunode exec node/<node>" in cluster.run("doctor", "--from", "node.json", exits=1).stdout
    (tmp_path / "policy.yaml").write_text("findings: [")
    assert "policy.yaml" in cluster.run("doctor", "gpu1", "--policy", "policy.yaml", exits=2).stderr
    assert "no/such" in cluster.run("snapshot", "gpu1", "no/such", exits=2).stderr


def test_check_on_one_node_and_on_several(cluster, node, tmp_path):
    cluster.add_node("gpu1", root=node({"gpus": 1, "engine": None}).root)
    cluster.add_node("gpu2", root=node({"gpus": 1, "gpu": {0: {"cuda": {"stuck_bit": True}}}}).root)
    cluster.run("check", "gpu1", "bandwidth", "--save-baseline=speeds.json", "--report=page.html", exits=0)
    assert "</html>" in (tmp_path / "page.html").read_text()
    done = cluster.run(
        "check", "memory,bandwidth", "-l", "pool=a", "--baseline=speeds.json", "-ojson", exits=1
    )
    assert [one["check"]["status"] for one in json.loads(done.stdout)["nodes"]] == ["passed", "failed"]
    assert "name a node" in cluster.run("check", exits=2).stderr
    assert "of one node" in cluster.run("check", "-l", "pool=a", "--report=page.html", exits=2).stderr


def test_an_interrupted_burn_in_still_brings_its_report(cluster, node, tmp_path):
    cluster.add_node("gpu1", root=node({"gpus": 1, "engine": None}).root)
    process = cluster.start("check", "gpu1", "cuda", "--duration=1h", "--report=page.html")
    assert process.stderr.readline().startswith("burn-in")
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=100)
    assert "</html>" in (tmp_path / "page.html").read_text()


def test_watching_ends_with_its_reader(cluster, node):
    cluster.add_node("gpu1", root=node(TRAINING).root)
    with cluster.start("ps", "gpu1", "--watch", "--interval=0.1", "-o", "json") as process:
        assert "train-0" in process.stdout.readline()
        process.stdout.close()
        assert process.wait(100) in (0, 3)


@pytest.mark.skipif(os.geteuid() != 0 or "FAKEROOTKEY" in os.environ, reason="a repair needs root")
def test_a_printed_repair_works_as_pasted_and_asks_first(cluster, node):
    fault = {"text": "NVRM: Xid (PCI:<gpu1.slot>): 48, pid=1, name=python3, fault", "at": 199_000}
    cluster.add_node("gpu1", root=node({"kernel_log": [fault], "device_plugin": None}).root)
    report = cluster.run("--context=prod", "doctor", "gpu1", exits=1).stdout
    assert "sudo" not in report, report
    line = next(line for line in report.splitlines() if "kubectl gpunode repair" in line)
    pasted = shlex.split(line)[2:]
    assert "--context=prod" in pasted
    assert "needs --yes" in cluster.run(*pasted, exits=1).stderr
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"y\n")
    assert "Make this repair? [y/N]" in cluster.run(*pasted, exits=0, stdin=terminal).stderr
    os.close(keyboard)
    os.close(terminal)
    cluster.run("doctor", "gpu1", exits=0)


def test_explain_needs_no_cluster(cluster):
    (cluster.directory / "kubectl").unlink()
    text = cluster.run("explain", "gpu-fell-off-bus", exits=0).stdout
    assert "node/<node>" in text and "sudo" not in text


def test_an_agent_of_an_earlier_release_still_answers(cluster):
    cluster.add_node("gpu1", script="[ -e $0.asked ] && echo old answer && exit; : >$0.asked; exit 2")
    assert cluster.run("gpus", "gpu1", exits=0).stdout == "old answer\n"
    assert "relay" not in cluster.calls()[-1]
    (cluster.directory / "pod-agent-gpu1.asked").unlink()
    assert "too old" in cluster.run("check", "gpu1", exits=3).stderr


def test_exec_runs_nothing_unless_it_is_on_the_node(cluster, node, tmp_path):
    cluster.add_node("gpu1", root=node({}).root)
    done = cluster.run("exec", "node/gpu1", "--", "/bin/touch", tmp_path / "ran", exits=3)
    assert "cannot enter the node" in done.stderr and not (tmp_path / "ran").exists()


def test_a_tenant_who_gives_up_leaves_no_label(cluster):
    cluster.add_node("gpu1", script="echo 'Error from server (Forbidden): pods/exec' >&2; exit 1")
    cluster.add_pod("train-0", spec={"nodeName": "gpu1"})
    calls = cluster.directory / "calls"
    with cluster.start("doctor", "train-0") as process:
        wait_for(lambda: calls.exists() and "event/" in calls.read_text())
        process.send_signal(signal.SIGINT)
        assert process.wait(100) == 3
    assert cluster.calls()[-1][-1] == "gpunode/diagnose-"


def test_an_exported_mig_layout_is_asserted_on_every_node(cluster, node, tmp_path):
    cluster.add_node("gpu1", root=node({"model": "H100", "gpus": 1, "gpu": {0: {"mig": []}}}).root)
    cluster.add_node("gpu2", root=node({"model": "H100", "gpus": 1}).root)
    (tmp_path / "mig.yaml").write_text(cluster.run("mig", "export", "gpu1", exits=0).stdout)
    cluster.run("mig", "assert", "gpu1", "-f", "mig.yaml", "-c", "current", exits=0)
    assert "node/gpu2" in cluster.run("mig", "assert", "-f", "mig.yaml", "-c", "current", exits=1).stdout
