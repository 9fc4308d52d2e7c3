"""Runs gpunode controller against the simulated API server."""

import subprocess

import pytest
from conftest import passed_environment
from gpusim.api_server import ApiServer
from gpusim.cluster_objects import STATE
from test_metrics_support import PATIENCE_SECONDS, Server, wait_for

NODE = "worker-0"
EVERYTHING = "--allow=evict,reset,reboot"


class Site:
    def __init__(self, api, binary, directory):
        self.api, self.objects, self.binary, self.directory = api, api.objects, binary, directory
        self.kubeconfig = api.kubeconfig()
        self.processes = []

    def start(self, *flags):
        log = self.directory / f"controller-{len(self.processes)}.log"
        command = [self.binary, "controller", "--kubeconfig", self.kubeconfig, "--listen=127.0.0.1:0", *flags]
        with log.open("w") as file:
            self.processes.append(subprocess.Popen(command, stderr=file, env=passed_environment()))
        return Server(self.processes[-1], log)

    def stop(self):
        running = [process for process in self.processes if process.poll() is None]
        for process in running:
            process.terminate()
        assert all(process.wait(PATIENCE_SECONDS) == 0 for process in running), self.log()

    def log(self):
        return "".join(log.read_text() for log in sorted(self.directory.glob("controller-*.log")))

    def until(self, condition):
        try:
            return wait_for(condition)
        except AssertionError as error:
            raise AssertionError(f"{error}; the controllers said:\n{self.log()}") from None

    def state(self, node=NODE):
        return {"phase": "in-service", "reason": ""} | self.objects.annotation(node, STATE)

    def until_phase(self, phase, node=NODE, says=""):
        self.until(
            lambda: (
                (state := self.state(node))["phase"] == phase and says in state["reason"] and "since" in state
            )
        )

    def until_idle(self):
        """A controller has worked, and has given the Lease up."""
        self.until(lambda: self.objects.lease.get("spec", {}).get("holderIdentity") == "")

    def is_cordoned(self, node=NODE):
        return self.objects.nodes[node]["spec"].get("unschedulable", False)

    def cordon(self, is_cordoned, node=NODE):
        self.objects.change_node(node, {"spec": {"unschedulable": is_cordoned or None}})

    def reasons(self, name=NODE):
        events = [each for each in self.api.events if each["involvedObject"]["name"] == name]
        reasons = [
            each["reason"] for each in events if each["reason"] != "GpuRepairUnfinished"
        ]  # the agent's
        return [reason.removeprefix("GpuRepair") for reason in reasons if reason.startswith("GpuRepair")]


@pytest.fixture
def site(binary, tmp_path):
    """Gives a Site with an API server of its own, or with that of an agent's rig."""
    sites = []

    def make(api=None):
        sites.append(Site(api or ApiServer(tmp_path, NODE), binary, tmp_path))
        return sites[-1]

    yield make
    for each in sites:
        try:
            each.stop()
        finally:
            each.api.close()
