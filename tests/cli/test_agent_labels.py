"""The Node's labels choose the agent's mode and its configuration, without a restart."""

import json
import subprocess

import pytest
from gpusim import pod_resources
from test_agent_support import GPU, SPEC, STATE, rig  # noqa: F401

# ruff: noqa: F811

MODE, CONFIG = "gpunode/mode", "nvidia.com/device-plugin.config"
SLICED = "version: v1\nsharing: {timeSlicing: {resources: [{name: nvidia.com/gpu, replicas: %d}]}}\n"


def sockets(here):
    return list(here.kubelet.directory.glob("nvidia*.sock"))


def until_healthy(here, ids):
    here.until(lambda: sorted(here.plugin().healthy()) == sorted(ids))


def test_the_label_moves_a_node_between_watching_and_serving(rig):
    here = rig().start("--mode", "watch")
    here.until_logged("watching only")
    assert not sockets(here) and not (here.root / SPEC).exists()

    here.api.labels = {MODE: "plugin"}
    here.until_offered(0, 1)

    here.api.labels = {MODE: "Watch"}
    here.until_event("BadModeLabel", "is 'Watch', not watch, plugin or dra")
    assert here.plugin().healthy() == here.uuids

    here.api.labels = {MODE: None}
    here.until(lambda: not sockets(here))


def test_without_the_api_server_only_a_known_mode_serves(rig):
    here = rig()
    here.api.is_away = True
    here.start("--mode", "plugin").until_logged("watching only")
    here.until_logged("cannot follow the Node's labels")
    assert not sockets(here)

    here.api.is_away = False
    here.until_offered(0, 1)
    here.until(lambda: json.loads((here.root / STATE).read_text())["mode"] == "plugin")
    here.kill()
    here.api.is_away = True
    here.start("--mode", "plugin").until_offered(0, 1)


def test_the_label_chooses_a_configuration_once_a_gpu_is_free(rig, tmp_path):
    (tmp_path / "configs").mkdir()
    (tmp_path / "configs/sliced").write_text(SLICED % 2)
    here = rig()
    first, second = here.uuids
    pods = [pod_resources.pod("train", [first])]
    with pod_resources.serve(here.root / pod_resources.SOCKET, lambda: b"".join(pods)):
        here.start("--config-dir", tmp_path / "configs").until_offered(0, 1)

        here.api.labels = {CONFIG: "sliced"}
        here.until_event("SharingChangePending", "in use by ml/train")
        until_healthy(here, [f"{second}::0", f"{second}::1"])

        # A new agent knows how the pod got its GPU, and the last configuration that was good.
        here.until(lambda: "sliced" in (here.root / STATE).read_text())
        here.kill()
        (tmp_path / "configs/sliced").write_text(SLICED.replace("replicas", "replica") % 3)
        here.start("--config-dir", tmp_path / "configs")
        here.until_event("BadPluginConfig", "replica")
        until_healthy(here, [f"{second}::0", f"{second}::1"])

        pods.clear()
        (tmp_path / "configs/sliced").write_text(SLICED % 3)
        until_healthy(here, [f"{uuid}::{replica}" for uuid in here.uuids for replica in range(3)])


def test_an_unknown_name_at_the_start_offers_nothing(rig, tmp_path):
    (tmp_path / "configs").mkdir()
    here = rig()
    here.api.labels = {CONFIG: "slised"}
    here.start("--config-dir", tmp_path / "configs")
    assert "no configuration named 'slised'" in here.until_condition("True", "BadPluginConfig")
    assert GPU not in here.kubelet.plugins

    here.api.labels = {CONFIG: None}
    here.until_offered(0, 1)
    here.until_condition("False", "NoProblemFound")


@pytest.mark.parametrize("flags", [["--mode", "plugin"], ["--config-dir", "/etc"]])
def test_labels_need_an_api_server(binary, node, flags):
    done = subprocess.run(
        [binary, "agent", "--root", node({}).root, *flags], capture_output=True, text=True, env={}
    )
    assert done.returncode == 2 and "need an API server" in done.stderr
