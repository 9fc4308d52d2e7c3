"""A GPU's MIG profiles, and the places of its first instances. sim/driver/mig.cpp reads them."""

import itertools
import math
from dataclasses import dataclass, replace

from .node import Gpu


@dataclass(frozen=True)
class Profile:
    id: int
    slices: int
    size: int  # in memory slices, of which a GPU has eight
    starts: tuple[int, ...]
    most: int
    variant: str = ""
    name: str = ""


# By NVML's index, as on every GPU of seven slices.
PROFILES = {
    0: Profile(19, 1, 1, tuple(range(7)), 7),
    1: Profile(14, 2, 2, (0, 2, 4), 3),
    2: Profile(9, 3, 4, (0, 4), 2),
    3: Profile(5, 4, 4, (0,), 1),
    4: Profile(0, 7, 8, (0,), 1),
    7: Profile(20, 1, 1, tuple(range(7)), 1, "+me"),
    9: Profile(15, 1, 2, (0, 2, 4, 6), 4),
}


def mig_lines(gpu: Gpu, handle: int) -> list[str]:
    if not gpu.model.mig_slots:
        return []
    profiles = _profiles(gpu)
    lines = []
    for index, one in profiles.items():
        gigabytes = int(one.name.partition(".")[2].partition("gb")[0])
        whole = one.slices == 7
        media = int(whole or one.variant == "+me")
        engines = (one.slices, 5 if whole else one.slices // 2 + media, 0, media, media)
        mib = min(gigabytes * 1000, gpu.model.mib * one.size // 8)
        starts = sum(1 << start for start in one.starts)
        numbers = (one.id, one.slices, one.most, 14 * one.slices, *engines, mib, one.size, starts)
        lines.append(f"{handle} mig-profile {index}={' '.join(map(str, numbers))} {one.name}\n")
    by_name = {one.name: one for one in profiles.values()}
    present = [by_name[name] for name in gpu.state.mig or []]
    for slot, (one, start) in enumerate(zip(present, _place(present), strict=True)):
        lines.append(f"{handle} gpu-instance {slot + 1}={one.id} {start}\n")
        lines.append(f"{handle} compute-instance {slot + 1} 0={one.slices} {slot}\n")
    if gpu.model.capability < (9, 0):
        lines.append(f"{handle} mig-mode-needs={'reboot' if gpu.state.mig_mode_needs_reboot else 'reset'}\n")
    return lines


def _profiles(gpu: Gpu) -> dict[int, Profile]:
    gibibytes = math.ceil(gpu.model.mib / 1024)
    profiles = {
        index: replace(one, name=f"{one.slices}g.{int(gibibytes * one.size / 8 + 0.5)}gb{one.variant}")
        for index, one in PROFILES.items()
    }
    # A description or a capture may name a profile of another model.
    others = sorted({*(gpu.state.mig or [])} - {one.name for one in profiles.values()})
    for index, name in enumerate(others, 20):
        slices = int(name.partition("g")[0])
        like = next(one for one in PROFILES.values() if one.slices >= min(slices, 7))
        profiles[index] = replace(like, id=100 + index, slices=slices, name=name)
    return profiles


def _place(profiles: list[Profile]) -> tuple[int, ...]:
    """The lowest starts without an overlap. Instances that no real GPU could hold follow each other."""

    def search(chosen: tuple[int, ...], used: set[int]) -> tuple[int, ...] | None:
        if len(chosen) == len(profiles):
            return chosen
        one = profiles[len(chosen)]
        for start in one.starts:
            taken = set(range(start, start + one.size))
            if not taken & used and (found := search((*chosen, start), used | taken)):
                return found
        return None

    return search((), set()) or tuple(itertools.accumulate((one.size for one in profiles), initial=0))[:-1]
