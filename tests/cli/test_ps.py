"""gpunode ps: who uses each GPU, seen from the node and from inside a container."""

import json
import subprocess

import pytest

MIB = 2**20
USE = {"uses": [{"gpu": 0, "mib": 2000}]}


@pytest.fixture
def ps(gpunode):
    def run(built, *args, exits=(0,)):
        return json.loads(gpunode("ps", "--root", built.root, "--output", "json", *args, exits=exits).stdout)

    return run


def column(rows, *keys):
    return [tuple(row[key] for key in keys) for row in rows]


@pytest.mark.parametrize("driver", ["systemd", "cgroupfs"])
@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("engine", ["containerd", "k3s", "rke2", "microk8s", "crio", "docker", "podman"])
def test_a_process_is_traced_to_its_container(node, ps, engine, version, driver):
    cgroups = {"cgroup_version": version, "cgroup_driver": driver}
    built = node({"engine": {"name": engine}, "containers": [USE], **cgroups})
    container = built.containers["train-0"]
    [process] = ps(built)["processes"]
    is_pod = engine not in ("docker", "podman")
    assert (process["gpu"], process["memory_bytes"]) == (0, 2000 * MIB)
    assert (process["pid"], process["container_pid"]) == (container.pid, 1)
    assert process["container"] == {"id": container.id, "name": "main" if is_pod else "train-0"}
    pod = {"namespace": "ml", "name": "train-0", "uid": container.pod_uid}
    assert process["pod"] == (pod if is_pod else None)


@pytest.mark.parametrize(
    ("version", "job"), [(1, {}), (2, {}), (2, {"sluid": "s5K1KKYAYG5D00"}), (2, {"enroot": {}})]
)
def test_a_process_is_traced_to_its_slurm_step(node, ps, version, job):
    built = node(
        {"engine": None, "cgroup_version": version, "slurm": {"jobs": [{"step": "3", **USE, **job}]}}
    )
    assert column(ps(built)["processes"], "slurm", "unit") == [({"job": "812", "step": "3"}, None)]


def test_a_host_process_has_a_unit_and_shows_no_arguments(node, ps):
    result = ps(node({"processes": [{"command": "ollama --key hunter2", "uid": 4242, **USE}]}))
    [process] = result["processes"]
    assert (process["command"], process["unit"], process["user"]) == ("ollama", "ollama.service", "4242")
    assert (process["utilization_percent"], process["container_pid"]) == (90, None)
    assert process["age_seconds"] >= 5400
    assert "hunter2" not in json.dumps(result)


def test_graphics_mps_and_unknown_memory(node, ps):
    uses = [{"kind": "compute", "mib": None}, {"kind": "graphics", "mib": 1}, {"kind": "mps", "mib": 2}]
    listed = ps(node({"processes": [{"uses": [use]} for use in uses]}))["processes"]
    assert sorted(column(listed, "kinds", "memory_bytes")) == [
        (["compute"], None),
        (["graphics"], MIB),
        (["mps"], 2 * MIB),
    ]


def test_a_mig_process_is_listed_once_with_its_instance(node, ps):
    gpus = {"model": "H100", "gpu": {0: {"mig": ["3g.40gb", "3g.40gb"]}}}
    [process] = ps(node({**gpus, "processes": [{"uses": [{"mig": 1}]}]}))["processes"]
    assert (process["mig"]["gpu_instance"], process["memory_bytes"]) == (2, 1024 * MIB)
    assert process["mig"]["uuid"].startswith("MIG-")


def test_threads_count_as_their_process(node, ps):
    threads = [{"pid": 7000, **USE}, {"pid": 7001, **USE}]
    built = node({"processes": threads, "files": {"/proc/7001/status": "Tgid:\t7000\nPid:\t7001\n"}})
    assert column(ps(built)["processes"], "pid", "memory_bytes") == [(7000, 4000 * MIB)]


@pytest.mark.parametrize("successor", [[], [{"pid": 7000, "command": "sshd"}]], ids=["ended", "reused"])
def test_an_ended_process_is_not_confused_with_another(node, ps, successor):
    built = node({"processes": [{"pid": 7000, "exited": True, **USE}, *successor]})
    assert column(ps(built)["processes"], "pid", "command", "unit") == [(7000, None, None)]


@pytest.mark.parametrize("driver", ["525.85.12", "550.127.05"])
def test_a_container_sees_its_own_process_and_why_others_are_hidden(node, ps, gpunode, driver):
    # The outsider's PID on the host is that of a bystander in the container.
    built = node({
        "driver": {"version": driver},
        "containers": [{"workers": [{"command": "bystander"}], **USE}],
        "processes": [{"pid": 2, "uses": [{"mib": 9000}]}],
        "inside": "train-0",
    })  # fmt: skip
    result = ps(built)
    assert column(result["processes"], "command", "pid", "container_pid") == [("python3", None, 1)]
    # An old driver's PIDs cannot be matched, so its own share is unattributed too.
    assert result["gpus"][0]["unattributed_bytes"] == (11000 if driver < "535" else 9000) * MIB
    assert column(result["findings"], "id", "severity") == [("pid-namespace-hides-processes", "info")]
    assert "on the node" in gpunode("ps", "--root", built.root).stdout


@pytest.mark.parametrize("driver", ["470.256.02", "550.127.05"])
def test_reserved_memory_is_not_unattributed(node, ps, driver):
    result = ps(node({"driver": {"version": driver}, "processes": [USE]}))
    assert column(result["gpus"], "unattributed_bytes") == [(0,), (0,)]


def test_only_an_allocated_and_unused_gpu_is_idle(node, ps, gpunode):
    built = node({"gpus": 4, "gpu": {2: {"unlisted_mib": 5000}}, "containers": [{"gpus": [0, 1, 2], **USE}]})
    assert [gpu["allocated_and_idle"] for gpu in ps(built)["gpus"]] == [False, True, False, False]
    assert gpunode("ps", "--root", built.root).stdout.count("idle, allocated to ml/train-0") == 1


def test_a_process_on_another_pods_gpu_is_marked(node, ps, gpunode):
    built = node({"containers": [{"gpus": [0], "uses": [{"gpu": 0}, {"gpu": 1}]}]})
    result = ps(built)
    assert column(result["processes"], "gpu", "without_allocation") == [(0, False), (1, True)]
    assert column(result["findings"], "id", "subjects") == [("gpu-used-without-allocation", ["ml/train-0"])]
    assert gpunode("ps", "--root", built.root).stdout.count("not allocated this GPU") == 1


def test_a_hostile_name_reaches_no_terminal(node, ps, gpunode):
    built = node({"processes": [{"command": "a)\x1b[2J\n\udcff\x9b", "unit": "\x1b[H.service", **USE}]})
    text = gpunode("ps", "--holders", "--root", built.root).stdout
    assert text.replace("\n", "").isprintable()
    assert r"a)\x1b[2J\x0a�\xc2\x9b" in text
    assert ps(built)["processes"][0]["command"] == "a)\x1b[2J\n\ufffd\x9b"


@pytest.mark.parametrize("driver", [{}, {"libraries": None}, {"fault": {"kind": "hang"}}], ids=str)
def test_holders_need_no_driver(node, ps, driver):
    processes = [
        {"command": "exporter", "holds": ["/dev/nvidiactl", "/dev/nvidia1"]},
        {"command": "mapper", "pid": 7000},
        {"command": "editor", "holds": ["/home/nvidia0.txt"]},
    ]
    maps = {"/proc/7000/maps": "7f00-7f01 rw-s 0 00:05 9 /dev/nvidia0\n"}
    built = node({"engine": None, "driver": driver, "processes": processes, "files": maps})
    assert column(ps(built, "--holders", "--timeout", 4)["holders"], "command", "devices") == [
        ("exporter", ["/dev/nvidia1", "/dev/nvidiactl"]),
        ("mapper", ["/dev/nvidia0"]),
    ]


def test_without_a_driver_it_does_not_call_the_gpus_free(node, gpunode):
    built = node({"driver": {"libraries": None}})
    text = gpunode("ps", "--root", built.root, exits=(3,)).stdout
    assert "No process uses" not in text
    assert "libnvidia-ml" in text


LEFT = {"pid": 5000, "uid": 41234, "env": {"SLURM_JOB_ID": "812"}, **USE}


@pytest.mark.parametrize(("parent", "orphaned"), [("tmux", True), ("sshd", False), ("slurmd", False)])
def test_a_process_is_left_over_unless_something_live_is_above_it(gpunode, node, ps, parent, orphaned):
    others = [{"pid": 4000, "command": parent}, {"command": "/usr/sbin/slurmstepd infinity"}]
    built = node({"engine": None, "slurm": {}, "processes": [LEFT, *others]})
    status = built.host / "proc/5000/status"
    status.write_text(status.read_text().replace("PPid:\t1\n", "PPid:\t4000\n"))
    [process] = ps(built)["processes"]
    assert (process["orphaned"], process["slurm"]) == (
        orphaned,
        {"job": "812", "step": None} if orphaned else None,
    )
    assert ("job 812  has ended" in gpunode("ps", "--root", built.root).stdout) == orphaned


NAME_SERVICE = """#include <pwd.h>
#include <unistd.h>
int _nss_directory_getpwuid_r(uid_t uid, struct passwd *entry, char *buffer, size_t size, int *error) {
  while (uid != 41234) pause();
  *entry = (struct passwd){"from-ldap", "x", uid, uid, "", "/", "/bin/sh"};
  return 1;
}
"""


def test_a_name_service_names_users_and_cannot_hang_ps(node, binary, tmp_path):
    if subprocess.run(["unshare", "-m", "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    module = tmp_path / "libnss_directory.so.2"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", module], input=NAME_SERVICE.encode(), check=True
    )
    processes = [LEFT, {"pid": 5001, "uid": 41235, **USE}]
    built = node({"processes": processes, "files": {"/etc/nsswitch.conf": "passwd: directory\n"}})
    script = """mount --bind "$2/etc/nsswitch.conf" /etc/nsswitch.conf &&
        LD_LIBRARY_PATH="$3" exec "$1" ps --root "$2" -o json"""
    command = ["unshare", "-m", "sh", "-c", script, "-", binary, built.root, tmp_path]
    done = subprocess.run(command, capture_output=True, check=True, timeout=60)
    assert column(json.loads(done.stdout)["processes"], "user") == [("from-ldap",), ("41235",)]
