"""Changes a running node: builds it as it was and as it is to be, and applies the difference."""

import os
import stat
import tempfile
from collections.abc import Mapping
from pathlib import Path

from .build import write_node
from .description import Description
from .libraries import all_answers, is_simulated_library
from .merge import merged
from .node import Node
from .schema import DescriptionError, parse
from .state import DIRECTORY, load_recipe, record_changes, save_recipe
from .tree import Tree, delete


def change_node(root: Path, changes: Mapping[str, object]) -> None:
    """`changes` is part of a description. Everything else stays as tests and programs have left it."""
    if "capture" in changes:
        raise DescriptionError("node.capture: this cannot change while the node runs")
    origin, before = load_recipe(root)
    after = merged(before, changes)
    with tempfile.TemporaryDirectory(dir=root / DIRECTORY) as scratch:
        old = Node(parse(Description, before, "node"), origin, Path(scratch, "old").absolute())
        new = Node(parse(Description, after, "node"), origin, Path(scratch, "new").absolute())
        write_node(old)
        write_node(new)
        if old.callers.keys() != new.callers.keys():
            raise DescriptionError("node.inside: this cannot change while the node runs")
        # Change the driver first, so that a reader that wakes at a new log line finds the driver changed.
        for directory, caller in new.callers.items():
            answers = all_answers(old, old.callers[directory]), all_answers(new, caller)
            record_changes(Path(f"{root}{directory}"), *answers)
        _apply(old.tree.root, new.tree.root, root)
    save_recipe(Tree(root, origin.boot_time), origin, after)


def _apply(old: Path, new: Path, live: Path) -> None:
    if not os.path.lexists(new):
        if os.path.lexists(live):
            delete(live)
    elif _is_directory(new) and _is_directory(live):
        names = {*os.listdir(new), *(os.listdir(old) if _is_directory(old) else [])}
        for name in sorted(names):
            _apply(old / name, new / name, live / name)
    elif _is_directory(old) and _is_directory(new):
        return  # someone has removed or replaced it
    elif (was := _contents(old)) != (now := _contents(new)):
        if live.name == "kmsg" and was[0] == now[0] and now[1].startswith(was[1]):
            with live.open("ab") as log:  # its readers hold it open
                log.write(now[1][len(was[1]) :])
            return
        if _is_directory(live) or (_is_directory(new) and os.path.lexists(live)):
            delete(live)
        new.replace(live)


def _is_directory(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _contents(path: Path) -> tuple[tuple[int, ...], bytes]:
    """A file's kind and bytes. Two libraries that differ only in their answers compare equal."""
    if not os.path.lexists(path):
        return (), b""
    status = path.lstat()
    if stat.S_ISLNK(status.st_mode):
        return (status.st_mode,), os.fsencode(os.readlink(path))
    if not stat.S_ISREG(status.st_mode):
        return (status.st_mode, status.st_rdev, status.st_gid), b""
    data = path.read_bytes()
    return (status.st_mode, status.st_mtime_ns), b"" if is_simulated_library(data) else data
