"""gpunode agent withdraws a faulty GPU, and only that, for as long as the fault lasts."""

import json
import resource
import shutil
import signal

import pytest
from gpusim import change_node
from test_agent_support import BARE_NODE, SPEC, STATE, rig  # noqa: F401
from test_metrics_support import PATIENCE_SECONDS, install_nvml

# ruff: noqa: F811
PODS = [{"name": f"train-{gpu}", "gpus": [gpu], "injection": "cdi"} for gpu in (0, 1)]
LOST = {"fault": {"kind": "error", "code": 15}}


def test_a_fault_outlasts_the_agent_and_the_log_but_not_a_reload(rig):
    here = rig({"containers": PODS}).start()
    here.until_offered(0, 1)
    before = (here.root / "dev/kmsg").read_text()
    here.log_xid(1, 48)
    here.until_offered(0)
    message = here.until_condition("True", "GpuMemoryEccFault")
    assert here.built.addresses[1] in message and "gpunode explain gpu-memory-ecc-fault" in message
    here.until(lambda: here.events() == [("worker-0", "GpuMemoryEccFault"), ("train-1", "GpuMemoryEccFault")])
    assert here.api.events[1]["involvedObject"]["uid"] == here.built.containers["train-1"].pod_uid
    here.http.until(lambda scrape: scrape.each("gpunode_gpu_healthy", "gpu") == {"0": 1, "1": 0})

    here.kill()
    (here.root / "dev/kmsg").write_text(before + "6,7,199000000000,-;filler\n" * 3)  # the ring has wrapped
    here.start("--findings-interval", "0.1").until(lambda: here.log().count("offering") == 1)
    here.http.until(lambda scrape: scrape.each("gpunode_gpu_healthy", "gpu") == {"0": 1, "1": 0})
    assert [each[here.uuids[1]] for each in here.plugin().lists] == ["Unhealthy"]

    here.log_reload()
    here.until_offered(0, 1)
    here.until_condition("False", "NoProblemFound")
    here.until(lambda: here.events()[-1] == ("worker-0", "GpuRecovered"))


def test_application_xids_and_warnings_withdraw_nothing(rig):
    here = rig().start()
    plugin = here.until_offered(0, 1)
    for code in (13, 31, 43, 45, 68, 109, 92):
        here.log_xid(0, code)
    here.until(lambda: ("worker-0", "GpuXidFault") in here.events())
    assert here.api.condition["status"] == "False"
    assert len(plugin.lists) == 1


def test_a_warning_of_the_same_kind_does_not_share_another_gpus_fate(rig):
    log = [f"NVRM: Xid (PCI:<gpu{gpu}.slot>): {code}, detail" for gpu, code in ((0, 74), (1, 92))]
    here = rig({"kernel_log": log}).start()
    assert here.plugin().healthy() == here.uuids[1:]
    here.http.until(lambda scrape: scrape.each("gpunode_gpu_healthy", "gpu") == {"0": 0, "1": 1})


SWITCH_FAULT = "nvidia-nvswitch0: SXid (PCI:0000:c0:00.0): 20034, Fatal, Link 62 LTSSM Fault Up"


@pytest.mark.parametrize(
    ("description", "healthy"),
    [
        ({"kernel_log": [SWITCH_FAULT, "NVRM: Xid (PCI:<gpu0.slot>): 74, detail"]}, 0),
        ({"kernel_log": ["NVRM: Xid (PCI:0000:ee:00): 79, GPU has fallen off the bus."]}, 8),
        ({"gpu": {0: {"initialised": False}}, "driver": {"fabric_manager": False}}, 0),
    ],
    ids=["a switch", "a GPU that has left the bus", "a GPU that took the fabric down"],
)
def test_how_far_a_fault_reaches(rig, description, healthy):
    assert len(rig({"model": "H100", "gpus": 8} | description).start().plugin().healthy()) == healthy


def test_an_xid_that_only_nvml_tells_of(rig):
    here = rig({"gpu": {0: {"xid_events": [62]}}}).start()
    here.until_offered(1)
    assert "NVML reported Xid 62" in here.until_condition("True", "GpuXidFault")
    here.http.until(lambda scrape: scrape.each("gpunode_gpu_healthy", "gpu") == {"0": 0, "1": 1})


def test_a_logged_fault_does_not_wait_for_a_hung_driver(rig, node):
    here = rig().start("--timeout", "86400")
    plugin = here.until_offered(0, 1)
    install_nvml(node({"gpu": {1: {"fault": {"kind": "hang"}}}}), here.built)
    here.log_xid(1, 119)
    here.until_offered(0)
    here.until_condition("True", "GspFirmwareFailure")
    assert plugin.allocate(here.uuids[0]).cdi_devices


@pytest.mark.parametrize("state", [LOST, {"initialised": False}, {"fault": {"kind": "crash"}}])
def test_a_gpu_that_is_lost_before_the_start_costs_only_itself(rig, state):
    here = rig({"gpus": 3, "gpu": {1: state}}).start()
    plugin = here.until_offered(0, 2)
    assert len(plugin.prefer(2, list(plugin.lists[-1]))) == 2
    assert here.until(lambda: here.api.condition)["status"] == "True"
    assert here.labels()["gpu.count"] == "3"


def test_a_hung_gpu_is_withdrawn_and_returns(rig, node):
    here = rig().start("--timeout", "2", "--max-silence", "4")
    plugin = here.until_offered(0, 1)
    install_nvml(node({"gpu": {1: {"fault": {"kind": "stubborn-hang"}}}}), here.built)
    here.until_offered(0)
    here.until_condition("True", "DriverHung")
    assert "looking again before anything is withdrawn" in here.log()
    assert plugin.lists[-1][here.uuids[1]] == "Unhealthy"
    install_nvml(node({}), here.built)
    here.until_offered(0, 1)


@pytest.mark.parametrize(
    "silence",
    [
        {"gpu": {1: {"fault": {"kind": "hang"}}}},
        {"driver": {"fault": {"kind": "hang", "only_call": "cuInit"}}},
    ],
    ids=["gpu", "cuda"],
)
def test_a_silence_of_less_than_a_minute_withdraws_nothing(rig, silence):
    here = rig().start("--timeout", "2", "--no-hold")
    plugin = here.until_offered(0, 1)
    change_node(here.built.host, silence)
    here.log_reload()
    here.until_logged("looking again before anything is withdrawn")
    change_node(here.built.host, {"driver": {"fault": None}, "gpu": {1: {"fault": None, "celsius": 95}}})
    here.until(lambda: ("worker-0", "GpuThermalSlowdown") in here.events())
    assert len(plugin.lists) == 1


def test_a_driver_that_hangs_as_it_starts_is_withdrawn_despite_a_short_timeout(rig):
    here = rig().start("--timeout", "2", "--max-silence", "3", "--no-hold")
    here.until_offered(0, 1)
    change_node(here.built.host, {"driver": {"fault": {"kind": "hang"}}})
    here.log_reload()
    here.until_offered()
    here.until_condition("True", "DriverHung")


def test_the_driver_arrives_late_and_is_upgraded(rig, node):
    here = rig({"driver": {"loaded": False, "libraries": None}}).start("--findings-interval", "1")
    here.until(lambda: here.api.condition.get("status") == "True")
    # Readiness also waits for the exporter's first round, which runs beside the scan.
    here.until(lambda: here.http.get("/readyz")[0] == 200)
    assert here.kubelet.plugins == {}
    here.become(node(BARE_NODE))
    here.until_offered(0, 1)

    good = (here.root / SPEC).read_text()
    upgraded = node(BARE_NODE | {"driver": {"libraries": "570.133.20"}})
    here.become(upgraded)
    here.until_condition("True", "DriverVersionMismatch")
    here.until_offered()
    assert list(here.plugin().lists[-1]) == here.uuids
    assert (here.root / SPEC).read_text() == good

    here.become(node(BARE_NODE | {"driver": {"version": "570.133.20"}}))
    here.until_offered(0, 1)
    assert "libcuda.so.570.133.20" in (here.root / SPEC).read_text()
    here.until(lambda: here.labels()["cuda.driver-version.full"] == "570.133.20")


def test_gpus_stay_on_offer_while_containerd_is_away(rig):
    here = rig().start()
    plugin = here.until_offered(0, 1)
    [daemon] = [
        path.parent for path in here.root.glob("proc/[0-9]*/comm") if path.read_text() == "containerd\n"
    ]
    shutil.rmtree(daemon)
    here.log_xid(0, 92)
    here.until(lambda: ("worker-0", "GpuXidFault") in here.events())
    assert len(plugin.lists) == 1


@pytest.mark.parametrize("text", ['{"schema": "gpunode.agent-state/1", "withdrawn": {"0000', "[]", "\0\0\0"])
def test_a_corrupt_state_file_is_named_and_replaced(rig, text):
    here = rig({"kernel_log": ["NVRM: Xid (PCI:<gpu0.slot>): 79, GPU has fallen off the bus."]})
    (here.root / STATE).parent.mkdir()
    (here.root / STATE).write_text(text)
    here.start().until_offered(1)
    assert f"/{STATE}: " in here.log()
    here.until(lambda: here.built.addresses[0] in (here.root / STATE).read_text())


def test_the_state_of_another_boot_does_not_count(rig):
    here = rig()
    fault = {"kind": "xid", "gpu": here.built.addresses[0], "code": 79, "text": "Xid 79", "since_boot": 900}
    (here.root / STATE).parent.mkdir()
    (here.root / STATE).write_text(
        json.dumps({"schema": "gpunode.agent-state/1", "boot": "earlier", "faults": [fault]})
    )
    assert here.start().plugin().healthy() == here.uuids


def test_an_agent_that_is_killed_mid_write_leaves_a_whole_file(rig):
    here = rig().start(kubeconfig=False)
    here.until_offered(0, 1)
    here.http.until_holding(1)
    before = here.until(lambda: (here.root / STATE).exists() and (here.root / STATE).read_text())
    # The kernel kills a process at its first write past this size, which only the next state has.
    (here.directory / "log").write_text("")
    resource.prlimit(here.process.pid, resource.RLIMIT_CORE, (0, 0))
    resource.prlimit(here.process.pid, resource.RLIMIT_FSIZE, (1100, 1100))
    here.log_xid(1, 79)
    assert here.process.wait(PATIENCE_SECONDS) == -signal.SIGXFSZ
    assert [path.stat().st_size for path in (here.root / STATE).parent.glob(".*")] == [1100]
    assert (here.root / STATE).read_text() == before
    here.kubelet.plugins.clear()
    assert here.start().plugin().healthy() == here.uuids[:1]
