"""gpunode snapshot, and reading one back."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from conftest import passed_environment
from gpusim.node import SECRET

# Written in format 1. Never regenerate it: it stands for the files that users already have.
SPARK = Path(__file__).parent / "data/spark.snapshot.json"


def test_format_1_keeps_opening(gpunode):
    report = json.loads(gpunode("doctor", "--from", SPARK, "--output", "json", exits=(1,)).stdout)
    assert report["findings"][0]["id"] == "runtime-not-configured"
    assert "driver-libs-not-injected" in report["findings"][0]["explains"]


def test_a_file_is_replaced_and_keeps_its_mode(node, gpunode, tmp_path):
    file = tmp_path / "node.json"
    file.write_text("old")
    file.chmod(0o640)
    assert gpunode("snapshot", file, "--root", node({}).root).stdout == ""
    assert json.loads(file.read_text())["schema"] == "gpunode.snapshot/1"
    assert file.stat().st_mode & 0o777 == 0o640
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize(("name", "cause"), [("absent/node.json", "No such file"), ("", "Is a directory")])
def test_an_unwritable_place_is_named(node, gpunode, tmp_path, name, cause):
    done = gpunode("snapshot", tmp_path / name, "--root", node({}).root, exits=(2,))
    assert f"{tmp_path / name}: {cause}" in done.stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a link to another user")
@pytest.mark.parametrize(("target", "name"), [("ours/node.json", "link"), ("ours", "link/node.json")])
def test_root_does_not_write_through_another_users_link(gpunode, tmp_path, target, name):
    (file := tmp_path / "ours/node.json").parent.mkdir()
    file.write_text("old")
    (link := tmp_path / "link").symlink_to(target)
    os.chown(link, 65534, 65534, follow_symlinks=False)
    done = gpunode("snapshot", tmp_path / name, "--from", SPARK, exits=(2,))
    assert f"{tmp_path / name}: 'link' is a link that user 65534 owns" in done.stderr
    assert file.read_text() == "old"

    os.chown(link, 0, 0, follow_symlinks=False)
    os.chown(file, 65534, 65534)
    gpunode("snapshot", tmp_path / name, "--from", SPARK)
    assert (json.loads(file.read_text())["schema"], file.stat().st_uid) == ("gpunode.snapshot/1", 65534)


def test_dev_stdout_is_written_in_place(binary, gpunode, tmp_path):
    text = gpunode("snapshot", "/dev/stdout", "--from", SPARK).stdout
    assert json.loads(text)["schema"] == "gpunode.snapshot/1"
    (log := tmp_path / "log").write_text("earlier\n")
    with log.open("a") as output:
        command = [binary, "snapshot", "/dev/stdout", "--from", SPARK]
        subprocess.run(command, stdout=output, env=passed_environment(), check=True)
    assert log.read_text() == "earlier\n" + text


@pytest.mark.parametrize("engine", ["containerd", "k3s", "crio", "docker", "podman"])
def test_secrets_stay_on_the_node(node, gpunode, engine):
    container = {
        "command": f"python3 --token={SECRET}",
        "env": dict.fromkeys(["NVIDIA_API_KEY", "CUDA_TOKEN", "NGC_API_KEY"], SECRET),
        "uses": [{}],
    }
    crashed = {
        "name": "b",
        "state": "crash-looping",
        "log": [f"{SECRET}: CUDA error: out of memory {SECRET}"],
    }
    built = node({
        "engine": {"name": engine},
        "containers": [container, crashed],
        "kernel_log": [f"Kernel command line: token={SECRET} nvidia.NVreg_X=1"],
    })  # fmt: skip
    text = gpunode("snapshot", "--root", built.root).stdout
    assert "train-0" in text
    assert SECRET not in text
    assert str(built.root) not in text
