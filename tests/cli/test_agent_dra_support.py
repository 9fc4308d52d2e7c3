"""Runs gpunode agent as a DRA driver, beside a stand-in kubelet and API server."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from test_agent_support import SPEC, rig  # noqa: F401

# ruff: noqa: F811

CLAIMS = "var/lib/gpunode/claims.json"
VENDOR = "k8s.device-plugin.nvidia.com/gpu"


def config(sharing, kind="GpuConfig", requests=(), source="FromClaim", **more):
    parameters = {"apiVersion": "resource.nvidia.com/v1beta1", "kind": kind, "sharing": sharing} | more
    opaque = {"driver": "gpu.nvidia.com", "parameters": parameters}
    return {"source": source, "requests": list(requests), "opaque": opaque}


def plain(values):
    """Attributes, capacities or counters, without their types."""
    return {name: next(iter(value.values())) for name, value in values.items()}


class DraRig:
    def __init__(self, agent, kubelet, pool):
        self.agent, self.kubelet, self.api = agent, kubelet, agent.api.resources
        self.root, self.uuids, self.until, self.in_background = (
            agent.root,
            agent.uuids,
            agent.until,
            pool.submit,
        )

    def start(self, *flags, mode="dra"):
        self.agent.start("--mode", mode, *flags)
        return self.register()

    def register(self):
        self.until(self.kubelet.finds_driver)
        self.kubelet.register()
        return self

    def until_published(self, *names):
        """Returns the devices, once the untainted ones are these."""

        def published():
            devices = self.api.devices()
            fit = [name for name, device in (devices or {}).items() if "taints" not in device]
            return devices is not None and sorted(fit) == sorted(names) and [devices]

        return self.until(published)[0]

    def prepare(self, name, *devices, config=()):
        claim = self.api.allocate(name, *devices, config=config)
        prepared = self.kubelet.prepare(claim)
        assert prepared.error == "", self.agent.log()
        return claim

    def refusal(self, name, *devices, config=()):
        return self.kubelet.prepare(self.api.allocate(name, *devices, config=config)).error

    def recorded(self):
        try:
            claims = json.loads((self.root / CLAIMS).read_text())["claims"]
        except FileNotFoundError:
            claims = []
        return {claim["name"]: claim for claim in claims}

    def nodes_in_spec(self, name):
        """The device nodes that a runtime would add for this device, or None if it would not know it."""
        try:
            devices = json.loads((self.root / SPEC).read_text())["devices"]
        except FileNotFoundError:
            return None
        edits = next((device["containerEdits"] for device in devices if device["name"] == name), None)
        return edits and [node["path"] for node in edits["deviceNodes"]]


@pytest.fixture
def dra(rig):
    """Gives a DraRig whose agent has yet to be started."""
    dra_host = pytest.importorskip("gpusim.dra_host", reason="needs python3-grpcio")
    kubelets = []
    with ThreadPoolExecutor(2) as pool:

        def make(description=None, agent=None):
            agent = agent or rig(description)
            kubelets.append(dra_host.DraHost(agent.root))
            return DraRig(agent, kubelets[-1], pool)

        yield make
        for kubelet in kubelets:
            kubelet.close()
