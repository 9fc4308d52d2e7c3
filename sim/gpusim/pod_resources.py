"""A kubelet's pod-resources socket, served by the real gRPC library (python3-grpcio)."""

import contextlib
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

from .protobuf import field

SOCKET = "var/lib/kubelet/pod-resources/kubelet.sock"


def _devices(resource: str, ids: list[str]) -> bytes:
    return field(1, resource) + b"".join(field(2, each) for each in ids)


def allocatable(ids: list[str], resource: str = "nvidia.com/gpu") -> bytes:
    """A v1.AllocatableResourcesResponse. Several can be concatenated into one."""
    return field(1, _devices(resource, ids))


def pod(name: str, ids: list[str], resource: str = "nvidia.com/gpu") -> bytes:
    """A v1.ListPodResourcesResponse with one pod in namespace `ml`. Several can be concatenated."""
    container = field(1, "main") + field(2, _devices(resource, ids))
    return field(1, field(1, name) + field(2, "ml") + field(3, container))


def pod_with_claim(name: str, device: str, driver: str = "gpu.nvidia.com") -> bytes:
    """As pod(), for the claim that a simulated pod of that name has."""
    resource = field(2, driver) + field(3, "worker-0") + field(4, device)
    claim = field(2, f"{name}-gpu-x7k2p") + field(3, "ml") + field(4, resource)
    return field(1, field(1, name) + field(2, "ml") + field(3, field(1, "main") + field(5, claim)))


@contextlib.contextmanager
def serve(socket: Path, reply: Callable[[], bytes], call: str = "List") -> Iterator[None]:
    """If `reply` raises, the call fails with a gRPC status."""
    grpc = import_module("grpc")  # it comes without types
    method = grpc.unary_unary_rpc_method_handler(lambda _request, _context: reply())
    handler = grpc.method_handlers_generic_handler("v1.PodResourcesLister", {call: method})
    server = grpc.server(ThreadPoolExecutor(1), [handler])
    socket.parent.mkdir(parents=True, exist_ok=True)
    directory = os.open(socket.parent, os.O_PATH)  # the whole path may be too long for a socket's address
    server.add_insecure_port(f"unix:/proc/self/fd/{directory}/{socket.name}")
    server.start()
    try:
        yield
    finally:
        server.stop(0).wait()
        os.close(directory)
