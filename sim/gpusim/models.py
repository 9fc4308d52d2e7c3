"""GPU products and driver branches."""

import re
from dataclasses import dataclass

from .schema import unknown

MAX_NVLINKS = 36


@dataclass(frozen=True)
class Model:
    name: str
    pci_id: int
    capability: tuple[int, int]
    mib: int
    watts: int
    pcie_generation: int
    nvlinks: int = 0
    switch_id: int | None = None  # of the NVSwitches on its eight-GPU board; set for SXM modules only
    switches: int = 0
    mig_slots: int = 0
    ecc: bool = True
    integrated: bool = False  # it shares the system's memory, and its PCIe link of one lane carries no data

    @property
    def geforce(self) -> bool:
        return "GeForce" in self.name

    @property
    def has_ecc(self) -> bool:
        return self.ecc and not self.geforce and not self.integrated


MODELS = {
    "K80": Model("Tesla K80", 0x102D, (3, 7), 11441, 149, 3),
    "P100": Model("Tesla P100-PCIE-16GB", 0x15F8, (6, 0), 16384, 250, 3),
    "V100": Model("Tesla V100-PCIE-32GB", 0x1DB6, (7, 0), 32768, 250, 3),
    "T4": Model("Tesla T4", 0x1EB8, (7, 5), 15360, 70, 3),
    "A10G": Model("NVIDIA A10G", 0x2237, (8, 6), 23028, 300, 4),
    "A6000": Model("NVIDIA RTX A6000", 0x2230, (8, 6), 49140, 300, 4, nvlinks=4),
    "A100-PCIe": Model("NVIDIA A100 80GB PCIe", 0x20B5, (8, 0), 81920, 300, 4, nvlinks=12, mig_slots=7),
    "A100": Model("NVIDIA A100-SXM4-80GB", 0x20B2, (8, 0), 81920, 400, 4, 12, 0x1AF1, 6, 7),
    "L4": Model("NVIDIA L4", 0x27B8, (8, 9), 23034, 72, 4),
    "RTX4090": Model("NVIDIA GeForce RTX 4090", 0x2684, (8, 9), 24564, 450, 4),
    "H100-PCIe": Model("NVIDIA H100 PCIe", 0x2331, (9, 0), 81559, 350, 5, nvlinks=12, mig_slots=7),
    "H100": Model("NVIDIA H100 80GB HBM3", 0x2330, (9, 0), 81559, 700, 5, 18, 0x22A3, 4, 7),
    # A B200 board's switches are managed over InfiniBand and do not appear on the PCI bus.
    "B200": Model("NVIDIA B200", 0x2901, (10, 0), 183359, 1000, 5, 18, 0, 0, 7),
    "RTX5090": Model("NVIDIA GeForce RTX 5090", 0x2B85, (12, 0), 32607, 575, 5),
    "GB10": Model("NVIDIA GB10", 0x2E12, (12, 1), 122570, 140, 1, integrated=True),
}

# Maps a pattern of product names to a model of the same architecture and board. The first match wins.
RELATIVES = {
    r"GB10\b": "GB10",
    r"B[1-3]00": "B200",
    r"H\d+ (PCIe|NVL)|GH200": "H100-PCIe",
    r"\bH\d+": "H100",
    r"A[18]00-SXM": "A100",
    r"\b(A[18]00|A30)\b": "A100-PCIe",
    r"RTX 50[5-9]|Blackwell": "RTX5090",
    r"RTX 40[5-9]|Ada|\bL\d": "L4",
    r"RTX 20[5-9]|GTX 16|Quadro RTX|\bT\d": "T4",
    r"V100": "V100",
    r"GTX 10|\bP\d": "P100",
    r"\bK\d": "K80",
}

# The first driver of each CUDA release; also the version of an image's compat library.
PAIRED_DRIVERS = {
    "11.0": "450.51.05",
    "11.4": "470.42.01",
    "11.7": "515.43.04",
    "11.8": "520.61.05",
    "12.0": "525.60.13",
    "12.1": "530.30.02",
    "12.2": "535.54.03",
    "12.4": "550.54.14",
    "12.6": "560.28.03",
    "12.8": "570.26",
    "12.9": "575.51.03",
    "13.0": "580.65.06",
    "13.1": "590.44.01",
}


def nearest_model(name: str) -> str:
    same = (key for key, model in MODELS.items() if model.name == name)
    related = (key for pattern, key in RELATIVES.items() if re.search(pattern, name))
    return [*same, *related, "A10G"][0]


def numeric(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.split("."))


def branch(driver: str) -> int:
    return numeric(driver)[0]


def cuda_level(driver: str) -> int:
    """What the driver reports as its CUDA version: 12040 for 12.4."""
    releases = [numeric(cuda) for cuda, first in PAIRED_DRIVERS.items() if branch(first) <= branch(driver)]
    major, minor = max(releases, default=(10, 2))
    return 1000 * major + 10 * minor


def paired_driver(cuda: str) -> str:
    if cuda not in PAIRED_DRIVERS:
        raise unknown("CUDA release", cuda, PAIRED_DRIVERS, "node.containers")
    return PAIRED_DRIVERS[cuda]
