"""Calls a simulated node's libraries through dlopen."""

import ctypes
import subprocess
import sys

LIBRARIES = "usr/lib/x86_64-linux-gnu"
UNINITIALIZED, INVALID_ARGUMENT, NOT_SUPPORTED, NO_PERMISSION, INSUFFICIENT_SIZE, GPU_IS_LOST = (
    1,
    2,
    3,
    4,
    7,
    15,
)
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


def start(built):
    nvml = load(built)
    assert nvml.nvmlInit_v2() == 0
    return nvml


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


def in_a_child(built, code, **options):
    """Gives the child once it has loaded the libraries, as `nvml` and `cuda`, and printed an empty line."""
    loading = "import ctypes, sys, time; nvml, cuda = map(ctypes.CDLL, sys.argv[1:]); print(flush=True)\n"
    libraries = [built.root / LIBRARIES / name for name in ("libnvidia-ml.so.1", "libcuda.so.1")]
    command = [sys.executable, "-uc", loading + code, *libraries]
    child = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **{"env": {}} | options)
    assert child.stdout.readline() == "\n"
    return child


def printed_by(built, code, **options):
    with in_a_child(built, code, **options) as child:
        try:
            assert child.wait(30) == 0
            return child.stdout.read().strip()
        finally:
            child.kill()
