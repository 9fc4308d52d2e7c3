"""What a simulated node remembers, and how a test changes it while it runs."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from gpusim import DescriptionError, change_node
from test_simulator_support import (
    GPU_IS_LOST,
    INVALID_ARGUMENT,
    NO_PERMISSION,
    handle,
    in_a_child,
    number,
    printed_by,
    start,
)

CHANGE_NODE = Path(__file__).resolve().parents[2] / "sim/change-node"
ON_GPU_0 = (
    "nvml.nvmlInit_v2(); gpu = ctypes.c_void_p(); nvml.nvmlDeviceGetHandleByIndex_v2(0, ctypes.byref(gpu))\n"
)
as_root = pytest.mark.skipif(
    os.geteuid() != 0 or "FAKEROOTKEY" in os.environ, reason="NVML's setters need root"
)


def fingerprint(root):
    files = {path: path.lstat() for path in root.rglob("*") if not path.is_dir()}
    return {path: (status.st_ino, status.st_size, status.st_mtime_ns) for path, status in files.items()}


def alarms(gpunode, built):
    report = json.loads(gpunode("doctor", "--root", built.root, "--output", "json", exits=(0, 1)).stdout)
    return [finding["id"] for finding in report["findings"] if finding["severity"] != "info"]


def test_a_loaded_library_sees_a_gpu_get_lost_and_recover(node):
    built = node({"gpu": {"all": {"celsius": 50}}})
    nvml = start(built)
    gpus = [handle(nvml, 0), handle(nvml, 1)]

    def temperatures():
        return [number(nvml.nvmlDeviceGetTemperature, gpu, 0) for gpu in gpus]

    subprocess.run([CHANGE_NODE, built.host, "gpu: {1: {fault: {kind: error, code: 15}}}"], check=True)
    assert temperatures() == [(0, 50), (GPU_IS_LOST, 0)]
    change_node(built.host, {"gpu": {1: {"fault": None}}})
    assert temperatures() == [(0, 50), (0, 50)]
    change_node(built.host, {"gpu": {"all": {"celsius": 60}}})
    assert temperatures() == [(0, 60), (0, 60)]


@pytest.mark.parametrize("call", ["nvml.nvmlInit_v2()", "cuda.cuInit(0)"])
def test_a_call_hangs_until_its_fault_is_lifted(node, call):
    built = node({})
    change_node(built.host, {"driver": {"fault": {"kind": "hang"}}})
    with in_a_child(built, f"sys.exit({call})") as child:
        try:
            with pytest.raises(subprocess.TimeoutExpired):
                child.wait(0.3)
            change_node(built.host, {"driver": {"fault": None}})
            assert child.wait(10) == 0
        finally:
            child.kill()


def test_fabric_manager_stops_and_starts(node, gpunode):
    built = node({"model": "A100", "gpus": 8, "processes": [{"uses": [{}]}]})
    change_node(built.host, {"driver": {"fabric_manager": False}})
    assert alarms(gpunode, built)[0] == "fabric-manager-not-running"
    assert (built.root / f"proc/{built.pids[0]}/comm").read_text() == "python3\n"
    change_node(built.host, {"driver": {"fabric_manager": True}})
    assert alarms(gpunode, built) == []


def test_a_waiting_cuinit_succeeds_when_fabric_manager_starts(node):
    driver = {"fabric_manager": False, "fabric_wait_milliseconds": 30_000}
    built = node({"model": "H100", "gpus": 8, "driver": driver})
    with in_a_child(built, "print(cuda.cuInit(0))") as child:
        change_node(built.host, {"driver": {"fabric_manager": True}})
        assert child.stdout.read() == "0\n"


def test_a_change_touches_only_what_differs_and_reaches_the_logs_readers(node):
    built = node({})
    (built.root / "etc/hostname").write_text("edited\n")
    before = fingerprint(built.root)
    with (built.root / "dev/kmsg").open() as log:
        log.read()
        change_node(
            built.host, {"gpu": {0: {"celsius": 90}}, "kernel_log": ["NVRM: Xid (PCI:<gpu0.slot>): 79"]}
        )
        assert log.read().endswith(";NVRM: Xid (PCI:0000:1a:00): 79\n")
    changed = {path.name for path, _ in before.items() ^ fingerprint(built.root).items()}
    assert changed == {"kmsg", "state", "recipe"}


def test_a_change_reaches_the_view_from_inside_a_container(node):
    built = node({"containers": [{"gpus": [1]}], "inside": "train-0"})
    nvml = start(built)
    change_node(built.host, {"gpu": {1: {"celsius": 77}}})
    assert number(nvml.nvmlDeviceGetTemperature, handle(nvml, 0), 0) == (0, 77)


def test_a_bad_change_changes_nothing(node, tmp_path):
    built = node({})
    before = fingerprint(built.root)
    with pytest.raises(DescriptionError, match=re.escape("node.gpu.0: unknown key 'celcius'")):
        change_node(built.host, {"gpu": {0: {"celcius": 1}}})
    assert fingerprint(built.root) == before
    with pytest.raises(DescriptionError, match="is not the directory of a simulated node"):
        change_node(tmp_path, {})
    with pytest.raises(DescriptionError, match="where its libraries look for their state"):
        change_node(built.host.rename(tmp_path / "moved"), {})


@as_root
def test_what_one_process_sets_the_next_one_sees(node):
    built = node({})
    code = (
        ON_GPU_0 + "print(nvml.nvmlDeviceSetPersistenceMode(gpu, 0), nvml.nvmlDeviceSetComputeMode(gpu, 2))"
    )
    assert printed_by(built, code) == "0 0"
    change_node(built.host, {"gpu": {0: {"celsius": 40}}})
    nvml = start(built)
    assert [number(nvml.nvmlDeviceGetPersistenceMode, handle(nvml, index)) for index in (0, 1)] == [
        (0, 0),
        (0, 1),
    ]
    assert number(nvml.nvmlDeviceGetComputeMode, handle(nvml, 0)) == (0, 2)
    assert nvml.nvmlDeviceSetComputeMode(handle(nvml, 0), 9) == INVALID_ARGUMENT
    code = "cuda.cuInit(0); print(cuda.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0))"
    assert printed_by(built, code, env={"CUDA_VISIBLE_DEVICES": built.uuids[0]}) == "46"


@as_root
def test_a_setting_needs_root_and_the_state_file(node):
    built, code = node({}), ON_GPU_0 + "print(nvml.nvmlDeviceSetPersistenceMode(gpu, 0))"
    assert printed_by(built, "import os; os.seteuid(65534)\n" + code) == str(NO_PERMISSION)
    shutil.rmtree(built.root / "var/lib/gpusim")
    assert printed_by(built, code) == str(NO_PERMISSION)


@pytest.mark.parametrize("call", ["nvml.nvmlInit_v2()", "cuda.cuInit(0)"])
def test_only_a_start_without_persistence_is_slow(node, call):
    built = node({"driver": {"start_milliseconds": 3_600_000}})
    code = f"began = time.monotonic(); assert {call} == 0; print(time.monotonic() - began)"
    assert printed_by(built, code)  # it has not waited for that hour
    change_node(built.host, {"driver": {"start_milliseconds": 300}, "gpu": {1: {"persistence": False}}})
    assert float(printed_by(built, code)) >= 0.3
