"""gpunode check: which GPUs it takes, and when it leaves them alone."""

import contextlib
import json
import os
import pty
import shutil
import subprocess

import pytest
from conftest import passed_environment

USE = {"uses": [{"gpu": 1, "mib": 500}]}


@pytest.fixture
def check(binary):
    def run(built, *args, exits=0, **variables):
        command = [binary, "check", "--root", built.root, "--output", "json", "cuda", *args]
        done = subprocess.run(command, env=passed_environment() | variables, capture_output=True, timeout=60)
        assert done.returncode == exits, done.stdout + done.stderr
        return json.loads(done.stdout)

    return run


@pytest.fixture
def watch(binary):
    """Runs check with its progress on a terminal, and gives the test control once that shows `words`."""

    @contextlib.contextmanager
    def run(built, words, *args):
        ours, theirs = pty.openpty()
        command = [binary, "check", "--root", built.root, "--output", "json", "--timeout", "50", *args]
        report, shown = {}, b""
        with subprocess.Popen(
            command, env=passed_environment(), stdout=subprocess.PIPE, stderr=theirs
        ) as child:
            os.close(theirs)
            while words.encode() not in shown:
                shown += os.read(ours, 4096)
            yield report
            report |= json.load(child.stdout)
        os.close(ours)

    return run


def slurm(*jobs, **more):
    return {"engine": None, "gpus": 3, "slurm": {"jobs": list(jobs)} | more}


def passed_gpus(report):
    return [result["gpus"][0]["index"] for result in report["results"] if result["status"] == "passed"]


NO_VARIABLES = {"SLURM_JOB_ID": None, "SLURM_JOB_GPUS": None}
BUSY = {
    "process": ({"processes": [USE | {"unit": "t.service"}]}, "GPU 1: used by python3 (pid"),
    "no memory shown": ({"processes": [{"uses": [{"gpu": 1, "mib": None}]}]}, "used by python3"),
    "unlisted memory": ({"gpu": {1: {"unlisted_mib": 900}}}, "900 MiB in use"),
    "a neighbour in another pod": (
        {"containers": [{"name": "a", "gpus": [1], **USE}, {"name": "b", "gpus": [1]}], "inside": "b"},
        "500 MiB in use",
    ),
    "idle pod": ({"containers": [{"gpus": [1]}]}, "GPU 1: allocated to pod ml/train-0"),
    "idle job": (slurm({"gpus": [2]}), "GPU 2: allocated to Slurm job 812"),
    "cgroup v1": (slurm({"gpus": [2]}) | {"cgroup_version": 1}, "GPU 2: allocated to Slurm job 812"),
    "sluid": (slurm({"gpus": [2], "sluid": "s5K1KKYAYG5D00"}), "GPU 2: allocated to Slurm job 812"),
    "step": (slurm({"gpus": [], "env": {"SLURM_STEP_GPUS": "1"}}), "GPU 1: allocated to Slurm job 812"),
    "gres.conf's order": (
        slurm({"gpus": [0]}, gres_conf="Name=gpu File=/dev/nvidia[0-2]\n")
        | {"gpu": {0: {"minor": 2}, 2: {"minor": 0}}},
        "GPU 2: allocated to Slurm job 812",
    ),
    "AutoDetect within some files": (
        slurm(
            {"gpus": [0]}, configured_gpus=2, gres_conf="AutoDetect=nvml\nName=gpu File=/dev/nvidia[1-2]\n"
        ),
        "GPU 0: perhaps allocated to Slurm job 812",
    ),
    "only its cgroup tells": (
        slurm({"env": NO_VARIABLES})
        | {"cgroup_version": 1}
        | {"files": {"/sys/fs/cgroup/devices/slurm/uid_0/job_812/step_0/devices.list": "c 195:1 rwm\n"}},
        "GPU 1: allocated to Slurm job 812",
    ),
    "nothing tells": (slurm({"env": NO_VARIABLES}), "GPU 0: perhaps allocated to Slurm job 812"),
}


@pytest.mark.parametrize(("description", "says"), BUSY.values(), ids=BUSY)
def test_nothing_is_tested_while_a_gpu_is_busy(node, check, description, says):
    report = check(node(description))
    assert (report["status"], report["busy"]) == ("skipped", True)
    assert {result["test"] for result in report["results"]} == {"busy"}
    assert says in report["reason"]


IDLE = {
    "job without gpus": slurm({"gpus": []}),
    "display server": {"processes": [{"command": "Xorg", "uses": [{"kind": "graphics", "mib": 200}]}]},
    "mps server": {"processes": [{"command": "nvidia-cuda-mps-server", "uses": [{"mib": 30}]}]},
    "reserved counted as used": {"driver": {"version": "470.256.02"}},
    "our own pod": {"containers": [{"gpus": [1]}], "inside": "train-0"},
}


@pytest.mark.parametrize("description", IDLE.values(), ids=IDLE)
def test_these_are_idle(node, check, description):
    assert check(node(description))["status"] == "passed"


def test_an_empty_list_alone_proves_nothing(node, check):
    built = node({"gpus": 1, "unified_memory": True, "containers": [{}], "inside": "train-0"})
    assert "it may be in use" in check(built, exits=3)["reason"]


def test_only_the_chosen_gpus_have_to_be_idle(node, check):
    built = node({"gpus": 3, "processes": [USE], "gpu": {2: {"minor": 7}}})
    address = built.addresses[2]
    for name in [
        "2",
        built.uuids[2],
        built.uuids[2][:12],
        address[5:],
        f"0000{address}".upper(),
        "/dev/nvidia7",
    ]:
        assert passed_gpus(check(built, "--gpus", name)) == [2]
    assert passed_gpus(check(built, "--gpus", "2,0", "--gpus", "0")) == [0, 2]
    assert check(built, "--if-busy", "fail", exits=1)["busy"]


def test_a_mig_instance_is_busy_by_itself(node, check):
    split = {"model": "A100", "gpus": 1, "gpu": {0: {"mig": ["3g.40gb", "3g.40gb"]}}}
    built = node(split | {"processes": [{"uses": [{"mig": 0}]}]})
    report = check(built)
    [busy] = [result["gpus"][0] for result in report["results"]]
    [idle] = [gpu for gpu in report["gpus"] if gpu != busy]
    assert check(built, "--gpus", idle["uuid"])["status"] == "passed"


def test_cuda_visible_devices_is_read_as_cuda_reads_it(node, check):
    built = node({"gpus": 3, "processes": [USE]})
    assert passed_gpus(check(built, CUDA_VISIBLE_DEVICES=f"2,{built.uuids[0]}")) == [0, 2]
    assert passed_gpus(check(built, CUDA_VISIBLE_DEVICES="2,-1,1")) == [2]
    assert check(built, CUDA_VISIBLE_DEVICES="")["status"] == "skipped"


def test_a_gpu_that_the_cgroup_hides_is_not_ours(node, check):
    built = node({"gpus": 3, "gpu": {0: {"fault": {"kind": "error", "code": 4}}}})
    assert passed_gpus(check(built)) == [1, 2]
    assert passed_gpus(check(built, CUDA_VISIBLE_DEVICES="0")) == [1]


def test_a_job_tests_its_own_gpus_and_no_others(node, check):
    built = node(slurm({"id": 5, "gpus": [0, 2]}, {"id": 6, "gpus": [1], **USE}, {"id": 7, "gpus": []}))
    assert passed_gpus(check(built, SLURM_JOB_ID="5")) == [0, 2]
    assert passed_gpus(check(built, "--slurm-job", "5", "--gpus", "2")) == [2]
    assert check(built, "--slurm-job", "6")["busy"]
    assert check(built, "--slurm-job", "7")["reason"] == "this job or container has no GPU"
    (built.root / "proc/self").unlink()
    (built.root / "proc/self").symlink_to(built.expand("<job5.pid>"))
    assert passed_gpus(check(built)) == [0, 2]


def test_nccl_takes_the_callers_settings_but_stays_on_loopback(node, check):
    built = node({"model": "H100", "nccl": "/usr/lib"})
    arguments = ["nccl", "--min", "nccl_busbw=300"]
    assert check(built, *arguments, NCCL_SOCKET_IFNAME="eth0")["status"] == "passed"
    assert "of the minimum" in check(built, *arguments, exits=1, NCCL_P2P_DISABLE="1")["reason"]


def test_waiting_ends_with_the_job(node, watch):
    built = node(slurm({"gpus": [1]}))
    with watch(built, "waiting: GPU 1: allocated to Slurm job 812", "cuda", "--if-busy", "wait") as report:
        for process in built.root.glob("proc/[0-9]*"):
            if "job_812" in (process / "cgroup").read_text():
                shutil.rmtree(process)
    assert (passed_gpus(report), report["busy"]) == ([0, 1, 2], False)


def test_waiting_in_vain_is_no_pass(node, check):
    report = check(node({"processes": [USE]}), "--if-busy", "wait", "--timeout", "3", exits=3)
    assert report["busy"] and "after waiting, still used by" in report["reason"]


def test_a_job_that_starts_meanwhile_excuses_a_slow_gpu(node, watch, tmp_path):
    slow = {
        "cuda": {"memory_speed": 50},
        "fault": {"kind": "delay", "milliseconds": 700, "only_call": "cuDeviceGet"},
    }
    built = node(slurm({"gpus": [1]}) | {"gpu": {1: slow}})
    (built.root / "proc").rename(tmp_path / "with-job")
    shutil.copytree(node(slurm() | {"gpu": {1: slow}}).root / "proc", built.root / "proc", symlinks=True)
    with watch(built, "[0/", "bandwidth") as report:
        pid = built.expand("<job812.pid>")
        (tmp_path / "with-job" / pid).rename(built.root / "proc" / pid)
    assert report["status"] == "unknown"
    assert "but GPU 1 became busy: allocated to Slurm job 812" in report["reason"]
