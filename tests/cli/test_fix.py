"""gpunode doctor --fix."""

import json
import os
import pty
import subprocess
import tomllib

import pytest
from test_scenarios import SCENARIOS, fingerprint

NO_HANDLER = {"engine": {"handler": "none"}, "containers": [{"name": "train-0", "gpus": [0]}]}
BARE_DOCKER = {"engine": {"name": "docker", "handler": "none"}, "toolkit": None, "device_plugin": None}
CONFIG = "etc/containerd/config.toml"
JOURNAL = "var/lib/gpunode/repairs.json"


def fix(gpunode, root, *args):
    return json.loads(gpunode("doctor", "--root", root, "--fix", "-o", "json", *args, exits=(0, 1, 3)).stdout)


def install(root):
    (root / "usr/bin/gpunode").touch(0o755)


def ids(report):
    return [finding["id"] for finding in report["findings"]]


def statuses(report):
    return [repair["status"] for repair in report["repairs"]]


def left(report):
    return [(step["action"], step["reason"]) for step in report["left_steps"]]


def test_a_healthy_node_needs_no_repair(gpunode, node):
    root = node({}).root
    before = fingerprint(root)
    report = fix(gpunode, root, "--yes")
    assert (report["verdict"], report["repairs"], report["left_steps"]) == ("healthy", [], [])
    assert fingerprint(root) == before


def test_a_dry_run_writes_nothing_even_with_yes(gpunode, node):
    root = node(NO_HANDLER | {"remove": ["/dev/nvidia1"]}).root
    before = fingerprint(root)
    assert statuses(fix(gpunode, root, "--dry-run", "--yes")) == ["proposed", "proposed"]
    assert fingerprint(root) == before


def test_without_a_terminal_it_only_proposes(gpunode, node):
    root = node(NO_HANDLER).root
    before = (root / CONFIG).read_text()
    report = fix(gpunode, root)
    assert (ids(report), statuses(report)) == (["runtime-not-configured"], ["proposed"])
    assert (root / CONFIG).read_text() == before


@pytest.mark.parametrize(("answer", "edited"), [(b"y\n", True), (b"\n", False)])
def test_on_a_terminal_it_asks(binary, node, answer, edited):
    root = node(NO_HANDLER).root
    keyboard, terminal = pty.openpty()
    os.write(keyboard, answer)
    command = [binary, "doctor", "--root", root, "--fix"]
    done = subprocess.run(command, stdin=terminal, capture_output=True, text=True, timeout=60)
    os.close(keyboard)
    os.close(terminal)
    assert "[y/N]" in done.stderr
    assert ("runtimes.nvidia" in (root / CONFIG).read_text()) == edited


@pytest.mark.parametrize("engine", ["containerd", "crio", "k3s"])
def test_the_handler_is_registered_and_the_restart_is_left(gpunode, node, engine):
    root = node(NO_HANDLER | {"engine": {"name": engine, "handler": "none"}}).root
    report = fix(gpunode, root, "--yes")
    assert (ids(report), statuses(report)) == (["runtime-restart-needed"], ["made"])


def test_a_damaged_spec_is_written_again(gpunode, node):
    root = node({"engine": {"name": "podman"}, "files": {"/etc/cdi/nvidia.yaml": "kind: ["}}).root
    install(root)
    report = fix(gpunode, root, "--yes")
    assert (ids(report), statuses(report)) == ([], ["made"])
    assert "nvidia.com/gpu" in (root / "etc/cdi/nvidia.yaml").read_text()


def test_a_missing_device_node_is_created(gpunode, node):
    root = node({"remove": ["/dev/nvidia1"]}).root
    report = fix(gpunode, root, "--yes")
    assert (ids(report), statuses(report)) == ([], ["made"])
    assert (root / "dev/nvidia1").stat().st_rdev == os.makedev(195, 1)


def test_char_links_are_created_and_the_container_is_left(gpunode, node):
    revoked = {"cgroup_version": 1, "containers": [{"devices_allowed": False}], "remove": ["/dev/char/*"]}
    root = node(revoked).root
    report = fix(gpunode, root, "--yes")
    assert (ids(report), statuses(report)) == (["device-access-revoked"], ["made"])
    assert os.readlink(root / "dev/char/195:0") == "../nvidia0"
    assert fix(gpunode, root, "--yes")["repairs"] == []


def test_cdi_is_turned_on_and_no_handler_is_added(gpunode, node):
    plugin = {"env": {"DEVICE_LIST_STRATEGY": "cdi-cri"}}
    spec = {"path": "/var/run/cdi/k8s.json", "kind": "k8s.device-plugin.nvidia.com/gpu"}
    root = node(NO_HANDLER | {"device_plugin": plugin, "cdi": [spec]}).root
    assert ids(fix(gpunode, root)) == ["runtime-lacks-cdi-support"]
    report = fix(gpunode, root, "--yes")
    assert (ids(report), statuses(report)) == (["runtime-restart-needed"], ["made"])
    cri = tomllib.loads((root / CONFIG).read_text())["plugins"]["io.containerd.grpc.v1.cri"]
    assert cri["enable_cdi"] is True and "nvidia" not in cri["containerd"]["runtimes"]


def test_docker_gets_the_hook_and_the_handler_and_the_restart_is_left(gpunode, node):
    root = node(BARE_DOCKER).root
    install(root)
    said = gpunode("doctor", "--root", root, "--fix", "--yes", exits=(0, 1)).stderr
    assert os.readlink(root / "usr/bin/nvidia-container-runtime-hook") == "gpunode"
    assert said.count("Done: ") == 2
    assert "sudo systemctl restart docker" in said.partition("Left to you")[2]
    entries = json.loads((root / JOURNAL).read_text())["entries"]
    assert [(entry["action"], entry["findings"], entry["result"]) for entry in entries] == [
        ("install-drop-ins", ["runtime-binary-missing"], "made"),
        ("configure-runtime", ["runtime-binary-missing"], "made"),
    ]


def test_steps_that_need_gpunode_on_the_node_are_listed_as_blocked(gpunode, node):
    report = fix(gpunode, node(BARE_DOCKER).root, "--yes")
    assert report["repairs"] == []
    assert left(report) == [
        ("install-drop-ins", "blocked"),
        ("configure-runtime", "blocked"),
        ("restart-unit", "disruptive"),
    ]
    assert "install it there" in report["left_steps"][0]["detail"]


def test_a_damaged_spec_that_may_be_another_programs_is_left(gpunode, node):
    root = node({"engine": {"name": "podman"}, "files": {"/etc/cdi/gpu.yaml": "nvidia.com/gpu: ["}}).root
    assert left(fix(gpunode, root, "--yes")) == [("write-cdi-spec", "needs-decision")]
    assert (root / "etc/cdi/gpu.yaml").read_text() == "nvidia.com/gpu: ["


def test_a_damaged_journal_is_kept_and_stops_no_repair(gpunode, node):
    root = node(NO_HANDLER | {"files": {f"/{JOURNAL}": "{"}}).root
    done = gpunode("doctor", "--root", root, "--fix", "--yes", "-o", "json", exits=(1,))
    assert statuses(json.loads(done.stdout)) == ["made"]
    assert f"/{JOURNAL}: line 1" in done.stderr
    assert (root / JOURNAL).read_text() == "{"


def advice(steps):
    return {(step["text"], step["command"]) for step in steps}


def advice_of(findings):
    return advice(step for finding in findings for step in finding["fix"])


# Scenarios with a --timeout have a driver that hangs. They are slow, and their advice changes no file.
FAULTS = [
    name for name, (_, expected) in SCENARIOS.items() if expected.finds and "--timeout" not in expected.args
]


@pytest.mark.parametrize("name", FAULTS)
def test_every_step_of_a_scenarios_advice_is_made_or_listed(name, gpunode, node):
    description, expected = SCENARIOS[name]
    built = node(description)
    if (built.root / "usr/bin").is_dir():
        install(built.root)
    flags = list(map(built.expand, expected.args))
    found = fix(gpunode, built.root, *flags, "--dry-run")["findings"]

    first = fix(gpunode, built.root, *flags, "--yes")
    assert set(statuses(first)) <= {"made"}, first["repairs"]
    made = advice(step for repair in first["repairs"] for step in repair["steps"])
    assert made | advice(first["left_steps"]) == advice_of(found)
    for step in first["left_steps"]:
        changes_node = (step["command"] or "").startswith(
            ("sudo gpunode cdi", "sudo gpunode runtime", "sudo gpunode drop-in")
        )
        assert not changes_node or step["reason"] not in ("manual", "disruptive"), step

    # A repaired finding is gone, or has a step that was listed as left.
    repaired = {each for repair in first["repairs"] for each in repair["findings"]}
    unfinished = {step["finding"] for step in first["left_steps"] if step["reason"] != "already-done"}
    assert repaired & set(ids(first)) <= unfinished

    if made:
        before = fingerprint(built.root)
        assert fix(gpunode, built.root, *flags, "--yes")["repairs"] == []
        assert fingerprint(built.root) == before


def test_a_snapshot_cannot_be_fixed(gpunode):
    assert "--from" in gpunode("doctor", "--fix", "--from", "-", exits=(2,)).stderr
