"""`gpunode slurm` on simulated nodes, with a stand-in for scontrol. tests/e2e has the real one."""

import fcntl
import json
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import passed_environment
from gpusim import build_node
from test_metrics_support import wait_for

SCONTROL = """#!/bin/sh
cd "${0%/*}"
test -e hang && exec /bin/sleep 60
test -e down && { echo "slurm_load_node error: Unable to contact slurm controller" >&2; exit 1; }
test "$1" = show && exec /bin/cat shown
printf '%s\\n' "$@" >updated
"""
BEFORE_BOOT, AFTER_BOOT = 1, 2**40
FAILED_REMAP = {"gpu": {1: {"remap_failed": True}}}
MISMATCH = {"driver": {"libraries": "550.144.03"}}
XID = {"kernel_log": ["NVRM: Xid (PCI:<gpu0.slot>): 74, pid=1, NVLink: fatal error detected on link 3"]}
# Minors run against the bus.
REVERSED = {"gpus": 3, "gpu": {0: {"minor": 2}, 2: {"minor": 0}}}


class Slurm:
    """Keeps one node's state as slurmctld would."""

    def __init__(self, binary, root_of, directory):
        self.binary, self.root_of, self.directory = binary, root_of, directory
        self.state, self.reason, self.since, self.gres = "IDLE", "", AFTER_BOOT, "gpu:a10g:2(S:0)"
        (directory / "scontrol").write_text(SCONTROL)
        (directory / "scontrol").chmod(0o755)

    def run(self, *words, on=None, exits=0, **variables):
        root = self.root_of(on or {})
        reason = f"   Reason={self.reason} [root@{self.since}]\n" if self.reason else ""
        shown = f"NodeName=n1 Arch=x86_64\n   Gres={self.gres}\n   State={self.state} Weight=1\n{reason}\n"
        (self.directory / "shown").write_text(shown)
        command = [self.binary, "slurm", *words, "--root", root, "--scontrol", self.directory / "scontrol"]
        variables |= passed_environment() | {"SLURMD_NODENAME": "n1"}
        done = subprocess.run([*command, "--output", "json"], env=variables, capture_output=True, text=True)
        assert done.returncode == exits, done.stdout + done.stderr
        self.apply_update()
        return json.loads(done.stdout)

    def for_job(self, *words, gpus, **more):
        return self.run(*words, SLURM_JOB_ID="7", SLURM_JOB_GPUS=gpus, **more)

    def apply_update(self):
        update = self.directory / "updated"
        if update.exists():
            verb, node, state, *reason = update.read_text().splitlines()
            assert (verb, node) == ("update", "NodeName=n1")
            self.state = {"State=DRAIN": "IDLE+DRAIN", "State=UNDRAIN": "IDLE"}[state]
            self.reason, self.since = "".join(reason).removeprefix("Reason="), AFTER_BOOT
            update.unlink()


@pytest.fixture(scope="module")
def root_of(tmp_path_factory, sim_libraries):
    """Each description is built once: the hooks change nothing on the node."""
    roots = {}

    def build(description):
        if str(description) not in roots:
            described = {"engine": None, "device_plugin": None, "toolkit": None, "slurm": {}} | description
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
    assert slurm.run("check")["check"] is None
    assert (slurm.state, slurm.reason) == before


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
    stuck = {"gpu": {"all": {"cuda": {"stuck_bit": True}}}}
    slurm.run("check", "memory", on=stuck, exits=1)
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


@pytest.mark.parametrize("trouble", ["down", "hang"])
def test_scontrol_fails(slurm, tmp_path, trouble):
    (tmp_path / trouble).touch()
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
    slurm.apply_update()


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
