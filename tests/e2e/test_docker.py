"""`docker run --gpus` and `--runtime=nvidia` with a real dockerd, and the prestart hook under Podman."""

import json

import pytest
from harness import image, needs
from harness.container import TOOL_MOUNTS, Container
from harness.docker import Docker
from harness.gpu import LIBRARY_DIRECTORY, SimulatedGpu
from harness.node import booted_node
from harness.podman import Podman
from harness.reports import problems
from test_injection import gpu_nodes, is_denied

HOOK = "/usr/local/bin/nvidia-container-runtime-hook"


def install_gpunode(node):
    node.shell('rm /usr/local/bin/gpunode; cp "$1" /usr/local/bin/gpunode', needs.GPUNODE)


def check_has_only_gpu_1(gpu, container):
    assert container.libcuda == gpu.library("libcuda")
    assert gpu_nodes(container) == ["nvidia1"]
    assert container.may_open("/dev/nvidia1") and is_denied(container, 0)
    assert "Read-only file system" in container.attempt("touch", gpu.library("libcuda")).stderr
    container.shell("echo >/dev/null")


def test_docker_from_no_toolkit_to_every_way_of_asking(node, archive):
    gpu = SimulatedGpu(node, count=2)
    gpu.install_driver()
    install_gpunode(node)
    docker = Docker(node, archive)
    assert "could not select device driver" in docker.attempt(["--gpus=all"], "true").stderr
    report = node.gpunode("doctor")
    assert problems(report) == ["runtime-binary-missing"]
    fixed = node.gpunode("doctor", "--fix", "--yes")
    assert [repair["status"] for repair in fixed["repairs"]] == ["made", "made"]
    assert [step["command"] for step in fixed["left_steps"]] == ["sudo systemctl restart docker"]
    docker.restart()

    for options in (
        ["--gpus=device=1"],
        ["--gpus=device=1", "--read-only", "--tmpfs=/tmp:uid=1000", "--user=1000"],
        ["--gpus=device=1", "--runtime=nvidia"],
        ["--env=NVIDIA_VISIBLE_DEVICES=1", "--runtime=nvidia"],
    ):
        container = docker.start(options, "train")
        check_has_only_gpu_1(gpu, container)
        assert problems(node.gpunode("doctor")) == []
        docker.remove(container)

    listing = f"ls /dev {LIBRARY_DIRECTORY}"
    seen = docker.attempt(['--gpus=all,"capabilities=utility,video"'], "sh", "-c", listing).stdout.split()
    assert {"nvidia0", "nvidia1", "libnvcuvid.so.1"} <= set(seen) and "libcuda.so.1" not in seen
    assert "error[device-id-stale]" in docker.attempt(["--gpus=device=7"], "true").stderr
    assert "nvidia" not in docker.attempt(["--env=NVIDIA_VISIBLE_DEVICES=all"], "ls", "/dev").stdout


def test_gpus_flag_with_remapped_users_and_no_handler(node, archive):
    gpu = SimulatedGpu(node, count=2)
    gpu.install_driver()
    install_gpunode(node)
    node.run("gpunode", "drop-in", "install")
    node.shell("echo daemon:200000:65536 | tee /etc/subuid >/etc/subgid")
    # A user namespace gets a /proc and a /sys only where there are some that no mount covers.
    node.shell("mkdir /run/proc /run/sys; mount -t proc proc /run/proc; mount -t sysfs -o ro sysfs /run/sys")
    docker = Docker(node, archive, "--userns-remap=daemon")
    done = docker.attempt(["--gpus=device=1"], "sh", "-c", "ldconfig -p; cat /proc/self/uid_map /dev/nvidia1")
    assert "libcuda.so.1" in done.stdout and "200000" in done.stdout, done.stderr
    assert "No such device" in done.stderr


@pytest.fixture(scope="module")
def hooked(tmp_path_factory, archive):
    """Podman on cgroup v2, with the hook added to each container as Docker adds it."""
    with booted_node(tmp_path_factory.mktemp("node"), 2) as node:
        gpu = SimulatedGpu(node, count=2)
        Podman(node, gpu.install_driver(), archive)
        node.run("gpunode", "drop-in", "install", "--dir", "/usr/local/bin")
        hook = {"path": HOOK, "args": [HOOK, "prestart"]}
        entry = {"version": "1.0.0", "hook": hook, "when": {"always": True}, "stages": ["prestart"]}
        node.write("/run/hooks/gpus.json", json.dumps(entry))
        yield gpu


PODMAN_RUN = ["podman", "--hooks-dir=/run/hooks", "run", "--env=NVIDIA_VISIBLE_DEVICES=1"]


def test_prestart_hook_on_cgroup_v2(hooked):
    node = hooked.node
    mounts = [f"--volume={source}:{target}:ro" for source, target in TOOL_MOUNTS.items()]
    name = node.run(*PODMAN_RUN, "--detach", *mounts, image.NAME, "train")
    pid = node.run("podman", "inspect", "--format={{.State.Pid}}", name)
    check_has_only_gpu_1(hooked, Container(node, name, pid, lambda: ["podman", "exec", name]))


def test_prestart_hook_keeps_an_images_links_inside_it(hooked, archive):
    node, library = hooked.node, hooked.library("libcuda")
    node.shell(
        f"""cp -a "$1" /run/linked; cd /run/linked; mkdir /run/outside; echo ours >/run/outside/file
        ln -s /run/outside/file .{library}
        rm -r etc/ld.so.conf.d; ln -s ../../../outside etc/ld.so.conf.d""",
        archive.with_name("root"),
    )
    assert node.run(*PODMAN_RUN, "--rm", "--rootfs", "/run/linked", "/bin/head", "-c4", library) == "\x7fELF"
    assert node.shell("cd /run/outside; ls -A; cat file") == "file\nours"
