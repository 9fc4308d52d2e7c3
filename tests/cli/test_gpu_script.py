"""scripts/test-gpu, rehearsed on a simulated node."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import passed_environment

SCRIPT = Path(__file__).resolve().parents[2] / "scripts/test-gpu"
NODE = {"model": "H100", "gpus": 1, "nccl": "/usr/local/cuda/lib64"}


def write_program(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


@pytest.fixture
def rehearse(node, binary, tmp_path):
    """A simulated GPU's use never changes, so the script's background load swaps the node for a busy one."""

    def run(idle, total_mib=81559):
        nodes = {0: node(idle), 900: node(NODE | {"processes": [{"uses": [{"mib": 900}]}]})}
        for used, built in nodes.items():
            identity = f"{built.uuids[0]}, NVIDIA H100 80GB HBM3, 00000000:1A:00.0, 550.127.05"
            (built.root / "smi.csv").write_text(f"{identity}, {total_mib}, {used}, 40, 700.00\n")
        root = tmp_path / "root"
        root.symlink_to(nodes[0].root)
        write_program(tmp_path / "nvidia-smi", f"cat {root}/smi.csv")
        load = f"ln -s {nodes[900].root} {root}2 && mv -T {root}2 {root} && exec sleep 100"
        write_program(tmp_path / "gpunode", f'case "$*" in *standard*) {load};; esac\nexec {binary} "$@"')
        variables = passed_environment() | {"PATH": f"{tmp_path}:/usr/bin:/bin", "OUT": str(tmp_path / "out")}
        command = [sys.executable, SCRIPT, tmp_path, "--root", root]
        return subprocess.run(command, env=variables, capture_output=True, text=True, timeout=200)

    return run


def failures(done):
    return [line.split()[1] for line in done.stdout.splitlines() if line.startswith("FAILED")]


def test_a_healthy_gpu_passes_every_step(rehearse, tmp_path):
    done = rehearse(NODE)
    # The speed targets are for a real GPU on an idle machine.
    assert failures(done) == ([] if "MISSED" not in done.stdout else ["check"]), done.stdout + done.stderr
    assert "met    GPU 0: memory bandwidth 3084.1 GB/s is 92.0% of the peak" in done.stdout
    assert "passed: cuda, memory, bandwidth, compute, nccl passed on 1 GPU" in done.stdout
    assert json.loads((tmp_path / "out/snapshot.json").read_text())["schema"].startswith("gpunode.snapshot")


def test_a_fault_and_a_disagreement_with_nvidia_smi_fail(rehearse):
    done = rehearse(NODE | {"gpu": {0: {"cuda": {"stuck_bit": True}}}}, total_mib=81000)
    assert (done.returncode, failures(done)) == (1, ["gpus", "check"]), done.stdout + done.stderr
    assert "total_bytes: 81559.0; nvidia-smi: 81000" in done.stdout


def test_without_a_gpu_it_is_skipped(binary, tmp_path):
    done = subprocess.run([SCRIPT, binary.parent, "--root", tmp_path], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "skipped: this machine has no NVIDIA GPU\n")
