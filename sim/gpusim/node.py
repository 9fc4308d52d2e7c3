"""The node being built: its description, and the facts that several modules derive from it."""

import hashlib
import itertools
import re
import time
import uuid
from dataclasses import dataclass, field, replace
from pathlib import Path

from .description import Adapters, Description, GpuState, Use
from .layouts import LAYOUTS
from .models import MAX_NVLINKS, MODELS, Model, numeric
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
class Origin:
    """What a node is built from, besides its description."""

    home: str  # the path at which its tree is used, which the libraries need
    libraries: str
    boot_time: int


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
    model: Model
    clients: list[Client] = field(default_factory=list)

    @property
    def pcie_width(self) -> int:
        state = self.state
        return 1 if self.model.integrated else min(state.pcie_width, state.max_pcie_width, state.slot_width)

    def mig_uuid(self, instance: int) -> str:
        if instance < len(self.state.mig_uuids):
            return self.state.mig_uuids[instance]
        return f"MIG-{stable_uuid(f'{self.uuid}/{instance}')}"


@dataclass(frozen=True)
class Caller:
    """Where the library is loaded: on the host, or in a container with a PID namespace of its own."""

    gpus: list[Gpu]
    container: str | None = None
    devices_allowed: bool = True


class Node:
    def __init__(self, description: Description, origin: Origin, root: Path) -> None:
        _check(description)
        self.described = description
        self.driver = description.driver
        self.libraries, self.home, self.boot_time = Path(origin.libraries), origin.home, origin.boot_time
        self.layout = LAYOUTS[description.layout]
        self.model = MODELS[description.model]
        self.kernel = description.kernel or self.layout.kernel
        self.unified_memory = description.unified_memory or self.model.integrated
        self.wsl = description.layout == "wsl2"
        adapters = description.adapters
        self.adapters = Adapters(adapters) if isinstance(adapters, str) else adapters
        self.tree = Tree(root, self.boot_time)
        self.gpus = [self._gpu(index) for index in range(description.gpus)]
        self.callers: dict[str, Caller] = {}  # by the directory that is their root; the host's is ""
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
        is_board = self.model.switch_id is not None and len(self.gpus) == 8
        return is_board if self.driver.fabric is None else self.driver.fabric

    @property
    def has_switches(self) -> bool:
        """A guest that has only part of a board sees no switches."""
        return self.has_fabric and len(self.gpus) >= 8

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
        identity = state.uuid or f"GPU-{stable_uuid(f'{self.described.name}/{index}')}"
        return Gpu(index, state.address or address, identity, minor, state, _variant(self.model, state))


def _variant(model: Model, state: GpuState) -> Model:
    major, minor = numeric(state.capability) if state.capability else model.capability
    return replace(
        model,
        name=state.name or model.name,
        pci_id=state.pci_id or model.pci_id,
        capability=(major, minor),
        ecc=state.ecc,
        mib=state.mib or model.mib,
        watts=state.watts or model.watts,
        nvlinks=model.nvlinks if state.nvlinks is None else state.nvlinks,
        pcie_generation=state.max_pcie_generation or model.pcie_generation,
    )


def _check(description: Description) -> None:
    if description.layout not in LAYOUTS:
        raise unknown("layout", description.layout, LAYOUTS, "node.layout")
    if description.model not in MODELS:
        raise unknown("model", description.model, MODELS, "node.model")
    if not 0 <= description.gpus <= MAX_GPUS:
        raise DescriptionError(f"node.gpus: expected 0 to {MAX_GPUS}, got {description.gpus}")
    for index, state in description.gpu.items():
        _check_gpu(state, f"node.gpu.{index}")
        if index != "all" and index not in range(description.gpus):
            raise unknown("GPU", index, ["all", *range(description.gpus)], "node.gpu")
    if description.containers and description.engine is None:
        raise DescriptionError("node.containers: containers need an engine")


def _check_gpu(state: GpuState, where: str) -> None:
    if not 0 <= (state.nvlinks or 0) <= MAX_NVLINKS:
        raise DescriptionError(f"{where}.nvlinks: expected 0 to {MAX_NVLINKS}, got {state.nvlinks}")
    for generation in (state.pcie_generation, state.max_pcie_generation):
        if not 0 <= (generation or 0) <= 6:
            raise DescriptionError(f"{where}: expected a PCIe generation up to 6, got {generation}")
    if state.address and not re.fullmatch(r"[0-9a-f]{4,8}(:[0-9a-f]{2}){2}\.[0-7]", state.address):
        raise DescriptionError(f"{where}.address: expected the form 0000:1a:00.0, got {state.address!r}")
    if state.capability and not re.fullmatch(r"\d+\.\d+", state.capability):
        raise DescriptionError(f"{where}.capability: expected the form 9.0, got {state.capability!r}")
