"""sharing.mps and `gpunode mps`, with NVIDIA's control daemon. A script stands in for its server."""

import contextlib
import fcntl
import json
import os
import signal
import struct
import subprocess
import tempfile
from pathlib import Path

import pytest
from conftest import passed_environment
from gpusim import pod_resources
from test_agent_settings import refused  # noqa: F401
from test_agent_support import GPU, rig  # noqa: F401
from test_metrics_support import PATIENCE_SECONDS, wait_for

# ruff: noqa: F811
grpc = pytest.importorskip("grpc", reason="needs python3-grpcio")
CACHE = Path(os.environ.get("GPUNODE_CACHE") or Path.home() / ".cache/gpunode")
CONTROL = CACHE / "mps/usr/bin/nvidia-cuda-mps-control"
PRIVATE = ["/usr/bin/unshare", "--mount", "--net", "--ipc"]
DEFAULT, PROHIBITED, EXCLUSIVE = 0, 2, 3
SERVER = """#!/bin/sh
echo "$$ $CUDA_VISIBLE_DEVICES" >/dev/shm/new
/bin/mv /dev/shm/new /dev/shm/server
exec /bin/sleep 600
"""


def shared(replicas, more=""):
    return f"sharing: {{mps: {{{more}resources: [{{name: nvidia.com/gpu, replicas: {replicas}}}]}}}}"


def is_alive(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False


class Mps:
    def __init__(self, here, root):
        self.here, self.uuids, self.process = here, here.uuids, None
        self.root = root  # a short path, since it is part of a socket's address
        root.symlink_to(here.root)
        self.install("usr/sbin/nvidia-cuda-mps-server", SERVER)  # where Debian has it
        self.wrap_control("")

    def install(self, path, text):
        new = self.root / f"{path}.new"
        new.parent.mkdir(parents=True, exist_ok=True)
        new.write_text(text)
        new.chmod(0o755)
        new.rename(self.root / path)

    def wrap_control(self, lines):
        self.install("usr/bin/nvidia-cuda-mps-control", f'#!/bin/sh\n{lines}\nexec {CONTROL} "$@"\n')

    def command(self, *arguments):
        return [*PRIVATE, self.here.binary, "mps", "--root", self.root, *arguments]

    def start(self):
        with (self.here.directory / "mps-log").open("a") as log:
            self.process = subprocess.Popen(self.command(), stderr=log, env=passed_environment())
        return self

    def run(self, *arguments, exits=0):
        done = subprocess.run(
            self.command(*arguments), capture_output=True, text=True, env=passed_environment(), timeout=120
        )
        assert done.returncode == exits, done.stdout + done.stderr
        return done.stdout + done.stderr

    def stop(self):
        if self.process and self.process.poll() is None:
            self.process.terminate()
            assert self.process.wait(PATIENCE_SECONDS) == 0

    def kill(self):
        self.process.kill()
        self.process.wait()

    def directory(self, name):
        return self.root / "run/gpunode/mps" / name

    def request(self, name, *gpus, **limits):
        """As the DRA driver does."""
        devices = [
            {"uuid": self.uuids[gpu], "address": self.gpus()[gpu]["address"], "memory_mib": 1024 << gpu}
            for gpu in gpus
        ]
        self.directory(name).mkdir(parents=True, exist_ok=True)
        (self.directory(name) / "new").write_text(json.dumps({"owner": "claim", "devices": devices} | limits))
        (self.directory(name) / "new").rename(self.directory(name) / "request.json")

    def withdraw(self, name):
        (self.directory(name) / "request.json").unlink()

    def status(self, name):
        with contextlib.suppress(FileNotFoundError):
            return json.loads((self.directory(name) / "status.json").read_text())
        return {"is_running": False, "problem": ""}

    def until_running(self, name):
        wait_for(lambda: self.status(name)["is_running"])
        return self.pid(name)

    def until_problem(self, name, text):
        wait_for(lambda: text in self.status(name)["problem"])

    def pid(self, name):
        """The daemon holds a lock."""
        with (
            contextlib.suppress(FileNotFoundError),
            (self.directory(name) / "pipe/control_lock").open() as lock,
        ):
            answer = fcntl.fcntl(lock, fcntl.F_GETLK, struct.pack("hhqqi", fcntl.F_WRLCK, 0, 0, 0, 0))
            return struct.unpack("hhqqi", answer)[4] or None
        return None

    def ask(self, name, *commands):
        variables = {"CUDA_MPS_PIPE_DIRECTORY": str(self.directory(name) / "pipe")}
        text = "".join(f"{command}\n" for command in commands)
        return subprocess.check_output(
            [*PRIVATE, CONTROL], input=text, text=True, env=variables, timeout=60
        ).split()

    def limits(self, name, devices=1):
        memory = [f"get_default_device_pinned_mem_limit {device}" for device in range(devices)]
        return self.ask(name, "get_default_active_thread_percentage", *memory)

    def gpus(self):
        command = [self.here.binary, "snapshot", "--root", self.root]
        return json.loads(subprocess.check_output(command, env=passed_environment()))["driver"]["gpus"]

    def modes(self):
        return [gpu["compute_mode"] for gpu in self.gpus()]

    def until_replicas(self, replicas, *gpus):
        wanted = [f"{self.uuids[gpu]}::{replica}" for gpu in gpus for replica in range(replicas)]
        self.here.until(lambda: self.here.plugin().healthy() == wanted)
        return self.here.plugin()

    def close(self):
        try:
            self.stop()
        finally:
            for directory in self.directory("").glob("*/pipe"):
                if pid := self.pid(directory.parent.name):
                    os.killpg(pid, signal.SIGKILL)


@pytest.fixture
def mps(rig):
    if os.geteuid() != 0 or "FAKEROOTKEY" in os.environ or not CONTROL.exists():
        pytest.skip("needs root and nvidia-cuda-mps-control")
    with contextlib.ExitStack() as stack:

        def make(description=None):
            short = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))) / "r"
            here = rig({"model": "A100-PCIe"} | (description or {}))
            return stack.enter_context(contextlib.closing(Mps(here, short)))

        yield make


def test_each_gpu_gets_a_daemon_with_limits_and_containers_get_its_pipes(mps):
    node = mps().start()
    here = node.here.start(config=shared(4))
    plugin = node.until_replicas(4, 0, 1)
    assert [node.limits(uuid) for uuid in node.uuids] == [["25.0", "20G"]] * 2
    assert node.modes() == [EXCLUSIVE] * 2
    labels = {"mps.capable": "true", "gpu.sharing-strategy": "mps", "gpu.replicas": "4"}
    assert labels.items() <= here.labels().items()

    uuid = node.uuids[1]
    given = plugin.allocate(f"{uuid}::2")
    assert given.variables == {"CUDA_MPS_PIPE_DIRECTORY": f"/mps/{GPU}/pipe"}
    assert given.mounts == {
        f"/mps/{GPU}/pipe": f"/run/gpunode/mps/{uuid}/pipe",
        "/dev/shm": f"/dev/shm/gpunode-mps/{uuid}",
    }
    assert given.cdi_devices == [f"k8s.device-plugin.nvidia.com/gpu={uuid}"]
    with pytest.raises(grpc.RpcError, match="may ask for 1, not 2"):
        plugin.allocate(f"{uuid}::0", f"{uuid}::1")

    # A server sees only its GPU, and has the /dev/shm of the containers.
    node.ask(uuid, "start_server -uid 0")
    note = here.root / given.mounts["/dev/shm"][1:] / "server"
    wait_for(note.exists)
    assert note.read_text().split()[1] == uuid

    node.stop()
    node.until_replicas(4)
    assert node.modes() == [DEFAULT] * 2
    assert [node.pid(uuid) for uuid in node.uuids] == [None] * 2
    assert "`gpunode mps` does not run" in here.until_condition("True", "MpsDaemonDown")
    journal = (here.root / "var/lib/gpunode/repairs.json").read_text()
    assert all(action in journal for action in ("set-compute-mode", "start-mps", "stop-mps"))


def test_a_restart_of_the_agent_keeps_the_daemons_and_the_replicas(mps):
    node = mps().start()
    node.here.start(config=shared(2))
    node.until_replicas(2, 0, 1)
    daemons = [node.pid(uuid) for uuid in node.uuids]
    node.here.stop()
    node.here.kubelet.plugins.clear()
    node.here.start(config=shared(2))
    assert set(node.here.plugin().lists[0].values()) == {"Healthy"}
    assert all(daemons)
    assert [node.pid(uuid) for uuid in node.uuids] == daemons


def test_a_dead_daemon_withdraws_its_replicas_until_it_is_back(mps):
    node = mps().start()
    here = node.here.start(config=shared(2))
    plugin = node.until_replicas(2, 0, 1)
    uuid = node.uuids[0]
    node.ask(uuid, "start_server -uid 0")
    note = node.root / "dev/shm/gpunode-mps" / uuid / "server"
    wait_for(note.exists)
    pipes = os.open(node.directory(uuid) / "pipe", os.O_RDONLY)  # as a container's mount holds it

    node.wrap_control(f'[ "$CUDA_VISIBLE_DEVICES" != {uuid} ] || {{ echo out of order; exit 7; }}')
    os.kill(node.pid(uuid), signal.SIGKILL)
    node.until_replicas(2, 1)
    with pytest.raises(grpc.RpcError, match="is withdrawn"):
        plugin.allocate(f"{uuid}::0")
    here.until_logged(f"warning[mps-daemon-down]: {uuid} cannot be offered: the MPS daemon ")
    node.until_problem(uuid, "/log/control.log ends with 'out of order'")
    assert not is_alive(note.read_text().split()[0])

    node.wrap_control("")
    node.until_replicas(2, 0, 1)
    assert node.limits(uuid) == ["50.0", "40G"]
    assert "control" in os.listdir(pipes)
    os.close(pipes)


def test_the_end_of_sharing_waits_for_the_pods_of_each_gpu(mps):
    node = mps().start()
    here = node.here.start(config=shared(2))
    node.until_replicas(2, 0, 1)
    busy = node.pid(node.uuids[0])
    here.stop()
    here.kubelet.plugins.clear()
    pods = [pod_resources.pod("train", [f"{node.uuids[0]}::1"])]
    with pod_resources.serve(here.root / pod_resources.SOCKET, lambda: b"".join(pods)):
        here.start().until_offered(1)
        here.until_logged("in use by ml/train")
        assert node.modes() == [EXCLUSIVE, DEFAULT]
        assert node.pid(node.uuids[0]) == busy
        pods.clear()
        assert here.until_offered(0, 1).allocate(node.uuids[0]).mounts == {}
    assert node.modes() == [DEFAULT] * 2
    wait_for(lambda: os.listdir(node.directory("")) == ["supervisor.lock"])
    assert os.listdir(node.root / "dev/shm/gpunode-mps") == []


def test_several_replicas_come_from_one_gpu(mps):
    node = mps().start()
    node.here.start(config=shared(3, "failRequestsGreaterThanOne: false, "))
    plugin = node.until_replicas(3, 0, 1)
    first, second = plugin.healthy()[:3], plugin.healthy()[3:]
    assert set(plugin.prefer(2, first + second)) < set(first)
    assert sorted(plugin.prefer(3, first[:2] + second)) == second
    assert set(plugin.prefer(2, first + second, (second[0],))) < set(second)
    assert plugin.allocate(*first).mounts
    with pytest.raises(grpc.RpcError, match="must be of one GPU"):
        plugin.allocate(first[0], second[0])


@pytest.mark.parametrize(
    ("description", "reason"),
    [
        ({"model": "P100"}, "before Volta, MPS takes 16 replicas, not 17"),
        ({"model": "A100-PCIe", "gpus": 1, "gpu": {0: {"mig": ["7g.80gb"]}}}, "does not work in MIG mode"),
    ],
)
def test_a_gpu_that_mps_cannot_share_is_not_offered(rig, description, reason):
    here = rig(description).start("--mig-strategy=single", config=shared(17, "renameByDefault: true, "))
    here.until_logged(reason)
    assert here.plugin(f"{GPU}.shared").healthy() == []


def test_a_claim_has_one_daemon_for_its_gpus_and_the_next_waits_for_its_clients(mps):
    node = mps({"gpu": {1: {"compute_mode": "prohibited"}}}).start()
    node.request("first", 0, 1, thread_percent=30)
    node.until_running("first")
    assert node.limits("first", devices=2) == ["30.0", "1G", "2G"]

    node.wrap_control(f"""case "$CUDA_MPS_PIPE_DIRECTORY $(/bin/cat /dev/stdin)" in
        "{node.directory("first")}/pipe get_server_list") echo 77; exit;;
        *" get_client_list 77") echo 4242; exit;;
    esac""")
    node.withdraw("first")
    node.request("second", 0)
    node.until_problem("first", "waits for its clients (pid 4242)")
    node.until_problem("second", f"the MPS daemon first still has {node.uuids[0]}")
    assert node.pid("first")

    node.wrap_control("")
    node.until_running("second")
    assert node.limits("second") == ["100.0", "1G"]
    assert node.modes() == [EXCLUSIVE, PROHIBITED]


def test_what_a_killed_supervisor_left_is_adopted_or_stopped(mps):
    node = mps()
    node.request("claim", 0)
    assert node.run("--dry-run").splitlines() == [
        f"To do: Set the compute mode of {node.gpus()[0]['address']} to exclusive process.",
        f"To do: Start an MPS daemon for {node.uuids[0]}, which gives each client "
        "100% of the threads and 1024 MiB.",
    ]
    assert os.listdir(node.directory("claim")) == ["request.json"]
    assert node.modes() == [DEFAULT] * 2

    daemon = node.start().until_running("claim")
    assert "another `gpunode mps` runs" in node.run("--stop", exits=3)
    node.kill()
    node.ask("claim", "set_default_active_thread_percentage 5")
    node.start()
    wait_for(lambda: node.limits("claim") == ["100.0", "1G"])
    assert node.pid("claim") == daemon

    node.kill()
    assert "To do: Stop the MPS daemon" in node.run("--stop", "--dry-run")
    assert (node.pid("claim"), node.modes()) == (daemon, [EXCLUSIVE, DEFAULT])
    assert "Done: Restore the compute mode" in node.run("--stop")
    wait_for(lambda: not is_alive(daemon))
    assert node.modes() == [DEFAULT] * 2
    assert node.run("--stop") == "Nothing to change.\n"


def test_a_release_ends_an_idle_server_and_keeps_the_daemon(mps, gpunode):
    node = mps()
    asked = node.root / "asked"
    node.request("claim", 0)
    daemon = node.start().until_running("claim")
    node.wrap_control(f'[ "$(/bin/cat /dev/stdin | /usr/bin/tee -a {asked})" != get_server_list ] || echo 77')
    wait_for(lambda: list(node.root.glob("run/gpunode/daemon-*.sock")))
    assert "has closed the devices" in gpunode("release", "--root", node.root).stdout
    assert "shutdown_server 77\n" in asked.read_text()
    assert node.pid("claim") == daemon


def test_a_daemon_that_cannot_be_trusted_is_not_reported_as_running(mps):
    node = mps()
    node.request("claim", 0)
    node.wrap_control(f"[ $# = 1 ] || {{ /bin/grep -v set_default_device | {CONTROL}; exit; }}")
    node.start().until_problem("claim", "did not take its limits")
    node.stop()

    node.wrap_control("")
    (node.root / "dev/shm/gpunode-mps").chmod(0o777)
    node.start().until_problem("claim", "another user can write to it")
    node.stop()

    (node.root / "usr/sbin/nvidia-cuda-mps-server").unlink()
    node.start().until_problem("claim", "nvidia-cuda-mps-server is not installed")
    assert node.modes() == [DEFAULT] * 2


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("{", "line 1"),
        ('{"devices": [{"uuid": "GPU-1\\nquit"}]}', "is not a UUID"),
        ('{"devices": [{"uuid": "GPU-1"}], "thread_percent": 0}', "0% is not from 1 to 100"),
    ],
)
def test_a_bad_request(gpunode, tmp_path, text, error):
    (tmp_path / "proc").mkdir()
    (tmp_path / "run/gpunode/mps/claim").mkdir(parents=True)
    (tmp_path / "run/gpunode/mps/claim/request.json").write_text(text)
    said = gpunode("mps", "--root", tmp_path, "--dry-run", exits=(1,)).stdout
    assert said.startswith("Problem: /run/gpunode/mps/claim/request.json: ")
    assert error in said


@pytest.mark.parametrize(
    ("text", "error"),
    [
        (shared(49), "sharing.mps.resources[0].replicas: 49 is not a whole number from 2 to 48"),
        (shared(2).replace("/gpu", "/mig-1g.5gb"), "sharing.mps.resources[0].name: MPS shares only"),
        (shared(2, "rename: true, "), "sharing.mps.rename: there is no such key"),
        ("sharing: {mps: {resources: {name: gpu}}}", "sharing.mps.resources: it must be a list"),
        (
            shared(2)[:-1] + ", timeSlicing: {resources: [{name: gpu, replicas: 2}]}}",
            "sharing.timeSlicing: it cannot be combined with sharing.mps",
        ),
    ],
)
def test_a_bad_configuration(refused, tmp_path, text, error):
    (tmp_path / "config.yaml").write_text(text)
    assert f"{tmp_path}/config.yaml: {error}" in refused("--config-file", tmp_path / "config.yaml")
