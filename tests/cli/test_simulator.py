"""The simulator's trees, through independent readers, and its refusal of bad descriptions."""

import json
import re
import subprocess
import tomllib
from pathlib import Path

import pytest
from gpusim import DescriptionError
from test_simulator_support import LIBRARIES

PROJECT = Path(__file__).resolve().parents[2]


def test_glibc_reads_the_loader_cache(node):
    root = node({"containers": [{}]}).containers["train-0"].root
    listing = subprocess.check_output(["/sbin/ldconfig", "-p", "-C", root / "etc/ld.so.cache"], text=True)
    assert f"libcuda.so.1 (libc6,x86-64) => /{LIBRARIES}/libcuda.so.1" in listing


def test_binutils_reads_a_placeholder_library(node):
    library = node({}).root / LIBRARIES / "libnvcuvid.so.1"
    assert "[libnvcuvid.so.1]" in subprocess.check_output(["readelf", "-d", library], text=True)


@pytest.mark.parametrize("name", ["containerd", "k3s", "rke2", "microk8s", "crio", "docker", "podman"])
def test_an_engines_files_parse_and_name_the_container(node, name):
    built = node({"engine": {"name": name, "drop_in": True}, "containers": [{}]})
    container = built.containers["train-0"]
    assert all(tomllib.loads(path.read_text()) for path in built.root.rglob("*.toml"))
    assert all(json.loads(path.read_text()) is not None for path in built.root.rglob("*.json"))
    assert container.id in (built.root / f"proc/{container.pid}/cgroup").read_text()
    assert (built.root / f"proc/{container.pid}/root").resolve() == container.root.resolve()


@pytest.mark.parametrize(
    ("description", "message"),
    [
        ({"drivre": {}}, "node: unknown key 'drivre'; did you mean 'driver'?"),
        ({"containers": [{"cuda": 11.8}]}, "node.containers[0].cuda: expected str, got 11.8"),
        ({"engine": {"name": "lxc"}}, "node.engine.name: unknown value 'lxc'; known: containerd"),
        ({"gpu": {2: {}}}, "node.gpu: unknown GPU '2'"),
        ({"containers": [{"gpus": [5]}]}, "GPU 5 is used, but the node has 2"),
        ({"driver": {"fault": {}}}, "node.driver.fault: 'kind' is required"),
        ({"driver": {"missing_symbols": ["nvmlTypo"]}}, "no function 'nvmlTypo'"),
        ({"gpu": {0: {"fault": [{"kind": "hang", "only_call": ["cuTypo"]}]}}}, "no function 'cuTypo'"),
        ({"gpu": {0: {"nvlinks": 37}}}, "node.gpu.0.nvlinks: expected 0 to 36, got 37"),
        ({"gpu": {0: {"address": "../x"}}}, "node.gpu.0.address: expected the form"),
        ({"inside": "absent"}, "node.inside: unknown running container 'absent'"),
        ({"files": {"/../beside": ""}}, "leads out of the node's tree"),
    ],
)
def test_a_bad_description_is_refused_with_its_place(node, description, message):
    with pytest.raises(DescriptionError, match=re.escape(message)):
        node(description)


def test_files_cannot_be_written_through_a_link_out_of_the_tree(node, tmp_path):
    with pytest.raises(DescriptionError, match="leads out"):
        node({"files": {"/out": {"link": str(tmp_path)}, "/out/file": ""}})
    assert not (tmp_path / "file").exists()


def test_the_command_builds_a_node_and_never_overwrites_one(sim_libraries, tmp_path):
    command = [PROJECT / "sim/build-node", PROJECT / "sim/nodes/healthy.yaml", tmp_path / "node"]
    command += ["--libraries", sim_libraries]
    root = Path(subprocess.check_output(command, text=True).strip())
    assert (root / "dev/nvidia7").is_char_device()
    again = subprocess.run(command, capture_output=True, text=True)
    assert (again.returncode, "is not empty" in again.stderr) == (2, True)
