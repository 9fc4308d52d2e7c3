"""A directory that stands for "/"."""

import os
import shutil
import stat
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from . import elf
from .description import BEFORE_BOOT, File, Files
from .schema import DescriptionError


class Tree:
    def __init__(self, root: Path, boot_time: int) -> None:
        self.root = root
        self._boot_time = boot_time
        self._directories: set[str] = set()

    def under(self, name: str) -> "Tree":
        return Tree(Path(self.path(name)), self._boot_time)

    def path(self, name: str) -> str:
        return f"{self.root}/{name.lstrip('/')}"

    def directory(self, name: str) -> None:
        if name not in self._directories:
            os.makedirs(self.path(name), exist_ok=True)
            self._directories.add(name)

    def write(self, name: str, data: str | bytes = "", mode: int = 0o644, at: int = BEFORE_BOOT) -> None:
        descriptor = self._create(
            name, lambda path: os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
        )
        assert descriptor is not None
        try:
            os.write(descriptor, data if isinstance(data, bytes) else data.encode(errors="surrogateescape"))
            os.utime(descriptor, (self._boot_time + at, self._boot_time + at))
        finally:
            os.close(descriptor)

    def attributes(self, directory: str, values: Mapping[str, object]) -> None:
        """One-line files, as in sysfs."""
        for name, value in values.items():
            self.write(f"{directory}/{name}", f"{value}\n")

    def program(self, name: str, at: int = BEFORE_BOOT) -> None:
        self.write(name, elf.shared_object(os.path.basename(name)), 0o755, at)

    def link(self, name: str, target: str) -> None:
        self._create(name, lambda path: os.symlink(target, path))

    def bind(self, name: str, source: str) -> None:
        """Like a bind mount, a hard link shows the same inode in a second place."""
        self._create(name, lambda path: os.link(source, path))

    def device(self, name: str, major: int, minor: int, mode: int = 0o666, group: int = 0) -> None:
        self._create(name, lambda path: os.mknod(path, stat.S_IFCHR, os.makedev(major, minor)))
        os.chmod(self.path(name), mode)
        if group:
            os.chown(self.path(name), 0, group)

    def remove(self, patterns: Iterable[str]) -> None:
        for pattern in patterns:
            directory, _, last = pattern.strip("/").rpartition("/")
            for parent in list(self.root.glob(directory)) if directory else [self.root]:
                self._require_inside(parent, pattern)
                # Matching the listing, unlike globbing the whole path, also finds dangling links.
                for path in [each for each in parent.iterdir() if each.match(last)]:
                    delete(path)
        self._directories.clear()

    def add(self, files: Files, expand: Callable[[str], str]) -> None:
        for name, entry in files.items():
            self._add(expand(name), File(entry) if isinstance(entry, str) else entry, expand)

    def _add(self, name: str, file: File, expand: Callable[[str], str]) -> None:
        self._require_inside(Path(self.path(name)).parent, name)
        if file.link is not None:
            self.link(name, expand(file.link))
        elif file.library is not None:
            self.write(name, elf.shared_object(file.library, file.glibc), 0o755, file.at)
        elif file.device is not None:
            major, minor = file.device.split(":")
            self.device(name, int(major), int(minor))
        elif file.kind == "directory":
            self.directory(name)
        elif file.kind == "program":
            self.program(name, file.at)
        elif file.kind == "fifo":
            self._create(name, os.mkfifo)
        else:
            self.write(name, expand(file.text), file.mode, file.at)

    def _require_inside(self, directory: Path, name: str) -> None:
        """Guards against an absolute link in the tree, which would point into the real machine."""
        if name.endswith("..") or not directory.resolve().is_relative_to(self.root.resolve()):
            raise DescriptionError(f"{name} leads out of the node's tree")

    def _create(self, name: str, make: Callable[[str], int | None]) -> int | None:
        """Replaces what is there, and so never writes through a link."""
        self.directory(name.rpartition("/")[0])
        try:
            return make(self.path(name))
        except FileExistsError:
            delete(Path(self.path(name)))
            return make(self.path(name))


def delete(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()
