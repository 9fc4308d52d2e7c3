"""gpunode agent's part in a repair, with the real controller or with grants that the test writes."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import uuid

import pytest
from gpusim import change_node
from gpusim.cluster_objects import BOOT, REPORT, STATE, timestamp
from test_agent_support import rig  # noqa: F401
from test_controller_support import EVERYTHING, NODE, site  # noqa: F401

# ruff: noqa: F811
needs_root = pytest.mark.skipif(
    os.geteuid() != 0 or "FAKEROOTKEY" in os.environ, reason="a repair needs root"
)
PODS = [{"name": f"train-{gpu}", "gpus": [gpu], "injection": "cdi"} for gpu in (0, 1)]
INCIDENTS = "var/lib/gpunode/incidents.json"
WATCH = ("WATCH", "/api/v1/nodes")


def report(here):
    return here.api.objects.annotation(NODE, REPORT)


def until_planned(here, action):
    return here.until(lambda: (step := report(here).get("next", {})).get("action") == action and step)


def grant(here, step, is_cordoned=True):
    state = {"schema": "gpunode.repair-state/1", "phase": "resetting", "grants": {"last": step}}
    patch = {"metadata": {"annotations": {STATE: json.dumps(state)}}, "spec": {"unschedulable": is_cordoned}}
    here.api.objects.change_node(NODE, patch)


def incidents(here):
    path = here.root / INCIDENTS
    return json.loads(path.read_text())["incidents"] if path.exists() else []


def reboot_program(here):
    program = here.directory / "reboot"
    program.write_text(f"#!/bin/sh\necho >> {here.directory}/reboots\n")
    program.chmod(0o755)
    return f"--reboot-program={program}"


@needs_root
def test_an_xid_leads_to_a_tested_gpu_while_the_other_stays_on_offer(rig, site):
    here = rig({"boot_id": BOOT, "containers": PODS})
    cluster = site(here.api)
    for name, pod in here.built.containers.items():
        cluster.objects.add_pod(NODE, f"ml/{name}", {"metadata": {"uid": pod.pod_uid}})
    plugin = here.start("--allow=reset").until_offered(0, 1)
    here.labels()
    assert WATCH not in here.api.calls and report(here) == {}

    cluster.start(EVERYTHING)
    here.log_xid(1, 48)
    # The pod has left the API server, and still runs on the node.
    cluster.until_phase("resetting", says="it is held by pod ml/train-1")
    assert cluster.objects.evicted == ["ml/train-1"] and incidents(here) == []
    change_node(here.built.host, {"containers": PODS[:1]})
    cluster.until_phase("in-service", says=f"GPU {here.built.addresses[1]} passed the tests")
    here.until_offered(0, 1)
    assert [(one["stage"], one["resets"]) for one in incidents(here)] == [("closed", 1)]
    assert all(each[here.uuids[0]] == "Healthy" for each in plugin.lists) and not cluster.is_cordoned()


@needs_root
def test_a_failed_reset_leads_to_a_reboot_and_a_test_after_it(rig, site):
    here = rig({"boot_id": BOOT, "gpu": {1: {"reset": "fails"}}})
    cluster, flags = site(here.api), ("--allow=reset,reboot", reboot_program(here))
    cluster.objects.add_pod(NODE, "ml/web")
    cluster.start(EVERYTHING)
    before = (here.root / "dev/kmsg").read_text()
    here.start(*flags).until_offered(0, 1)
    here.log_xid(1, 48)
    here.until(lambda: report(here).get("status") == "rebooting")
    assert cluster.objects.evicted == ["ml/web"]

    here.kill()
    boot = str(uuid.uuid4())
    shutil.rmtree(here.root / "run/gpunode")
    (here.root / "dev/kmsg").write_text(before)
    change_node(here.built.host, {"boot_id": boot})
    cluster.objects.change_node(NODE, {"status": {"nodeInfo": {"bootID": boot}}})
    assert here.start(*flags).plugin().lists[0][here.uuids[1]] == "Unhealthy"
    cluster.until(lambda: cluster.reasons()[-3:] == ["Rebooting", "Testing", "InService"])
    here.until_offered(0, 1)
    assert (here.directory / "reboots").read_text() == "\n"


@needs_root
def test_an_agent_that_is_killed_during_a_hanging_reset_goes_on(rig, site):
    here = rig({"boot_id": BOOT, "gpu": {1: {"reset": "hangs"}}})
    cluster = site(here.api)
    cluster.start(EVERYTHING)
    here.start("--allow=reset").until_offered(0, 1)
    here.log_xid(1, 48)
    here.until(lambda: "nvidia-smi" in dict(descendants(here.process.pid)).values())
    # All end at once, as with their container: none gets to see another's end.
    here.process.send_signal(signal.SIGSTOP)
    for pid in dict(descendants(here.process.pid)):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    here.kill()
    # The release that the repair asked for would take minutes to run out.
    (here.root / "run/gpunode/released-until").unlink()
    change_node(here.built.host, {"gpu": {1: {"reset": "works"}}})
    here.start("--allow=reset")
    cluster.until_phase("in-service", says="passed the tests")
    assert [(one["stage"], one["resets"]) for one in incidents(here)] == [("closed", 2)]


def descendants(pid):
    listed = subprocess.run(["pgrep", "--list-name", "--parent", str(pid)], capture_output=True, text=True)
    children = [(int(line.split()[0]), line.split()[1]) for line in listed.stdout.splitlines()]
    return children + [each for child, _ in children for each in descendants(child)]


@needs_root
def test_only_a_grant_of_this_boot_incident_and_step_on_a_cordoned_node_counts(rig):
    here = rig({"boot_id": BOOT}).start("--allow=reset")
    here.until_offered(0, 1)
    here.log_xid(1, 48)
    step = until_planned(here, "reset")
    here.until(lambda: WATCH in here.api.calls)
    for wrong in (
        {"boot": "earlier"},
        {"incident": "7"},
        {"action": "reboot"},
        {"gpus": here.built.addresses},
    ):
        grant(here, step | wrong)
    grant(here, step, is_cordoned=False)
    here.log_xid(0, 92)  # its event shows that the agent has had time
    here.until(lambda: (NODE, "GpuXidFault") in here.events())
    assert "is granted" not in here.log()

    grant(here, step)
    here.until_offered(0, 1)
    here.log_xid(1, 48)
    here.until(lambda: report(here).get("unfit") and report(here).get("tested"))
    assert report(here)["next"] != step and here.log().count("is granted") == 1


@needs_root
def test_an_xid_that_only_nvml_tells_of_counts_again_after_a_repair(rig):
    here = rig({"boot_id": BOOT, "gpu": {0: {"xid_events": [62]}}})
    here.start("--allow=reset", "--collect-interval=300")
    grant(here, until_planned(here, "reset"))
    # The simulated GPU tells each new listener of it, so also the one after the reset.

    def codes(key):
        return [one["code"] for one in json.loads((here.root / "run/gpunode/faults.json").read_text())[key]]

    here.until(lambda: 62 in codes("cured") and 62 in codes("events"))
    here.until_offered(1)


def test_every_fault_and_pod_is_named_and_each_pod_is_told_what_to_do(rig):
    pods = [*PODS, {"name": "stuck", "gpus": [2], "injection": "cdi", "state": "never-started"}]
    log = [f"NVRM: Xid (PCI:<gpu{gpu}.slot>): {code}, detail" for gpu, code in ((0, 48), (1, 119), (2, 79))]
    lost = {2: {"fault": {"kind": "error", "code": 15}}}
    here = rig(
        {
            "gpus": 4,
            "gpu": lost,
            "containers": [*pods, {"name": "fine", "gpus": [3], "injection": "cdi"}],
            "kernel_log": log,
        }
    )
    message = here.start().until_condition("True", "GpuFellOffBus")
    assert all(
        name in message for name in ("gpu-fell-off-bus", "gpu-memory-ecc-fault", "gsp-firmware-failure")
    )
    assert message.endswith("Affected pods: ml/stuck, ml/train-0, ml/train-1")
    assert sorted(report(here)["pods"].values()) == ["ml/stuck", "ml/train-0", "ml/train-1"]
    here.until(lambda: any("`kubectl delete pod -n ml stuck`" in each["message"] for each in here.api.events))
    here.http.until(
        lambda scrape: set(scrape.each("gpunode_affected_pod", "pod")) == {"stuck", "train-0", "train-1"}
    )
    assert WATCH not in here.api.calls


def test_a_fault_of_the_drivers_files_costs_no_pod(rig):
    here = rig({"driver": {"libraries": "570.133.20"}, "containers": PODS}).start("--allow=reset,reboot")
    here.until_condition("True", "DriverVersionMismatch")
    assert "pods" not in report(here) and "action" not in report(here)["next"]


def test_with_a_damaged_record_no_step_is_asked_for(rig):
    here = rig({"files": {f"/{INCIDENTS}": "{"}, "kernel_log": ["NVRM: Xid (PCI:<gpu0.slot>): 48, detail"]})
    here.start("--allow=reset,reboot").until(lambda: report(here))
    assert INCIDENTS in report(here)["reason"] and "action" not in report(here)["next"]


def test_an_old_heartbeat_is_renewed(rig):
    here = rig().start()
    here.until_condition("False", "NoProblemFound")
    here.stop()
    old = {"type": "GPUProblem", "lastHeartbeatTime": timestamp(400)}
    here.api.objects.change_node(NODE, {"status": {"conditions": [old]}})
    here.start().until(lambda: here.api.condition["lastHeartbeatTime"] > old["lastHeartbeatTime"])


def test_without_a_kernel_log_the_condition_names_the_gap(rig):
    here = rig({"remove": ["/dev/kmsg"]}).start()
    assert "kernel-log" in here.until_condition("Unknown", "NotFullyExamined")


@pytest.mark.parametrize("flags", [[], ["--watch-only", "--kubeconfig=/missing"]])
def test_an_agent_that_could_get_no_grant_refuses_to_allow_repairs(gpunode, node, flags):
    assert "--allow" in gpunode("agent", "--root", node({}).root, "--allow=reset", *flags, exits=(2,)).stderr
