"""gpunode snapshot, and reading one back."""

import json
from pathlib import Path

import pytest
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
    assert list(tmp_path.glob("node.json*")) == [file]


@pytest.mark.parametrize(("name", "cause"), [("absent/node.json", "No such file"), ("", "Is a directory")])
def test_an_unwritable_place_is_named(node, gpunode, tmp_path, name, cause):
    done = gpunode("snapshot", tmp_path / name, "--root", node({}).root, exits=(2,))
    assert f"{tmp_path / name}: {cause}" in done.stderr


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
