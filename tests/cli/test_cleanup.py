"""gpunode cleanup, and the closing of the handler that it takes back. The chart's hook is in tests/e2e."""

import json
import os
import tomllib

import pytest
from test_agent_support import SPEC, rig  # noqa: F401
from test_prepare import CONFIG, bare, prepare

# ruff: noqa: F811
TOOLKIT = "etc/nvidia-container-runtime/config.toml"
VARIABLE = "accept-nvidia-visible-devices-envvar-when-unprivileged"
MOUNTS = "accept-nvidia-visible-devices-as-volume-mounts"
CHECKPOINT = "var/lib/kubelet/device-plugins/kubelet_internal_checkpoint"
HOOKED = {"hooks": [{"hookName": "createContainer", "path": "/opt/gpunode/bin/gpunode"}]}


def cleanup(gpunode, root, *flags, exits=(0,)):
    done = gpunode("cleanup", "--root", root, *flags, exits=exits)
    return done.stdout + done.stderr


def contents(root):
    """Each file, and each directory that is named for gpunode. Any command may make /run/gpunode."""
    paths = [path for directory in ("etc", "opt", "run", "var") for path in (root / directory).rglob("*")]
    return {
        name: path.is_file() and path.stat().st_size < 1 << 20 and path.read_bytes()
        for path in paths
        if not (name := str(path.relative_to(root))).startswith("run/gpunode")
        and (not path.is_dir() or "gpunode" in name)
    }


def write_spec(root, name="gpu", edits=HOOKED):
    path = root / SPEC.replace("gpu.json", f"{name}.json")
    path.parent.mkdir(exist_ok=True)
    devices = [{"name": "0", "containerEdits": {"env": ["A=1"]}}]
    kind = f"k8s.device-plugin.nvidia.com/{name}"
    path.write_text(
        json.dumps({"cdiVersion": "0.5.0", "kind": kind, "devices": devices, "containerEdits": edits})
    )


def switches(root):
    settings = tomllib.loads((root / TOOLKIT).read_text())
    return settings.get(VARIABLE, True), settings.get(MOUNTS, False)


def test_all_that_was_installed_goes_and_a_dry_run_only_names_it(gpunode, node):
    root = node(bare()).root
    before = contents(root)
    prepare(gpunode, root, "--handler=closed")
    write_spec(root)
    write_spec(root, "gds", {})
    (root / "var/lib/gpunode/elsewhere").symlink_to("/etc/containerd")
    installed = contents(root)
    said = cleanup(gpunode, root, "--dry-run")
    for name in (CONFIG, TOOLKIT, "gpu.json", "gds.json", "/opt/gpunode/bin/gpunode", "/var/lib/gpunode"):
        assert name in said
    assert contents(root) == installed

    cleanup(gpunode, root)
    assert contents(root) == before and not (root / "run/gpunode").exists()
    assert "done" not in cleanup(gpunode, root).replace("done: Remove /run/gpunode.", "")


def test_what_others_wrote_stays(gpunode, node):
    root = node(bare({"/usr/local/bin/other": "x"})).root
    prepare(gpunode, root, "--folder=/usr/local/bin")
    write_spec(root, edits={"hooks": [{"hookName": "createContainer", "path": "/usr/bin/nvidia-cdi-hook"}]})
    (root / CONFIG).write_text("oom_score = -999\n" + (root / CONFIG).read_text())
    cleanup(gpunode, root, "--folder=/usr/local/bin")
    assert os.listdir(root / "usr/local/bin") == ["other"] and (root / SPEC).exists()
    assert "oom_score" in (root / CONFIG).read_text() and "enable_cdi" not in (root / CONFIG).read_text()


def test_a_packages_program_stays_while_its_edits_go(gpunode, node):
    root = node(bare({"/usr/share/gpunode/slurm/prolog": ""})).root
    prepare(gpunode, root, "--folder=/usr/bin")
    cleanup(gpunode, root, "--folder=/usr/bin")
    assert (root / "usr/bin/gpunode").exists() and "enable_cdi" not in (root / CONFIG).read_text()


def test_the_record_of_a_killed_mps_run_stays(gpunode, node):
    path = "run/gpunode/mps/one/status.json"
    status = {"request": {"owner": "plugin", "devices": []}, "earlier_modes": {"0000:1a:00.0": 0}}
    root = node(bare({f"/{path}": json.dumps(status)})).root
    assert "gpunode mps --stop" in cleanup(gpunode, root, exits=(1,))
    assert (root / path).exists()


def test_a_packages_installation_stays(gpunode, node):
    root = node(bare()).root
    prepare(gpunode, root)
    installed = contents(root)
    write_spec(root)
    cleanup(gpunode, root, "--keep-installation")
    assert contents(root) == installed


@pytest.mark.parametrize("state", ["running", "crash-looping"])
def test_a_pod_with_a_gpu_stops_it(gpunode, node, state):
    root = node(bare() | {"containers": [{"name": "train-1", "injection": "cdi", "state": state}]}).root
    prepare(gpunode, root)
    write_spec(root)
    installed = contents(root)
    for flags in ([], ["--dry-run"]):
        assert "ml/train-1 still has a GPU" in cleanup(gpunode, root, *flags, exits=(1,))
    assert contents(root) == installed


def test_a_pod_that_nvidias_programs_serve_does_not(gpunode, node):
    root = node({"containers": [{"name": "train-1"}]}).root
    before = contents(root)
    prepare(gpunode, root, "--engine=leave")
    cleanup(gpunode, root)
    assert contents(root) == before


@pytest.mark.parametrize("path", [CHECKPOINT, "var/lib/gpunode/claims.json"])
def test_a_record_of_pods_that_cannot_be_read_stops_it(gpunode, node, path):
    root = node(bare()).root
    prepare(gpunode, root)
    (root / path).parent.mkdir(parents=True, exist_ok=True)
    (root / path).write_text('{"Data": ')
    installed = contents(root)
    said = cleanup(gpunode, root, exits=(1,))
    assert "cannot tell whether a pod needs gpunode" in said and path in said
    assert contents(root) == installed


def test_the_program_stays_while_the_daemon_has_it_as_its_default(gpunode, node):
    root = node(bare(version="1.6.36")).root
    prepare(gpunode, root, "--handler=closed")
    for _ in range(2):
        assert "Restart containerd" in cleanup(gpunode, root, exits=(1,))
        assert (root / "opt/gpunode/bin/gpunode-runtime").exists() and switches(root) == (False, True)
        assert "gpunode" not in (root / CONFIG).read_text()
    (root / "run/gpunode/handler-removed").write_text("1")  # as if the daemon were a new one
    cleanup(gpunode, root)
    assert not (root / "opt/gpunode").exists() and not (root / TOOLKIT).exists()


def test_a_running_agent_stops_it_and_then_the_node_object_is_cleaned(gpunode, rig):
    agent = rig().start()
    agent.until_condition("False", "NoProblemFound")
    agent.until_offered(0, 1)
    assert "still runs" in cleanup(gpunode, agent.root, exits=(1,))
    agent.kill()
    agent.api.labels = {"gpunode/mode": "plugin", "pool": "a"}
    said = cleanup(
        gpunode, agent.root, "--dry-run", "--node-name=worker-0", "--kubeconfig", agent.api.kubeconfig()
    )
    assert "Remove 1 label and the GPUProblem condition from the Node worker-0" in said
    cleanup(gpunode, agent.root)
    assert not list(agent.root.glob("run/cdi/*")) + list(agent.root.glob("var/lib/kubelet/*/nvidia*.sock"))


def test_closing_the_handler_keeps_the_file_and_can_be_taken_back(gpunode, node):
    root = node({"device_plugin": None}).root
    before = (root / TOOLKIT).read_text()
    assert "would be closed" in prepare(gpunode, root, "--handler=closed", "--dry-run")
    assert (root / TOOLKIT).read_text() == before
    assert "is closed" in prepare(gpunode, root, "--handler=closed")
    assert switches(root) == (False, True)
    prepare(gpunode, root, "--handler=open")
    assert switches(root) == (True, True)
    cleanup(gpunode, root)
    assert (root / TOOLKIT).read_text() == before


def test_a_handler_that_the_site_closed_is_not_opened(gpunode, node):
    root = node({"device_plugin": None, "toolkit": {"accepts_environment": False}}).root
    for handler in ("closed", "open"):
        prepare(gpunode, root, f"--handler={handler}")
        assert switches(root) == (False, True)


@pytest.mark.parametrize(
    ("description", "says"),
    [({}, "NVIDIA's device plugin"), ({"device_plugin": None, "containers": [{}]}, "ml/train-0")],
)
def test_the_handler_stays_open_for_those_who_rely_on_the_variable(gpunode, node, description, says):
    root = node(description).root
    said = prepare(gpunode, root, "--handler=closed")
    assert "is not closed" in said and says in said
    assert switches(root) == (True, True)


def test_the_agent_follows_the_handler_as_it_closes(gpunode, rig):
    agent = rig({"engine": {"version": "1.6.36"}, "toolkit": {}}).start()
    plugin = agent.until_offered(0, 1)

    def variable():
        return plugin.allocate(agent.uuids[0]).variables["NVIDIA_VISIBLE_DEVICES"]

    assert variable() == agent.uuids[0]
    prepare(gpunode, agent.root, "--handler=closed")
    agent.until(lambda: variable() == "/var/run/nvidia-container-devices")
