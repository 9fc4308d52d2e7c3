"""The dynamic loader's configuration and cache."""

import os
import re
import struct
from collections.abc import Iterable

from .tree import Tree

_MAGIC = b"glibc-ld.so.cache1.1"
_HEADER = struct.Struct("<20sIIB3xI12x")
_ENTRY = struct.Struct("<iIIIQ")
_LIBC6_X86_64, _LITTLE_ENDIAN = 0x0303, 2
_SONAME = re.compile(r"lib.*\.so(\.\d{1,2}|\.11\.0)?")


def write_loader_files(tree: Tree, configuration: dict[str, list[str]]) -> None:
    """Writes each file of /etc/ld.so.conf.d, and the cache that ldconfig would make of them."""
    tree.write("/etc/ld.so.conf", "include /etc/ld.so.conf.d/*.conf\n")
    for name, directories in configuration.items():
        tree.write(f"/etc/ld.so.conf.d/{name}", "".join(f"{directory}\n" for directory in directories))
    ordered = dict.fromkeys(directory for name in sorted(configuration) for directory in configuration[name])
    tree.write("/etc/ld.so.cache", _cache(_libraries(tree, ordered)))


def _libraries(tree: Tree, directories: Iterable[str]) -> list[tuple[str, str]]:
    found = [
        (name, f"{directory}/{name}")
        for directory in directories
        if os.path.isdir(tree.path(directory))
        for name in os.listdir(tree.path(directory))
        if _SONAME.fullmatch(name)
    ]
    # glibc searches the names in descending order; among equals the earlier directory stays first.
    return sorted(found, key=lambda library: library[0], reverse=True)


def _cache(libraries: list[tuple[str, str]]) -> bytes:
    strings_at = _HEADER.size + len(libraries) * _ENTRY.size
    entries, strings = b"", b""
    for name, path in libraries:
        path_at = strings_at + len(strings)
        entries += _ENTRY.pack(_LIBC6_X86_64, path_at + len(path) - len(name), path_at, 0, 0)
        strings += path.encode() + b"\0"
    return _HEADER.pack(_MAGIC, len(libraries), len(strings), _LITTLE_ENDIAN, 0) + entries + strings
