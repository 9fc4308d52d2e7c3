"""The kubelet's side of the DRA protocol, on the real gRPC library (python3-grpcio)."""

import contextlib
import json
import os
import socket
import threading
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from . import pod_resources
from .cluster_objects import Object
from .protobuf import field, texts, values

ROOT = "var/lib/kubelet"
REGISTRATION = "plugins_registry/gpu.nvidia.com-reg.sock"
SERVICE = "/k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin"
grpc = import_module("grpc")  # it comes without types


@dataclass(frozen=True)
class Prepared:
    devices: list[tuple[str, str, str]]  # the request, the pool and the name
    cdi_devices: list[str]
    error: str


class DraHost:
    def __init__(self, root: Path) -> None:
        self.directory = root / ROOT
        self.pods = b""  # what the pod-resources socket lists
        self.health: dict[str, str] = {}  # by device: "" if it is healthy, else why not
        self.tracked: set[str] = set()  # the UIDs in the kubelet's checkpoint
        self._channel: Any = None
        self._stack = contextlib.ExitStack()
        (self.directory / REGISTRATION).parent.mkdir(parents=True, exist_ok=True)
        self._handle = os.open(self.directory, os.O_PATH)
        self._stack.callback(os.close, self._handle)
        self._stack.enter_context(pod_resources.serve(root / pod_resources.SOCKET, lambda: self.pods))

    def close(self) -> None:
        if self._channel:
            self._channel.close()
        self._stack.close()

    def _path(self, name: str) -> str:
        return f"/proc/self/fd/{self._handle}/{name}"  # the whole path may be too long for an address

    def _connect(self, name: str) -> Any:
        return grpc.insecure_channel(f"unix:{self._path(name)}", [("grpc.use_local_subchannel_pool", 1)])

    def finds_driver(self) -> bool:
        with socket.socket(socket.AF_UNIX) as client:
            return client.connect_ex(self._path(REGISTRATION)) == 0

    def register(self, error: str = "") -> None:
        with self._connect(REGISTRATION) as channel:
            info = channel.unary_unary("/pluginregistration.Registration/GetInfo")(b"", timeout=60)
            assert (texts(info, 1), texts(info, 2)) == (["DRAPlugin"], ["gpu.nvidia.com"])
            notify = channel.unary_unary("/pluginregistration.Registration/NotifyRegistrationStatus")
            notify(field(2, error) if error else field(1, 1), timeout=60)
        if self._channel:
            self._channel.close()
        self._channel = self._connect(texts(info, 3)[0].removeprefix(f"/{ROOT}/"))
        threading.Thread(target=self._watch, args=(self._channel,), daemon=True).start()

    def _watch(self, channel: Any) -> None:
        with contextlib.suppress(grpc.RpcError, ValueError):
            for message in channel.unary_stream("/v1alpha1.DRAResourceHealth/NodeWatchResources")(b""):
                self.health = {
                    texts(values(device, 1)[0], 2)[0]: ""
                    if texts(device, 2) == ["1"]
                    else texts(device, 5)[0]
                    for device in values(message, 1)
                }

    def track(self, uids: set[str]) -> None:
        """Writes the checkpoint, as far as the driver reads it."""
        if uids == self.tracked:
            return
        self.tracked = uids
        data = json.dumps({"ClaimInfoStateList": [{"ClaimUID": uid} for uid in uids]})
        (self.directory / "next").write_text(json.dumps({"Data": data, "Checksum": 0}))
        (self.directory / "next").replace(self.directory / "dra_manager_state")

    def call(self, method: str, request: bytes) -> bytes:
        return bytes(self._channel.unary_unary(f"{SERVICE}/{method}")(request, timeout=120))

    def _replies(self, method: str, claims: tuple[Object, ...]) -> list[bytes]:
        names = [claim["metadata"] for claim in claims]
        request = b"".join(
            field(1, field(1, each["namespace"]) + field(2, each["uid"]) + field(3, each["name"]))
            for each in names
        )
        entries = {texts(entry, 1)[0]: values(entry, 2)[0] for entry in values(self.call(method, request), 1)}
        return [entries[each["uid"]] for each in names]

    def prepare_all(self, *claims: Object) -> list[Prepared]:
        self.track(self.tracked | {claim["metadata"]["uid"] for claim in claims})
        return [
            Prepared(
                [(texts(each, 1)[0], texts(each, 2)[0], texts(each, 3)[0]) for each in values(reply, 1)],
                [name for each in values(reply, 1) for name in texts(each, 4)],
                "".join(texts(reply, 2)),
            )
            for reply in self._replies("NodePrepareResources", claims)
        ]

    def prepare(self, claim: Object) -> Prepared:
        return self.prepare_all(claim)[0]

    def unprepare(self, claim: Object) -> str:
        """Returns the error."""
        return "".join(texts(self._replies("NodeUnprepareResources", (claim,))[0], 1))
