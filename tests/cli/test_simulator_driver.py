"""What the simulated libraries answer, and when."""

import ctypes
import re
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest
from test_simulator_support import (
    GPU_IS_LOST,
    INSUFFICIENT_SIZE,
    INVALID_ARGUMENT,
    LIBRARIES,
    NOT_SUPPORTED,
    UNINITIALIZED,
    handle,
    in_a_child,
    load,
    number,
    printed_by,
    processes,
    start,
    text,
)

PROJECT = Path(__file__).resolve().parents[2]
HGX = {"model": "H100", "gpus": 8}
IN_PROGRESS, COMPLETED = 2, 3


class Fabric(ctypes.Structure):
    _fields_ = [
        ("version", ctypes.c_uint),
        ("cluster", ctypes.c_ubyte * 16),
        ("status", ctypes.c_uint),
        ("clique", ctypes.c_uint),
        ("state", ctypes.c_ubyte),
        ("mask", ctypes.c_uint),
        ("summary", ctypes.c_ubyte),
    ]


def fabric_state(nvml):
    fabric = Fabric()  # without its version, it begins as the unversioned structure
    assert nvml.nvmlDeviceGetGpuFabricInfo(handle(nvml, 0), ctypes.byref(fabric, 4)) == 0
    return fabric.state


def timed(function, *arguments):
    began = time.monotonic()
    return function(*arguments), time.monotonic() - began


def declared(header):
    return re.findall(r"X\(((?:nvml|cu)[A-Z]\w+),", (PROJECT / "src" / header).read_text())


def not_refused(library, names, refusal):
    """Calls each function with zeroed memory for every argument."""
    arguments = [ctypes.create_string_buffer(1 << 15) for _ in range(11)]
    return {name for name in names if getattr(library, name)(*arguments) != refusal}


def test_every_function_that_gpunode_declares_is_exported(node):
    names, nvml = declared("driver/nvml_api.h"), load(node({}))
    assert len(names) > 40
    assert [name for name in names if not hasattr(nvml, name)] == []


def test_missing_symbols_are_absent_for_dlsym(node):
    nvml = load(node({"driver": {"version": "470.256.02", "missing_symbols": ["nvmlDeviceGetBrand"]}}))
    assert not hasattr(nvml, "nvmlDeviceGetMemoryInfo_v2")
    assert not hasattr(nvml, "nvmlDeviceGetBrand")
    assert hasattr(nvml, "nvmlDeviceGetMemoryInfo")


def test_a_copy_answers_by_itself(node, tmp_path):
    built = node({"model": "RTX4090", "gpu": {1: {"celsius": 71}}})
    copy = tmp_path / "copy.so"
    copy.write_bytes((built.root / LIBRARIES / "libnvidia-ml.so.1").read_bytes())
    shutil.rmtree(built.root)
    nvml = ctypes.CDLL(str(copy))
    assert nvml.nvmlInit_v2() == 0
    assert text(nvml.nvmlDeviceGetUUID, handle(nvml, 1)) == built.uuids[1]
    assert number(nvml.nvmlDeviceGetTemperature, handle(nvml, 1), 0) == (0, 71)
    assert number(nvml.nvmlDeviceGetNvLinkState, handle(nvml, 1), 0)[0] == NOT_SUPPORTED


def test_process_lists_are_by_kind_and_ask_for_room(node):
    built = node({"processes": [{"uses": [{"mib": 10}]}, {"uses": [{"mib": 20, "kind": "mps"}]}]})
    nvml = start(built)
    gpu, count = handle(nvml, 0), ctypes.c_uint(0)
    assert processes(nvml.nvmlDeviceGetComputeRunningProcesses_v2, gpu) == [(built.pids[0], 10)]
    assert processes(nvml.nvmlDeviceGetMPSComputeRunningProcesses_v3, gpu) == [(built.pids[1], 20)]
    assert processes(nvml.nvmlDeviceGetGraphicsRunningProcesses_v2, gpu) == []
    assert nvml.nvmlDeviceGetComputeRunningProcesses_v2(gpu, ctypes.byref(count), None) == INSUFFICIENT_SIZE
    assert count.value == 1


def test_a_mig_instance_has_its_own_name_and_processes(node):
    gpu = {0: {"mig": ["3g.40gb", "1g.10gb"]}}
    built = node({"model": "A100-PCIe", "gpu": gpu, "processes": [{"uses": [{"mig": 1, "mib": 5}]}]})
    nvml, instance = start(built), ctypes.c_void_p()
    assert nvml.nvmlDeviceGetMigDeviceHandleByIndex(handle(nvml, 0), 1, ctypes.byref(instance)) == 0
    assert text(nvml.nvmlDeviceGetName, instance).endswith("MIG 1g.10gb")
    assert processes(nvml.nvmlDeviceGetComputeRunningProcesses_v2, instance) == [(built.pids[0], 5)]


@pytest.mark.parametrize(("driver", "seen"), [("525.85.12", [(500, 1), (600, 2)]), ("580.105.08", [(1, 1)])])
def test_what_a_container_sees_of_pids_depends_on_the_driver(node, driver, seen):
    containers = [
        {"name": "own", "pid": 500, "uses": [{"mib": 1}]},
        {"name": "other", "pid": 600, "uses": [{"mib": 2}]},
    ]
    nvml = start(node({"driver": {"version": driver}, "containers": containers, "inside": "own"}))
    assert processes(nvml.nvmlDeviceGetComputeRunningProcesses_v2, handle(nvml, 0)) == seen


def test_a_fault_begins_at_its_call_and_spares_other_gpus(node):
    fault = {"kind": "error", "code": GPU_IS_LOST, "from_call": "nvmlDeviceGetPowerUsage"}
    nvml = start(node({"gpu": {1: {"fault": fault}}}))
    healthy, faulty = handle(nvml, 0), handle(nvml, 1)
    assert number(nvml.nvmlDeviceGetMinorNumber, faulty) == (0, 1)
    assert number(nvml.nvmlDeviceGetPowerUsage, faulty)[0] == GPU_IS_LOST
    assert number(nvml.nvmlDeviceGetMinorNumber, faulty)[0] == GPU_IS_LOST
    assert number(nvml.nvmlDeviceGetPowerUsage, healthy)[0] == 0


def test_a_delay_takes_its_time(node):
    nvml = load(node({"driver": {"fault": {"kind": "delay", "milliseconds": 50}}}))
    began = time.monotonic()
    assert nvml.nvmlInit_v2() == 0
    assert time.monotonic() - began >= 0.05


def test_a_crash_kills_the_caller(node):
    with in_a_child(node({"driver": {"fault": {"kind": "crash"}}}), "nvml.nvmlInit_v2()") as child:
        assert child.wait(10) == -signal.SIGSEGV


@pytest.mark.parametrize(("kind", "ended_by"), [("hang", signal.SIGTERM), ("stubborn-hang", signal.SIGKILL)])
def test_only_a_stubborn_hang_outlives_sigterm(node, kind, ended_by):
    with in_a_child(node({"driver": {"fault": {"kind": kind}}}), "nvml.nvmlInit_v2()") as child:
        time.sleep(0.5)
        child.terminate()
        time.sleep(0.3)
        child.kill()
        assert child.wait(10) == -ended_by


@pytest.mark.parametrize(
    ("description", "status"),
    [
        ({}, 0),
        ({"driver": {"uvm": False}}, 999),
        ({"driver": {"libraries": "550.163.01"}}, 803),
        ({"model": "H100", "gpus": 8, "driver": {"fabric_manager": False}}, 802),
    ],
)
def test_cuinit_follows_the_nodes_state(node, description, status):
    assert load(node(description), "libcuda.so.1").cuInit(0) == status


def test_nvml_refuses_nearly_everything_before_it_is_started(node):
    names = set(declared("driver/nvml_api.h")) - {"nvmlInit_v2"}
    assert not_refused(load(node(HGX)), names, UNINITIALIZED) == {"nvmlShutdown", "nvmlSystemGetNVMLVersion"}


def test_nvml_counts_its_users(node):
    nvml = start(node({}))
    gpu = handle(nvml, 0)
    assert (nvml.nvmlInit_v2(), nvml.nvmlShutdown()) == (0, 0)
    assert number(nvml.nvmlDeviceGetMinorNumber, gpu)[0] == 0
    assert (nvml.nvmlShutdown(), nvml.nvmlShutdown()) == (0, 0)
    assert number(nvml.nvmlDeviceGetMinorNumber, gpu)[0] == UNINITIALIZED
    assert nvml.nvmlInit_v2() == 0
    assert number(nvml.nvmlDeviceGetMinorNumber, gpu)[0] == 0


@pytest.mark.parametrize(("driver", "count"), [({}, (0, 2)), ({"uvm": False}, (3, 0))])
def test_cuda_refuses_nearly_everything_until_cuinit_succeeds(node, driver, count):
    cuda = load(node({"driver": driver}), "libcuda.so.1")
    names = set(declared("checks/cuda_api.h")) - {"cuInit", "cuDriverGetVersion", "cuEventElapsedTime"}
    assert (len(names) > 20, not_refused(cuda, names, 3)) == (True, set())
    assert number(cuda.cuDriverGetVersion) == (0, 12040)
    cuda.cuInit(0)
    assert number(cuda.cuDeviceGetCount) == count


@pytest.mark.parametrize(
    ("description", "is_up"),
    [
        ({"model": "A100"}, 1),
        ({"model": "A100", "driver": {"fabric_manager": False}}, 0),
        (
            {
                "model": "A100",
                "virtual_machine": True,
                "driver": {"fabric_manager": False, "fabric_ready": True},
            },
            1,
        ),
        ({"model": "A100", "gpus": 4, "driver": {"fabric_manager": False}}, 1),
        ({"model": "H100", "driver": {"fabric_manager": False}}, 1),
    ],
)
def test_before_hopper_a_switched_boards_links_need_fabric_manager(node, description, is_up):
    nvml = start(node({"gpus": 8} | description))
    assert {number(nvml.nvmlDeviceGetNvLinkState, handle(nvml, 3), link) for link in range(12)} == {
        (0, is_up)
    }


def test_a_link_past_the_last_is_an_invalid_argument(node):
    nvml = start(node(HGX | {"gpu": {1: {"nvlinks": 36, "nvlinks_down": [35]}}}))
    state = nvml.nvmlDeviceGetNvLinkState
    assert [number(state, handle(nvml, 0), link)[0] for link in (17, 18)] == [0, INVALID_ARGUMENT]
    assert [number(state, handle(nvml, 1), link) for link in (34, 35, 36)] == [
        (0, 1),
        (0, 0),
        (INVALID_ARGUMENT, 0),
    ]


def test_on_hopper_cuinit_waits_before_it_gives_up_on_the_fabric(node):
    built = node(HGX | {"driver": {"fabric_manager": False, "fabric_wait_milliseconds": 1300}})
    status, seconds = timed(load(built, "libcuda.so.1").cuInit, 0)
    assert (status, seconds >= 1.3) == (802, True)


def test_registration_is_in_progress_after_nvmlinit(node):
    assert (
        fabric_state(start(node(HGX | {"driver": {"fabric_registration_milliseconds": 600_000}})))
        == IN_PROGRESS
    )


def test_cuinit_waits_for_the_registration(node):
    built = node(HGX | {"driver": {"fabric_registration_milliseconds": 300}})
    nvml = start(built)
    status, seconds = timed(load(built, "libcuda.so.1").cuInit, 0)
    assert (status, seconds >= 0.3, fabric_state(nvml)) == (0, True, COMPLETED)


def test_a_process_that_used_the_driver_is_slow_to_end(node):
    built = node({"driver": {"exit_milliseconds": 300}})
    code = (
        "nvml.nvmlInit_v2(); began = time.monotonic(); nvml.nvmlShutdown(); print(time.monotonic() - began)"
    )
    assert float(printed_by(built, code)) >= 0.3
    with in_a_child(built, "print(cuda.cuInit(0)); time.sleep(30)") as child:
        assert child.stdout.readline() == "0\n"
        status, seconds = timed(lambda: child.terminate() or child.wait(10))
    assert (status, seconds >= 0.3) == (-signal.SIGTERM, True)


@pytest.fixture
def mps_daemon(node, monkeypatch):
    built = node({"files": {"/tmp/nvidia-mps": {"kind": "directory"}}})
    monkeypatch.chdir(built.root / "tmp/nvidia-mps")  # the whole path may not fit an address
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind("control")
        listener.listen()
        listener.settimeout(10)
        yield built, listener


@pytest.mark.parametrize("is_named", [False, True])
def test_cuinit_waits_for_an_mps_daemon(node, mps_daemon, is_named):
    built, listener = mps_daemon
    variables = {"CUDA_MPS_PIPE_DIRECTORY": str(built.root / "tmp/nvidia-mps")} if is_named else {}
    with in_a_child(node({}) if is_named else built, "print(cuda.cuInit(0))", env=variables) as child:
        with listener.accept()[0] as client:
            with pytest.raises(subprocess.TimeoutExpired):
                child.wait(0.3)
            client.send(b"ready")
        assert child.stdout.read() == "0\n"


def test_another_pipe_directory_avoids_the_mps_daemon(mps_daemon):
    variables = {"CUDA_MPS_PIPE_DIRECTORY": "/dev/null/none"}
    assert printed_by(mps_daemon[0], "print(cuda.cuInit(0))", env=variables) == "0"


def test_a_gpu_has_several_faults_each_for_several_calls(node):
    faults = [
        {"kind": "delay", "milliseconds": 100, "only_call": "nvmlDeviceGetFanSpeed"},
        {"kind": "error", "code": 27, "only_call": ["nvmlDeviceGetFanSpeed", "nvmlDeviceGetPowerUsage"]},
        {"kind": "error", "code": 999, "from_call": "nvmlDeviceGetBrand"},
    ]
    nvml = start(node({"gpu": {0: {"fault": faults}}}))
    gpu = handle(nvml, 0)
    (status, _), seconds = timed(number, nvml.nvmlDeviceGetFanSpeed, gpu)
    assert (status, seconds >= 0.1) == (27, True)
    calls = ["PowerUsage", "MinorNumber", "Brand", "MinorNumber", "PowerUsage"]
    assert [number(getattr(nvml, f"nvmlDeviceGet{call}"), gpu)[0] for call in calls] == [27, 0, 999, 999, 27]


@pytest.mark.parametrize(
    ("health", "mask", "summary"),
    [("healthy", 0xAA, 1), ("unhealthy", 0x9A, 2), ("limited-capacity", 0xA9, 3)],
)
def test_only_version_3_of_the_fabrics_health_has_a_summary(node, health, mask, summary):
    nvml = start(node(HGX | {"gpu": {0: {"fabric_health": health}}}))
    for version, wanted in [(0x02000024, 77), (0x03000028, summary)]:
        fabric = Fabric(version, summary=77)
        assert nvml.nvmlDeviceGetGpuFabricInfoV(handle(nvml, 0), ctypes.byref(fabric)) == 0
        assert (fabric.state, fabric.mask, fabric.summary) == (COMPLETED, mask, wanted)


def test_the_sram_threshold_and_any_recovery_action_reach_nvml(node):
    gpu = {0: {"sram_threshold_exceeded": True, "recovery_action": 7}}
    nvml = start(node({"model": "H100", "driver": {"version": "580.105.08"}, "gpu": gpu}))
    sram, field = (ctypes.c_uint * 26)(0x01000068), (ctypes.c_uint * 10)(230)
    assert nvml.nvmlDeviceGetSramEccErrorStatus(handle(nvml, 0), sram) == 0
    assert nvml.nvmlDeviceGetFieldValues(handle(nvml, 0), 1, field) == 0
    assert (sram[24], field[7], field[8]) == (1, 0, 7)


def test_a_gb10_has_no_memory_of_its_own_and_one_lane_of_a_wide_port(node):
    built = node({"model": "GB10", "gpus": 1, "driver": {"version": "580.95.05", "flavour": "open"}})
    nvml = start(built)
    gpu = handle(nvml, 0)
    assert nvml.nvmlDeviceGetMemoryInfo(gpu, (ctypes.c_ulonglong * 3)()) == NOT_SUPPORTED
    assert number(nvml.nvmlDeviceGetCurrPcieLinkWidth, gpu) == (0, 1)
    assert number(nvml.nvmlDeviceGetCurrPcieLinkGeneration, gpu) == (0, 1)
    port = (built.root / "sys/bus/pci/devices" / built.addresses[0]).resolve().parent
    assert (port.parent.name, (port / "max_link_width").read_text()) == ("pci0000:00", "16\n")
