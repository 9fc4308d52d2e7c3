"""Measures `gpunode agent`, beside NVIDIA's device plugin. docs/performance.md gives the method."""

import contextlib
import os
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from gpusim import build_node
from gpusim.api_server import ApiServer
from gpusim.build import BuiltNode
from gpusim.plugin_host import DIRECTORY, Plugin, PluginHost
from measure import NO_VARIABLES, Command, CommandFailed
from metrics_server import GPUS, Row, Server, megabytes_of, wait_for

RESOURCE = "nvidia.com/gpu"
ALLOCATIONS, WITHDRAWALS = 2000, 8
IDLE_SECONDS = 130  # long enough to include one periodic read of the Node


@contextlib.contextmanager
def _registered(
    command: Command, kubelet: PluginHost
) -> Iterator[tuple[subprocess.Popen[str], Plugin, float]]:
    """Also yields the milliseconds from the start to the first device list."""
    kubelet.plugins.clear()
    start = time.perf_counter()
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=NO_VARIABLES) as process:
        try:
            wait_for(lambda: RESOURCE in kubelet.plugins and len(kubelet.plugins[RESOURCE].healthy()) == GPUS)
            plugin = kubelet.plugins[RESOURCE]
            yield process, plugin, (plugin.listed_at - start) * 1000
        finally:
            process.terminate()


def _allocate_milliseconds(plugin: Plugin, uuid: str) -> float:
    start = time.perf_counter()
    plugin.allocate(uuid)
    return (time.perf_counter() - start) * 1000


def _withdrawal_milliseconds(node: BuiltNode, plugin: Plugin, gpu: int) -> float:
    time.sleep(0.33)  # so that each fault arrives at a different point of the agent's cycle
    with (node.root / "dev/kmsg").open("a") as log:
        log.write(
            node.expand(f"4,{100 + gpu},199999000000,-;NVRM: Xid (PCI:<gpu{gpu}.slot>): 48, an error\n")
        )
    start = time.perf_counter()
    wait_for(lambda: node.uuids[gpu] not in plugin.healthy())
    return (plugin.listed_at - start) * 1000


def _peer_megabytes(peer: str, node: BuiltNode, kubelet: PluginHost) -> float:
    """The plugin's socket directory is fixed, so it runs in its own mount namespace."""
    script = (
        f"mount -t tmpfs none /var/lib && mkdir -p /{DIRECTORY} && "
        f'mount --bind "$0" /{DIRECTORY} && exec "$@"'
    )
    command = ["/usr/bin/unshare", "--mount", "/bin/sh", "-c", script, str(kubelet.directory), peer]
    command += [f"--container-driver-root={node.root}", "--device-discovery-strategy=nvml"]
    with _registered(command, kubelet) as (process, _, _):
        time.sleep(5)
        if process.poll() is not None:
            raise CommandFailed(f"{peer} ended with {process.returncode}")
        return megabytes_of([process.pid])


def measure_agent(gpunode: str, libraries: Path, scratch: Path, runs: int) -> list[Row]:
    """GPUNODE_DEVICE_PLUGIN names NVIDIA's nvidia-device-plugin."""
    pods = [
        {"name": f"train-{gpu}", "gpus": [gpu], "uses": [{"gpu": gpu}], "injection": "cdi"}
        for gpu in range(GPUS)
    ]
    description = {"model": "H100", "gpus": GPUS, "containers": pods, "toolkit": None, "device_plugin": None}
    description |= {"engine": {"version": "2.1.4", "handler": "none"}, "files": {"/usr/bin/gpunode": ""}}
    node = build_node(description, scratch / "agent", libraries)
    kubelet, api = PluginHost(node.root), ApiServer(scratch, "worker-0")
    command = [
        gpunode,
        "agent",
        "--root",
        str(node.root),
        "--hook-path=/usr/bin/gpunode",
        "--listen=127.0.0.1:0",
    ]
    command += ["--allow=reset", "--kubeconfig", str(api.kubeconfig())]
    kubelet.start()
    with contextlib.closing(api), contextlib.ExitStack() as stack:
        stack.callback(kubelet.stop)
        starts = []
        for _ in range(runs):
            for spec in node.root.glob("run/cdi/*"):
                spec.unlink()
            with _registered(command, kubelet) as (_, _, milliseconds):
                starts.append(milliseconds)
        peer = os.environ.get("GPUNODE_DEVICE_PLUGIN")
        peer_megabytes = _peer_megabytes(peer, node, kubelet) if peer else None
        with _registered(command, kubelet) as (process, plugin, _):
            assert process.stderr
            server = Server(process.pid, int(process.stderr.readline().rpartition(":")[2]))
            wait_for(lambda: bool(api.labels))
            writes = api.writes
            allocate = statistics.median(
                _allocate_milliseconds(plugin, node.uuids[0]) for _ in range(ALLOCATIONS)
            )
            time.sleep(IDLE_SECONDS)
            megabytes, idle_writes = server.megabytes(), api.writes - writes
            slowest = max(_withdrawal_milliseconds(node, plugin, gpu) for gpu in range(WITHDRAWALS))
    rows: list[Row] = [("agent, 8 GPUs: memory of all processes (PSS)", megabytes, "MB", 10)]
    if peer_megabytes:
        rows.append(("  nvidia-device-plugin alone", peer_megabytes, "MB", None))
        rows.append(("  the agent's memory, as a share of that", megabytes / peer_megabytes, "", 0.5))
    else:
        print("agent: no comparison, GPUNODE_DEVICE_PLUGIN names no nvidia-device-plugin")
    return rows + [
        ("  from its start to the list of GPUs", statistics.median(starts), "ms", 200),
        ("  Allocate, with the client's own time", allocate, "ms", 1),
        (f"  API writes in {IDLE_SECONDS} s without a change", idle_writes, "", 0),
        (f"  from a logged Xid to the withdrawal, slowest of {WITHDRAWALS}", slowest, "ms", 2000),
    ]
