"""gpunode doctor --fix."""

import json
import os
import pty
import subprocess
import tomllib

import pytest

NO_HANDLER = {"engine": {"handler": "none"}, "containers": [{"name": "train-0", "gpus": [0]}]}
CONFIG = "etc/containerd/config.toml"


def fix(gpunode, root, *args):
    return json.loads(gpunode("doctor", "--root", root, "--fix", "-o", "json", *args, exits=(0, 1)).stdout)


def install(root):
    (root / "usr/bin/gpunode").touch(0o755)


def ids(report):
    return [finding["id"] for finding in report["findings"]]


def statuses(report):
    return [repair["status"] for repair in report["repairs"]]


def test_a_healthy_node_needs_no_repair(gpunode, node):
    report = fix(gpunode, node({}).root, "--yes")
    assert (report["verdict"], report["repairs"]) == ("healthy", [])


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


def test_a_snapshot_cannot_be_fixed(gpunode):
    assert "--from" in gpunode("doctor", "--fix", "--from", "-", exits=(2,)).stderr
