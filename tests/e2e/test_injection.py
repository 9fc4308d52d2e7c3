"""gpunode puts the driver into real containers: through CDI under Podman, and as containerd's handler."""

import json
import shlex

import pytest
from harness import image, needs
from harness.container import TOOL_MOUNTS, Container
from harness.containerd import Containerd
from harness.gpu import LIBRARY_DIRECTORY, SimulatedGpu
from harness.kubelet import MANIFESTS, NAMESPACE, Kubelet
from harness.node import booted_node
from harness.podman import Podman
from harness.reports import problems
from harness.waiting import let_the_clock_advance, wait_until

# Nothing in the container runs ldconfig, and the image has no cache.
WORKLOAD = ["train"]
SPEC = "/var/run/cdi/nvidia.yaml"
PATIENT = ["--timeout", "120"]
NO_SMI = 'exec: "nvidia-smi": executable file not found in $PATH'
SHIM = needs.GPUNODE.with_name("gpunode-runtime")


def gpu_nodes(container):
    return container.shell("ls /dev | grep '^nvidia[0-9]' || true").split()


def is_denied(container, minor):
    """Even with a node for it, the cgroup must refuse another GPU."""
    container.node.run("mknod", f"/proc/{container.pid}/root/dev/other", "c", "195", minor)
    return not container.may_open("/dev/other")


@pytest.fixture(scope="module")
def gpu(tmp_path_factory, archive):
    """A node with two GPUs, Podman and containerd."""
    with booted_node(tmp_path_factory.mktemp("node")) as node:
        gpu = SimulatedGpu(node, count=2)
        files = gpu.install_driver()
        gpu.podman, gpu.containerd = Podman(node, files, archive), Containerd(node, files, archive)
        node.run("rm", "/etc/cdi/nvidia.json")
        node.run("gpunode", "cdi", "generate", "--output", SPEC, *PATIENT)
        yield gpu


def start_with_podman(node, *options):
    mounts = [f"--volume={source}:{target}:ro" for source, target in TOOL_MOUNTS.items()]
    name = node.run("podman", "run", "--detach", *mounts, *options, image.NAME, *WORKLOAD)
    pid = node.run("podman", "inspect", "--format={{.State.Pid}}", name)
    return Container(node, name, pid, lambda: ["podman", "exec", name])


def ctr_run(node, env, *command):
    options = [f"--env={key}={value}" for key, value in env.items()]
    return node.attempt("ctr", "run", "--rm", f"--runc-binary={SHIM}", *options, image.NAME, "once", *command)


@pytest.mark.parametrize("options", [[], ["--read-only", "--user=1000"], ["--runtime=crun"]], ids=" ".join)
def test_podman_gives_one_gpu_through_cdi(gpu, options):
    if "--runtime=crun" in options:
        needs.program("crun")
    scratch = gpu.node.shell('directory=$(mktemp -d -p /run); chmod 1777 "$directory"; echo "$directory"')
    container = start_with_podman(gpu.node, "--device=nvidia.com/gpu=1", f"--volume={scratch}:/tmp", *options)
    assert container.libcuda == gpu.library("libcuda")
    assert gpu_nodes(container) == ["nvidia1"]
    assert container.may_open("/dev/nvidia1") and is_denied(container, 0)
    assert LIBRARY_DIRECTORY + "/libnvidia-ml.so.1" in container.run("ldconfig", "-p")
    assert problems(gpu.node.gpunode("doctor", "--pid", container.pid)) == []
    gpu.podman.remove_containers()


def test_stale_spec_is_named_and_generating_again_mends_it(gpu):
    node, library = gpu.node, gpu.library("libnvcuvid")
    run = ["podman", "run", "--rm", "--device=nvidia.com/gpu=all", image.NAME, "true"]
    node.run("mv", library, "/run/away")
    assert not node.succeeds(*run)
    assert "cdi-spec-stale" in problems(node.gpunode("doctor"))
    node.run("gpunode", "cdi", "generate", "--output", SPEC, *PATIENT)
    assert node.succeeds(*run)
    assert "cdi-spec-stale" not in problems(node.gpunode("doctor"))
    node.run("mv", "/run/away", library)


@pytest.fixture
def mode(gpu):
    """Sets the toolkit's mode, as a site would."""
    gpu.node.run("ln", "-sf", needs.GPUNODE, "/usr/local/bin/nvidia-ctk")
    yield lambda name: gpu.node.run(
        "nvidia-ctk", "config", "-i", f"--set=nvidia-container-runtime.mode={name}"
    )
    gpu.node.run("rm", "-rf", "/etc/nvidia-container-runtime", "/usr/local/bin/nvidia-ctk")


def asking(devices, **variables):
    return {f"NVIDIA_{name}": value for name, value in ({"VISIBLE_DEVICES": devices} | variables).items()}


@pytest.mark.parametrize(
    ("name", "env", "present", "absent"),
    [
        (
            "auto",
            asking("1"),
            "nvidia1 nvidia-uvm libcuda.so.1 libnvcuvid.so.1 libEGL_nvidia.so.0",
            "nvidia0",
        ),
        ("auto", asking("0", REQUIRE_CUDA="cuda>=99", DRIVER_CAPABILITIES="vidoe"), "nvidia0", "nvidia1"),
        ("auto", asking("none"), "nvidiactl libcuda.so.1", "nvidia0 nvidia1"),
        ("auto", asking("nvidia.com/gpu=0"), "nvidia0 libEGL_nvidia.so.0", "nvidia1"),
        ("auto", asking("runtime.nvidia.com/gpu=all"), "nvidia0 nvidia1 libcuda.so", ""),
        ("legacy", asking("1"), "nvidia1 nvidia-uvm libcuda.so.1", "nvidia0 libnvcuvid.so.1"),
        (
            "legacy",
            asking("all", DRIVER_CAPABILITIES="utility,video"),
            "nvidia0 nvidia1 libnvcuvid.so.1 libnvidia-ml.so.1",
            "libcuda.so.1 nvidia-uvm libEGL_nvidia.so.0",
        ),
        ("legacy", asking("0", REQUIRE_CUDA="cuda>=99", DISABLE_REQUIRE="true"), "nvidia0", "nvidia1"),
    ],
)
def test_shim_gives_what_the_variables_ask_for(gpu, mode, name, env, present, absent):
    mode(name)
    done = ctr_run(gpu.node, env, "ls", "/dev", LIBRARY_DIRECTORY)
    assert set(present.split()) <= set(done.stdout.split()), done.stderr
    assert not set(absent.split()) & set(done.stdout.split())


@pytest.mark.parametrize(
    ("name", "env", "says"),
    [
        ("auto", asking("../../dev/sda"), "error[device-id-stale]"),
        ("legacy", asking("0", REQUIRE_CUDA="cuda>=13.0 brand=tesla,driver>=580"), "error[cuda-too-new]"),
        ("legacy", asking("0", DRIVER_CAPABILITIES="compute,vidoe"), "'vidoe'"),
        ("auto", asking("0", IMEX_CHANNELS="7"), "no IMEX channel '7'"),
    ],
)
def test_containerd_shows_why_the_shim_refused(gpu, mode, name, env, says):
    mode(name)
    done = ctr_run(gpu.node, env, "true")
    assert done.returncode != 0
    assert says in done.stderr


def test_what_is_not_asked_for_stops_no_container(gpu):
    node, profile = gpu.node, "/usr/share/glvnd/egl_vendor.d/10_nvidia.json"
    node.write(profile, "{}")
    node.shell("mkdir /run/empty; mv /dev/nvidia-uvm /dev/away")
    try:
        volume = "--mount=type=bind,src=/run/empty,dst=/usr/share,options=rbind:ro"
        options = [
            f"--env={key}={value}" for key, value in asking("0", DRIVER_CAPABILITIES="utility").items()
        ]
        assert node.succeeds(
            "ctr", "run", "--rm", f"--runc-binary={SHIM}", volume, *options, image.NAME, "a", "true"
        )
    finally:
        node.shell(f"mv /dev/away /dev/nvidia-uvm; rm {profile}")


def test_shim_starts_no_gpu_and_never_gives_a_stale_answer(gpu):
    node, information = gpu.node, f"/proc/driver/nvidia/gpus/{gpu.addresses[1]}/information"
    gpu.answer_as({"driver": {"fault": {"kind": "error", "code": 999}}})
    try:
        assert "nvidia1" in ctr_run(node, asking(gpu.uuids[1]), "ls", "/dev").stdout.split()
        node.run("sed", "-i", f"s/{gpu.uuids[1]}/GPU-replaced/", information)
        assert ctr_run(node, asking(gpu.uuids[1]), "true").returncode != 0
        assert "nvidia1" in ctr_run(node, asking("GPU-replaced"), "ls", "/dev").stdout.split()
        node.run("cp", "/dev/kmsg", "/run/kmsg")
        gpu.log(f"NVRM: GPU {gpu.addresses[0]}: RmInitAdapter failed! (0x23:0x65:1426)")
        assert "nvmlInit_v2" in ctr_run(node, asking("0"), "true").stderr
    finally:
        node.shell(f"sed -i s/GPU-replaced/{gpu.uuids[1]}/ {information}; cat /run/kmsg >/dev/kmsg")
        gpu.answer_as({})


def test_mps_directory_only_for_a_container_that_can_be_its_client(gpu):
    script = f"""
        mount -t tmpfs tmpfs /run/spare; mkdir /run/spare/nvidia-mps
        cp {SHIM.resolve()} /run/spare/gpunode; mount --rbind /run/spare /tmp; mkdir /tmp/bundle; cd /tmp
        printf '#!/bin/sh\\ngrep -c nvidia-mps /tmp/bundle/config.json\\n' >runc; chmod +x runc
        for namespaces in '' '{{"type": "ipc"}}' other-owner; do
            if [ "$namespaces" = other-owner ]; then chown 1000 nvidia-mps; namespaces=; fi
            echo '{{"process": {{"env": ["NVIDIA_VISIBLE_DEVICES=0"]}},
                   "linux": {{"namespaces": ['$namespaces']}}}}' >bundle/config.json
            PATH=/tmp:$PATH ./gpunode shim create --bundle bundle id || true
        done
    """
    gpu.node.run("mkdir", "/run/spare")
    counts = gpu.node.run("unshare", "--mount", "sh", "-ec", script).split()
    assert [count != "0" for count in counts] == [True, False, False]


def test_broken_driver_stops_only_containers_that_want_a_gpu(gpu):
    gpu.node.run("mv", gpu.library("libnvidia-ml"), "/run/away")
    try:
        assert ctr_run(gpu.node, {}, "echo", "started").stdout == "started\n"
        assert (
            "error[driver-libs-missing]" in ctr_run(gpu.node, {"NVIDIA_VISIBLE_DEVICES": "0"}, "true").stderr
        )
    finally:
        gpu.node.run("mv", "/run/away", gpu.library("libnvidia-ml"))


def test_hook_tells_nvml_not_to_make_device_nodes(gpu):
    """An engine's /proc has nothing of the simulated module, so the test calls the hook itself."""
    script = """
        mkdir -p /run/image/proc/driver/nvidia /run/image/dev
        mount --bind /proc/driver/nvidia /run/image/proc/driver/nvidia
        echo '{"root": "/run/image"}' | gpunode hook inject
        grep -h ModifyDeviceFiles /run/image/proc/driver/nvidia/params /proc/driver/nvidia/params
        ls -A /run/image/dev
    """
    seen = gpu.node.run("unshare", "--mount", "sh", "-ec", script)
    assert seen.splitlines() == ["ModifyDeviceFiles: 0", "ModifyDeviceFiles: 1"]


def commands_of(report):
    return [shlex.split(step["command"]) for step in report["findings"][0]["fix"] if step["command"]]


def recreate(kubelet, pod, name, command, env):
    """What `kubectl delete pod` and the pod's controller do."""
    kubelet.node.run("rm", f"{MANIFESTS}/{name}.json")
    wait_until(
        lambda: not kubelet.container_ids(pod) & kubelet.containerd.running().keys(), f"{pod} has ended"
    )
    return kubelet.create_pod(f"{name}-again", command, env)


def test_spark_and_migration_incidents(node, archive):
    """Two pods start on a containerd without the handler. Both follow doctor's fix to a working GPU."""
    gpu = SimulatedGpu(node, count=2)
    kubelet = Kubelet(node, gpu.install_driver(), archive)
    spark = {"NVIDIA_VISIBLE_DEVICES": gpu.uuids[1], "CUDA_VERSION": "11.8.0"}
    validator = {"NVIDIA_VISIBLE_DEVICES": "all"}
    validate = ["sh", "-c", 'which nvidia-smi && exec train; echo "$0"; exit 1', NO_SMI]
    spark_pod = kubelet.create_pod("exec-1", WORKLOAD, spark)
    validator_pod = kubelet.create_pod("nvidia-operator-validator", validate, validator)

    def doctor(pod):
        return node.gpunode("doctor", "--pod", f"{NAMESPACE}/{pod}")

    assert kubelet.running_container(spark_pod).libcuda == "none"
    wait_until(lambda: kubelet.container_ids(validator_pod), "the validator has tried to start")
    report = doctor(spark_pod)
    assert problems(report) == ["runtime-not-configured"]
    assert "11.8" in json.dumps(report["findings"][0])

    let_the_clock_advance()
    [configure] = [command for command in commands_of(report) if "configure" in command]
    assert configure[:2] == ["sudo", "gpunode"]
    node.run(*configure[1:])
    assert problems(doctor(spark_pod)) == ["runtime-restart-needed"]
    kubelet.containerd.restart()

    # The migration incident: the handler is the default now, and the old pod's restarts never reach it.
    report = doctor(validator_pod)
    assert problems(report) == ["container-predates-runtime"]
    assert ["kubectl", "-n", NAMESPACE, "delete", "pod", validator_pod] in commands_of(report)

    validator_pod = recreate(kubelet, validator_pod, "nvidia-operator-validator", validate, validator)
    spark_pod = recreate(kubelet, spark_pod, "exec-1", WORKLOAD, spark)
    executor = kubelet.running_container(spark_pod)
    assert executor.libcuda == gpu.library("libcuda")
    assert gpu_nodes(executor) == ["nvidia1"]
    assert executor.may_open("/dev/nvidia1") and is_denied(executor, 0)
    assert gpu_nodes(kubelet.running_container(validator_pod)) == ["nvidia0", "nvidia1"]
    assert doctor(spark_pod)["verdict"] == "healthy"
    # A named pod with several GPUs is also told that its default limits are too small for NCCL.
    assert set(problems(doctor(validator_pod))) <= {"shm-too-small", "memlock-too-low"}
    assert node.gpunode("doctor")["verdict"] == "healthy"
