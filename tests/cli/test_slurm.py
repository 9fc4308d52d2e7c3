"""`gpunode slurm` on simulated nodes, with a stand-in for scontrol. tests/e2e has the real one."""

import fcntl
import shutil
from pathlib import Path

import pytest
from gpusim import build_node
from test_metrics_support import wait_for
from test_slurm_support import BEFORE_BOOT, SLURM_NODE, Slurm

FAILED_REMAP = {"gpu": {1: {"remap_failed": True}}}
STUCK_BIT = {"gpu": {"all": {"cuda": {"stuck_bit": True}}}}
MISMATCH = {"driver": {"libraries": "550.144.03"}}
XID = {"kernel_log": ["NVRM: Xid (PCI:<gpu0.slot>): 74, pid=1, NVLink: fatal error detected on link 3"]}
# Minors run against the bus.
REVERSED = {"gpus": 3, "gpu": {0: {"minor": 2}, 2: {"minor": 0}}}


@pytest.fixture(scope="module")
def root_of(tmp_path_factory, sim_libraries):
    """Each description is built once: the hooks change nothing on the node."""
    roots = {}

    def build(description):
        if str(description) not in roots:
            described = SLURM_NODE | description
            roots[str(description)] = build_node(
                described, tmp_path_factory.mktemp("node") / "root", sim_libraries
            ).root
        return roots[str(description)]

    yield build
    for root in roots.values():
        shutil.rmtree(root, ignore_errors=True)


@pytest.fixture
def slurm(binary, root_of, tmp_path):
    return Slurm(binary, root_of, tmp_path)


def gpus_tested(outcome):
    return [gpu["index"] for gpu in outcome["check"]["gpus"]] if outcome["check"] else None


def test_a_fault_drains_and_its_cure_resumes(slurm):
    assert slurm.run("health", "--dry-run", on=MISMATCH, exits=1)["message"].startswith("would drain")
    assert slurm.state == "IDLE"
    assert slurm.run("health", on=MISMATCH, exits=1)["action"] == "drained"
    assert slurm.reason.startswith("gpunode[driver-version-mismatch]: ")
    assert slurm.run("health", on=MISMATCH, exits=1)["action"] == "kept"
    assert slurm.run("health", on={"remove": ["/dev/kmsg"]})["action"] == "kept"
    assert slurm.run("health")["action"] == "resumed" and slurm.state == "IDLE"


def test_a_ring_buffer_that_has_wrapped_keeps_no_node_drained(slurm):
    assert slurm.run("health", on=MISMATCH, exits=1)["action"] == "drained"
    wrapped = {"files": {"/dev/kmsg": "6,90000,199990000000,-;eth0: link up\n"}}
    assert slurm.run("health", on=wrapped)["action"] == "resumed"


@pytest.mark.parametrize(
    ("description", "code"),
    [
        ({"gpu": {0: {"clock_reasons": ["hw-thermal"], "celsius": 91}}}, 0),
        ({"kernel_log": ["NVRM: Xid (PCI:<gpu0.slot>): 31, pid=4021, name=python3, MMU Fault"]}, 0),
        ({"engine": {"handler": "none"}, "device_plugin": {}, "containers": [{"name": "a", "gpus": [0]}]}, 0),
        ({"driver": {"fault": {"kind": "error", "code": 4}}}, 3),
    ],
    ids=["warning", "users-fault", "containers-fault", "unknown"],
)
def test_what_drains_nothing(slurm, description, code):
    outcome = slurm.run("health", on=description, exits=code)
    assert (outcome["action"], slurm.state) == ("none", "IDLE")
    assert outcome["report"]["findings"] or outcome["report"]["verdict"] == "unknown"


def test_a_node_without_gpus_is_no_fault(slurm):
    slurm.gres = "(null)"
    assert slurm.run("health", on={"gpus": 0})["status"] == "skipped" and slurm.state == "IDLE"


@pytest.mark.parametrize(
    ("state", "reason"),
    [
        ("IDLE+DRAIN", "gpunode[x]: typed by hand"),
        ("DOWN", "Not responding"),
        ("IDLE+DRAIN", "{}, keep for RMA"),
    ],
)
def test_anothers_reason_stays(slurm, state, reason):
    slurm.run("health", on=MISMATCH, exits=1)
    slurm.state, slurm.reason = before = state, reason.format(slurm.reason)
    slurm.run("health", on=FAILED_REMAP, exits=1)
    assert slurm.run("check", "cuda")["check"]["status"] == "passed"
    assert (slurm.state, slurm.reason) == before


def test_a_new_rack_is_tested_and_stays_drained(slurm):
    slurm.state, slurm.reason = before = "IDLE+DRAIN", "new rack"
    assert "new rack" in slurm.run("check", "memory")["message"]
    assert "gpunode[check memory quick]" in slurm.run("check", "memory", on=STUCK_BIT, exits=1)["message"]
    assert (slurm.state, slurm.reason) == before


def test_only_the_tests_that_the_fault_calls_for_have_to_pass(slurm):
    slurm.run("check", "memory", on=STUCK_BIT, exits=1)
    unusable = {"files": {"/usr/lib/x86_64-linux-gnu/libnccl.so.2": "not a library"}}
    outcome = slurm.run("check", "memory", "nccl", on=unusable, exits=3)
    assert outcome["action"] == "resumed" and "nccl: cannot load" in outcome["message"]


@pytest.mark.parametrize("also", ["DOWN+DRAIN", "IDLE+DRAIN+REBOOT_REQUESTED"])
def test_only_a_plain_drain_is_lifted(slurm, also):
    slurm.run("health", on=MISMATCH, exits=1)
    slurm.state = also
    assert slurm.run("health")["action"] == "kept"


def test_an_xid_that_left_the_log_is_not_cured(slurm):
    slurm.run("health", on=XID, exits=1)
    slurm.run("health", on=MISMATCH, exits=1)
    assert slurm.reason.startswith("gpunode[gpu-xid-fault]: ")
    assert "has to be rebooted" in slurm.run("health")["message"]
    slurm.since = BEFORE_BOOT
    slurm.run("health", on=XID, exits=1)
    assert slurm.run("health")["action"] == "kept"
    slurm.since = BEFORE_BOOT
    assert slurm.run("health")["action"] == "resumed"


def test_a_reboot_through_slurm_cures_although_the_driver_comes_late(slurm):
    slurm.run("health", on=XID, exits=1)
    slurm.reason, slurm.since = slurm.reason + " : reboot issued", BEFORE_BOOT
    assert slurm.run("health", on={"driver": {"loaded": False}}, exits=1)["action"] == "kept"
    assert slurm.run("health")["action"] == "resumed"


def test_a_failed_test_is_lifted_only_by_as_much(slurm):
    slurm.run("check", "memory", on=STUCK_BIT, exits=1)
    assert slurm.reason.startswith("gpunode[check memory quick]: ")
    slurm.run("health", on=MISMATCH, exits=1)
    busy = {"processes": [{"command": "python", "uses": [{"gpu": 0, "mib": 900}]}]}
    assert slurm.run("health")["action"] == "kept"
    assert slurm.run("check", "cuda")["action"] == "kept"
    skipped = slurm.run("check", "memory", on=busy)
    assert skipped["action"] == "kept" and "used by python" in skipped["message"]
    assert slurm.run("check", "memory", CUDA_VISIBLE_DEVICES="0")["action"] == "kept"
    assert slurm.run("check", "memory", "--if-drained")["action"] == "resumed"
    assert slurm.run("check", "--if-drained")["check"] is None


def test_a_missed_minimum_is_lifted_only_by_one_for_that_figure(slurm):
    slurm.run("check", "bandwidth", "--min", "host_to_device=9000", exits=1)
    assert slurm.reason.startswith("gpunode[check bandwidth quick host_to_device]: ")
    assert "--min host_to_device=VALUE" in slurm.run("check", "bandwidth")["message"]
    assert slurm.run("check", "bandwidth", "--min", "memory_bandwidth=1")["action"] == "kept"
    assert slurm.run("check", "bandwidth", "--min", "host_to_device=1")["action"] == "resumed"


def test_a_format_is_not_taken_for_the_name_of_gres_conf(gpunode, root_of):
    assert "./json" in gpunode("slurm", "gres", "--root", root_of({}), "-o", "json", exits=(2,)).stderr


@pytest.mark.parametrize(
    ("gres_conf", "places", "indexes"),
    [
        ("Name=gpu File=/dev/nvidia[0-2]", "0", [2]),
        ("Name=gpu File=/dev/nvidia1\nName=gpu File=/dev/nvidia2,/dev/nvidia0", "0,1", [0, 1]),
        ("AutoDetect=nvml", "0", [0]),
        ("AutoDetect=nvidia", "0", None),
        ("Name=gpu File=/dev/nvidia[0-2]", "3", None),
    ],
    ids=range(5),
)
def test_the_jobs_gpus_are_places_in_slurms_list(slurm, gres_conf, places, indexes):
    described = REVERSED | {"slurm": {"gres_conf": gres_conf}}
    outcome = slurm.for_job(
        "prolog", gpus=places, on=described, CUDA_VISIBLE_DEVICES=places, exits=0 if indexes else 3
    )
    assert gpus_tested(outcome) == indexes


def test_a_prolog_turns_away_only_the_job_whose_gpu_is_at_fault(slurm):
    assert slurm.for_job("prolog", "--no-tests", gpus="0", on=FAILED_REMAP)["action"] == "drained"
    slurm.for_job("prolog", gpus="1", on=FAILED_REMAP, exits=1)
    slurm.for_job("prolog", gpus="0", on=MISMATCH, exits=1)
    slurm.for_job("prolog", gpus="", on=MISMATCH)


LEFT_BEHIND = {
    "model": "H100",
    "gpus": 2,
    "processes": [
        {
            "pid": 5000,
            "uid": 1000,
            "cgroup": "/user.slice/user-1000.slice/session-41.scope",
            "env": {"SLURM_JOB_ID": "7"},
            "uses": [{"gpu": 1, "mib": 68 * 1024}],
        }
    ],
}


def test_a_process_that_a_job_left_keeps_the_next_job_off_its_gpu(slurm):
    assert slurm.run("health", on=LEFT_BEHIND)["action"] == "none"
    assert slurm.for_job("prolog", "--no-tests", gpus="0", job="8", on=LEFT_BEHIND)["action"] == "none"
    assert slurm.for_job("epilog", gpus="1", on=LEFT_BEHIND, exits=1)["action"] == "drained"
    assert slurm.reason.startswith("gpunode[gpu-process-orphaned]: python3 (pid 5000, user ")
    assert "of job 7 holds 68" in slurm.reason
    slurm.for_job("prolog", gpus="1", job="8", on=LEFT_BEHIND, exits=1)
    assert slurm.run("health", on=LEFT_BEHIND)["action"] == "kept"
    assert slurm.run("health")["action"] == "resumed"


@pytest.mark.parametrize(
    ("job", "uid", "live_jobs", "is_ended"),
    [("7", "1000", [], True), ("8", "1000", [], False), ("7", "1001", [], False), ("7", "1000", [7], False)],
    ids=["its own", "another job's", "another user's", "a live job's"],
)
def test_only_what_is_provably_the_jobs_is_ended(slurm, job, uid, live_jobs, is_ended):
    described = LEFT_BEHIND | {"slurm": {"jobs": [{"id": number} for number in live_jobs]}}
    flags = ["--kill-leftovers", "--no-tests", "--dry-run"]
    outcome = slurm.for_job(
        "epilog", *flags, gpus="1", job=job, SLURM_JOB_UID=uid, on=described, exits=0 if live_jobs else 1
    )
    assert ("would end python3 (pid 5000" in outcome["message"]) == is_ended


def test_a_site_may_tolerate_what_jobs_leave(slurm):
    policy = {"files": {"/etc/gpunode/policy.yaml": "findings: {gpu-process-orphaned: warn}"}}
    assert slurm.for_job("epilog", "--no-tests", gpus="1", on=LEFT_BEHIND | policy)["action"] == "none"


@pytest.mark.parametrize("trouble", ["away", "hang"])
def test_scontrol_fails(slurm, trouble):
    slurm.set(mishap={"at": 1, "does": trouble})
    outcome = slurm.run("health", on=MISMATCH, exits=1)
    assert outcome["action"] == "failed" and outcome["message"].startswith("not drained (scontrol show")
    assert slurm.for_job("prolog", "--no-tests", gpus="0")["status"] == "passed"


@pytest.mark.parametrize("name", ["ALL", "n[1-9]", "n1,n2"])
def test_only_one_node_is_ever_named(gpunode, name):
    assert "not the name of one node" in gpunode("slurm", "health", "--node", name, exits=(2,)).stderr


def test_generated_gres_conf_satisfies_doctor(gpunode, node):
    mig = {
        "model": "H100",
        "gpus": 2,
        "gpu": {0: {"minor": 1, "mig": ["3g.40gb", "3g.40gb"]}, 1: {"minor": 0}},
    }
    root = node(mig | {"slurm": {"configured_gpus": 3, "gres_conf": "Name=nic Count=1\n"}}).root
    assert "slurm-gres-mismatch" in gpunode("doctor", "--root", root, exits=(1,)).stdout
    path = root / "etc/slurm/gres.conf"
    gpunode("slurm", "gres", "--root", root, "--type", "h100", "--output", path)
    caps = "/dev/nvidia-caps/nvidia-cap"
    assert "#   Gres=gpu:h100:1,gpu:h100_3g.40gb:2\n" in path.read_text()
    assert [line for line in path.read_text().splitlines() if not line.startswith("#")] == [
        "Name=gpu Type=h100 File=/dev/nvidia0",
        f"Name=gpu Type=h100_3g.40gb MultipleFiles=/dev/nvidia1,{caps}147,{caps}148",
        f"Name=gpu Type=h100_3g.40gb MultipleFiles=/dev/nvidia1,{caps}156,{caps}157",
    ]
    gpunode("doctor", "--root", root)
    assert "up to date" in gpunode("slurm", "gres", "--root", root, "--type", "h100", "-o", path).stdout
    assert path.with_suffix(".conf.old").read_text() == "Name=nic Count=1\n"


@pytest.mark.parametrize(
    "description",
    [MISMATCH, {"gpu": {1: {"initialised": False}}}, {"remove": ["/dev/nvidia1"]}],
    ids=range(3),
)
def test_no_gres_conf_for_part_of_the_gpus(gpunode, node, tmp_path, description):
    gpunode("slurm", "gres", "--root", node(description).root, "-o", tmp_path / "gres.conf", exits=(1,))
    assert not (tmp_path / "gres.conf").exists()


HUNG_GPU = {"gpu": {1: {"fault": {"kind": "hang"}}}}
SLOW_START = {"driver": {"fault": {"kind": "delay", "milliseconds": 12_000, "only_call": "nvmlInit_v2"}}}


def wait_for_the_background_look(slurm, description):
    lock = slurm.root_of(description) / "run/gpunode/slurm.lock"
    wait_for(lambda: lock.exists() and f":{lock.stat().st_ino} " in Path("/proc/locks").read_text())
    with lock.open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)


def test_a_silence_that_lasts_drains(slurm):
    slurm.run("health", "--max-silence", "2", on=HUNG_GPU, exits=1)
    assert slurm.state == "IDLE+DRAIN" and "driver-hung" in slurm.reason


def test_a_hang_that_outlasts_the_hook_is_drained_from_the_background(slurm):
    hung = {"driver": {"fault": {"kind": "hang", "only_call": "cuInit"}}}
    outcome = slurm.run("health", "--timeout", "25", "--max-silence", "4", on=hung, exits=3)
    assert "goes on in the background" in outcome["message"] and slurm.state == "IDLE"
    wait_for_the_background_look(slurm, hung)
    assert slurm.state == "IDLE+DRAIN" and "driver-hung" in slurm.reason


def test_a_start_that_outlasts_the_hook_drains_nothing(slurm):
    slurm.run("health", "--timeout", "25", on=SLOW_START, exits=3)
    wait_for_the_background_look(slurm, SLOW_START)
    assert slurm.state == "IDLE"


def test_a_crash_drains_at_once(slurm):
    slurm.run("health", on={"gpu": {1: {"fault": {"kind": "crash"}}}}, exits=1)
    assert "driver-hung" in slurm.reason


def test_a_mig_type_is_spelled_as_autodetect_does(gpunode, node):
    root = node({"model": "A100", "gpu": {0: {"mig": ["3g.20gb"]}}, "slurm": {}}).root
    written = gpunode("slurm", "gres", "--root", root).stdout
    assert "Type=nvidia_a100_3g.20gb " in written and "Type=nvidia_a100-sxm4-" in written


def test_a_check_does_not_stand_for_a_reboot(slurm):
    asked = "154, GPU recovery action changed from 0x0 (None) to 0x2 (Node Reboot Required)"
    faulty = {"driver": {"version": "535.183.01"}, "kernel_log": [f"NVRM: Xid (PCI:<gpu0.slot>): {asked}"]}
    assert slurm.run("health", on=faulty, exits=1)["action"] == "drained"
    assert slurm.run("check", on=faulty, exits=1)["action"] == "kept"
