"""What a node keeps: how it was built, and what has changed in its driver (see sim/driver/state.h)."""

import ast
import fcntl
import os
from collections.abc import Mapping
from dataclasses import astuple
from pathlib import Path

from .node import Origin
from .schema import DescriptionError
from .tree import Tree

DIRECTORY = "var/lib/gpusim"
STATE, RECIPE = f"{DIRECTORY}/state", f"{DIRECTORY}/recipe"
SIZE, REMOVED = 1 << 20, "!"


def save_recipe(tree: Tree, origin: Origin, description: Mapping[str, object]) -> None:
    tree.write(RECIPE, repr((astuple(origin), dict(description))))


def load_recipe(root: Path) -> tuple[Origin, dict[str, object]]:
    if not (root / RECIPE).is_file():
        raise DescriptionError(f"{root} is not the directory of a simulated node")
    origin, description = ast.literal_eval((root / RECIPE).read_text())
    if not os.path.exists(origin[0]) or not root.samefile(origin[0]):
        raise DescriptionError(f"{root} was built as {origin[0]}, where its libraries look for their state")
    return Origin(*origin), description


def create_state(tree: Tree) -> None:
    tree.write(STATE)
    os.truncate(tree.path(STATE), SIZE)
    os.utime(tree.path(STATE), (0, 0))  # the same in every build, so that change_node leaves it alone


def record_changes(root: Path, before: str, after: str) -> None:
    """Adds the answers that differ between two tables. A reader sees all of them or none."""
    old, new = _by_question(before), _by_question(after)
    changed = [question for question in old | new if old.get(question) != new.get(question)]
    lines = "".join(f"{question}={new.get(question, REMOVED)}\n" for question in changed).encode()
    with (root / STATE).open("r+b", buffering=0) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        end = file.read().index(0)
        if end + len(lines) >= SIZE:
            raise DescriptionError(f"{root / STATE} is full; build the node again")
        os.pwrite(file.fileno(), lines[1:], end + 1)
        os.pwrite(file.fileno(), lines[:1], end)


def _by_question(table: str) -> dict[str, str]:
    """If a query has several answers, the first is used."""
    return dict(line.split("=", 1) for line in reversed(table.split("\n")) if line)
