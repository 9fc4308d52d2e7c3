"""The files of deploy/slurm under a real slurmctld and slurmd, which were started on a generated gres.conf."""

import json

import pytest
from harness.node import booted_node
from harness.slurm import HOOKS, NAME, Slurm
from harness.waiting import wait_until

FAILED_REMAP = {"gpu": {0: {"remap_failed": True}}}
CUDA_FAILS = {"driver": {"cuda_init": 999}}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with booted_node(tmp_path_factory.mktemp("node")) as node:
        yield Slurm(node)


@pytest.fixture
def slurm(cluster):
    yield cluster
    cluster.run("scancel", "--user=root")
    cluster.gpus.behave_as({})
    cluster.attempt("scontrol", "update", f"NodeName={NAME}", "State=RESUME")
    cluster.wait_for("idle")


def test_slurmd_and_doctor_accept_the_generated_gres_conf(slurm):
    assert slurm.run("sinfo", "--noheader", "--format=%G") == "gpu:nvidia_a10g:2"
    assert "slurm-gres-mismatch" not in str(slurm.node.gpunode("doctor"))
    usable = (
        'for file in /dev/nvidia[01]; do head -c0 $file 2>&1 | grep -q "not permitted" || echo $file; done'
    )
    assert slurm.run("srun", "--gres=gpu:nvidia_a10g:1", "sh", "-c", usable) == "/dev/nvidia0"


def test_the_health_program_drains_on_a_fault_and_resumes_after_it(slurm):
    slurm.gpus.behave_as(CUDA_FAILS)
    slurm.wait_for("drained")
    assert slurm.reason().startswith("gpunode[cuda-init-failed]: NVML works, and CUDA does not start")
    slurm.gpus.behave_as({})
    slurm.wait_for("idle")
    assert slurm.reason() == "none"


def test_an_administrators_drain_is_left_alone(slurm):
    slurm.update("State=DRAIN", "Reason=new cables on Friday")
    slurm.gpus.behave_as(CUDA_FAILS)
    assert "cuda-init-failed" in slurm.health()
    slurm.gpus.behave_as({})
    assert "another's reason" in slurm.health()
    assert (slurm.state(), slurm.reason()) == ("drained", "new cables on Friday")


def test_fleet_reads_what_srun_gathers(slurm):
    """srun breaks long lines, such as those of a snapshot."""
    report = json.dumps(slurm.node.gpunode("doctor") | {"padding": 'a "b" {' * 1000})
    slurm.node.write("/run/report.json", report + "\n")
    script = 'test "$SLURM_PROCID" = 0 && cat /run/report.json || gpunode doctor --output json --timeout 120'
    gathered = slurm.run("srun", "--label", "--ntasks=2", "--gres=gpu:2", "sh", "-c", script)
    found = json.loads(slurm.node.run("gpunode", "fleet", "--output", "json", stdin=gathered))
    assert (found["states"]["healthy"]["hosts"], found["skipped_input"]) == ("e2e-node", [])
