"""The kubelet's side of the device plugin API, on the real gRPC library (python3-grpcio)."""

import contextlib
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from .protobuf import field, texts, values

DIRECTORY = "var/lib/kubelet/device-plugins"
grpc = import_module("grpc")  # it comes without types


@dataclass(frozen=True)
class Allocation:
    variables: dict[str, str]
    mounts: dict[str, str]  # the node's path, by the container's
    devices: dict[str, str]
    annotations: dict[str, str]
    cdi_devices: list[str]


def _pairs(message: bytes, number: int) -> dict[str, str]:
    return {texts(pair, 1)[0]: texts(pair, 2)[0] for pair in values(message, number)}


class Plugin:
    """One registration. Like the kubelet, it calls the plugin before Register returns."""

    def __init__(self, address: str) -> None:
        # Without its own pool, gRPC would reuse the broken connection to an earlier socket of that name.
        self.channel = grpc.insecure_channel(address, [("grpc.use_local_subchannel_pool", 1)])
        self.lists: list[dict[str, str]] = []  # each device's health, in each message so far
        self.numa: dict[str, int] = {}
        self.listed_at = 0.0  # of the latest list, by time.perf_counter()
        self.listed = threading.Event()
        self.has_preference = texts(self.call("GetDevicePluginOptions", b""), 2) == ["1"]
        self.watcher = threading.Thread(target=self._watch, daemon=True)
        self.watcher.start()

    def call(self, method: str, request: bytes) -> bytes:
        return bytes(self.channel.unary_unary(f"/v1beta1.DevicePlugin/{method}")(request, timeout=60))

    def _watch(self) -> None:
        with contextlib.suppress(grpc.RpcError, ValueError):
            for message in self.channel.unary_stream("/v1beta1.DevicePlugin/ListAndWatch")(b""):
                self.listed_at = time.perf_counter()
                devices = {texts(device, 1)[0]: device for device in values(message, 1)}
                self.numa = {
                    name: int(b"".join(values(values(topology, 1)[0], 1)) or 0)
                    for name, device in devices.items()
                    for topology in values(device, 3)
                }
                self.lists.append({name: texts(device, 2)[0] for name, device in devices.items()})
                self.listed.set()

    def healthy(self) -> list[str]:
        latest = self.lists[-1] if self.lists and self.watcher.is_alive() else {}
        return [name for name, health in latest.items() if health == "Healthy"]

    def allocate(self, *ids: str) -> Allocation:
        [reply] = values(self.call("Allocate", field(1, b"".join(field(1, each) for each in ids))), 1)
        cdi_devices = [texts(device, 1)[0] for device in values(reply, 5)]
        return Allocation(_pairs(reply, 1), _pairs(reply, 2), _pairs(reply, 3), _pairs(reply, 4), cdi_devices)

    def prefer(self, count: int, available: list[str], required: tuple[str, ...] = ()) -> list[str]:
        request = b"".join([*(field(1, each) for each in available), *(field(2, each) for each in required)])
        [reply] = values(self.call("GetPreferredAllocation", field(1, request + field(3, count))), 1)
        return texts(reply, 1)


class PluginHost:
    def __init__(self, root: Path) -> None:
        self.directory = root / DIRECTORY
        self.plugins: dict[str, Plugin] = {}  # by resource
        self._server: Any = None
        self._handle = -1

    def _address(self, name: str) -> str:
        return f"unix:/proc/self/fd/{self._handle}/{name}"  # the whole path may be too long for an address

    def _register(self, request: bytes, _context: object) -> bytes:
        assert texts(request, 1) == ["v1beta1"]
        self.plugins[texts(request, 3)[0]] = Plugin(self._address(texts(request, 2)[0]))
        return b""

    def start(self) -> None:
        """Deletes every socket first, as a kubelet does."""
        self.directory.mkdir(parents=True, exist_ok=True)
        for socket in self.directory.glob("*.sock"):
            socket.unlink(missing_ok=True)
        self._handle = os.open(self.directory, os.O_PATH)
        methods = {"Register": grpc.unary_unary_rpc_method_handler(self._register)}
        self._server = grpc.server(
            ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler("v1beta1.Registration", methods)]
        )
        self._server.add_insecure_port(self._address("kubelet.sock"))
        self._server.start()

    def stop(self) -> None:
        if self._server is None:
            return
        self._server.stop(0).wait()
        for plugin in self.plugins.values():
            plugin.channel.close()
        os.close(self._handle)
        self._server, self.plugins = None, {}
