"""`gpunode repair` on simulated nodes. The simulated nvidia-smi makes the resets."""

import json
import os
import signal
import subprocess
import time
import uuid

import pytest
from gpusim import change_node

pytestmark = pytest.mark.skipif(
    os.geteuid() != 0 or "FAKEROOTKEY" in os.environ, reason="a repair needs root"
)

BARE = {"engine": None, "toolkit": None, "device_plugin": None}
INCIDENTS = "var/lib/gpunode/incidents.json"
STUCK_BIT = {"cuda": {"stuck_bit": True}}


def xid(gpu, number, at=199_000):
    return {"text": f"NVRM: Xid (PCI:<gpu{gpu}.slot>): {number}, pid=1, name=python3, fault", "at": at}


def wait_for(condition):
    end = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.02)


class Machine:
    def __init__(self, built, gpunode, tmp_path):
        self.root, self.gpunode, self.log = built.host, gpunode, []
        self.addresses = [gpu["pci_address"] for gpu in self.json("gpus")["gpus"]]
        self.reboots = tmp_path / "reboots"
        self.reboot_program = tmp_path / "reboot"
        self.reboot_program.write_text(f"#!/bin/sh\necho >> {self.reboots}\n")
        self.reboot_program.chmod(0o755)

    def json(self, *words, exits=(0, 1, 3)):
        return json.loads(self.gpunode(*words, "--root", self.root, "--output", "json", exits=exits).stdout)

    def repair(self, *flags, exits=(0, 1)):
        return self.json("repair", "--yes", "--reboot-program", self.reboot_program, *flags, exits=exits)

    def states(self):
        return [gpu["state"] for gpu in self.json("doctor")["health"]["gpus"]]

    def errors(self):
        return [one["id"] for one in self.json("doctor")["findings"] if one["severity"] == "error"]

    def change(self, **changes):
        change_node(self.root, changes)

    def fail(self, gpu, number=48):
        self.log.append(xid(gpu, number, 199_000 + 10 * len(self.log)))
        self.change(kernel_log=self.log)
        return self

    def boot_again(self, **changes):
        self.log = []
        self.change(kernel_log=[], boot_id=str(uuid.uuid4()), **changes)

    def settings(self, gpu):
        found = self.json("snapshot")["driver"]["gpus"][gpu]
        return found["persistence"], found["compute_mode"], found["limit_milliwatts"]

    def incidents(self):
        path = self.root / INCIDENTS
        return json.loads(path.read_text())["incidents"] if path.exists() else []

    def age_incidents(self, seconds):
        older = [one | {key: one[key] - seconds for key in ("opened", "changed")} for one in self.incidents()]
        (self.root / INCIDENTS).write_text(json.dumps({"schema": "gpunode.incidents/1", "incidents": older}))
        (self.root / "var/lib/gpunode/repairs.json").unlink()


@pytest.fixture
def machine(node, gpunode, tmp_path):
    return lambda **description: Machine(node(BARE | description), gpunode, tmp_path)


def steps(outcome):
    return [(step["action"], step["status"]) for step in outcome["steps"]]


def files(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file() and not path.is_symlink()}


def test_one_gpu_is_reset_tested_and_returned_with_its_settings(machine):
    faulty = {"ecc_uncorrected": 1, "remap_pending": True, "compute_mode": "exclusive"}
    busy = {"command": "python3", "pid": 5000, "uses": [{"gpu": 0, "mib": 9000}]}
    one = machine(gpu={1: faulty | {"power_limit_watts": 120}}, processes=[busy]).fail(1)
    settings = one.settings(1)
    assert settings == (True, 3, 120_000) and one.states() == ["fit", "unfit"]

    outcome = one.repair(exits=(0,))
    assert outcome["status"] == "repaired" and steps(outcome) == [("reset", "made"), ("test", "made")]
    assert [step["gpus"] for step in outcome["steps"]] == [one.addresses[1:]] * 2
    assert one.states() == ["fit", "fit"] and one.settings(1) == settings
    before = files(one.root)
    assert one.repair(exits=(0,))["status"] == "nothing-to-do" and files(one.root) == before


@pytest.mark.parametrize("flags", [["--dry-run"], ["--dry-run", "--yes"], []])
def test_nothing_changes_without_consent(machine, flags):
    one = machine().fail(0)
    before = files(one.root)
    outcome = one.json("repair", *flags, exits=(1,))
    assert outcome["status"] == "planned" and steps(outcome) == [("reset", "proposed"), ("test", "proposed")]
    assert files(one.root) == before


def test_the_same_xid_after_a_repair_counts_again_even_within_the_second(machine):
    one = machine().fail(1)
    assert one.repair()["status"] == "repaired"
    one.change(kernel_log=one.log * 2)
    assert one.states() == ["fit", "unfit"]


def test_a_fault_that_the_daemons_remember_ends_too(machine):
    one = machine().fail(1)
    one.gpunode("metrics", "--root", one.root, exits=(0, 1))
    (one.root / "dev/kmsg").write_text("6,90000,199990000000,-;cni0: port 3 entered blocking state\n")
    assert one.states()[1] == "unfit"
    assert one.repair()["status"] == "repaired" and "unfit" not in one.states()


def test_only_the_named_gpus_are_repaired(machine):
    one = machine(gpus=3).fail(0).fail(2)
    assert one.repair("--gpus", "2")["status"] == "repaired"
    assert one.states() == ["unfit", "fit", "fit"]
    assert (
        "no GPU is called '7'" in one.gpunode("repair", "--root", one.root, "--gpus", "7", exits=(2,)).stderr
    )


def test_a_pending_remap_is_reset_only_when_its_gpu_is_named(machine):
    one = machine(gpu={0: {"remap_pending": True}})
    assert one.repair()["status"] == "nothing-to-do"
    assert one.repair("--gpus", one.addresses[0])["status"] == "repaired"
    assert one.json("doctor")["verdict"] == "healthy"


@pytest.mark.parametrize(
    ("description", "name"),
    [
        ({"processes": [{"command": "nvtop", "pid": 5000, "holds": ["/dev/nvidia1"]}]}, "nvtop (pid 5000"),
        ({"processes": [{"command": "python3", "pid": 77, "uses": [{"gpu": 1, "mib": 900}]}]}, "python3"),
    ],
)
def test_a_holder_is_named_and_left_alone(machine, description, name):
    one = machine(**description).fail(1)
    outcome = one.repair("--allow", "reset,reboot")
    assert outcome["status"] == "blocked" and name in outcome["reason"] and not outcome["steps"]
    assert steps(one.repair("--kill", "--dry-run"))[0] == ("end-process", "proposed")


def test_a_pod_that_has_the_gpu_is_not_killed(node, gpunode, tmp_path):
    pod = {"name": "train-0", "gpus": [1]}
    one = Machine(node({"containers": [pod]}), gpunode, tmp_path).fail(1)
    outcome = one.repair("--kill")
    assert outcome["status"] == "blocked" and "train-0" in outcome["reason"]


def test_a_simulated_process_is_never_taken_for_a_real_one(machine):
    with subprocess.Popen(["sleep", "60"]) as real:
        one = machine(processes=[{"command": "nvtop", "pid": real.pid, "holds": ["/dev/nvidia1"]}]).fail(1)
        outcome = one.repair("--kill")
        assert real.poll() is None
        real.kill()
    assert outcome["status"] == "blocked" and steps(outcome) == [("end-process", "failed")]


def test_the_exporter_lets_go_for_the_reset_and_comes_back(machine, binary, tmp_path):
    one = machine(gpu={1: {"remap_pending": True}})
    command = [binary, "metrics", "--root", one.root, "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as exporter:
        try:
            wait_for(lambda: list((one.root / "run/gpunode").glob("*.sock")))
            assert one.repair("--gpus", "1")["status"] == "repaired"
        finally:
            exporter.terminate()


@pytest.mark.parametrize("reset", ["fails", "unsupported", "hangs", "cures-nothing"])
def test_one_reset_then_one_reboot_then_a_person(machine, reset):
    one = machine(gpu={1: {"reset": reset, "ecc_uncorrected": 1}})
    settings = one.settings(1)
    outcome = one.repair("--reset-timeout", "0.5")
    assert outcome["status"] in ("failed", "blocked") and "reboot is not allowed" in outcome["reason"]
    assert [action for action, _ in steps(outcome)] == ["reset"] and one.settings(1) == settings
    assert not one.repair()["steps"] and not one.reboots.exists()

    for _ in range(2):
        assert one.repair("--allow", "reset,reboot")["status"] == "rebooting"
    assert one.reboots.read_text() == "\n"
    one.boot_again()
    outcome = one.repair("--allow", "reset,reboot")
    assert outcome["status"] == "needs-person" and not outcome["steps"] and one.states()[1] == "unfit"


def test_a_lost_gpu_is_tested_after_the_reboot_before_it_returns(machine):
    one = machine(gpu={1: {"fault": {"kind": "error", "code": 15}}}).fail(1, 79)
    refused = one.repair()
    assert refused["status"] == "blocked" and not refused["steps"]
    assert steps(one.repair("--allow", "reboot")) == [("reboot", "made")]
    one.boot_again(gpu={1: {"fault": None}})
    assert one.errors() == ["gpu-repair-unfinished"] and one.states() == ["fit", "unfit"]
    assert steps(one.repair("--allow", "none")) == [("test", "made")] and one.states() == ["fit", "fit"]


def test_a_gpu_that_does_not_come_back_is_missed_until_a_person_says_so(machine):
    one = machine().fail(1, 79)
    one.repair("--allow", "reboot")
    one.boot_again(gpus=1)
    assert one.repair("--gpus", one.addresses[1])["status"] == "needs-person"
    assert one.errors() == ["gpu-repair-unfinished"]
    assert one.repair("--already-reset")["status"] == "repaired" and one.errors() == []


def test_work_on_a_healthy_gpu_holds_a_reboot_up(machine):
    work = [
        {"command": name, "pid": 50 + gpu, "uses": [{"gpu": gpu, "mib": 900}]}
        for gpu, name in enumerate(["good", "dead"])
    ]
    one = machine(processes=work).fail(1, 79)
    reason = one.repair("--allow", "reboot")["reason"]
    assert "good (pid 50" in reason and "dead" not in reason and not one.reboots.exists()
    assert one.repair("--allow", "reboot", "--kill")["status"] == "rebooting"


def test_a_node_that_never_reboots_needs_a_person(machine):
    one = machine().fail(1, 79)
    one.repair("--allow", "reboot")
    one.age_incidents(3600)
    assert one.repair("--allow", "reboot")["status"] == "needs-person"


def test_a_tree_of_files_cannot_reboot_this_machine(machine):
    one = machine().fail(1, 79)
    (one.root / "run/systemd/system").mkdir(parents=True, exist_ok=True)
    outcome = one.json("repair", "--yes", "--allow", "reboot")
    assert outcome["status"] == "failed" and "did not start" in outcome["reason"] and not one.incidents()


def test_a_gpu_that_fails_its_test_stays_out_until_it_is_mended(machine):
    one = machine(gpu={1: STUCK_BIT}).fail(1)
    outcome = one.repair()
    assert outcome["status"] == "failed" and steps(outcome) == [("reset", "made"), ("test", "failed")]
    assert one.errors() == ["gpu-repair-unfinished"] and one.states() == ["fit", "unfit"]
    assert one.repair("--already-reset")["status"] == "failed"
    one.change(gpu={1: {"cuda": {"stuck_bit": False}}})
    assert one.repair("--already-reset")["status"] == "repaired" and one.states() == ["fit", "fit"]


def test_a_reset_by_hand_is_accepted_once_the_driver_and_the_tests_agree(machine):
    one = machine(gpu={0: {"ecc_uncorrected": 1}}).fail(0)
    refused = one.repair("--already-reset")
    assert refused["status"] == "blocked" and "still shows" in refused["reason"]
    one.change(gpu={0: {"ecc_uncorrected": 0}})
    assert steps(one.repair("--already-reset")) == [("test", "made")] and one.states() == ["fit", "fit"]


def test_a_reset_that_is_refused_for_an_open_device_is_tried_again(machine):
    one = machine(gpu={1: {"reset": "in-use"}}).fail(1)
    outcome = one.repair("--allow", "reset,reboot")
    assert outcome["status"] == "blocked" and "In use by another client" in outcome["reason"]
    assert one.repair()["status"] == "blocked"
    assert one.repair("--allow", "reset,reboot", "--dry-run")["gpus"][0]["next_action"] == "reboot"
    one.change(gpu={1: {"reset": "works"}})
    assert one.repair()["status"] == "repaired"


def resets_of(run):
    command = ["pgrep", "--parent", str(run.pid), "--exact", "nvidia-smi"]
    return subprocess.run(command, capture_output=True, text=True).stdout.split()


def test_a_run_that_is_killed_in_its_reset_is_continued(machine, binary):
    one = machine(gpu={1: {"reset": "hangs", "compute_mode": "exclusive"}}).fail(1)
    settings = one.settings(1)
    with subprocess.Popen([binary, "repair", "--yes", "--root", one.root], stderr=subprocess.DEVNULL) as run:
        wait_for(lambda: resets_of(run))
        (reset,) = resets_of(run)
        run.kill()
        held = [os.readlink(f"/proc/{reset}/fd/{fd}") for fd in os.listdir(f"/proc/{reset}/fd")]
        os.kill(int(reset), signal.SIGKILL)
    assert not [path for path in held if path.endswith(".lock")]
    assert one.settings(1)[0] is False and one.states()[1] == "unfit"
    one.change(gpu={1: {"reset": "works"}})
    assert one.repair()["status"] == "repaired" and one.settings(1) == settings


def test_two_runs_at_once_reset_once(machine, binary):
    one = machine().fail(1)
    command = [binary, "repair", "--yes", "--root", one.root]
    runs = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(2)]
    assert 0 in [run.wait() for run in runs]
    assert [(each["stage"], each["resets"]) for each in one.incidents()] == [("closed", 1)]


def test_what_keeps_coming_back_needs_a_person(machine):
    one = machine()
    for _ in range(2):
        assert one.fail(1).repair()["status"] == "repaired"
        one.age_incidents(600)
    outcome = one.fail(1).repair()
    assert outcome["status"] == "needs-person" and "within a day" in outcome["reason"]
    assert one.repair("--already-reset")["status"] == "repaired"
    one.age_incidents(2 * 86_400)
    assert "3 times within 14 days" in one.fail(1).repair()["reason"]
    assert one.fail(0).repair("--gpus", "0")["status"] == "repaired"


@pytest.mark.parametrize(
    ("description", "says"),
    [
        ({"model": "A100-PCIe", "gpu": {0: {"remap_failed": True}}}, "neither a reset nor a reboot"),
        ({"driver": {"libraries": "550.144.03"}}, "driver-version-mismatch"),
        ({"model": "A100", "gpus": 1, "gpu": {0: {"mig": ["3g.40gb"], "ecc_uncorrected": 1}}}, "MIG"),
        (
            {"driver": {"version": "580.65.06"}, "gpu": {0: {"recovery_action": 99}}},
            "neither a reset nor a reboot",
        ),
    ],
)
def test_what_no_automatic_step_cures_is_left_to_a_person(machine, description, says):
    outcome = machine(**description).repair("--allow", "reset,reboot")
    assert outcome["status"] == "needs-person" and says in outcome["reason"] and not outcome["steps"]


@pytest.mark.parametrize(
    ("description", "says"),
    [
        ({"gpu": {0: {"vgpu": "licensed"}}}, "virtual GPU"),
        ({"remove": ["/usr/bin/nvidia-smi"]}, "nvidia-smi"),
    ],
)
def test_a_gpu_that_cannot_be_reset_needs_a_reboot(machine, description, says):
    outcome = machine(**description).fail(0).repair()
    assert outcome["status"] == "blocked" and says in outcome["reason"]
    assert outcome["gpus"][0]["next_action"] == "reboot"


def test_before_ampere_nvlink_peers_are_reset_together_and_each_is_tested(machine):
    one = machine(model="A100", gpus=4, gpu={"all": {"capability": "7.0"}}).fail(2)
    outcome = one.repair()
    reset, *tests = outcome["steps"]
    assert outcome["status"] == "repaired" and sorted(reset["gpus"]) == one.addresses
    assert [step["gpus"] for step in tests] == [[address] for address in one.addresses]


@pytest.mark.parametrize("layout", ["debian", "rhel", "runfile", "operator", "gke", "talos", "nixos"])
def test_the_drivers_own_nvidia_smi_is_found(machine, layout):
    assert machine(layout=layout).fail(0).repair()["status"] == "repaired"


@pytest.mark.parametrize("damage", ["{", '{"schema": "gpunode.incidents/9"}', None])
def test_no_reset_starts_that_cannot_be_recorded(machine, damage):
    one = machine(gpu={1: {"ecc_uncorrected": 1}})
    if damage:
        (one.root / INCIDENTS).parent.mkdir(parents=True)
        (one.root / INCIDENTS).write_text(damage)
    else:
        (one.root / "var/lib/gpunode").write_text("")
    outcome = one.repair()
    assert outcome["status"] in ("blocked", "needs-person") and "gpunode" in outcome["reason"]
    assert one.states()[1] == "unfit"
    assert not damage or (one.root / INCIDENTS).read_text() == damage


def test_a_node_that_could_not_be_examined_is_not_called_fine(machine):
    one = machine(remove=["/dev/kmsg"], files={"/dev/kmsg": {"kind": "directory"}})
    assert one.repair(exits=(3,))["status"] == "blocked"


def test_bad_flags(machine):
    one = machine()
    assert (
        "'evict' is not" in one.gpunode("repair", "--root", one.root, "--allow", "evict", exits=(2,)).stderr
    )


@pytest.mark.parametrize("flaw", [{"compute_speed": 30}, {"corrupts": "peer-copy"}])
def test_a_gpu_is_tested_against_its_idle_partners(machine, flaw):
    assert machine(model="H100", gpus=4, gpu={1: {"cuda": flaw}}).fail(1, 74).repair()["status"] == "failed"


def test_a_partners_own_flaw_or_work_keeps_no_gpu_out(machine, node, gpunode, tmp_path):
    assert machine(gpus=3, gpu={0: {"cuda": {"compute_speed": 30}}}).fail(1).repair()["status"] == "repaired"
    pod = {"name": "train-0", "gpus": [0]}
    outcome = Machine(node({"containers": [pod]}), gpunode, tmp_path).fail(1).repair()
    assert outcome["status"] == "repaired" and "none was idle" in outcome["reason"]


def test_the_fault_is_in_the_history_after_the_log_has_gone(machine):
    one = machine().fail(1)
    one.repair()
    one.boot_again()
    assert "gpu-memory-ecc-fault" in [event["id"] for event in one.json("history")["events"]]
