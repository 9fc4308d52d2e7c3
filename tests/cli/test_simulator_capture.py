"""A simulated node that takes its GPUs from a capture."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from gpusim import DescriptionError
from test_gpu_script import QUERY

BUILD_NODE = Path(__file__).resolve().parents[2] / "sim/build-node"
UUID = "GPU-00000000-1111-2222-3333-444444444444"
WORN = {"uuid": UUID, "address": "0000:c1:00.0", "minor": 9, "ecc_uncorrected": 2, "remap_pending": True}
WORN |= {"clock_reasons": 0x88, "pcie_width": 8, "nvlinks_down": [3], "persistence": False}
ORIGINALS = {
    "a worn board": {
        "model": "H100",
        "gpus": 8,
        "gpu": {"all": {"name": "NVIDIA H200", "mib": 143771}, 2: WORN},
        "driver": {"version": "580.105.08", "flavour": "open"},
        "processes": [{"uses": [{"gpu": 1, "mib": 700}]}],
    },
    "MIG": {
        "model": "A100-PCIe",
        "gpu": {0: {"mig": ["3g.40gb", "1g.10gb+me"], "mig_uuids": ["MIG-0123"]}, 1: {"mig": []}},
        "processes": [{"uses": [{"mig": 1, "utilization": 0}]}],
    },
    "no fabric": {"model": "A100", "gpus": 8, "driver": {"fabric_manager": False}},
    "a lost GPU and an unlisted one": {
        "gpus": 3,
        "gpu": {0: {"fault": {"kind": "error", "code": 15}}, 2: {"initialised": False}},
    },
    "a refused call": {"gpu": {1: {"fault": {"kind": "error", "only_call": "nvmlDeviceGetPowerUsage"}}}},
    "a guest": {
        "model": "T4",
        "gpus": 1,
        "virtual_machine": True,
        "gpu": {0: {"vgpu": "unlicensed", "ecc": False}},
    },
    "a slice of a board": {
        "model": "H100",
        "gpus": 1,
        "virtual_machine": True,
        "driver": {"fabric": True, "fabric_manager": False, "fabric_ready": True},
    },
    "a driver that does not start": {"driver": {"fault": {"kind": "error", "code": 9}}},
}


def driver_in(snapshot):
    """Without the PIDs, which the simulator gives out."""
    return json.loads(re.sub(r'"pid": ?\d+', '"pid": 0', snapshot))["driver"]


@pytest.fixture
def snapshot_of(gpunode, tmp_path):
    def take(built, name="snapshot.json"):
        gpunode("snapshot", tmp_path / name, "--root", built.root)
        return tmp_path / name

    return take


@pytest.mark.parametrize("name", ORIGINALS)
def test_a_node_built_from_a_snapshot_answers_as_the_original(node, snapshot_of, name):
    original = snapshot_of(node(ORIGINALS[name]))
    copy = snapshot_of(node({"capture": str(original), "name": "another"}), "copy.json")
    assert driver_in(copy.read_text()) == driver_in(original.read_text())


def test_other_keys_are_laid_over_a_capture_beside_the_description(
    node, snapshot_of, gpunode, sim_libraries, tmp_path
):
    snapshot_of(node({"gpu": {1: {"uuid": UUID}}}))
    (tmp_path / "node.yaml").write_text("{capture: snapshot.json, gpu: {all: {celsius: 70}, 1: {mib: 1000}}}")
    command = [BUILD_NODE, tmp_path / "node.yaml", tmp_path / "built", "--libraries", sim_libraries]
    root = subprocess.check_output(command, text=True).strip()
    gpu = json.loads(gpunode("gpus", "--root", root, "--output", "json").stdout)["gpus"][1]
    assert (gpu["uuid"], gpu["temperature_celsius"], gpu["total_bytes"]) == (UUID, 70, 1000 << 20)


def test_gpunode_reads_a_capture_that_is_no_snapshot(node, gpunode, tmp_path):
    capture = tmp_path / "nvidia-smi.txt"
    capture.write_text(QUERY.format(uuid=UUID, total=81000))
    root = node({"capture": str(capture)}).root
    [gpu] = json.loads(gpunode("gpus", "--root", root, "--output", "json").stdout)["gpus"]
    assert (gpu["name"], gpu["uuid"], gpu["total_bytes"]) == ("NVIDIA H100 80GB HBM3", UUID, 81000 << 20)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "No such file"),
        ("a shopping list", "gpunode: "),
        ('{"schema": "gpunode.snapshot/1"}', "it shows no GPU"),
        ('{"schema": "gpunode.snapshot/1", "driver": {"gpus": [7]}}', "the snapshot is damaged"),
        ('{"schema": "gpunode.snapshot/1", "dri', "Unterminated string"),
    ],
)
def test_a_bad_capture_is_refused(node, tmp_path, text, message):
    if text:
        (tmp_path / "capture").write_text(text)
    with pytest.raises(DescriptionError, match=f"node.capture: .*{message}"):
        node({"capture": str(tmp_path / "capture")})
