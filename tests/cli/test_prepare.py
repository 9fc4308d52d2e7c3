"""gpunode prepare. The restart itself needs real processes: see tests/e2e/test_prepare_restarts.py."""

import filecmp
import json
import os
import tomllib

import pytest

CONFIG = "etc/containerd/config.toml"
UNIT = "/usr/lib/systemd/system/containerd.service"
SYSTEMD = {
    "/run/systemd/system": {"kind": "directory"},
    UNIT: "[Unit]\nRestart=no\n\n[Service]\r\nKillMode = process\r\nRestart=always\r\n#Restart=no\r\n",
}


def bare(files=SYSTEMD, **engine):
    """A node that has only a driver."""
    return {"engine": {"handler": "none"} | engine, "toolkit": None, "device_plugin": None, "files": files}


def prepare(gpunode, root, *flags, exits=(0,)):
    done = gpunode("prepare", "--root", root, *flags, exits=exits)
    return done.stdout + done.stderr


def cri(root):
    return next(iter(tomllib.loads((root / CONFIG).read_text())["plugins"].values()))


def identities(root):
    paths = [path for directory in ("etc", "opt", "run", "var") for path in (root / directory).rglob("*")]
    return {path: (path.lstat().st_ino, path.lstat().st_mtime_ns) for path in paths}


def test_it_installs_itself_and_turns_cdi_on_once(gpunode, binary, node):
    root = node(bare()).root
    assert "sudo systemctl restart containerd" in prepare(gpunode, root)
    installed = root / "opt/gpunode/bin/gpunode"
    assert filecmp.cmp(installed, binary, shallow=False) and os.access(installed, os.X_OK)
    assert sorted(os.listdir(installed.parent)) == ["gpunode", "gpunode-runtime"]
    assert cri(root)["enable_cdi"] and list(cri(root)["containerd"]["runtimes"]) == ["runc"]

    before = identities(root)
    assert "sudo systemctl restart containerd" in prepare(gpunode, root)
    assert identities(root) == before
    assert "runtime-restart-needed" in gpunode("validate", "runtime", "--root", root, exits=(1,)).stdout


def test_an_older_copy_and_a_killed_runs_temporary_file_are_replaced(gpunode, binary, node):
    root = node({"files": {"/srv/bin/gpunode": {"kind": "program"}, "/srv/bin/.gpunode-new": "half"}}).root
    with (root / "srv/bin/gpunode").open("rb") as in_use:
        old = in_use.read()
        prepare(gpunode, root, "--folder", "/srv/bin")
        assert os.pread(in_use.fileno(), 1 << 20, 0) == old
    assert filecmp.cmp(root / "srv/bin/gpunode", binary, shallow=False)
    assert not (root / "srv/bin/.gpunode-new").exists()


def test_a_dry_run_shows_every_step_and_writes_nothing(gpunode, node):
    root = node(bare()).root
    before = identities(root)
    said = prepare(gpunode, root, "--engine", "restart", "--dry-run")
    for step in ("Would install /opt", "enable_cdi = true", "Would turn CDI on", "Would restart containerd"):
        assert step in said
    assert identities(root) == before


def test_each_step_is_in_the_journal(gpunode, node):
    root = node(bare()).root
    prepare(gpunode, root, "--engine", "restart")
    entries = json.loads((root / "var/lib/gpunode/repairs.json").read_text())["entries"]
    assert [(entry["action"], entry["target"], entry["result"]) for entry in entries] == [
        ("install-program", "/opt/gpunode/bin", "made"),
        ("configure-runtime", "containerd", "made"),
        ("restart-unit", "containerd", "failed"),  # the simulated daemon cannot be signalled
    ]


def test_without_a_journal_the_marker_still_limits_restarts(gpunode, node):
    root = node(bare(SYSTEMD | {"/var/lib/gpunode": "not a directory"})).root
    said = prepare(gpunode, root, "--engine", "restart")
    assert said.count("not in the journal") == 1 and "cannot signal process" in said
    assert cri(root)["enable_cdi"]
    assert "once since the node booted" in prepare(gpunode, root, "--engine", "restart")
    (root / "run/gpunode/engine-restarted").unlink()
    assert "cannot signal process" in prepare(gpunode, root, "--engine", "restart")


def test_an_edit_that_kept_the_daemon_down_is_not_made_again(gpunode, node):
    root = node(bare(SYSTEMD | {"/run/gpunode/engine-restarted": "stayed down"})).root
    assert "did not start with gpunode's edit" in prepare(gpunode, root)
    assert "enable_cdi" not in cri(root)


def test_containerd_without_cdi_gets_the_handler_as_its_default(gpunode, node):
    root = node(bare(version="1.6.36", cdi=True)).root
    prepare(gpunode, root)
    runtimes = cri(root)["containerd"]
    assert runtimes["default_runtime_name"] == "nvidia"
    assert runtimes["runtimes"]["nvidia"]["options"]["BinaryName"] == "/opt/gpunode/bin/gpunode-runtime"


def test_k3s_gets_a_template_and_is_never_restarted(gpunode, node):
    root = node(bare(name="k3s")).root
    for _ in range(2):
        assert "sudo systemctl restart k3s-agent" in prepare(gpunode, root, "--engine", "restart")
    assert (
        "gpunode-runtime" in (root / "var/lib/rancher/k3s/agent/etc/containerd/config.toml.tmpl").read_text()
    )


LEFT_ALONE = {
    "cdi-on": (bare(cdi=True), [], "CDI on already"),
    "containerd-2": (bare(version="2.1.4"), [], "CDI on already"),
    "crio": (bare(name="crio"), [], "CDI on already"),
    "handler": ({"engine": {"handler": "optional"}}, [], "an nvidia handler already"),
    "no-gpu": (bare() | {"gpus": 0, "driver": {"loaded": False}}, [], "no NVIDIA GPU"),
    "passed-through": (bare() | {"gpu": {"all": {"bound_to": "vfio-pci"}}}, [], "no NVIDIA GPU"),
    "no-kubelet": (bare(name="docker"), [], "no running engine serves a kubelet"),
    "invalid": (bare({f"/{CONFIG}": "version = ["}), [], "config.toml: line 1"),
    "told-to": (bare(), ["--engine", "leave"], "Installed"),
}


@pytest.mark.parametrize(("description", "flags", "says"), LEFT_ALONE.values(), ids=LEFT_ALONE)
def test_the_engine_is_left_alone(gpunode, node, description, flags, says):
    root = node(description).root
    before = identities(root)
    assert says in prepare(gpunode, root, *(flags or ["--engine", "restart"]))
    changed = {path for path, identity in identities(root).items() if before.get(path) != identity}
    own = [root / "opt", root / "run/gpunode", root / "var/lib/gpunode"]
    assert all(any(map(path.is_relative_to, own)) for path in changed - {root / "var/lib"})


def with_drop_in(text):
    return bare(SYSTEMD | {"/etc/systemd/system/containerd.service.d/local.conf": f"[Service]\n{text}\n"})


NOT_RESTARTED = {
    "no-systemd": (bare({}), "systemd does not run it"),
    "stays-down": (with_drop_in("Restart=on-failure"), "Restart=on-failure"),
    "takes-containers-along": (with_drop_in("KillMode=mixed"), "KillMode=mixed"),
    "beside-docker": (
        bare() | {"processes": [{"command": "dockerd"}], "containers": [{"gpus": []}]},
        "Docker",
    ),
    "anothers-edit-waits": (bare(configured=900), "other changes that the daemon has not read"),
    "once-a-boot": (bare(SYSTEMD | {"/run/gpunode/engine-restarted": ""}), "once since the node booted"),
    # All is in order, but the number under this root is no process of ours.
    "not-our-proc": (bare(), "cannot signal process"),
}


@pytest.mark.parametrize(("description", "says"), NOT_RESTARTED.values(), ids=NOT_RESTARTED)
def test_an_unsafe_restart_is_left_to_the_user(gpunode, node, description, says):
    said = prepare(gpunode, node(description).root, "--engine", "restart")
    assert says in said.partition("was not restarted")[2]
    assert "sudo systemctl restart containerd" in said


def test_a_file_that_only_its_old_time_speaks_for_is_not_restarted_into(gpunode, node):
    refused = {"/etc/containerd/config.toml": "version = 2\ndisabled_plugins = ['zfs']\n"}
    said = prepare(gpunode, node(bare(SYSTEMD | refused)).root, "--engine", "restart")
    assert "was not restarted" in said
    assert "systemctl restart" not in said


def test_a_directory_that_cannot_be_had_stops_it_before_the_engine(gpunode, node):
    root = node(bare({"/opt/gpunode": "a file"})).root
    assert "/opt/gpunode" in prepare(gpunode, root, exits=(1,))
    assert "enable_cdi" not in cri(root)
    assert "absolute" in prepare(gpunode, root, "--folder", "bin", exits=(2,))
