"""Measures `gpunode controller` on a simulated cluster. docs/performance.md gives the method."""

import contextlib
import subprocess
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from gpusim import build_node
from gpusim.api_server import ApiServer
from gpusim.cluster_objects import BOOT, Object, timestamp
from gpusim.plugin_host import PluginHost
from measure import NO_VARIABLES, Command
from metrics_server import Row, Server, megabytes_of, wait_for

NODES, GPUS = 5000, 8
QUIET_SECONDS = 30
# Each kubelet and each agent renews its conditions every five minutes.
HEARTBEATS_A_SECOND = 2 * NODES / 300


def _usual_node() -> Object:
    """About 20 KB, as with Node Feature Discovery's labels, a full list of images, and managed fields."""
    labels = {f"feature.node.kubernetes.io/cpu-cpuid.FEATURE{number}": "true" for number in range(100)}
    images = [
        {
            "names": [
                f"example.com/team/image-{number}@sha256:{number:064}",
                f"example.com/team/image-{number}:1",
            ]
        }
        for number in range(50)
    ]
    fields = [{"manager": "nfd-master", "fieldsV1": {"f:labels": {f"f:{name}": {} for name in labels}}}]
    return {"metadata": {"labels": labels, "managedFields": fields}, "status": {"images": images}}


@contextlib.contextmanager
def _running(command: Command, api: ApiServer) -> Iterator[Server]:
    command = [*command, "--listen=127.0.0.1:0", "--kubeconfig", str(api.kubeconfig())]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=NO_VARIABLES) as process:
        try:
            assert process.stderr
            yield Server(process.pid, int(process.stderr.readline().rpartition(":")[2]))
        finally:
            process.terminate()


def _send_heartbeats(api: ApiServer, stop: threading.Event) -> None:
    number = 0
    while not stop.wait(1 / HEARTBEATS_A_SECOND):
        number = number % (NODES - 1) + 1
        condition = {"type": "GPUProblem", "lastHeartbeatTime": timestamp()}
        api.objects.change_node(f"worker-{number}", {"status": {"conditions": [condition]}})


def measure_controller(gpunode: str, libraries: Path, scratch: Path) -> list[Row]:
    """worker-0 has a real agent on a simulated node. The other Nodes only send heartbeats."""
    pods = [{"name": f"train-{gpu}", "gpus": [gpu], "injection": "cdi"} for gpu in range(GPUS)]
    description = {"model": "H100", "gpus": GPUS, "containers": pods, "toolkit": None, "device_plugin": None}
    description |= {"engine": {"version": "2.1.4", "handler": "none"}, "files": {"/usr/bin/gpunode": ""}}
    node = build_node(description | {"boot_id": BOOT}, scratch / "node", libraries)
    kubelet, api, stop, usual = (
        PluginHost(node.root),
        ApiServer(scratch, "worker-0"),
        threading.Event(),
        _usual_node(),
    )
    for number in range(1, NODES):
        api.objects.change_node(f"worker-{number}", usual)
        api.objects.report(f"worker-{number}")
    for name, pod in node.containers.items():
        api.objects.add_pod("worker-0", f"ml/{name}", {"metadata": {"uid": pod.pod_uid}})
    agent = [gpunode, "agent", "--root", str(node.root), "--hook-path=/usr/bin/gpunode", "--allow=reset"]
    kubelet.start()
    with contextlib.closing(api), contextlib.ExitStack() as stack:
        stack.callback(kubelet.stop)
        stack.callback(stop.set)
        stack.enter_context(_running(agent, api))
        wait_for(lambda: bool(api.condition))
        writes, start = api.writes, time.perf_counter()
        controller = stack.enter_context(_running([gpunode, "controller", "--allow=evict,reset"], api))
        megabytes = 0.0

        def sample() -> bytes:
            nonlocal megabytes
            megabytes = max(megabytes, megabytes_of([controller.pid, *map(int, controller.workers())]))
            time.sleep(0.2)
            return controller.scrape()

        wait_for(lambda: b"\ngpunode_controller_nodes %d\n" % NODES in sample())
        listed = time.perf_counter()
        threading.Thread(target=_send_heartbeats, args=(api, stop), daemon=True).start()
        while time.perf_counter() < listed + QUIET_SECONDS:
            sample()
        quiet_writes = api.writes - writes

        with (node.root / "dev/kmsg").open("a") as log:
            log.write(node.expand("4,100,199999000000,-;NVRM: Xid (PCI:<gpu3.slot>): 48, an error\n"))
        logged = time.perf_counter()
        wait_for(lambda: api.objects.evicted == ["ml/train-3"])
        evicted = time.perf_counter()
    return [
        (f"controller, {NODES:,} nodes: peak memory of all (PSS)", megabytes, "MB", 50),
        ("  from its start until it follows them all", listed - start, "s", None),
        (f"  API writes in {QUIET_SECONDS} s without a change", quiet_writes, "", 0),
        ("  from a logged Xid to the eviction", evicted - logged, "s", 5),
    ]
