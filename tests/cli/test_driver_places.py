"""The driver is found and asked in sandboxes, and beside MPS."""

import json
import socket

import pytest

BARE = {"engine": None, "toolkit": None, "device_plugin": None}
NO_MODULE = ["/sys/module/*", "/proc/driver/nvidia"]


def listed(gpunode, built, *flags, exits=0):
    document = json.loads(gpunode("gpus", "--root", built.root, *flags, "-o", "json", exits=(exits,)).stdout)
    return [gpu["uuid"] for gpu in document["gpus"] if gpu["index"] is not None]


def move_libraries(built, directory):
    (built.root / directory).mkdir(parents=True)
    for pattern in ("libnvidia*", "libcuda*"):
        for library in (built.root / "usr/lib/x86_64-linux-gnu").glob(pattern):
            library.rename(built.root / directory / library.name)


def test_a_sandbox_that_lists_no_modules(gpunode, node):
    built = node(BARE | {"files": {"/proc/modules": ""}, "remove": [*NO_MODULE, "/sys/bus/pci", "/dev/kmsg"]})
    assert listed(gpunode, built) == built.uuids
    gpunode("doctor", "--root", built.root)


def test_a_leftover_device_node_is_no_loaded_module(gpunode, node):
    built = node(BARE | {"files": {"/proc/modules": "ext4 1 0 - Live 0\n"}, "remove": NO_MODULE})
    assert "error[driver-not-loaded]" in gpunode("doctor", "--root", built.root, exits=(1,)).stdout


def test_apptainers_libraries(gpunode, node):
    built = node(BARE)
    move_libraries(built, ".singularity.d/libs")
    assert listed(gpunode, built) == built.uuids


def test_the_driver_root_may_be_a_directory_of_libraries(gpunode, node):
    built = node(BARE)
    move_libraries(built, "opt/site/libs")
    assert listed(gpunode, built, exits=3) == []
    assert listed(gpunode, built, "--driver-root", "/opt/site/libs") == built.uuids
    gpunode("check", "cuda", "--root", built.root, "--driver-root", "/opt/site/libs")
    spec = gpunode("cdi", "generate", "--root", built.root, "--driver-root", "/opt/site/libs").stdout
    assert '"/opt/site/libs/libcuda.so.' in spec


def test_a_named_mock_is_asked_without_a_module(gpunode, node):
    remove = [*NO_MODULE, "/sys/bus/pci/devices/*"]
    built = node(
        BARE | {"layout": "operator", "files": {"/proc/modules": "ext4 1 0 - Live 0\n"}, "remove": remove}
    )
    named = ["--driver-root", "/run/nvidia/driver"]
    assert listed(gpunode, built, exits=1) == []
    assert listed(gpunode, built, *named) == built.uuids
    assert "as a mock does" in gpunode("doctor", "--root", built.root, *named).stdout
    assert "DCGM_FI_DEV_GPU_TEMP" in gpunode("metrics", "--root", built.root, *named).stdout
    assert built.uuids[1] in gpunode("cdi", "generate", "--root", built.root, *named).stdout


def test_a_named_driver_is_not_asked_where_that_would_load_the_module(gpunode, node):
    built = node(BARE | {"files": {"/proc/modules": "ext4 1 0 - Live 0\n"}, "remove": NO_MODULE})
    assert listed(gpunode, built, "--driver-root", "/", exits=3) == []


@pytest.mark.parametrize("command", [["doctor"], ["check", "cuda"]], ids=" ".join)
def test_the_mps_daemon_is_left_alone(gpunode, node, monkeypatch, command):
    built = node(BARE)
    (built.root / "tmp/nvidia-mps").mkdir(parents=True)
    monkeypatch.chdir(built.root / "tmp/nvidia-mps")  # a socket's path has to be short
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK) as daemon:
        daemon.bind("control")
        daemon.listen()
        gpunode(*command, "--root", built.root, "--timeout", 10)
        with pytest.raises(BlockingIOError):
            daemon.accept()


def test_ps_takes_the_process_calls_that_work(gpunode, node):
    fault = {"kind": "error", "code": 3, "only_call": "nvmlDeviceGetComputeRunningProcesses_v2"}
    built = node({"driver": {"fault": fault}, "containers": [{"uses": [{}]}]})
    assert len(json.loads(gpunode("ps", "--root", built.root, "-o", "json").stdout)["processes"]) == 1
