"""`gpunode slurm repair`, and the other ways back to service, on simulated nodes with a stand-in scontrol."""

import itertools
import os
import shutil
import signal
import uuid

import pytest
from gpusim import change_node
from test_metrics_support import wait_for
from test_mig import MigNode, entry
from test_slurm_support import SLURM_NODE, Slurm, slurm_node

pytestmark = pytest.mark.skipif(
    os.geteuid() != 0 or "FAKEROOTKEY" in os.environ, reason="a repair needs root"
)

XID_48 = {"kernel_log": ["NVRM: Xid (PCI:<gpu0.slot>): 48, pid=1, name=python3, fault"]}
RESET_FAILS = XID_48 | {"gpu": {0: {"reset": "fails"}}}
NEEDS_REBOOT = {"gpu": {0: {"recovery_action": "reboot"}}, "driver": {"version": "570.86.15"}}
REPAIR = ("repair", "--settle", "0", "--allow", "reset,reboot")


class Member(Slurm):
    def __init__(self, binary, built, directory, name):
        super().__init__(binary, lambda _: built.root, directory, name, now=None)
        self.built = built

    def repair(self, *flags, exits=1):
        return self.run(*REPAIR, *flags, exits=exits)

    def stage(self):
        return self.reason.partition("]")[2].partition(":")[0].strip()

    def was_touched(self):
        return (self.built.root / "var/lib/gpunode/incidents.json").exists()

    def boot_again(self, state="DOWN", remarks=" : reboot issued : reboot complete", **changes):
        change_node(self.built.host, {"kernel_log": [], "boot_id": str(uuid.uuid4())} | changes)
        self.state, self.reason = state, self.reason + remarks

    def add_nodes(self, count, prefix="spare", **keys):
        with self.cluster() as cluster:
            cluster["nodes"] |= {f"{prefix}{at}": slurm_node(**keys) for at in range(count)}


@pytest.fixture
def member(binary, node, tmp_path):
    numbers = itertools.count(1)
    return lambda described: Member(
        binary, node(SLURM_NODE | {"gpus": 1} | described), tmp_path, f"n{next(numbers)}"
    )


def steps(outcome):
    return [step["action"] for step in outcome["repair"]["steps"] if step["status"] == "made"]


def test_a_node_is_reset_only_once_its_drain_has_settled_and_its_jobs_have_ended(member):
    one = member(XID_48)
    assert "once the drain is 420 s old" in one.run("repair", exits=1)["message"] and one.stage() == ""
    one.since -= 500
    for state in ("MIXED+DRAIN", "IDLE+COMPLETING+DRAIN"):
        one.state = state
        one.run("repair", exits=1)
        assert one.stage() == "waiting" and "{its jobs have to end first}" in one.reason
    assert len(one.calls("update")) == 2
    one.state = "IDLE+DRAIN"
    assert "would do this: Reset GPU" in one.run("repair", "--dry-run", exits=1)["message"]
    assert not one.was_touched()
    outcome = one.run("repair")
    assert (outcome["action"], steps(outcome), one.state) == ("resumed", ["reset", "test"], "IDLE")
    assert one.run("health")["action"] == one.run("repair")["action"] == "none"


def test_the_health_program_starts_it_only_when_asked(member):
    one = member(XID_48)
    assert "background" not in one.run("health", exits=1)["message"]
    assert "background" in one.run("health", "--repair", "--settle", "0", exits=1)["message"]
    wait_for(lambda: one.state == "IDLE")


def test_the_health_program_keeps_off_the_gpus_during_a_reset(member):
    one = member(XID_48 | {"gpu": {0: {"reset": "hangs"}}})
    running = one.start(*REPAIR)
    try:
        wait_for(lambda: one.stage() == "repairing")
        assert one.run("health")["message"] == "a repair is under way"
        assert one.repair(exits=0)["message"] == "another repair is under way"
    finally:
        end_with_its_children(running)


def end_with_its_children(process):
    """The simulated nvidia-smi would hang for ever."""
    process.send_signal(signal.SIGSTOP)
    with open(f"/proc/{process.pid}/task/{process.pid}/children") as children:
        for child in children.read().split():
            os.kill(int(child), signal.SIGKILL)
    process.kill()
    process.communicate()


@pytest.mark.parametrize(
    ("state", "remarks"),
    [
        ("DOWN", " : reboot issued : reboot complete"),
        ("DOWN+DRAIN", " : reboot issued : Not responding : reboot timed out"),
    ],
    ids=["in time", "after ResumeTimeout"],
)
def test_a_failed_reset_is_followed_by_a_reboot_and_a_test(member, state, remarks):
    one = member(RESET_FAILS)
    one.repair()
    assert (one.stage(), one.state) == ("rebooting", "IDLE+DRAIN+REBOOT_REQUESTED")
    one.repair()
    one.boot_again(state, remarks)
    assert one.run("health", exits=1)["action"] == "kept"
    assert steps(one.repair(exits=0)) == ["test"] and one.state == "IDLE"
    assert len(one.calls("reboot")) == 1


@pytest.mark.parametrize("step", ["reset", "reboot"])
def test_a_node_returns_with_its_mig_layout(member, gpunode, step):
    one = member({"model": "H100-PCIe"})
    node = MigNode(one.built, gpunode)
    node.mig("apply", entry({"3g.40gb": 2}))
    fault = f"NVRM: Xid (PCI:<gpu0.slot>): {48 if step == 'reset' else 79}, pid=1, name=python3, fault"
    change_node(node.root, {"kernel_log": [fault]})
    if step == "reboot":
        one.repair()
        assert one.stage() == "rebooting"
        node.reset(0)
        one.boot_again()
        assert node.counts() == [{}]
    assert steps(one.repair(exits=0)) == (["reset", "test"] if step == "reset" else ["test"])
    assert one.state == "IDLE" and node.counts() == [{"3g.40gb": 2}]


def test_a_reboot_needs_leave(member):
    one = member(RESET_FAILS)
    for _ in range(2):
        one.run("repair", "--settle", "0", exits=1)
        assert one.stage() == "repair failed, needs a person" and "reboot is not allowed" in one.reason
    assert not one.calls("reboot")


@pytest.mark.parametrize("has_disk", [True, False])
def test_one_reboot_is_all(member, has_disk):
    one = member(NEEDS_REBOOT)
    one.repair()
    one.boot_again()
    if not has_disk:
        shutil.rmtree(one.built.root / "var/lib/gpunode")
    for _ in range(2):
        one.repair()
        assert one.stage() == "repair failed, needs a person (reboot ordered)"
        assert "a reboot did not cure it" in one.reason and len(one.calls("reboot")) == 1


def test_a_node_without_a_disk_does_not_return_untested(member):
    one = member(NEEDS_REBOOT)
    one.repair()
    one.boot_again(gpu={0: {"recovery_action": "none"}})
    shutil.rmtree(one.built.root / "var/lib/gpunode")
    assert one.run("health")["action"] == "kept"
    assert one.repair(exits=0)["check"]["status"] == "passed" and one.state == "IDLE"


def test_a_cancelled_reboot_is_not_asked_for_again(member):
    one = member(NEEDS_REBOOT)
    one.repair()
    one.state = "IDLE+DRAIN"
    for _ in range(2):
        assert "its reboot was cancelled" in one.repair()["message"]
    assert one.stage().startswith("needs a person") and len(one.calls("reboot")) == 1


@pytest.mark.parametrize(
    "person", [slurm_node(), slurm_node("IDLE+DRAIN", "keep for RMA")], ids=["resumes", "edits"]
)
def test_a_person_cancels(member, person):
    one = member(XID_48)
    one.set(mishap={"at": "--all", "does": "nothing", "nodes": {"n1": person}})
    assert "is cancelled" in one.repair()["message"]
    assert (one.state, one.reason, one.was_touched()) == (person["state"], person["reason"], False)


@pytest.mark.parametrize("state", ["DOWN+DRAIN", "IDLE+DRAIN+MAINTENANCE", "IDLE+DRAIN+REBOOT_REQUESTED"])
def test_a_node_that_slurm_holds_too_is_left_alone(member, state):
    one = member(XID_48)
    one.run("health", exits=1)
    one.state = state
    one.repair()
    assert not one.was_touched() and set(one.state.split("+")) == set(state.split("+"))


def test_what_no_reset_cures_needs_a_person_and_returns_after_their_work(member):
    one = member({"gpu": {0: {"remap_failed": True}}})
    one.repair()
    assert one.stage() == "needs a person" and not one.was_touched()
    change_node(one.built.host, {"gpu": {0: {"remap_failed": False}}})
    assert one.run("health")["action"] == "kept"
    assert one.repair(exits=0)["check"]["status"] == "passed" and one.state == "IDLE"


def test_a_fault_of_the_network_drains_and_is_never_reset(member):
    policy = {"/etc/gpunode/policy.yaml": "findings: {imex-unavailable: unfit}"}
    one = member(NEEDS_REBOOT | {"gpu": {0: {"recovery_action": 5}}, "files": policy})
    one.repair()
    assert one.reason.startswith("gpunode[imex-unavailable] needs a person: ") and not one.was_touched()


@pytest.mark.parametrize("does", ["kill after", "away"])
@pytest.mark.parametrize("at", ["repairing:", "{Test", "State=UNDRAIN"])
def test_the_next_run_finishes_a_reset(member, at, does):
    one = member(XID_48)
    one.set(mishap={"at": at, "does": does})
    one.start(*REPAIR).communicate()
    with one.cluster() as cluster:
        assert cluster["mishap"] is None
    one.set(away=False)
    one.repair(exits=0)
    assert (
        one.state == "IDLE" and '"closed"' in (one.built.root / "var/lib/gpunode/incidents.json").read_text()
    )


@pytest.mark.parametrize("does", ["kill before", "kill after", "away"])
def test_the_next_run_finishes_a_request_for_a_reboot(member, does):
    one = member(NEEDS_REBOOT)
    one.set(mishap={"at": "reboot ASAP", "does": does})
    one.start(*REPAIR).communicate()
    one.set(away=False)
    one.repair()
    assert (one.stage(), one.state) == ("rebooting", "IDLE+DRAIN+REBOOT_REQUESTED")
    assert len(one.calls("reboot")) == (1 if does == "kill after" else 2)


def test_nothing_is_reset_without_a_count_of_the_cluster(member):
    one = member(XID_48)
    one.set(mishap={"at": "--all", "does": "away"})
    assert one.repair()["action"] == "failed" and not one.was_touched()


def test_a_node_that_never_returns_keeps_its_place_in_the_budget(member):
    lost, other = member(NEEDS_REBOOT), member(XID_48)
    lost.repair()
    lost.state, lost.reason = "DOWN+DRAIN+NOT_RESPONDING", lost.reason + " : reboot issued : reboot timed out"
    other.add_nodes(17)
    other.add_nodes(30, "cpu", gres="(null)")
    assert "the budget of 1 node" in other.repair()["message"] and not other.was_touched()
    other.add_nodes(18)
    assert other.repair(exits=0)["action"] == "resumed"


def test_a_node_that_finds_another_marked_beside_it_steps_back(member):
    first, second = member(NEEDS_REBOOT), member(XID_48)
    first.repair()
    marked = slurm_node(first.state, first.reason)
    first.state, first.reason = "IDLE", ""
    second.set(mishap={"at": "repairing:", "does": "nothing", "nodes": {"n1": marked}})
    second.repair()
    assert second.stage() == "waiting" and not second.was_touched()


def test_of_nodes_that_start_together_only_the_budget_is_rebooted(member):
    nodes = [member(NEEDS_REBOOT) for _ in range(4)]
    nodes[0].add_nodes(20)
    for process in [one.start(*REPAIR, "--max-nodes", "2") for one in nodes]:
        process.communicate()
    assert len(nodes[0].calls("reboot")) <= 2
    for one in nodes:
        one.repair("--max-nodes", "2")
    assert sorted(one.stage() for one in nodes) == ["rebooting"] * 2 + ["waiting"] * 2


@pytest.mark.parametrize(("count", "spares"), [(2, 0), (3, 12)])
def test_one_cause_on_many_nodes_resets_and_reboots_nothing(member, count, spares):
    nodes = [member(XID_48) for _ in range(count)]
    nodes[0].add_nodes(spares)
    for one in nodes:  # as with HealthCheckNodeState=CYCLE, the first knows nothing of the others yet
        one.run("repair", "--allow", "reset,reboot", exits=1)
    for one in nodes:
        one.since -= 500
        one.run("repair", "--allow", "reset,reboot", "--max-nodes", "100%", exits=1)
        assert "the breaker is open" in one.reason and not one.was_touched()


def test_three_failed_repairs_stop_new_ones_but_no_test(member):
    failed, rebooted, fresh = member(RESET_FAILS), member(NEEDS_REBOOT), member(XID_48)
    fresh.add_nodes(40)
    rebooted.repair()
    failed.run("repair", "--settle", "0", exits=1)
    fresh.add_nodes(2, "failed", state=failed.state, reason=failed.reason)
    assert "repairs have failed on " in fresh.repair()["message"] and not fresh.was_touched()
    rebooted.boot_again(gpu={0: {"recovery_action": "none"}})
    assert rebooted.repair(exits=0)["action"] == "resumed"


def test_after_a_reset_by_hand_a_persons_check_returns_the_node(member):
    one = member(XID_48)
    assert one.run("check", exits=1)["action"] == "drained"
    assert one.run("check", "--if-drained", exits=1)["action"] == "kept"
    assert one.run("check", "cuda", "memory")["action"] == "resumed"
    assert one.run("health")["action"] == "none"


def test_a_check_does_not_return_a_gpu_that_still_needs_its_reset(member):
    one = member(XID_48 | {"gpu": {0: {"ecc_uncorrected": 1, "remap_pending": True}}})
    one.run("health", exits=1)
    assert "the driver still shows" in one.run("check", exits=1)["message"] and one.state == "IDLE+DRAIN"


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_repair_outside_slurm_counts(member, gpunode, by_hand):
    one = member(XID_48)
    one.run("health", exits=1)
    gpunode("repair", "--yes", "--root", one.built.root, *["--already-reset"] * by_hand)
    if by_hand:
        one.state, one.reason = "IDLE", ""
    assert one.run("health")["action"] == ("none" if by_hand else "resumed") and one.state == "IDLE"


@pytest.mark.parametrize("flag", ["--max-nodes=0", "--max-nodes=101%", "--max-nodes=%", "--settle=-1"])
def test_bad_limits_are_refused(gpunode, tmp_path, flag):
    assert "it takes" in gpunode("slurm", "repair", flag, "--root", tmp_path, exits=(2,)).stderr


def test_a_limit_without_repair_is_a_mistake(gpunode, tmp_path):
    assert "--repair" in gpunode("slurm", "health", "--allow=reset", "--root", tmp_path, exits=(2,)).stderr
