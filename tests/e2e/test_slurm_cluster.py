"""The files of deploy/slurm under a real slurmctld and slurmd, started on a generated gres.conf."""

import json
import time

import pytest
from harness.node import booted_node
from harness.slurm import HOOKS, NAME, Slurm
from harness.waiting import wait_until

# NVML's GPU 0 is /dev/nvidia1, which is the second that Slurm hands out.
KERNELS_FAIL = {"gpu": {0: {"cuda": {"kernel_error": 700}}}}
STUCK_BIT = {"gpu": {1: {"cuda": {"stuck_bit": True}}}}
CUDA_FAILS = {"driver": {"cuda_init": 999}}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with booted_node(tmp_path_factory.mktemp("node")) as node:
        yield Slurm(node)


@pytest.fixture
def slurm(cluster):
    yield cluster
    cluster.add_flags("health")
    cluster.add_flags("epilog")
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


def test_the_periodic_job_drains_and_only_a_passed_test_resumes(slurm):
    assert slurm.run(f"{HOOKS}/periodic", "cuda").startswith("1 node · 1 healthy")
    slurm.wait_for("idle")
    slurm.gpus.behave_as({"gpu": {0: {"cuda": {"corrupts": "host-copy"}}}})
    done = slurm.attempt(f"{HOOKS}/periodic", "bandwidth")
    assert done.returncode == 1 and "error[check-bandwidth] on 1 node" in done.stdout, done.stdout
    slurm.wait_for("drained")
    assert slurm.reason().startswith("gpunode[check bandwidth quick]: ")
    slurm.gpus.behave_as({})
    assert "stays drained" in slurm.health()
    assert slurm.check("bandwidth")["action"] == "resumed"


def test_no_test_runs_while_a_job_holds_a_gpu(slurm):
    job = slurm.submit("--gres=gpu:1", command="touch started; exec sleep 600")
    wait_until(lambda: slurm.node.succeeds("rm", "/run/started"), "the job runs")
    slurm.gpus.behave_as(KERNELS_FAIL)
    outcome = slurm.check("cuda")
    assert (outcome["status"], outcome["action"]) == ("skipped", "none") and f"job {job}" in outcome[
        "message"
    ]
    assert slurm.run(f"{HOOKS}/periodic") == "No GPU node is idle."


def test_an_idle_gpu_is_put_down_to_its_job_and_account(slurm):
    job = slurm.submit("--gres=gpu:1", "--account=physics", command="touch started; exec sleep 600")
    wait_until(lambda: slurm.node.succeeds("rm", "/run/started"), "the job runs")
    [device] = slurm.node.gpunode("ps")["idle"]
    [owner] = device["allocated_to"]
    assert (device["gpu"], owner["job"], owner["account"]) == (1, str(job), "physics")


def test_the_prolog_tests_the_jobs_own_gpu_and_no_other(slurm):
    slurm.gpus.behave_as(KERNELS_FAIL)
    slurm.run("srun", "--gres=gpu:1", "true")
    slurm.wait_for("idle")
    job = slurm.submit("--gres=gpu:2", command="touch ran")
    slurm.wait_for("drained")
    assert slurm.reason().startswith("gpunode[check cuda quick]: ")
    wait_until(lambda: slurm.job(job)["JobState"] == "PENDING", "the job is requeued")
    assert slurm.job(job)["Priority"] != "0" and not slurm.node.succeeds("test", "-e", "/run/ran")


def test_the_epilog_finds_what_the_job_left(slurm):
    slurm.gpus.behave_as(STUCK_BIT)
    slurm.run("srun", "--gres=gpu:1", "true")
    slurm.wait_for("drained")
    assert slurm.reason().startswith("gpunode[check memory quick]: ")


@pytest.mark.parametrize("program", ["exit 1", "kill -SEGV $$", "echo usage; exit 2"])
def test_a_broken_gpunode_stops_no_job(slurm, program):
    slurm.node.shell("mv /usr/local/bin/gpunode /run/real")
    slurm.node.write("/usr/local/bin/gpunode", f"#!/bin/sh\n{program}\n")
    slurm.node.run("chmod", "+x", "/usr/local/bin/gpunode")
    done = slurm.attempt("srun", "--gres=gpu:1", "true")
    slurm.node.shell("mv /run/real /usr/local/bin/gpunode")
    assert (done.returncode, slurm.reason()) == (0, "none")


def test_fleet_reads_what_srun_gathers(slurm):
    """srun breaks long lines, such as those of a snapshot."""
    report = json.dumps(slurm.node.gpunode("doctor") | {"padding": 'a "b" {' * 1000})
    slurm.node.write("/run/report.json", report + "\n")
    script = 'test "$SLURM_PROCID" = 0 && cat /run/report.json || gpunode doctor --output json --timeout 120'
    gathered = slurm.run("srun", "--label", "--ntasks=2", "--gres=gpu:2", "sh", "-c", script)
    found = json.loads(slurm.node.run("gpunode", "fleet", "--output", "json", stdin=gathered))
    assert (found["states"]["healthy"]["hosts"], found["skipped_input"]) == ("e2e-node", [])


@pytest.mark.parametrize("may_kill", [False, True])
def test_the_epilog_deals_with_a_process_that_has_escaped_its_job(slurm, may_kill):
    slurm.add_flags("epilog", "--kill-leftovers" if may_kill else "")
    job = slurm.submit("--gres=gpu:2", command="touch started; exec sleep 600")
    wait_until(lambda: slurm.node.succeeds("rm", "/run/started"), "the job runs")
    holder = "import os, time; os.open('/dev/nvidia0', os.O_PATH); time.sleep(600)"
    pid = slurm.node.shell('SLURM_JOB_ID=$1 python3 -c "$2" >/dev/null 2>&1 & echo $!', job, holder)
    slurm.gpus.behave_as({"processes": [{"pid": int(pid), "uses": [{"gpu": 1, "mib": 20000}]}]})
    wait_until(lambda: "nvidia0" in slurm.node.run("ls", "-l", f"/proc/{pid}/fd"), "it holds the GPU")
    slurm.run("scancel", job)
    if not may_kill:
        slurm.wait_for("drained")
        assert f"(pid {pid}, user root) of job {job} holds" in slurm.reason()
        assert "stays drained" in slurm.health()
        slurm.node.stop(pid)
    slurm.wait_for("idle")
    assert not slurm.node.succeeds("test", "-e", f"/proc/{pid}")


def log_xid_48(slurm):
    slot = slurm.gpus.addresses[1].removesuffix(".0")
    slurm.gpus.log(f"NVRM: Xid (PCI:{slot}): 48, pid=1, name=python3, An uncorrectable double bit error")


def test_an_xid_48_under_a_job_ends_with_a_tested_gpu_in_service(slurm):
    slurm.add_flags("health", "--repair --settle 0")
    job = slurm.submit("--gres=gpu:1", command="touch started; until test -e stop; do sleep 0.2; done")
    wait_until(lambda: slurm.node.succeeds("rm", "/run/started"), "the job runs")
    log_xid_48(slurm)
    wait_until(lambda: "{its jobs have to end first}" in slurm.reason(), "the repair waits")
    assert slurm.reason().startswith("gpunode[gpu-memory-ecc-fault] waiting: ")
    assert slurm.job(job)["JobState"] == "RUNNING"
    slurm.node.run("touch", "/run/stop")
    slurm.wait_for("idle")
    assert slurm.repairs()[-2:] == [("reset", "made"), ("test", "made")]
    slurm.run("srun", "--gres=gpu:2", "true")
    assert slurm.reason() == "none"


def test_a_gpu_that_cannot_be_reset_returns_through_scontrol_reboot(slurm):
    slurm.gpus.behave_as({"gpu": {1: {"reset": "fails"}}})
    slurm.add_flags("health", "--repair --settle 0 --allow reset,reboot")
    log_xid_48(slurm)
    wait_until(lambda: slurm.node.succeeds("rm", "/run/reboot-asked"), "slurmd runs RebootProgram")
    assert "] rebooting: " in slurm.reason() and slurm.reason().endswith(" : reboot issued")
    slurm.boot_again()
    slurm.wait_for("idle")
    assert slurm.repairs()[-3:] == [("reset", "failed"), ("reboot", "made"), ("test", "made")]
    slurm.run("srun", "--gres=gpu:2", "true")


# Last, and without the clean-up: looks that still hang would drain the node again.
def test_a_hung_driver_drains_after_a_minute_though_slurm_ends_each_hook_sooner(cluster):
    started = time.monotonic()
    cluster.gpus.behave_as({"driver": {"fault": {"kind": "hang"}}})
    cluster.wait_for("drained")
    assert time.monotonic() - started >= 60
    assert cluster.reason().startswith("gpunode[driver-hung]")
