"""gpunode validate, and the GPU Operator's readiness files."""

import json
import subprocess

import pytest
from conftest import passed_environment
from gpusim import pod_resources

READY = "run/nvidia/validations"
CDI_ONLY = {"engine": {"handler": "none", "cdi": True}, "device_plugin": None}
ONE_FAULTY = {"gpu": {1: {"ecc_uncorrected": 2}}}
PREDATES = {
    "engine": {"configured": 900, "started": 905},
    "containers": [{"name": "validator", "state": "crash-looping", "pod_started": 120, "injection": "none"}],
}

# The part, the node, the exit code, and words of the answer.
CASES = {
    "driver": ("driver", {}, 0, "driver 550.127.05 runs 2 GPUs"),
    "driver-without-a-runtime": ("driver", {"engine": {"handler": "none"}}, 0, "2 GPUs"),
    "driver-with-one-faulty-gpu": ("driver", ONE_FAULTY, 0, "1 of 2 GPUs"),
    "driver-with-only-faulty-gpus": (
        "driver",
        {"gpu": {"all": {"ecc_uncorrected": 2}}},
        1,
        "gpu-memory-ecc-fault",
    ),
    "driver-before-mig-is-laid-out": ("driver", {"model": "H100", "gpu": {"all": {"mig": []}}}, 0, "2 GPUs"),
    "driver-not-loaded": ("driver", {"driver": {"loaded": False}}, 1, "driver-not-loaded"),
    "driver-half-upgraded": ("driver", {"driver": {"libraries": "560.35.03"}}, 1, "driver-version-mismatch"),
    "driver-without-its-fabric": (
        "driver",
        {"model": "H100", "gpus": 8, "driver": {"fabric_manager": False}},
        1,
        "fabric-manager-not-running",
    ),
    "driver-without-a-gpu": ("driver", {"gpus": 0, "driver": {"loaded": False}}, 1, "no-gpu"),
    "runtime-by-handler": ("runtime", {}, 0, "its nvidia handler"),
    "runtime-as-toolkit": ("toolkit", {}, 0, "its nvidia handler"),
    "runtime-by-cdi": ("runtime", CDI_ONLY | {"cdi": [{}]}, 0, "through CDI"),
    "runtime-without-a-spec": ("runtime", CDI_ONLY, 1, "no nvidia handler"),
    "runtime-without-a-driver": ("runtime", {"driver": {"loaded": False}}, 1, "driver-not-loaded"),
    "runtime-not-configured": ("runtime", {"engine": {"handler": "none"}}, 1, "runtime-not-configured"),
    "runtime-not-restarted": ("runtime", {"engine": {"configured": 900}}, 1, "runtime-restart-needed"),
    "runtime-younger-than-a-pod": ("runtime", PREDATES, 0, "its nvidia handler"),
    "runtime-absent": ("runtime", {"engine": None, "device_plugin": None}, 1, "no container engine"),
    "runtime-from-inside": ("runtime", {"containers": [{}], "inside": "train-0"}, 0, "this container"),
    "runtime-from-inside-without-injection": (
        "runtime",
        {"containers": [{"injection": "none"}], "inside": "train-0"},
        1,
        "driver-libs-not-injected",
    ),
    "cuda": ("cuda", {}, 0, "a kernel ran on 2 GPUs"),
    "cuda-with-one-faulty-gpu": ("cuda", ONE_FAULTY, 0, "a kernel ran on 1 GPU"),
    "cuda-on-a-busy-node": ("cuda", {"containers": [{"uses": [{}]}]}, 0, "no kernel was run"),
    "cuda-that-does-not-start": ("cuda", {"driver": {"cuda_init": 999}}, 1, "cuda-init-failed"),
    "plugin-without-a-kubelet": ("plugin", {}, 3, "pod-resources/kubelet.sock"),
}


def validate(gpunode, root, part, *flags, exits=(0,)):
    return gpunode("validate", part, "--root", root, "--timeout", 50, *flags, exits=exits).stdout


@pytest.mark.parametrize(("part", "description", "code", "says"), CASES.values(), ids=CASES)
def test_the_file_is_there_exactly_when_the_part_is_ready(gpunode, node, part, description, code, says):
    root = node(description).root
    file = root / READY / f"{part.replace('runtime', 'toolkit')}-ready"
    if code != 0:
        file.parent.mkdir(parents=True)
        file.touch()
    assert says in validate(gpunode, root, part, exits=(code,))
    assert file.exists() == (code == 0)


def sourced(file):
    script = '. "$1"; printf "%s\\n" "$IS_HOST_DRIVER" "$NVIDIA_DRIVER_ROOT" "$DRIVER_ROOT_CTR_PATH"'
    return subprocess.check_output(["sh", "-euc", script, "sh", file], text=True).splitlines()


def test_a_shell_learns_where_the_driver_is(gpunode, node):
    on_host, in_container = node({}).root, node({"layout": "operator"}).root
    validate(gpunode, on_host, "driver")
    assert sourced(on_host / READY / "driver-ready") == ["true", "/", "/host"]
    validate(gpunode, in_container, "driver")
    assert sourced(in_container / READY / "driver-ready") == ["false", "/run/nvidia/driver", "/driver-root"]

    odd = "/run/it's a $(driver)"
    (in_container / "run/nvidia/driver").rename(f"{in_container}{odd}")
    validate(gpunode, in_container, "driver", "--driver-root", odd)
    assert sourced(in_container / READY / "driver-ready")[1] == odd


def test_the_file_can_be_moved_or_done_without(gpunode, node):
    root = node({}).root
    answer = json.loads(validate(gpunode, root, "driver", "--no-ready-file", "-o", "json"))
    assert (answer["status"], answer["ready_file"], (root / READY).exists()) == ("passed", None, False)
    validate(gpunode, root, "runtime", "--ready-folder", "/run/gates")
    assert (root / "run/gates/toolkit-ready").exists()
    (root / "run/blocked").touch()
    validate(gpunode, root, "driver", "--ready-folder", "/run/blocked", exits=(3,))


def test_plugin_counts_healthy_gpus_only(gpunode, node):
    built = node({})
    replies = [
        pod_resources.allocatable(["port-0"], "example.com/nic"),
        b"".join(pod_resources.allocatable([uuid]) for uuid in built.uuids * 2),
    ]
    socket = built.root / "data/kubelet/pod-resources/kubelet.sock"
    with pod_resources.serve(socket, lambda: replies.pop(0), "GetAllocatableResources"):
        flags = ("plugin", "--kubelet-root", "/data/kubelet")
        assert "no device plugin offers" in validate(gpunode, built.root, *flags, exits=(1,))
        assert "2 × nvidia.com/gpu" in validate(gpunode, built.root, *flags)


def test_waiting_names_each_cause_once(binary, node, tmp_path):
    root = node({"engine": {"handler": "none"}}).root
    configuration = "etc/containerd/config.toml"
    mended = node({}).root / configuration
    (broken := tmp_path / "broken.toml").write_text("version = [")
    command = [
        binary,
        "validate",
        "runtime",
        "--root",
        root,
        "--wait",
        "--interval",
        "0.1",
        "--timeout",
        "50",
    ]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=passed_environment()
    ) as gate:
        assert gate.stderr.readline().endswith("[runtime-not-configured]\n")
        broken.rename(root / configuration)
        assert gate.stderr.readline().endswith("[runtime-config-invalid]\n")
        mended.rename(root / configuration)
        assert (gate.stderr.read(), gate.wait()) == ("", 0)
    assert (root / READY / "toolkit-ready").exists()


def test_waiting_ends_at_the_timeout_with_the_cause(gpunode, node):
    root = node({"driver": {"loaded": False}}).root
    flags = ["--wait", "--interval", "0.1", "--timeout", "3", "-o", "json"]
    done = gpunode("validate", "driver", "--root", root, *flags, exits=(1,))
    assert json.loads(done.stdout)["findings"][0]["id"] == "driver-not-loaded"
    assert done.stderr.count("waiting for driver") <= 1
