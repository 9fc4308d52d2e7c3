"""gpunode agent as the DRA driver gpu.nvidia.com: its slices, its claims, and the faults that it survives."""

import json
import os
import shutil
import socket
import threading

import pytest
from gpusim import change_node
from gpusim.pod_resources import pod
from test_agent_dra_support import CLAIMS, VENDOR, config, dra, plain  # noqa: F401
from test_agent_support import SPEC, rig  # noqa: F401

# ruff: noqa: F811

SLICES = "/apis/resource.k8s.io/v1/resourceslices"
MODE = "gpunode/mode"
LOST = {"kind": "error", "code": 15}


def test_whole_gpus_and_mig_instances_have_nvidias_names_and_attributes(dra):
    description = {"model": "H100", "gpus": 3, "driver": {"version": "580.105.08", "flavour": "open"}}
    here = dra(description | {"gpu": {2: {"mig": ["3g.40gb", "1g.10gb+me"]}}}).start()
    devices = here.until(lambda: here.api.devices())
    large, small = (name for name in devices if "mig" in name)
    assert list(devices)[:2] == ["gpu-0", "gpu-1"]
    assert (large[:-1], small[:-1]) == ("gpu-2-mig-3g40gb-9-", "gpu-2-mig-1g10gb-me-20-")
    whole = plain(devices["gpu-1"]["attributes"])
    assert whole.pop("resource.kubernetes.io/pcieRoot").startswith("pci0000:")
    assert whole == {
        "type": "gpu",
        "uuid": here.uuids[1],
        "productName": "NVIDIA H100 80GB HBM3",
        "brand": "Tesla",
        "architecture": "Hopper",
        "cudaComputeCapability": "9.0.0",
        "driverVersion": "580.105.8",
        "cudaDriverVersion": "13.0.0",
        "addressingMode": "HMM",
        "resource.kubernetes.io/pciBusID": here.agent.built.addresses[1],
        "resource.kubernetes.io/numaNode": 0,
        "nvlinkGroup": here.uuids[0],
    }
    assert plain(devices["gpu-1"]["capacity"]) == {"memory": "81559Mi"}
    instance = plain(devices[large]["attributes"])
    assert (instance["type"], instance["profile"], instance["parentUUID"]) == (
        "mig",
        "3g.40gb",
        here.uuids[2],
    )
    capacity = plain(devices[large]["capacity"])
    assert (capacity["copyEngines"], sum(name.startswith("memorySlice") for name in capacity)) == ("3", 4)
    [stored] = here.api.slices.values()
    assert stored["metadata"]["ownerReferences"][0]["name"] == stored["spec"]["pool"]["name"] == "worker-0"

    claim = here.api.allocate("both", "gpu-1", {"request": "part/large", "device": large})
    claim["status"]["allocation"]["devices"]["results"].append({"driver": "dra.net", "device": "nic-0"})
    prepared = here.kubelet.prepare(claim)
    assert prepared.devices == [("gpu", "worker-0", "gpu-1"), ("part", "worker-0", large)]
    assert prepared.cdi_devices == [f"{VENDOR}=gpu-1", f"{VENDOR}={large}"]
    assert here.nodes_in_spec("gpu-1") == here.nodes_in_spec(here.uuids[1])
    assert sum("nvidia-caps" in path for path in here.nodes_in_spec(large)) == 2
    assert [device["uuid"] for device in here.recorded()["both"]["devices"]] == [
        here.uuids[1],
        instance["uuid"],
    ]
    assert "nvidia.com/gpu" not in here.agent.kubelet.plugins


def test_a_device_has_one_claim_but_for_admin_access(dra):
    here = dra().start()
    assert "nvlinkGroup" not in here.until_published("gpu-0", "gpu-1")["gpu-0"]["attributes"]
    first = here.prepare("first", "gpu-0")
    assert here.kubelet.prepare(first).cdi_devices == [f"{VENDOR}=gpu-0"]
    second, third = here.api.allocate("second", "gpu-0"), here.api.allocate("third", "gpu-1")
    errors = [each.error for each in here.kubelet.prepare_all(second, third)]
    assert errors == ["gpu-0 is in use by the claim ml/first", ""]
    here.prepare("monitor", {"device": "gpu-0", "adminAccess": True})
    assert [here.kubelet.unprepare(first) for _ in range(2)] == ["", ""]
    assert here.kubelet.prepare(second).error == ""
    assert list(here.recorded()) == ["third", "monitor", "second"]


def test_bad_claims_and_parameters_are_explained(dra):
    here = dra().start()
    slicing, mps = {"strategy": "TimeSlicing"}, {"strategy": "MPS"}
    for entry, error in [
        (config({"strategy": "Mps"}), 'sharing.strategy is "Mps", and must be TimeSlicing or MPS'),
        (config(slicing, kind="VfioDeviceConfig"), "must be GpuConfig or MigDeviceConfig"),
        (config(slicing, apiVersion="v1"), 'apiVersion is "v1"'),
        (config(slicing, shareing={}), "shareing is not a key here"),
        (config("MPS"), 'sharing is "MPS", and must be an object'),
        (config(slicing | {"mpsConfig": {}}), "sharing.mpsConfig is not a key here"),
        (config(slicing | {"timeSlicingConfig": {"interval": 3}}), "Default or Short or Medium or Long"),
        (config(mps | {"mpsConfig": {"defaultActiveThreadPercentage": 101}}), "a number from 1 to 100"),
        (
            config(mps | {"mpsConfig": {"defaultPinnedDeviceMemoryLimit": "4GB"}}),
            "a quantity of at least 1Mi",
        ),
        (config(mps | {"mpsConfig": {"defaultPerDevicePinnedMemoryLimit": {"1": "1Gi"}}}), "names '1'"),
        (config(slicing, kind="MigDeviceConfig", requests=["gpu"]), "so the kind must be GpuConfig"),
    ]:
        said = here.refusal("bad", "gpu-0", config=[entry])
        assert said.startswith("config 1 of the claim: ") and error in said
    assert "the node has no working device gpu-7" in here.refusal("bad", "gpu-7")
    assert "no GPU of this node" in here.refusal("bad", {"device": "gpu-0", "pool": "worker-1"})
    replaced = here.api.allocate("bad", "gpu-0")
    here.api.allocate("bad", "gpu-0")
    assert here.kubelet.prepare(replaced).error == "another claim has its name now"
    for key, error in (("name", "that is not a claim's name"), ("uid", "that is not a claim's UID")):
        assert here.kubelet.prepare({"metadata": replaced["metadata"] | {key: "../x"}}).error == error
    with pytest.raises(Exception, match="not protobuf"):
        here.kubelet.call("NodePrepareResources", b"\x0a\xff")
    assert here.recorded() == {}

    # The claim beats its class, whatever the order, and what is for another driver or type is passed over.
    long = config(slicing | {"timeSlicingConfig": {"interval": "Long"}})
    others = [config(mps, source="FromClass"), config(mps, kind="MigDeviceConfig")]
    others.append({"source": "FromClaim", "opaque": {"driver": "dra.net", "parameters": {"mtu": 9000}}})
    here.prepare("good", "gpu-0", config=[long, *others])
    assert here.recorded()["good"]["devices"][0]["mps"] is None
    here.until(lambda: ("worker-0", "TimeSliceNotSet") in here.agent.events())


def test_slices_return_when_the_kubelet_deletes_them_and_are_not_written_again(dra):
    here = dra().start()
    here.until_published("gpu-0", "gpu-1")
    # A kubelet that starts may delete them after it has registered the driver.
    here.register()
    here.api.slices.clear()
    here.until_published("gpu-0", "gpu-1")
    here.agent.stop()
    assert not here.kubelet.finds_driver()
    writes, calls = here.api.writes, here.agent.api.calls
    calls.clear()
    here.start().until(lambda: calls.count(("GET", SLICES)) >= 2)
    assert here.api.writes == writes
    assert {method for method, path in calls if path.startswith(SLICES)} == {"GET"}


def test_claims_survive_a_reboot(dra):
    here = dra().start()
    claim = here.prepare("train", "gpu-1")
    here.agent.kill()
    for directory in ("run/cdi", "run/gpunode"):
        shutil.rmtree(here.root / directory)
    change_node(here.agent.built.host, {"boot_id": "22222222-2222-4222-8222-222222222222"})
    here.start()
    assert "/dev/nvidia1" in here.nodes_in_spec("gpu-1")
    assert "in use by the claim ml/train" in here.refusal("other", "gpu-1")
    shutil.rmtree(here.root / "run/cdi")
    assert here.kubelet.prepare(claim).cdi_devices == [f"{VENDOR}=gpu-1"]
    assert "/dev/nvidia1" in here.nodes_in_spec("gpu-1")


def test_an_agent_that_is_killed_inside_prepare_prepares_again(dra):
    here = dra().start()
    claim, asked, killed = here.api.allocate("train", "gpu-0"), threading.Event(), threading.Event()

    def hold(method, path, body):
        if "resourceclaims" in path:
            asked.set()
            killed.wait(120)

    here.agent.api.intercept = hold
    call = here.in_background(here.kubelet.prepare, claim)
    here.until(asked.is_set)
    here.agent.kill()
    killed.set()
    assert call.exception()
    assert here.start().kubelet.prepare(claim).error == ""
    del here.api.claims["train"]
    assert (here.kubelet.unprepare(claim), here.recorded()) == ("", {})


def test_the_gpu_of_a_pod_that_was_deleted_by_force_waits_for_its_end(dra):
    here = dra().start()
    old = here.prepare("old", "gpu-0")
    del here.api.claims["old"]
    call = here.in_background(here.kubelet.prepare, here.api.allocate("new", "gpu-0"))
    here.agent.until_logged("gpu-0 is still in use by the claim ml/old, whose pod is ending")
    assert list(here.recorded()) == ["old"]
    assert here.kubelet.unprepare(old) == ""
    assert call.result().error == ""
    # No call will come for a claim that the kubelet has forgotten.
    del here.api.claims["new"]
    here.kubelet.track(set())
    here.prepare("newest", "gpu-0")
    assert list(here.recorded()) == ["newest"]


@pytest.mark.parametrize("has_taints", [True, False])
def test_a_gpu_that_is_lost_while_claimed_is_withdrawn_and_returns(dra, has_taints):
    here = dra()
    here.api.has_taints = has_taints
    claim = here.start().prepare("train", "gpu-1")
    change_node(here.agent.built.host, {"gpu": {1: {"fault": LOST}}})
    here.agent.log_xid(1, 79)
    here.until_published("gpu-0")
    if has_taints:
        wanted = {"key": "gpu.nvidia.com/gpu-lost", "value": "gpu-fell-off-bus", "effect": "NoSchedule"}
        here.until(lambda: wanted.items() <= here.api.devices()["gpu-1"]["taints"][0].items())
    else:
        assert list(here.api.devices()) == ["gpu-0"]
    here.until(lambda: "fallen off" in here.kubelet.health.get("gpu-1", ""))
    assert here.kubelet.health["gpu-0"] == ""
    assert here.kubelet.unprepare(claim) == ""
    assert here.refusal("next", "gpu-1").startswith("gpu-1 is unfit (gpu-fell-off-bus): ")

    change_node(here.agent.built.host, {"gpu": {1: {"fault": None}}})
    here.agent.log_reload()
    here.until_published("gpu-0", "gpu-1")
    here.until(lambda: here.kubelet.health["gpu-1"] == "")
    here.prepare("next", "gpu-1")


def test_a_claim_that_tolerates_the_taint_gets_the_gpu(dra):
    here = dra({"kernel_log": ["NVRM: Xid (PCI:<gpu0.slot>): 48, detail"]})
    here.api.has_taints = True
    [taint] = here.start().until_published("gpu-1")["gpu-0"]["taints"]
    assert taint["key"] == "gpu.nvidia.com/unfit"
    assert "unfit" in here.refusal(
        "test", {"device": "gpu-0", "tolerations": [{"key": "other", "operator": "Exists"}]}
    )
    here.prepare("test", {"device": "gpu-0", "tolerations": [{"key": taint["key"], "value": taint["value"]}]})


def test_nothing_is_published_where_the_runtime_would_not_inject(dra):
    here = dra({"engine": {"version": "1.6.20", "handler": "default"}, "toolkit": {}}).start()
    assert "claims need CDI" in here.agent.until_condition("True", "RuntimeLacksCdiSupport")
    here.until(lambda: ("GET", SLICES) in here.agent.api.calls)
    assert "would not pass the GPU on" in here.refusal("train", "gpu-0")
    assert here.api.writes == 0


def test_a_label_moves_the_node_without_handing_a_gpu_out_twice(dra):
    here = dra()
    here.agent.start("--mode", "plugin").until_offered(0, 1)
    assert not here.kubelet.finds_driver()
    here.kubelet.pods = pod("old", [here.uuids[0] + "::1"])
    here.agent.api.labels = {MODE: "dra"}
    here.register().until_published("gpu-1")
    here.until(lambda: ("worker-0", "GpuHandoverPending") in here.agent.events())
    call = here.in_background(here.kubelet.prepare, claim := here.api.allocate("train", "gpu-0"))
    here.agent.until_logged("a pod has gpu-0 from a device plugin")
    here.kubelet.pods = b""
    here.until_published("gpu-0", "gpu-1")
    assert call.result().error == ""

    here.agent.kubelet.plugins.clear()
    here.agent.api.labels = {MODE: "plugin"}
    here.until(lambda: not here.api.slices)
    lists = here.agent.until_offered(1).lists
    assert {each[here.uuids[0]] for each in lists} == {"Unhealthy"}
    assert "no longer offers" in here.refusal("late", "gpu-1")

    # Nor does an agent that no longer follows the label forget the claim.
    here.agent.kill()
    lists = here.agent.start().until_offered(1).lists
    assert {each[here.uuids[0]] for each in lists} == {"Unhealthy"}
    assert here.register().kubelet.unprepare(claim) == ""
    here.agent.until_offered(0, 1)
    here.until(lambda: not here.kubelet.finds_driver())


def test_the_pods_of_other_device_plugins_keep_their_gpus(dra):
    here = dra({"gpus": 4})
    here.kubelet.pods = pod("gke", ["nvidia1/vgpu0"]) + pod("hami", [here.uuids[2] + "-7"])
    here.kubelet.pods += pod("adapter", ["0000:3b:00.2"], resource="nvidia.com/hostdev")
    here.start().until_published("gpu-0", "gpu-3")
    # One that the kubelet lists only later is seen when a claim asks for its GPU.
    here.kubelet.pods = b""
    here.until_published("gpu-0", "gpu-1", "gpu-2", "gpu-3")
    here.kubelet.pods = pod("late", ["nvidia0"])
    call = here.in_background(here.kubelet.prepare, here.api.allocate("train", "gpu-0"))
    here.agent.until_logged("a pod has gpu-0 from a device plugin")
    here.kubelet.pods = b""
    assert call.result().error == ""


def test_a_device_plugin_that_starts_later_ends_the_offer(dra, monkeypatch):
    here = dra().start()
    here.until_published("gpu-0", "gpu-1")
    # The publication causes a scan. It has passed once a lost spec is back.
    here.until((here.root / "run/gpunode/dra.json").exists)
    (here.root / SPEC).unlink()
    here.until(lambda: here.nodes_in_spec("gpu-0"))
    monkeypatch.chdir(here.agent.kubelet.directory)  # the whole path may be too long
    with socket.socket(socket.AF_UNIX) as rival:
        rival.bind("starting")
        rival.listen()
        os.rename("starting", "nvidia-gpu.sock")
        here.until(lambda: not here.api.slices)


def test_a_claim_outlasts_the_move_to_watching(dra):
    here = dra().start()
    here.until_published("gpu-0", "gpu-1")
    claim = here.prepare("train", "gpu-0")
    here.agent.api.labels = {MODE: "watch"}
    here.agent.until_logged("watching only")
    assert "dra-driver-missing" not in here.agent.log()
    here.agent.stop()
    held = {
        "ClaimUID": claim["metadata"]["uid"],
        "ClaimName": "train",
        "Namespace": "ml",
        "PodUIDs": {"7": {}},
    }
    held["DriverState"] = {"gpu.nvidia.com": {"Devices": [{"DeviceName": "gpu-0"}]}}
    checkpoint = {"Data": json.dumps({"ClaimInfoStateList": [held]})}
    (here.kubelet.directory / "dra_manager_state").write_text(json.dumps(checkpoint))
    here.start().agent.until_logged("watching only")
    assert "dra-driver-missing" not in here.agent.log()
    assert here.kubelet.prepare(claim).cdi_devices == [f"{VENDOR}=gpu-0"]
    assert (here.kubelet.unprepare(claim), here.recorded()) == ("", {})


def test_an_unreadable_record_stops_every_offer_until_it_is_removed(dra):
    here = dra()
    (here.root / CLAIMS).parent.mkdir(parents=True, exist_ok=True)
    (here.root / CLAIMS).write_text(json.dumps({"schema": "gpunode.claims/1", "claims": [{"uid": 7}]}))
    here.agent.start()
    assert f"/{CLAIMS}: " in here.agent.until_condition("True", "ClaimsUnreadable")
    assert here.agent.plugin().healthy() == []
    (here.root / CLAIMS).unlink()
    here.agent.until_offered(0, 1)


def test_it_stands_back_from_another_driver_and_tells_of_a_refusal(dra, monkeypatch):
    here = dra()
    monkeypatch.chdir(here.kubelet.directory / "plugins_registry")  # the whole path may be too long
    with socket.socket(socket.AF_UNIX) as rival:
        rival.bind("gpu.nvidia.com-5a1c-reg.sock")
        rival.listen()
        here.agent.start("--mode", "dra").until_logged("another DRA driver answers")
        assert not here.kubelet.finds_driver()
    here.until(here.kubelet.finds_driver)
    here.kubelet.register(error="none of the supported services")
    assert "none of the supported services" in here.agent.until_condition("True", "DraNotRegistered")
    assert not [path for _, path in here.agent.api.calls if path.startswith(SLICES)]
