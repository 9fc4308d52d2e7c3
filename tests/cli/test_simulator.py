"""The simulator itself: its libraries through dlopen, and its trees through independent readers."""

import ctypes
import json
import re
import signal
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import pytest
from gpusim import DescriptionError

PROJECT = Path(__file__).resolve().parents[2]
LIBRARIES = "usr/lib/x86_64-linux-gnu"
NOT_SUPPORTED, INSUFFICIENT_SIZE, GPU_IS_LOST = 3, 7, 15
MIB = 1 << 20


class ProcessInfo(ctypes.Structure):
    _fields_ = [
        ("pid", ctypes.c_uint),
        ("bytes", ctypes.c_ulonglong),
        ("gpu_instance", ctypes.c_uint),
        ("compute_instance", ctypes.c_uint),
    ]


def load(built, soname="libnvidia-ml.so.1"):
    return ctypes.CDLL(str(built.root / LIBRARIES / soname))


def handle(nvml, index):
    device = ctypes.c_void_p()
    assert nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(device)) == 0
    return device


def number(function, *arguments):
    value = ctypes.c_uint()
    return function(*arguments, ctypes.byref(value)), value.value


def text(function, device):
    buffer = ctypes.create_string_buffer(96)
    assert function(device, buffer, len(buffer)) == 0
    return buffer.value.decode()


def processes(function, device):
    count, entries = ctypes.c_uint(8), (ProcessInfo * 8)()
    assert function(device, ctypes.byref(count), entries) == 0
    return [(each.pid, each.bytes // MIB) for each in entries[: count.value]]


def initialise_in_a_child(built):
    code = "import ctypes, sys; nvml = ctypes.CDLL(sys.argv[1]); print(flush=True); nvml.nvmlInit_v2()"
    library = built.root / LIBRARIES / "libnvidia-ml.so.1"
    child = subprocess.Popen([sys.executable, "-c", code, library], stdout=subprocess.PIPE, env={})
    child.stdout.readline()
    return child


def test_every_function_that_gpunode_declares_is_exported(node):
    declared = re.findall(r"X\((nvml\w+),", (PROJECT / "src/driver/nvml_api.h").read_text())
    nvml = load(node({}))
    assert len(declared) > 40
    assert [name for name in declared if not hasattr(nvml, name)] == []


def test_missing_symbols_are_absent_for_dlsym(node):
    nvml = load(node({"driver": {"version": "470.256.02", "missing_symbols": ["nvmlDeviceGetBrand"]}}))
    assert not hasattr(nvml, "nvmlDeviceGetMemoryInfo_v2")
    assert not hasattr(nvml, "nvmlDeviceGetBrand")
    assert hasattr(nvml, "nvmlDeviceGetMemoryInfo")


def test_a_copy_answers_by_itself(node, tmp_path):
    built = node({"model": "RTX4090", "gpu": {1: {"celsius": 71}}})
    copy = tmp_path / "copy.so"
    copy.write_bytes((built.root / LIBRARIES / "libnvidia-ml.so.1").read_bytes())
    nvml = ctypes.CDLL(str(copy))
    assert text(nvml.nvmlDeviceGetUUID, handle(nvml, 1)) == built.uuids[1]
    assert number(nvml.nvmlDeviceGetTemperature, handle(nvml, 1), 0) == (0, 71)
    assert number(nvml.nvmlDeviceGetNvLinkState, handle(nvml, 1), 0)[0] == NOT_SUPPORTED


def test_process_lists_are_by_kind_and_ask_for_room(node):
    built = node({"processes": [{"uses": [{"mib": 10}]}, {"uses": [{"mib": 20, "kind": "mps"}]}]})
    nvml = load(built)
    gpu, count = handle(nvml, 0), ctypes.c_uint(0)
    assert processes(nvml.nvmlDeviceGetComputeRunningProcesses_v2, gpu) == [(built.pids[0], 10)]
    assert processes(nvml.nvmlDeviceGetMPSComputeRunningProcesses_v3, gpu) == [(built.pids[1], 20)]
    assert processes(nvml.nvmlDeviceGetGraphicsRunningProcesses_v2, gpu) == []
    assert nvml.nvmlDeviceGetComputeRunningProcesses_v2(gpu, ctypes.byref(count), None) == INSUFFICIENT_SIZE
    assert count.value == 1


def test_a_mig_instance_has_its_own_name_and_processes(node):
    gpu = {0: {"mig": ["3g.40gb", "1g.10gb"]}}
    built = node({"model": "A100-PCIe", "gpu": gpu, "processes": [{"uses": [{"mig": 1, "mib": 5}]}]})
    nvml, instance = load(built), ctypes.c_void_p()
    assert nvml.nvmlDeviceGetMigDeviceHandleByIndex(handle(nvml, 0), 1, ctypes.byref(instance)) == 0
    assert text(nvml.nvmlDeviceGetName, instance).endswith("MIG 1g.10gb")
    assert processes(nvml.nvmlDeviceGetComputeRunningProcesses_v2, instance) == [(built.pids[0], 5)]


@pytest.mark.parametrize(("driver", "seen"), [("525.85.12", [(500, 1), (600, 2)]), ("580.105.08", [(1, 1)])])
def test_what_a_container_sees_of_pids_depends_on_the_driver(node, driver, seen):
    containers = [
        {"name": "own", "pid": 500, "uses": [{"mib": 1}]},
        {"name": "other", "pid": 600, "uses": [{"mib": 2}]},
    ]
    nvml = load(node({"driver": {"version": driver}, "containers": containers, "inside": "own"}))
    assert processes(nvml.nvmlDeviceGetComputeRunningProcesses_v2, handle(nvml, 0)) == seen


def test_a_fault_begins_at_its_call_and_spares_other_gpus(node):
    fault = {"kind": "error", "code": GPU_IS_LOST, "from_call": "nvmlDeviceGetPowerUsage"}
    nvml = load(node({"gpu": {1: {"fault": fault}}}))
    healthy, faulty = handle(nvml, 0), handle(nvml, 1)
    assert number(nvml.nvmlDeviceGetMinorNumber, faulty) == (0, 1)
    assert number(nvml.nvmlDeviceGetPowerUsage, faulty)[0] == GPU_IS_LOST
    assert number(nvml.nvmlDeviceGetMinorNumber, faulty)[0] == GPU_IS_LOST
    assert number(nvml.nvmlDeviceGetPowerUsage, healthy)[0] == 0


def test_a_delay_takes_its_time(node):
    nvml = load(node({"driver": {"fault": {"kind": "delay", "milliseconds": 50}}}))
    start = time.monotonic()
    assert nvml.nvmlInit_v2() == 0
    assert time.monotonic() - start >= 0.05


def test_a_crash_kills_the_caller(node):
    with initialise_in_a_child(node({"driver": {"fault": {"kind": "crash"}}})) as child:
        assert child.wait(10) == -signal.SIGSEGV


@pytest.mark.parametrize(("kind", "ended_by"), [("hang", signal.SIGTERM), ("stubborn-hang", signal.SIGKILL)])
def test_only_a_stubborn_hang_outlives_sigterm(node, kind, ended_by):
    with initialise_in_a_child(node({"driver": {"fault": {"kind": kind}}})) as child:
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


def test_glibc_reads_the_loader_cache(node):
    root = node({"containers": [{}]}).containers["train-0"].root
    listing = subprocess.check_output(["/sbin/ldconfig", "-p", "-C", root / "etc/ld.so.cache"], text=True)
    assert f"libcuda.so.1 (libc6,x86-64) => /{LIBRARIES}/libcuda.so.1" in listing


def test_binutils_reads_a_placeholder_library(node):
    library = node({}).root / LIBRARIES / "libnvcuvid.so.1"
    assert "[libnvcuvid.so.1]" in subprocess.check_output(["readelf", "-d", library], text=True)


@pytest.mark.parametrize("name", ["containerd", "k3s", "rke2", "microk8s", "crio", "docker", "podman"])
def test_an_engines_files_parse_and_name_the_container(node, name):
    built = node({"engine": {"name": name, "drop_in": True}, "containers": [{}]})
    container = built.containers["train-0"]
    assert all(tomllib.loads(path.read_text()) for path in built.root.rglob("*.toml"))
    assert all(json.loads(path.read_text()) is not None for path in built.root.rglob("*.json"))
    assert container.id in (built.root / f"proc/{container.pid}/cgroup").read_text()
    assert (built.root / f"proc/{container.pid}/root").resolve() == container.root.resolve()


@pytest.mark.parametrize(
    ("description", "message"),
    [
        ({"drivre": {}}, "node: unknown key 'drivre'; did you mean 'driver'?"),
        ({"containers": [{"cuda": 11.8}]}, "node.containers[0].cuda: expected str, got 11.8"),
        ({"engine": {"name": "lxc"}}, "node.engine.name: unknown value 'lxc'; known: containerd"),
        ({"gpu": {2: {}}}, "node.gpu: unknown GPU '2'"),
        ({"containers": [{"gpus": [5]}]}, "GPU 5 is used, but the node has 2"),
        ({"driver": {"fault": {}}}, "node.driver.fault: 'kind' is required"),
        ({"driver": {"missing_symbols": ["nvmlTypo"]}}, "no function 'nvmlTypo'"),
        ({"inside": "absent"}, "node.inside: unknown running container 'absent'"),
        ({"files": {"/../beside": ""}}, "leads out of the node's tree"),
    ],
)
def test_a_bad_description_is_refused_with_its_place(node, description, message):
    with pytest.raises(DescriptionError, match=re.escape(message)):
        node(description)


def test_files_cannot_be_written_through_a_link_out_of_the_tree(node, tmp_path):
    with pytest.raises(DescriptionError, match="leads out"):
        node({"files": {"/out": {"link": str(tmp_path)}, "/out/file": ""}})
    assert not (tmp_path / "file").exists()


def test_the_command_builds_a_node_and_never_overwrites_one(sim_libraries, tmp_path):
    command = [PROJECT / "sim/build-node", PROJECT / "sim/nodes/healthy.yaml", tmp_path / "node"]
    command += ["--libraries", sim_libraries]
    root = Path(subprocess.check_output(command, text=True).strip())
    assert (root / "dev/nvidia7").is_char_device()
    again = subprocess.run(command, capture_output=True, text=True)
    assert (again.returncode, "is not empty" in again.stderr) == (2, True)
