"""NVIDIA's own libnvidia-ml and libcuda, on a node where no kernel module answers them."""

import pytest
from harness import needs
from harness.gpu import LIBRARY_DIRECTORY, SimulatedGpu
from harness.reports import problems

NVML_ERROR_DRIVER_NOT_LOADED = 9
# The driver root: where the libraries go.
LAYOUTS = {"packages": LIBRARY_DIRECTORY, "operator": f"/run/nvidia/driver{LIBRARY_DIRECTORY}"}


@pytest.fixture
def libraries():
    return needs.cached(f"nvidia-driver{LIBRARY_DIRECTORY}/nvidia/current")


@pytest.fixture
def version(libraries):
    return (libraries / "libnvidia-ml.so.1").resolve().name.removeprefix("libnvidia-ml.so.")


def install(node, libraries, directory):
    node.shell('mkdir -p "$2"; cp -a "$1"/lib*.so.* "$2"; ldconfig', libraries, directory)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_found_and_loaded_and_their_failure_is_reported(node, libraries, version, layout):
    SimulatedGpu(node, driver=version)
    install(node, libraries, LAYOUTS[layout])
    snapshot = node.snapshot()
    files, state = snapshot["driver_files"], snapshot["driver"]
    assert (files["layout"], files["nvml_version"], files["cuda_version"]) == (layout, version, version)
    fault = state["fault"]
    assert (fault["kind"], fault["call"], fault["code"]) == (
        "error",
        "nvmlInit_v2",
        NVML_ERROR_DRIVER_NOT_LOADED,
    )
    report = node.gpunode("doctor")
    assert report["verdict"] in ("broken", "unknown")
    assert "driver-hung" not in problems(report)


def test_not_started_without_the_kernel_module(node, libraries):
    """Started as root, these libraries create /dev/nvidiactl and try to load the module."""
    install(node, libraries, LIBRARY_DIRECTORY)
    assert node.gpunode("doctor")["verdict"] != "healthy"
    assert not node.succeeds("test", "-e", "/dev/nvidiactl")
