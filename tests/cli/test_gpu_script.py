"""scripts/test-gpu, rehearsed on a simulated node."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import passed_environment

PROJECT = Path(__file__).resolve().parents[2]
SCRIPT = PROJECT / "scripts/test-gpu"
NODE = {"model": "H100", "gpus": 1, "nccl": "/usr/local/cuda/lib64"}
SPEED = "check meets the speed targets"
POWER = "a burn-in passes, and reaches the power limit"
# Two of the speed targets are wall times, which would depend on how busy this machine is.
FIXED_TIMES = (
    's/"seconds": *[0-9.e-]*/"seconds": {}/; /"duration"/,/"value"/s/"value": *[0-9.e-]*/"value": 1/'
)
QUERY = """
==============NVSMI LOG==============

Timestamp                                 : Mon Jan  6 10:00:00 2025
Driver Version                            : 550.127.05
CUDA Version                              : 12.4

Attached GPUs                             : 1
GPU 00000000:1A:00.0
    Product Name                          : NVIDIA H100 80GB HBM3
    Persistence Mode                      : Disabled
    MIG Mode
        Current                           : Disabled
        Pending                           : Disabled
    GPU UUID                              : {uuid}
    Minor Number                          : 0
    PCI
        Bus Id                            : 00000000:1A:00.0
    FB Memory Usage
        Total                             : {total} MiB
        Used                              : 0 MiB
    Compute Mode                          : Default
    Processes                             : None

"""
QUERY_XML = """<?xml version="1.0" ?>
<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">
<nvidia_smi_log>
  <driver_version>550.127.05</driver_version>
  <attached_gpus>1</attached_gpus>
  <gpu id="00000000:1A:00.0">
    <product_name>NVIDIA H100 80GB HBM3</product_name>
    <persistence_mode>Disabled</persistence_mode>
    <mig_mode><current_mig>Disabled</current_mig><pending_mig>Disabled</pending_mig></mig_mode>
    <uuid>{uuid}</uuid>
    <minor_number>0</minor_number>
    <pci><pci_bus_id>00000000:1A:00.0</pci_bus_id></pci>
    <fb_memory_usage><total>{total} MiB</total><used>0 MiB</used></fb_memory_usage>
    <compute_mode>Default</compute_mode>
  </gpu>
</nvidia_smi_log>
"""


def write_program(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def run_script(build, root, **variables):
    command = [sys.executable, SCRIPT, build, "--root", root, "--burn-in", "1s"]
    return subprocess.run(
        command, env=passed_environment() | variables, capture_output=True, text=True, timeout=200
    )


@pytest.fixture
def rehearse(node, binary, tmp_path):
    """A simulated GPU's use does not follow CUDA's, so the script's background load changes the node."""

    def run(gpu, total_mib=81559, seconds=2):
        built = node(NODE | {"driver": {"start_milliseconds": 50}, "gpu": {0: gpu | {"persistence": False}}})
        for name, page in {"-q": QUERY, "-q -x": QUERY_XML}.items():
            (tmp_path / name).write_text(page.format(uuid=built.uuids[0], total=total_mib))
        (tmp_path / "used").write_text("0")
        row = f"{built.uuids[0]}, NVIDIA H100 80GB HBM3, 00000000:1A:00.0, 550.127.05, {total_mib}"
        answer = (
            f'test "$1" = -q && exec cat "{tmp_path}/$*"\necho "{row}, $(cat {tmp_path}/used), 40, 700.00"'
        )
        write_program(built.root / "usr/local/nvidia/bin/nvidia-smi", answer)
        change = f"{PROJECT}/sim/change-node {built.host} 'processes: [{{uses: [{{mib: 900}}]}}]'"
        load = f"echo 900 >{tmp_path}/used && {change} && exec sleep 100"
        first_check = f"""{binary} "$@" | sed '{FIXED_TIMES.format(seconds)}'; exit"""
        cases = f"*standard*) {load};; *save-baseline*) {first_check};;"
        write_program(tmp_path / "gpunode", f'case "$*" in {cases} esac\nexec {binary} "$@"')
        # Only what these two need, so that a machine's own nvidia-smi stays out.
        for name in ("cat", "sed", "sleep"):
            (tmp_path / name).symlink_to(shutil.which(name))
        return run_script(tmp_path, built.root, PATH=str(tmp_path), OUT=str(tmp_path / "out"))

    return run


def steps(done, verdict):
    return re.findall(rf"^{verdict} +(.*) \([\d.]+ s\)$", done.stdout, re.MULTILINE)


def test_a_healthy_gpu_passes_every_step(rehearse, tmp_path):
    done = rehearse({})
    assert (done.returncode, steps(done, "FAILED"), steps(done, "unrun")) == (0, [], []), (
        done.stdout + done.stderr
    )
    assert "met    level quick took 2.0 s" in done.stdout
    assert "met    GPU 0: the memory test took 1.00 s" in done.stdout
    assert "met    GPU 0: memory bandwidth 3084.1 GB/s is 92.0% of the peak" in done.stdout
    assert "passed: cuda, memory, bandwidth, compute, nccl passed on 1 GPU" in done.stdout
    assert "met    GPU 0: the load reached 99.0% of the power limit (target 95%)" in done.stdout
    times = re.search(r"nvmlInit ([\d.]+) ms, cuInit ([\d.]+) ms, .*exit [\d.]+ ms", done.stdout)
    assert min(map(float, times.groups())) >= 50
    assert "GPU 0: persistence mode off, fabric none" in done.stdout
    assert json.loads((tmp_path / "out/snapshot.json").read_text())["schema"].startswith("gpunode.snapshot")
    assert not [log.name for log in tmp_path.glob("out/*-doctor.txt") if "--timeout" in log.read_text()]


def test_a_fault_and_a_disagreement_with_nvidia_smi_fail(rehearse):
    done = rehearse({"cuda": {"stuck_bit": True}}, total_mib=81000)
    failed = [step.split()[0] for step in steps(done, "FAILED")]
    assert (done.returncode, failed) == (1, ["gpus", "doctor", "check"]), done.stdout + done.stderr
    assert "total_bytes: 81559.0; nvidia-smi: 81000" in done.stdout
    assert "nvidia-smi.txt: GPU 0: total_bytes: " in done.stdout
    assert SPEED in steps(done, "unrun")


def test_a_missed_target_fails_only_its_own_step(rehearse):
    done = rehearse({"cuda": {"power": 92}}, seconds=11)
    assert (done.returncode, steps(done, "FAILED")) == (1, [SPEED, POWER]), done.stdout + done.stderr
    assert "MISSED GPU 0: the load reached 92.0% of the power limit" in done.stdout
    assert "MISSED level quick took 11.0 s" in done.stdout


@pytest.mark.parametrize("driver", [{}, {"loaded": False}])
def test_a_gpu_without_nvidia_smi_fails(node, binary, tmp_path, driver):
    done = run_script(binary.parent, node({"driver": driver}).root, PATH=str(tmp_path))
    assert (done.returncode, "but no nvidia-smi" in done.stdout) == (1, True)


def test_without_a_gpu_it_is_skipped(node, binary):
    done = run_script(binary.parent, node({"gpus": 0}).root)
    assert (done.returncode, done.stdout) == (0, "skipped: this machine has no NVIDIA GPU\n")
