"""Runs gpunode agent on a simulated node, beside a stand-in kubelet and API server."""

import shutil
import subprocess

import pytest
from conftest import passed_environment
from gpusim.api_server import ApiServer
from test_metrics_support import PATIENCE_SECONDS, Server, wait_for

GPU = "nvidia.com/gpu"
SPEC = "run/cdi/k8s.device-plugin.nvidia.com-gpu.json"
STATE = "run/gpunode/agent.json"
BARE_NODE = {
    "engine": {"version": "2.1.4", "handler": "none"},
    "toolkit": None,
    "device_plugin": None,
    "files": {"/usr/bin/gpunode": {"kind": "program"}},
}


class Rig:
    def __init__(self, built, binary, directory):
        plugin_host = pytest.importorskip("gpusim.plugin_host", reason="needs python3-grpcio")
        self.built, self.root, self.uuids, self.binary, self.directory = (
            built,
            built.root,
            built.uuids,
            binary,
            directory,
        )
        self.kubelet = plugin_host.PluginHost(built.root)
        self.api = ApiServer(directory, "worker-0")
        self.process = self.http = None

    def start(self, *arguments, config=None, kubeconfig=None, variables=None):
        command = [self.binary, "agent", "--root", self.root, "--listen", "127.0.0.1:0", *arguments]
        command += ["--hook-path", "/usr/bin/gpunode"]
        if kubeconfig is not False:
            command += ["--kubeconfig", kubeconfig or self.api.kubeconfig()]
        if config is not None:
            (self.directory / "config.yaml").write_text(config)
            command += ["--config-file", self.directory / "config.yaml"]
        (self.directory / "log").write_text("")
        with (self.directory / "log").open("a") as log:
            self.process = subprocess.Popen(command, stderr=log, env=passed_environment() | (variables or {}))
        self.http = Server(self.process, self.directory / "log")
        return self

    def stop(self):
        if self.process and self.process.poll() is None:
            self.process.terminate()
            assert self.process.wait(PATIENCE_SECONDS) == 0, self.log()
        else:
            assert not self.process or self.process.returncode <= 0, self.log()

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.kubelet.plugins.clear()

    def log(self):
        return (self.directory / "log").read_text()

    def until(self, condition):
        def check():
            assert self.process.poll() is None
            return condition()

        try:
            return wait_for(check)
        except AssertionError as error:
            raise AssertionError(f"{error}; the agent said:\n{self.log()}") from None

    def until_logged(self, text):
        self.until(lambda: text in self.log())

    def plugin(self, resource=GPU):
        return self.until(lambda: (plugin := self.kubelet.plugins.get(resource)) and plugin.lists and plugin)

    def until_offered(self, *gpus):
        wanted = [self.uuids[gpu] for gpu in gpus]
        self.until(lambda: self.plugin().healthy() == wanted)
        return self.plugin()

    def until_condition(self, status, reason):
        self.until(lambda: [self.api.condition.get(key) for key in ("status", "reason")] == [status, reason])
        return self.api.condition["message"]

    def until_event(self, reason, text):
        self.until(lambda: any(one["reason"] == reason and text in one["message"] for one in self.api.events))

    def labels(self):
        self.until(lambda: self.api.labels)
        return {key.removeprefix("nvidia.com/"): value for key, value in self.api.labels.items()}

    def events(self):
        return [(each["involvedObject"]["name"], each["reason"]) for each in self.api.events]

    def log_to_kernel(self, text):
        with (self.root / "dev/kmsg").open("r+") as log:
            records = len(log.readlines())
            log.write(f"4,{records},{(199_900 + 10 * records) * 10**6},-;{self.built.expand(text)}\n")

    def log_xid(self, gpu, code):
        self.log_to_kernel(f"NVRM: Xid (PCI:<gpu{gpu}.slot>): {code}, pid=4021, name=python3, detail")

    def log_reload(self):
        self.log_to_kernel("NVRM: loading NVIDIA UNIX x86_64 Kernel Module  <driver>  Tue Oct  8 2024")

    def become(self, other):
        """Takes the driver and its modules from another node."""
        for directory in ("usr/lib/x86_64-linux-gnu", "proc/driver", "sys/module", "sys/bus/pci/drivers"):
            shutil.rmtree(self.root / directory, ignore_errors=True)
        subprocess.run(["cp", "-a", "--remove-destination", f"{other.root}/.", self.root], check=True)


@pytest.fixture
def rig(node, binary, tmp_path):
    """Gives a Rig for a node with only a driver and containerd 2, whose kubelet listens already."""
    rigs = []

    def make(description=None, kubelet=True):
        directory = tmp_path / f"rig-{len(rigs)}"
        directory.mkdir()
        rigs.append(Rig(node(BARE_NODE | (description or {})), binary, directory))
        if kubelet:
            rigs[-1].kubelet.start()
        return rigs[-1]

    yield make
    for each in rigs:
        try:
            each.stop()
        finally:
            each.kubelet.stop()
            each.api.close()
