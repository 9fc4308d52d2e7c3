"""The coordinator of `check network` with 1,024 nodes. All but its own are light clients that only answer."""

import json
import random
import resource
import selectors
import socket
import subprocess
import time
from pathlib import Path
from typing import Any

from gpusim import build_node
from measure import CommandFailed

Row = tuple[str, float, str, float | None]
Message = dict[str, Any]
NODES, RAILS, PER_LEAF, BAD = 1024, 8, 32, 10
USUAL_OPEN_FILES = 1024
TOKEN, SPEED = "bench", 45.0
SYMPTOMS = [{"result": "passed", "speed": SPEED / 3}, {"result": "error"}, {"result": "hang"}]


class Client:
    def __init__(self, rank: int, port: int, version: str, faults: dict[tuple[int, int], Message]) -> None:
        self.rank, self.faults, self.unread = rank, faults, b""
        self.socket = socket.create_connection(("127.0.0.1", port))
        self.send(kind="hello", version=version, node=f"n{rank}", rank=rank, size=NODES)
        endpoints = [
            {"rail": rail, "gpu": rail, "adapter": f"mlx5_{rail}:1", "fabric": "infiniband", "rate": 400}
            for rail in range(RAILS)
        ]
        self.send(kind="offer", offer={"leaf": f"leaf{rank // PER_LEAF}", "endpoints": endpoints})

    def send(self, **message: object) -> None:
        self.socket.sendall(json.dumps(message | {"token": TOKEN}).encode() + b"\n")

    def answer(self) -> bool:
        """False once the coordinator has closed the connection."""
        received = self.socket.recv(1 << 16)
        *lines, self.unread = (self.unread + received).split(b"\n")
        for message in map(json.loads, lines):
            if message["kind"] != "start":
                continue
            task = message["task"]
            if "id" not in task:
                self.send(kind="id", task=task | {"id": "0" * 256})
            healthy = {"result": "passed", "speed": SPEED, "transport": "IB/GDRDMA"}
            self.send(
                kind="report", task=task, report=self.faults.get((self.rank, task.get("rail", 0)), healthy)
            )
        return bool(received)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def play_ranks(port: int, version: str, faults: dict[tuple[int, int], Message]) -> None:
    deadline = time.monotonic() + 60
    with selectors.DefaultSelector() as selector:
        while len(selector.get_map()) < NODES - 1:
            try:
                client = Client(len(selector.get_map()) + 1, port, version, faults)
                selector.register(client.socket, selectors.EVENT_READ, client)
            except ConnectionRefusedError as error:
                if time.monotonic() > deadline:
                    raise CommandFailed("the coordinator of check network did not listen") from error
                time.sleep(0.01)
        while selector.get_map():
            for key, _ in selector.select():
                if not key.data.answer():
                    selector.unregister(key.fileobj)
                    key.data.socket.close()


def measure_network_check(gpunode: str, libraries: Path, scratch: Path) -> list[Row]:
    """Rank 0's node has no NCCL and is set aside, since a light client cannot join a real communicator."""
    root = build_node({"model": "H100", "gpus": RAILS}, scratch / "node", libraries).root
    places = random.Random(1).sample([(rank, rail) for rank in range(1, NODES) for rail in range(RAILS)], BAD)
    faults: dict[tuple[int, int], Message] = {
        place: SYMPTOMS[at % len(SYMPTOMS)] for at, place in enumerate(places)
    }
    version = subprocess.check_output([gpunode, "--version"], text=True).split()[1]
    port, (_, hard) = free_port(), resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 4 * NODES), hard))
    command = ["/usr/bin/prlimit", f"--nofile={USUAL_OPEN_FILES}:", "/usr/bin/time", "--format=%M", gpunode]
    command += ["check", "network", "--root", str(root), "--node", "n0", "--rank", "0", "--size", str(NODES)]
    command += ["--coordinator", f"127.0.0.1:{port}", "--output", "json"]
    with (scratch / "report.json").open("w") as output:
        coordinator = subprocess.Popen(
            command, stdout=output, stderr=subprocess.PIPE, env={"GPUNODE_NETWORK_TOKEN": TOKEN}
        )
        play_ranks(port, version, faults)
        kilobytes = int(coordinator.communicate()[1].split()[-1])
    report = json.loads((scratch / "report.json").read_text())
    states = {
        (node["rank"], end["rail"]): end["state"] for node in report["nodes"] for end in node["endpoints"]
    }
    expected = {
        (rank, rail): "failed" if (rank, rail) in faults else "passed"
        for rank in range(1, NODES)
        for rail in range(RAILS)
    }
    misjudged = sum(states.get(place) != state for place, state in expected.items())
    rounds = sum(one["kind"] in ("near", "far", "settle") for one in report["rounds"])
    return [
        ("check network, 1,024 nodes, 10 bad: rounds of pairs", rounds, "", 4),
        ("  endpoints that were misjudged", misjudged, "", 0),
        ("  peak memory of the coordinator", kilobytes * 1024 / 1e6, "MB", 50),
        ("  time, with clients that answer at once", report["seconds"] * 1000, "ms", None),
    ]
