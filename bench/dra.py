"""Measures `gpunode agent` as a DRA driver. docs/performance.md gives the method."""

import contextlib
import http.client
import ssl
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from gpusim import build_node
from gpusim.api_server import TOKEN, ApiServer
from gpusim.cluster_objects import Object
from gpusim.dra_host import DraHost
from gpusim.resource_api import PREFIX
from measure import NO_VARIABLES, CommandFailed
from metrics_server import GPUS, Row, Server, megabytes_of, wait_for

ROUNDS = 25
IDLE_SECONDS = 130  # long enough for two periodic reads of the slices


def _milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000


def _server_milliseconds(api: ApiServer, claim: Object) -> float:
    """What the API server takes to give a claim to a new connection."""
    trust = ssl.create_default_context(cafile=f"{api.authority}.crt")
    path = f"{PREFIX}namespaces/ml/resourceclaims/{claim['metadata']['name']}"

    def fetch() -> None:
        with contextlib.closing(
            http.client.HTTPSConnection("127.0.0.1", api.server_port, context=trust)
        ) as client:
            client.request("GET", path, headers={"Authorization": f"Bearer {TOKEN}"})
            client.getresponse().read()

    return statistics.median(_milliseconds(fetch) for _ in range(ROUNDS))


def _prepare_milliseconds(kubelet: DraHost, claim: Object) -> float:
    def prepare() -> None:
        if error := kubelet.prepare(claim).error:
            raise CommandFailed(f"a claim was not prepared: {error}")

    kubelet.unprepare(claim)
    return _milliseconds(prepare)


def measure_dra(gpunode: str, libraries: Path, scratch: Path) -> list[Row]:
    description = {"model": "H100", "gpus": GPUS, "toolkit": None, "device_plugin": None}
    description |= {"engine": {"version": "2.1.4", "handler": "none"}, "files": {"/usr/bin/gpunode": ""}}
    directory = scratch / "dra"
    directory.mkdir()
    node = build_node(description, directory / "node", libraries)
    command = [gpunode, "agent", "--root", str(node.root), "--hook-path=/usr/bin/gpunode", "--mode=dra"]
    with contextlib.ExitStack() as stack:
        kubelet = stack.enter_context(contextlib.closing(DraHost(node.root)))
        api = stack.enter_context(contextlib.closing(ApiServer(directory, "worker-0")))
        command += ["--listen=127.0.0.1:0", "--kubeconfig", str(api.kubeconfig())]
        process = stack.enter_context(
            subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=NO_VARIABLES)
        )
        stack.callback(process.terminate)
        assert process.stderr
        server = Server(process.pid, int(process.stderr.readline().rpartition(":")[2]))
        wait_for(kubelet.finds_driver)
        kubelet.register()
        wait_for(lambda: len(api.resources.devices() or {}) == GPUS and bool(api.condition))
        claims = [api.resources.allocate(f"train-{gpu}", f"gpu-{gpu}") for gpu in range(GPUS)]
        kubelet.prepare_all(*claims)
        prepare = statistics.median(
            _prepare_milliseconds(kubelet, each) for _ in range(ROUNDS) for each in claims
        )
        own_share = prepare - _server_milliseconds(api, claims[0])
        writes = api.writes
        time.sleep(IDLE_SECONDS)
        idle_writes = api.writes - writes
        # The sampler and the watcher of the Node's labels stay. Another worker may be passing.
        readings: list[float] = []
        while len(readings) < 5:
            time.sleep(0.2)
            with contextlib.suppress(OSError, IndexError):
                readings.append(megabytes_of([process.pid, *map(int, server.workers())]))
    return [
        (
            "agent with DRA, 8 claimed GPUs: memory of all processes (PSS)",
            statistics.median(readings),
            "MB",
            10,
        ),
        ("  Prepare, with the client's and the API server's time", prepare, "ms", None),
        ("  Prepare, beyond the API server", own_share, "ms", 20),
        (f"  API writes in {IDLE_SECONDS} s without a change", idle_writes, "", 0),
    ]
