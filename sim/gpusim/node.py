"""The node being built: its description, and the facts that several modules derive from it."""

import hashlib
import itertools
import re
import time
import uuid
from dataclasses import dataclass, field
from pathlib import Path

from .description import UPTIME, Description, GpuState, Use
from .layouts import LAYOUTS
from .models import MODELS
from .schema import DescriptionError, unknown
from .tree import Tree

MIB = 1 << 20
MAX_GPUS = 16
SECRET = "s3cr3t-that-must-stay-on-the-node"


def stable_id(seed: str) -> str:
    return hashlib.sha256(seed.encode()).hexdigest()


def stable_uuid(seed: str) -> str:
    return str(uuid.UUID(stable_id(seed)[:32]))


@dataclass(frozen=True)
class Client:
    """A process as the driver knows it."""

    use: Use
    pid: int
    inner_pid: int | None
    container: str | None


@dataclass
class Gpu:
    index: int
    address: str
    uuid: str
    minor: int
    state: GpuState
    clients: list[Client] = field(default_factory=list)

    def mig_uuid(self, instance: int) -> str:
        return f"MIG-{stable_uuid(f'{self.uuid}/{instance}')}"


class Node:
    def __init__(self, description: Description, root: Path, libraries: Path) -> None:
        _check(description)
        self.described = description
        self.driver = description.driver
        self.libraries = libraries
        self.layout = LAYOUTS[description.layout]
        self.model = MODELS[description.model]
        self.kernel = description.kernel or self.layout.kernel
        self.wsl = description.layout == "wsl2"
        self.boot_time = int(time.time()) - UPTIME
        self.tree = Tree(root, self.boot_time)
        self.gpus = [self._gpu(index) for index in range(description.gpus)]
        self.packages: dict[str, str] = {}
        self.names = {"driver": self.driver.version, "kernel": self.kernel}
        for gpu in self.gpus:
            facts = {"address": gpu.address, "slot": gpu.address[:-2], "uuid": gpu.uuid}
            self.names |= {f"gpu{gpu.index}.{name}": value for name, value in facts.items()}
        self._pids = itertools.count(2000, 3)

    @property
    def library_version(self) -> str | None:
        return self.driver.version if self.driver.libraries == "same" else self.driver.libraries

    @property
    def bound_gpus(self) -> list[Gpu]:
        return [gpu for gpu in self.gpus if self.driver.loaded and gpu.state.bound_to == "nvidia"]

    @property
    def listed_gpus(self) -> list[Gpu]:
        return [gpu for gpu in self.bound_gpus if gpu.state.initialised]

    @property
    def has_fabric(self) -> bool:
        return self.model.switch_id is not None and len(self.gpus) == 8

    @property
    def fabric_ready(self) -> bool:
        return self.driver.fabric_manager if self.driver.fabric_ready is None else self.driver.fabric_ready

    def gpu(self, index: int) -> Gpu:
        if not 0 <= index < len(self.gpus):
            raise DescriptionError(f"node: GPU {index} is used, but the node has {len(self.gpus)}")
        return self.gpus[index]

    def next_pid(self) -> int:
        return next(self._pids)

    def timestamp(self, at: int) -> str:
        return time.strftime("%Y-%m-%dT%H:%M:%S.000000000Z", time.gmtime(self.boot_time + at))

    def expand(self, text: str) -> str:
        """Fills in <gpu0.address> and its like; other words in angle brackets stay."""
        return re.sub(r"<([\w.-]+)>", lambda match: self.names.get(match[1], match[0]), text)

    def _gpu(self, index: int) -> Gpu:
        states = self.described.gpu
        state = states.get(index) or states.get("all") or GpuState()
        on_root_bus = self.described.virtual_machine
        address = f"0000:00:{0x10 + index:02x}.0" if on_root_bus else f"0000:{0x1A + 7 * index:02x}:00.0"
        minor = index if state.minor is None else state.minor
        return Gpu(index, address, f"GPU-{stable_uuid(f'{self.described.name}/{index}')}", minor, state)


def _check(description: Description) -> None:
    if description.layout not in LAYOUTS:
        raise unknown("layout", description.layout, LAYOUTS, "node.layout")
    if description.model not in MODELS:
        raise unknown("model", description.model, MODELS, "node.model")
    if not 0 <= description.gpus <= MAX_GPUS:
        raise DescriptionError(f"node.gpus: expected 0 to {MAX_GPUS}, got {description.gpus}")
    for index in description.gpu:
        if index != "all" and index not in range(description.gpus):
            raise unknown("GPU", index, ["all", *range(description.gpus)], "node.gpu")
    if description.containers and description.engine is None:
        raise DescriptionError("node.containers: containers need an engine")
