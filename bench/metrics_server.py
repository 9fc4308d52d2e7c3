"""Measures a running `gpunode metrics --listen`. docs/performance.md gives the method."""

import contextlib
import os
import re
import signal
import socket
import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from gpusim import build_node
from measure import NO_VARIABLES, Command, CommandFailed

Row = tuple[str, float, str, float | None]  # a name, a value, its unit and its budget
GPUS, SCRAPES, CRASHES = 8, 100_000, 100
IDLE_SECONDS = 300  # ten readings and one diagnosis, at the default intervals
MEMORY_NOISE_MB = 0.1


class Server:
    def __init__(self, pid: int, port: int) -> None:
        self.pid, self.address = pid, ("127.0.0.1", port)
        self._page = bytearray(1 << 20)

    def scrape(self) -> bytes:
        """Uses a new connection, which costs more than the persistent one that Prometheus uses."""
        size = 0
        with socket.socket() as client:
            client.connect(self.address)
            client.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
            while count := client.recv_into(memoryview(self._page)[size:]):
                size += count
        return bytes(memoryview(self._page)[:size])

    def workers(self) -> list[str]:
        return subprocess.run(["pgrep", "-P", str(self.pid)], capture_output=True, text=True).stdout.split()

    def wait_until_idle(self) -> int:
        """Waits for a full page, and until only the sampling worker is left. Returns its PID."""
        wait_for(lambda: self.scrape().count(b"\nDCGM_FI_DEV_GPU_TEMP{") == GPUS)
        wait_for(lambda: b"\ngpunode_findings_age_seconds" in self.scrape())
        while len(workers := self.workers()) != 1 or _read(workers[0], "comm") != "gpunode-sample\n":
            time.sleep(0.01)
        return int(workers[0])

    def megabytes(self) -> float:
        return megabytes_of([self.pid, self.wait_until_idle()])

    def own_megabytes(self) -> float:
        """The memory in which a leak would show.

        Workers are left out, since each is new. So are file-backed pages, whose share depends on which other
        processes map them.
        """
        samples = []
        for _ in range(21):
            time.sleep(0.1)
            samples.append(megabytes_of([self.pid], "Pss_Anon"))
        return statistics.median(samples)

    def descriptors(self) -> int:
        """The minimum of several samples, since a short-lived worker takes a few."""
        return min(len(os.listdir(f"/proc/{self.pid}/fd")) for _ in range(5) if self.wait_until_idle())

    def cpu_seconds(self) -> float:
        """User and system time of the server, of its ended workers, and of the sampling worker."""
        stats = [_read(pid, "stat").rpartition(")")[2].split() for pid in (self.pid, self.wait_until_idle())]
        return sum(int(ticks) for stat in stats for ticks in stat[11:15]) / os.sysconf("SC_CLK_TCK")


def _read(pid: int | str, name: str) -> str:
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/{name}").read_text()
    return ""


def megabytes_of(pids: list[int], kind: str = "Pss") -> float:
    rollups = "".join(_read(pid, "smaps_rollup") for pid in pids)
    return sum(map(int, re.findall(rf"^{kind}: +(\d+)", rollups, re.MULTILINE))) * 1024 / 1e6


def wait_for(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        if time.monotonic() > deadline:
            raise CommandFailed("the daemon did not get to the state that was waited for")
        time.sleep(0.02)


@contextlib.contextmanager
def _serving(command: Command) -> Iterator[Server]:
    listening = [*command, "--listen", "127.0.0.1:0"]
    with subprocess.Popen(listening, stderr=subprocess.PIPE, text=True, env=NO_VARIABLES) as process:
        try:
            assert process.stderr
            server = Server(process.pid, int(process.stderr.readline().rpartition(":")[2]))
            threading.Thread(target=process.stderr.read, daemon=True).start()  # as the journal would
            server.wait_until_idle()
            yield server
        finally:
            process.terminate()


def _at_rest(server: Server) -> list[Row]:
    start, used = time.monotonic(), server.cpu_seconds()
    while time.monotonic() < start + IDLE_SECONDS:
        time.sleep(15)
        server.scrape()
    time.sleep(1)
    share = (server.cpu_seconds() - used) / (time.monotonic() - start)
    return [
        ("metrics, 8 GPUs: memory of all processes (PSS)", server.megabytes(), "MB", 8),
        ("  share of one core", 100 * share, "%", 0.1),
    ]


def _scrape_milliseconds(server: Server) -> float:
    start = time.perf_counter()
    server.scrape()
    return (time.perf_counter() - start) * 1000


def _crash_worker(server: Server) -> None:
    # A worker that has read twice is replaced without backoff. After a crash, some workers read once and
    # exit.
    while True:
        worker = server.wait_until_idle()
        time.sleep(0.5)
        if str(worker) in server.workers():
            break
    os.kill(worker, signal.SIGKILL)
    wait_for(lambda: str(worker) not in server.workers())


def _under_strain(server: Server) -> list[Row]:
    for _ in range(30):  # so that the heap has reached its working size
        _crash_worker(server)
    megabytes, descriptors = server.own_megabytes(), server.descriptors()
    median = statistics.median(_scrape_milliseconds(server) for _ in range(SCRAPES))
    for _ in range(CRASHES):
        _crash_worker(server)
    return [
        ("  scrape, median of 100,000", median, "ms", 1),
        (
            "  memory gained by those and 100 worker crashes",
            server.own_megabytes() - megabytes,
            "MB",
            MEMORY_NOISE_MB,
        ),
        ("  descriptors gained", server.descriptors() - descriptors, "", 0),
    ]


def measure_metrics(gpunode: str, libraries: Path, scratch: Path) -> list[Row]:
    pods = [{"name": f"train-{gpu}", "gpus": [gpu], "uses": [{"gpu": gpu}]} for gpu in range(GPUS)]
    node = build_node({"model": "H100", "gpus": GPUS, "containers": pods}, scratch / "metrics", libraries)
    command = [gpunode, "metrics", "--root", str(node.root)]
    with _serving(command) as server:
        rows = _at_rest(server)
    with _serving([*command, "--collect-interval", "100"]) as server:
        return rows + _under_strain(server)
