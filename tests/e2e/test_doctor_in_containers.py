"""doctor on real containers, asked from the node and from inside."""

import pytest
from harness import image
from harness.container import Gets
from harness.gpu import LIBRARY_DIRECTORY, SimulatedGpu
from harness.image import STUB, STUBS
from harness.node import booted_node
from harness.podman import Podman
from harness.reports import evidence, problems

# The simulated NVML opens no device, so it has to be told to fail as the real one then does.
SHUT_OUT = {"devices_allowed": False}


def every_view(container):
    return {
        "--container": container.node.gpunode("doctor", "--container", container.id[:12]),
        "--pid": container.node.gpunode("doctor", "--pid", container.pid),
        "inside": container.gpunode("doctor"),
    }


def assert_all_find(views, *expected):
    assert {view: problems(report) for view, report in views.items()} == dict.fromkeys(views, list(expected))
    assert {report["verdict"] for report in views.values()} == {"broken" if expected else "healthy"}


def test_container_with_the_driver_is_healthy(gpu_node):
    container = gpu_node.engine.start(image.command())
    assert container.libcuda == gpu_node.gpu.library("libcuda")
    assert container.may_open("/dev/nvidia0")
    assert_all_find(every_view(container))
    assert_all_find({"node": gpu_node.node.gpunode("doctor")})


def test_container_without_the_driver(gpu_node):
    container = gpu_node.engine.start(image.command(), Gets.NOTHING)
    assert container.libcuda == "none"
    for view, report in every_view(container).items():
        # From the node, doctor can also see that containerd has no handler, and blames that.
        [cause] = [finding for finding in report["findings"] if finding["severity"] != "info"]
        assert "driver-libs-not-injected" in [cause["id"], *cause["explains"]], view


def test_devices_that_the_cgroup_denies(gpu_node):
    container = gpu_node.engine.start(image.command(), Gets.DENIED_DEVICES)
    assert not container.may_open("/dev/nvidia0")
    gpu_node.gpu.answer_inside(container, SHUT_OUT)
    assert_all_find(every_view(container), "device-access-revoked")


def test_devices_revoked_from_a_running_container(tmp_path, archive):
    """What `systemctl daemon-reload` does to a container whose rules systemd does not know."""
    with booted_node(tmp_path, cgroup_version=1) as node:
        gpu = SimulatedGpu(node)
        container = Podman(node, gpu.install_driver(), archive).start(image.command(), name="job")
        assert problems(node.gpunode("doctor", "--container", "job")) == []
        cgroup = node.shell('grep :devices: "/proc/$1/cgroup" | cut -d: -f3', container.pid)
        for rule in ("c 195:0 rwm", "c 195:255 rwm"):
            node.write(f"/sys/fs/cgroup/devices{cgroup}/devices.deny", rule)
        assert not container.may_open("/dev/nvidia0")
        gpu.answer_inside(container, SHUT_OUT)
        assert_all_find(every_view(container) | {"node": node.gpunode("doctor")}, "device-access-revoked")


# How the container starts, its environment, and whether glibc then picks the stub.
SEARCHES = {
    "stub on no path": (image.command(), {}, False),
    "LD_LIBRARY_PATH": (image.command(), {"LD_LIBRARY_PATH": f"/missing:{STUBS}"}, True),
    "LD_LIBRARY_PATH, driver first": (
        image.command(),
        {"LD_LIBRARY_PATH": f"{LIBRARY_DIRECTORY}:{STUBS}"},
        False,
    ),
    "LD_PRELOAD": (image.command(), {"LD_PRELOAD": STUB}, True),
    "ld.so.cache": (image.command(prepare=f"echo {STUBS} >/etc/ld.so.conf.d/cuda.conf"), {}, True),
    "RPATH beats LD_LIBRARY_PATH": (
        image.command("train-rpath"),
        {"LD_LIBRARY_PATH": LIBRARY_DIRECTORY},
        True,
    ),
    "LD_LIBRARY_PATH beats RUNPATH": (
        image.command("train-runpath"),
        {"LD_LIBRARY_PATH": LIBRARY_DIRECTORY},
        False,
    ),
    "RUNPATH with $ORIGIN": (image.command("train-origin"), {}, True),
}


@pytest.mark.parametrize("shared_gpu_node", ["containerd"], indirect=True)
@pytest.mark.parametrize("search", SEARCHES)
def test_doctor_picks_the_libcuda_that_glibc_picks(gpu_node, search):
    command, env, picks_stub = SEARCHES[search]
    container = gpu_node.engine.start(command, env=env)
    assert container.libcuda == (STUB if picks_stub else gpu_node.gpu.library("libcuda"))
    [examined] = gpu_node.node.snapshot("--pid", container.pid)["containers"]
    assert examined["view"]["cuda"]["library"]["real_path"] == container.libcuda
    report = gpu_node.node.gpunode("doctor", "--pid", container.pid)
    assert problems(report) == (["stub-library-shadows-driver"] if picks_stub else [])
    assert not picks_stub or STUBS in evidence(report)


def test_stub_that_shadows_the_driver(gpu_node):
    container = gpu_node.engine.start(image.command(), env={"LD_LIBRARY_PATH": STUBS})
    assert container.libcuda == STUB
    assert_all_find(every_view(container), "stub-library-shadows-driver")
