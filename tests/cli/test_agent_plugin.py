"""gpunode agent as a device plugin: what it offers, and what it answers the kubelet."""

import json
import socket

import pytest
from test_agent_support import GPU, SPEC, rig  # noqa: F401

# ruff: noqa: F811
KIND = "k8s.device-plugin.nvidia.com/gpu"
WITH_HANDLER = {"engine": {"version": "1.6.20"}, "toolkit": {}}


def sliced(replicas, name=GPU, **switches):
    resources = [{"name": name, "replicas": replicas}]
    return json.dumps({"version": "v1", "sharing": {"timeSlicing": {"resources": resources} | switches}})


def refusal(call):
    with pytest.raises(Exception, match="StatusCode") as caught:
        call()
    return caught.value.code().name, caught.value.details()


def test_gpus_go_out_as_cdi_devices_that_the_spec_defines(rig):
    here = rig().start()
    plugin = here.until_offered(0, 1)
    allocation = plugin.allocate(here.uuids[1])
    assert allocation.cdi_devices == [f"{KIND}={here.uuids[1]}"]
    assert allocation.annotations == {"cdi.k8s.io/gpunode_gpu": f"{KIND}={here.uuids[1]}"}
    assert allocation.variables == {}
    spec = json.loads((here.root / SPEC).read_text())
    assert spec["kind"] == KIND
    assert {here.uuids[1], "1"} < {device["name"] for device in spec["devices"]}
    assert spec["containerEdits"]["hooks"][0]["path"] == "/usr/bin/gpunode"
    assert plugin.has_preference
    here.until_condition("False", "NoProblemFound")
    assert here.api.events == []
    assert here.http.until_it_reads("0", "1").value("gpunode_gpu_healthy", gpu="0") == 1
    assert here.http.get("/readyz")[0] == 200
    here.stop()
    assert [path.name for path in here.kubelet.directory.glob("*.sock")] == ["kubelet.sock"]


def test_bad_calls_are_refused_and_harm_nothing(rig):
    here = rig().start()
    plugin = here.until_offered(0, 1)
    assert refusal(lambda: plugin.allocate("GPU-%é")) == ("INVALID_ARGUMENT", f"{GPU} has no device GPU-%é")
    assert refusal(lambda: plugin.call("Allocate", b"\x0a\x7f"))[0] == "INVALID_ARGUMENT"
    assert refusal(lambda: plugin.call("Nothing", b""))[0] == "UNIMPLEMENTED"
    assert plugin.prefer(5, [here.uuids[0], "GPU-unknown"]) == [here.uuids[0]]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(here.kubelet.directory)
        idle = [socket.socket(socket.AF_UNIX) for _ in range(40)]
        for client in idle:
            client.connect("nvidia-gpu.sock")
        idle[-1].sendall(b"GET / HTTP/1.1\r\n\r\n" * 5)
        while idle[-1].recv(4096):
            pass
    assert plugin.allocate(here.uuids[0]).cdi_devices
    assert plugin.healthy() == here.uuids
    for client in idle:
        client.close()


def test_an_older_runtime_gets_the_variable(rig):
    here = rig(WITH_HANDLER).start("--pass-device-specs", "--gds-enabled", "--device-id-strategy", "index")
    allocation = here.until_offered(0, 1).allocate(here.uuids[1])
    assert allocation.variables == {"NVIDIA_VISIBLE_DEVICES": "1", "NVIDIA_GDS": "enabled"}
    assert {"/dev/nvidia1", "/dev/nvidiactl", "/dev/nvidia-uvm"} <= allocation.devices.keys()
    assert "/dev/nvidia0" not in allocation.devices
    assert (allocation.cdi_devices, allocation.annotations) == ([], {})
    assert not (here.root / SPEC).exists()


def test_a_flag_beats_its_variable_and_that_the_file(rig):
    config = "flags: {plugin: {deviceListStrategy: [envvar], deviceIDStrategy: index, passDeviceSpecs: true}}"
    variables = {"DEVICE_LIST_STRATEGY": "cdi-cri", "PASS_DEVICE_SPECS": "false"}
    here = rig(WITH_HANDLER).start("--device-list-strategy=volume-mounts", config=config, variables=variables)
    allocation = here.until_offered(0, 1).allocate(here.uuids[0])
    assert allocation.variables == {"NVIDIA_VISIBLE_DEVICES": "/var/run/nvidia-container-devices"}
    assert allocation.mounts == {"/var/run/nvidia-container-devices/0": "/dev/null"}
    assert allocation.devices == {}


@pytest.mark.parametrize(
    ("engine", "arguments", "reason", "advice"),
    [
        ({"version": "1.7.24"}, [], "RuntimeNotConfigured", "--enable-cdi"),
        ({"version": "1.6.20", "cdi": True}, [], "RuntimeNotConfigured", "--set-as-default"),
        ({"version": "1.7.24"}, ["--device-list-strategy=cdi-cri"], "RuntimeLacksCdiSupport", "--enable-cdi"),
    ],
)
def test_nothing_is_offered_that_the_runtime_would_drop(rig, engine, arguments, reason, advice):
    here = rig({"engine": {"handler": "none"} | engine}).start(*arguments)
    assert advice in here.until_condition("True", reason)
    assert list(here.plugin().lists[-1].values()) == ["Unhealthy"] * 2


def test_an_agent_in_a_pod_words_each_step_of_that_fix_for_kubectl(rig):
    here = rig({"engine": {"handler": "none", "version": "1.7.24"}})
    here.start("--device-list-strategy=cdi-cri", variables={"GPUNODE_REMOTE_CALLER": '{"node": "n1"}'})
    said = here.until_condition("True", "RuntimeLacksCdiSupport")
    assert "kubectl gpunode exec node/n1 -- gpunode runtime configure" in said and "sudo" not in said


EDITED = {"engine": {"handler": "none", "version": "1.7.24", "cdi": True, "configured": 900}}


def test_a_changed_time_alone_withholds_nothing(rig):
    here = rig(EDITED).start()
    assert here.until_offered(0, 1).allocate(here.uuids[0]).cdi_devices


@pytest.mark.parametrize("evidence", ["a pod without the driver", "gpunode's own edit"])
def test_a_daemon_that_is_seen_to_lag_behind_its_files_is_offered_nothing(rig, evidence):
    here = rig(EDITED | ({"containers": [{"injection": "none"}]} if "pod" in evidence else {}))
    if "edit" in evidence:
        (here.root / "etc/containerd/.config.toml.gpunode-backup").mkdir()
    assert "restart containerd" in here.start().until_condition("True", "RuntimeRestartNeeded")
    assert here.plugin().healthy() == []


def test_a_hook_that_the_node_lacks_holds_the_gpus_back_until_it_is_there(rig):
    here = rig({"files": {}}).start()
    assert "the node has no /usr/bin/gpunode" in here.until_condition("True", "GpusNotPrepared")
    assert here.plugin().healthy() == []
    (here.root / "usr/bin/gpunode").touch()
    here.until_offered(0, 1)


def test_the_spec_and_the_device_nodes_are_kept(rig):
    here = rig({"remove": ["/dev/nvidia1"]}).start()
    here.until_offered(0, 1)
    assert (here.root / "dev/nvidia1").is_char_device()
    whole = (here.root / SPEC).read_text()
    (here.root / SPEC).write_text(whole[:100])
    here.until(lambda: (here.root / SPEC).read_text() == whole)


def test_extra_devices_get_specs_of_their_own(rig):
    here = rig()
    (here.root / "dev/nvidia-caps-imex-channels").mkdir()
    for name in ("gdrdrv", "nvidia-caps-imex-channels/channel0"):
        (here.root / "dev" / name).hardlink_to(here.root / "dev/nvidia0")
    here.start("--gdrcopy-enabled", "--mofed-enabled", "--imex-channel-ids=0,5")
    names = here.until_offered(0, 1).allocate(here.uuids[0]).cdi_devices
    assert [name.partition("/")[2] for name in names[1:]] == ["imex-channel=0", "gdrcopy=all"]
    assert len(list((here.root / "run/cdi").iterdir())) == 3


def test_numa_hints_and_the_closest_gpus(rig):
    here = rig({"gpus": 4, "virtual_machine": True})
    for address, numa in zip(here.built.addresses, [0, 1, -1, 1], strict=True):
        (here.root / "sys/bus/pci/devices" / address / "numa_node").write_text(f"{numa}\n")
    plugin = here.start().until_offered(0, 1, 2, 3)
    assert plugin.numa == {here.uuids[0]: 0, here.uuids[1]: 1, here.uuids[3]: 1}


def test_gpus_with_the_most_nvlinks_between_them_are_preferred(rig):
    # Link N of a GPU goes to the Nth of the other three, in turn. Between 0 and 1, none is up.
    down = {"nvlinks_down": [0, 3, 6, 9]}
    here = rig({"model": "A100", "gpus": 4, "gpu": {"all": down}}).start()
    plugin, uuids = here.until_offered(0, 1, 2, 3), here.uuids
    assert set(plugin.prefer(2, uuids[:3], (uuids[0],))) == {uuids[0], uuids[2]}
    assert set(plugin.prefer(4, uuids)) == set(uuids)


@pytest.mark.parametrize(("policy", "gpus"), [("distributed", [1, 0]), ("packed", [0, 0])])
def test_time_slices_are_spread_or_packed(rig, policy, gpus):
    here = rig().start(f"--shared-devices-allocation-policy={policy}", config=sliced(4))
    plugin = here.plugin()
    assert plugin.healthy() == [f"{uuid}::{n}" for uuid in here.uuids for n in range(4)]
    chosen = plugin.prefer(2, plugin.healthy()[1:])
    assert sorted(each.partition("::")[0] for each in chosen) == sorted(here.uuids[gpu] for gpu in gpus)
    assert len(plugin.allocate(*chosen).cdi_devices) == len(set(gpus))
    labels = here.labels()
    assert [labels[f"gpu.{key}"] for key in ("product", "replicas", "sharing-strategy")] == [
        "NVIDIA-A10G-SHARED",
        "4",
        "time-slicing",
    ]
    here.log_xid(0, 79)
    here.until(lambda: plugin.healthy() == [f"{here.uuids[1]}::{n}" for n in range(4)])


def test_many_shares_under_another_name_one_to_a_container(rig):
    here = rig().start(config=sliced(2000, "gpu", renameByDefault=True, failRequestsGreaterThanOne=True))
    plugin = here.plugin("nvidia.com/gpu.shared")
    assert len(plugin.healthy()) == 4000
    assert len(plugin.prefer(1, plugin.healthy())) == 1
    assert "may ask for 1, not 2" in refusal(lambda: plugin.allocate(*plugin.healthy()[:2]))[1]
    assert here.labels()["gpu.product"] == "NVIDIA-A10G"


def test_mig_mixed(rig):
    description = {"model": "A100-PCIe", "gpu": {0: {"mig": ["3g.40gb", "1g.10gb", "1g.10gb"]}}}
    here = rig(description).start("--mig-strategy=mixed", config=sliced(2, "nvidia.com/mig-3g.40gb"))
    here.until_offered(1)
    small, large = here.plugin("nvidia.com/mig-1g.10gb"), here.plugin("nvidia.com/mig-3g.40gb")
    assert [len(small.healthy()), len(large.healthy())] == [2, 2]
    [name] = small.allocate(small.healthy()[0]).cdi_devices
    assert f'"name": "{name.partition("=")[2]}"' in (here.root / SPEC).read_text()
    wanted = {
        "mig.strategy": "mixed",
        "gpu.count": "2",
        "mig-1g.10gb.count": "2",
        "mig-1g.10gb.product": "NVIDIA-A100-80GB-PCIe-MIG-1g.10gb",
        "mig-3g.40gb.replicas": "2",
        "mig-3g.40gb.slices.gi": "3",
        "mig-3g.40gb.memory": "40000",
    }
    assert wanted.items() <= here.labels().items()
    here.log_xid(0, 48)
    here.until(lambda: small.healthy() == large.healthy() == [])
    here.until_offered(1)


def test_a_mig_profiles_variant_has_a_resource_of_its_own(rig):
    description = {"model": "A100-PCIe", "gpus": 1, "gpu": {0: {"mig": ["1g.10gb+me", "1g.10gb", "1g.10gb"]}}}
    here = rig(description).start("--mig-strategy=mixed")
    here.until(lambda: here.plugin("nvidia.com/mig-1g.10gb.me") and here.plugin("nvidia.com/mig-1g.10gb"))
    counts = [len(here.plugin(f"nvidia.com/mig-{name}").healthy()) for name in ("1g.10gb.me", "1g.10gb")]
    assert counts == [1, 2]


def test_mig_single(rig):
    here = rig({"model": "A100-PCIe", "gpu": {"all": {"mig": ["3g.40gb"] * 2}}}).start(
        "--mig-strategy=single"
    )
    assert [name[:4] for name in here.plugin().healthy()] == ["MIG-"] * 4
    wanted = {"gpu.count": "4", "gpu.product": "NVIDIA-A100-80GB-PCIe-MIG-3g.40gb", "gpu.memory": "40000"}
    assert wanted.items() <= here.labels().items()


def test_a_mig_strategy_that_does_not_fit_says_so(rig):
    description = {"model": "A100-PCIe", "gpu": {0: {"mig": ["7g.80gb"]}}}
    single, none = rig(description).start("--mig-strategy=single"), rig(description).start()
    assert "7g.80gb, whole GPUs" in single.until_condition("True", "MigStrategyUnmet")
    assert single.labels()["gpu.product"].endswith("-MIG-INVALID")
    assert single.kubelet.plugins == {}
    none.until_offered(1)
    none.until(lambda: none.events() == [("worker-0", "MigStrategyUnmet")])
    assert none.api.condition["status"] == "False"
    rig(description | {"gpus": 1}).start().until_condition("True", "MigStrategyUnmet")


def test_the_kubelet_comes_late_and_restarts(rig):
    here = rig({"remove": ["/var/lib/kubelet/device-plugins"]}, kubelet=False).start()
    here.until_logged("waiting for the kubelet")
    here.kubelet.start()
    here.until_offered(0, 1)
    here.kubelet.stop()
    here.kubelet.start()
    here.until_offered(0, 1).channel.close()
    del here.kubelet.plugins[GPU]  # as a kubelet that has lost the stream, and stays
    here.until_offered(0, 1)


def test_it_stands_back_while_another_plugin_runs(rig, monkeypatch):
    here = rig()
    monkeypatch.chdir(here.kubelet.directory)
    with socket.socket(socket.AF_UNIX) as other:
        other.bind("nvidia-gpu.sock")
        other.listen()
        here.start().until(lambda: ("worker-0", "AnotherDevicePlugin") in here.events())
        assert (here.kubelet.plugins, here.api.labels) == ({}, {})
        assert not (here.root / SPEC).exists()
    here.until_offered(0, 1)


def test_a_plugin_that_takes_the_socket_stays_registered(rig):
    first, second = rig().start(), rig().start()
    own = first.until_offered(0, 1)
    first.until_logged("registered with the kubelet")
    second.until_offered(0, 1)
    (first.kubelet.directory / "incoming").hardlink_to(second.kubelet.directory / "nvidia-gpu.sock")
    (first.kubelet.directory / "incoming").replace(first.kubelet.directory / "nvidia-gpu.sock")
    first.until(lambda: first.plugin() is not own and first.plugin().healthy())
    first.until_logged("watching only")


def test_watching_changes_nothing_but_the_condition(rig):
    here = rig({"engine": {}, "toolkit": {}, "device_plugin": {}}).start("--watch-only")
    here.until_condition("False", "NoProblemFound")
    here.log_xid(1, 79)
    here.until_condition("True", "GpuFellOffBus")
    assert (here.kubelet.plugins, here.api.labels) == ({}, {})
    assert not (here.root / SPEC).exists()
    assert here.http.until_it_reads("0", "1").value("gpunode_holds_devices") == 0
