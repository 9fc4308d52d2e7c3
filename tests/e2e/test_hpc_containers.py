"""gpunode as nvidia-container-cli: under the real Apptainer, LXC's real hook, and Enroot's namespaces."""

import csv
import shlex

import pytest
from harness import needs
from harness.gpu import LIBRARY_DIRECTORY, SimulatedGpu
from harness.node import booted_node

CLI = "nvidia-container-cli"
USER = ["setpriv", "--reuid=1000", "--regid=1000", "--clear-groups"]
# The ids and capabilities that Enroot's hooks have.
ENROOT = [*USER, "unshare", "--user", "--map-current-user", "--keep-caps", "--mount"]
ENROOT_CALL = f"{CLI} --user configure --no-cgroups --ldconfig=@/usr/sbin/ldconfig"
# `train` writes down which libcuda it loaded, and then waits.
LOAD_CUDA = (
    "train & while ! test -s /tmp/libcuda && kill -0 $!; do sleep 0.1; done; kill $!; cat /tmp/libcuda"
)


@pytest.fixture(scope="module")
def gpu(tmp_path_factory, archive):
    with booted_node(tmp_path_factory.mktemp("node")) as node:
        gpu = SimulatedGpu(node, count=2)
        gpu.install_driver()
        gpu.image = archive.with_name("root")
        # An ordinary user has to be able to reach the program.
        node.shell(
            'rm /usr/local/bin/gpunode; cp "$1" /usr/bin/gpunode; gpunode drop-in install', needs.GPUNODE
        )
        node.shell("echo user:x:1000:1000::/run/home:/bin/sh >>/etc/passwd; echo user:x:1000: >>/etc/group")
        node.run("install", "-d", "-o", "1000", "/run/home")
        yield gpu


@pytest.fixture
def rootfs(gpu):
    """An unpacked image of the user's."""
    path = gpu.node.run("mktemp", "-d", "-p", "/run")
    gpu.node.shell(
        'cp -a "$1/." "$2"; mkdir -p "$2/dev" "$2/proc" "$2/sys"; chown -Rh 1000:1000 "$2"', gpu.image, path
    )
    return path


def enroot_start(node, rootfs, flags, script):
    """The usual mount program is setuid, and refuses a user whose id is not 0."""
    steps = f"""
        for directory in /dev /proc; do busybox mount -o rbind $directory {rootfs}$directory; done
        busybox mount -t tmpfs tmpfs {rootfs}/tmp
        {ENROOT_CALL} {flags} {rootfs}
        chroot {rootfs} /bin/sh -c {shlex.quote(script)}
    """
    return node.attempt(*ENROOT, "sh", "-ec", steps)


def test_enroot_starts_a_kept_image_before_and_after_a_driver_upgrade(gpu, rootfs, tmp_path):
    node, devices = gpu.node, gpu.node.run("ls", "-A", "/dev")
    every = "--compute --compat32 --graphics --utility --video --display"
    done = enroot_start(node, rootfs, f"--device=0 {every} '--require=cuda>=12.0'", LOAD_CUDA)
    assert gpu.library("libcuda") in done.stdout and not done.stderr, done.stderr
    assert node.run("ls", "-A", "/dev") == devices
    assert node.run("stat", "-c%s", rootfs + gpu.library("libcuda")) == "0"

    with booted_node(tmp_path) as later:
        upgraded = SimulatedGpu(later, driver="570.86.15")
        upgraded.install_driver()
        kept = node.state / "kept.tar"
        node.run("tar", "-C", rootfs, "-cf", kept, ".")
        later.shell('mkdir /run/kept; tar -C /run/kept -xpf "$1"', kept)
        later.shell('cp "$1" /usr/bin/gpunode; /usr/bin/gpunode drop-in install', needs.GPUNODE)
        done = enroot_start(later, "/run/kept", "--device=all --compute", f"{LOAD_CUDA}; ldconfig -p")
    assert upgraded.library("libcuda") in done.stdout, done.stderr
    assert "libnvcuvid" not in done.stdout and "libEGL_nvidia" not in done.stdout


def test_an_ordinary_users_apptainer_container_loads_libcuda(gpu, rootfs):
    prefix = needs.cached("apptainer", "hpc")
    # Only root can reach the cache. And conda-forge's build wants its session directory where it was built.
    script = """
        mkdir /run/apptainer; mount --bind "$1" /run/apptainer; shift
        session=$(/run/apptainer/bin/apptainer buildcfg | sed -n 's/^LOCALSTATEDIR=//p')/apptainer/mnt/session
        if ! test -d "$session"; then mount -t tmpfs tmpfs /home; mkdir -p "$session"; fi
        cd /run/home; exec "$@"
    """
    command = [*USER, "env", "HOME=/run/home", "/run/apptainer/bin/apptainer", "exec", "--nv", "--nvccli"]
    command += ["--no-mount=tmp", rootfs, "sh", "-c", LOAD_CUDA]
    done = gpu.node.attempt("unshare", "--mount", "sh", "-ec", script, "sh", prefix, *command)
    assert gpu.library("libcuda") in done.stdout, done.stderr


@pytest.mark.parametrize(("visible", "nodes"), [("1", "nvidia1 nvidiactl"), ("none", "nvidiactl")])
def test_lxcs_hook(gpu, rootfs, visible, nodes):
    """As lxc-start calls it: root of a user namespace, in a new PID namespace, with the node's /proc."""
    hook = needs.cached("lxc", "hpc") / "usr/share/lxc/hooks/nvidia"
    gpu.node.run("cp", hook, "/run/lxc-hook")
    script = f"""
        mount -t tmpfs tmpfs {rootfs}/dev; mount -t tmpfs tmpfs {rootfs}/tmp
        mount --rbind /proc {rootfs}/proc
        touch {rootfs}/dev/null; mount --bind /dev/null {rootfs}/dev/null
        LXC_HOOK_VERSION=1 LXC_HOOK_SECTION=lxc LXC_HOOK_TYPE=mount LXC_ROOTFS_MOUNT={rootfs} \\
          LXC_LOG_LEVEL=INFO \\
          NVIDIA_VISIBLE_DEVICES={visible} NVIDIA_DRIVER_CAPABILITIES=compute,utility /run/lxc-hook
        ls {rootfs}/dev | grep -E '^nvidia([0-9]|ctl)' | xargs
        grep ModifyDeviceFiles {rootfs}/proc/driver/nvidia/params
        chroot {rootfs} /bin/sh -c {shlex.quote(LOAD_CUDA)}
    """
    seen = gpu.node.run(
        *USER, "unshare", "--map-root-user", "--mount", "--pid", "--fork", "sh", "-ec", script
    )
    assert seen.splitlines()[:2] == [nodes, "ModifyDeviceFiles: 0"] and gpu.library("libcuda") in seen


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        ("--device=7", "device error: 7: unknown device; error[device-id-stale]"),
        ("--device=nvidia.com/gpu=0", "device error: nvidia.com/gpu=0: unknown device"),
        ("--device=0 '--require=cuda>=99.0'", "requirement error: unsatisfied condition: cuda>=99.0; error["),
        ("--mig-config=0", "input error: --mig-config"),
    ],
)
def test_a_refusal_has_the_words_that_people_search_for_and_changes_nothing(gpu, rootfs, flags, says):
    before = gpu.node.run("find", rootfs)
    done = enroot_start(gpu.node, rootfs, flags, "true")
    assert done.returncode == 1 and done.stderr.startswith(f"{CLI}: {says}"), done.stderr
    assert gpu.node.run("find", rootfs) == before


def test_as_root_it_writes_to_no_directory_of_the_node_that_a_user_has_mounted(gpu, rootfs):
    """A setuid Apptainer calls it as root, after it has made the mounts that its user asked for."""
    script = f"""
        mkdir -p /run/precious; echo ours >/run/precious/ld.so.cache
        mount --bind /run/precious {rootfs}/etc; mount --bind /run/precious {rootfs}/dev
        {CLI} --debug=/run/precious/log configure --no-cgroups --compute {rootfs} 2>/dev/null || true
        umount --lazy {rootfs}/dev; mount --rbind /dev {rootfs}/dev
        {CLI} configure --no-cgroups --device=0 --compute {rootfs}
        head -c4 {rootfs}{gpu.library("libcuda")} | tail -c3
        grep -c " {rootfs} " /proc/self/mountinfo || true
        ls -A /run/precious; cat /run/precious/ld.so.cache
    """
    assert gpu.node.run("unshare", "--mount", "sh", "-ec", script).split() == ["ELF0", "ld.so.cache", "ours"]


def test_as_root_it_loads_no_driver_from_a_users_directory(gpu, rootfs):
    done = gpu.node.attempt(CLI, f"--root={rootfs}", "info")
    assert done.returncode == 1 and "permission error" in done.stderr


def test_it_joins_a_container_by_its_pid(gpu, rootfs):
    script = f"""
        unshare --mount sh -ec 'mount -t tmpfs tmpfs {rootfs}/dev; touch /run/joined; exec sleep 60' \\
          >/dev/null 2>&1 &
        until test -e /run/joined; do sleep 0.1; done
        {CLI} configure --pid=$! --no-cgroups --device=0000{gpu.addresses[1].upper()} --utility {rootfs}
        ls /proc/$!/root{rootfs}/dev {rootfs}/dev | grep nvidia; kill $!
    """
    assert gpu.node.shell(script).split() == ["nvidia1", "nvidiactl"]


def test_info_and_list_as_incus_and_charliecloud_read_them(gpu):
    records = [row for row in csv.reader(gpu.node.run(*USER, CLI, "info", "--csv").splitlines()) if row]
    assert records[1] == [gpu.driver, "12.4"] and records[2][4] == "GPU UUID"
    assert [(row[0], row[4], row[5], len(row)) for row in records[3:]] == [
        (str(at), gpu.uuids[at], "0000" + gpu.addresses[at], 7) for at in range(2)
    ]
    assert f"NVRM version:   {gpu.driver}" in gpu.node.run(CLI, "info").splitlines()
    listed = gpu.node.run(*USER, CLI, "list", "--binaries", "--libraries").splitlines()
    assert listed[0] == "/usr/bin/nvidia-smi" and all(
        path.startswith(LIBRARY_DIRECTORY) for path in listed[1:]
    )
    assert gpu.library("libcuda") in listed
    assert {"/dev/nvidiactl", "/dev/nvidia1", *listed} <= set(gpu.node.run(CLI, "list").splitlines())
