#!/usr/bin/python3
"""Checks the rules that hold between the C++ files, without compiling them.

A directory of src/ includes only from the directories that it USES in src/CMakeLists.txt, and from those that
they use. No two files of a directory have the same private name, since a directory is compiled as one file.
No two headers define the same type, since the linker would mix up what is compiled for each.
"""

import argparse
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

DIRECTORY = re.compile(r"^add_component\((\w+)([^)]*)\)", re.MULTILINE)
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')
# clang-format starts a declaration in the first column. What it declares comes before these signs.
TYPE = re.compile(r"(?:struct|class|union|enum(?: class)?|concept) (\w+)|using (\w+) =")
OBJECT_OR_FUNCTION = re.compile(r"[\w\[][^=({]*?[\w>&*\]] (?!operator)(\w+)(?:\(| =|\{|\[|;)")
NAMESPACE = re.compile(r"namespace ([\w:]+) \{$")
TEMPLATE_ARGUMENTS = re.compile(r"<[^<>]*>")
RAW_STRING = re.compile(r'R"(\w*)\(.*?\)\1"', re.DOTALL)


def usable_directories(cmake_lists: str) -> dict[str, set[str]]:
    """A directory can use only those that CMake defines before it, so there can be no cycle."""
    usable: dict[str, set[str]] = {}
    for directory, arguments in DIRECTORY.findall(cmake_lists):
        used = [usable.get(name, set()) for name in re.findall(r"gpunode_(\w+)", arguments)]
        usable[directory] = {directory}.union(*used)
    return usable


def forbidden_includes(src: Path) -> Iterator[str]:
    usable = usable_directories((src / "CMakeLists.txt").read_text())
    for file in sorted([*src.glob("*/**/*.cpp"), *src.glob("*/**/*.h")]):
        directory = file.relative_to(src).parts[0]
        if directory not in usable:
            yield f"{file}: {directory} has no add_component in src/CMakeLists.txt"
            continue
        for number, line in enumerate(file.read_text().splitlines(), 1):
            if not (include := INCLUDE.match(line)):
                continue
            header = next((it for it in (file.parent / include[1], src / include[1]) if it.is_file()), None)
            if not header:
                continue
            header, top = header.resolve(), src.resolve()
            if not header.is_relative_to(top) or header.relative_to(top).parts[0] not in usable[directory]:
                yield f"{file}:{number}: {directory} may not include {include[1]}: see src/CMakeLists.txt"


def declared_name(line: str) -> str | None:
    if found := TYPE.match(line):
        return found[1] or found[2]
    while (shorter := TEMPLATE_ARGUMENTS.sub("", line)) != line:
        line = shorter
    found = None if line.startswith(("using ", "namespace ")) else OBJECT_OR_FUNCTION.match(line)
    return found[1] if found else None


def private_names(file: Path) -> dict[str, int]:
    """What the file declares in anonymous namespaces, with the line."""
    text = RAW_STRING.sub(lambda string: "\n" * string[0].count("\n"), file.read_text())
    names: dict[str, int] = {}
    inside = False
    for number, line in enumerate(text.splitlines(), 1):
        if line in ("namespace {", "}  // namespace"):
            inside = line == "namespace {"
        elif inside and (name := declared_name(line)):
            names.setdefault(name, number)
    return names


def public_types(header: Path) -> dict[str, int]:
    """What the header defines, by its name with the namespace, with the line."""
    types: dict[str, int] = {}
    namespaces: list[str] = []
    for number, line in enumerate(header.read_text().splitlines(), 1):
        if opened := NAMESPACE.match(line):
            namespaces.append(opened[1])
        elif line.startswith("}  // namespace"):
            del namespaces[-1:]
        elif (found := TYPE.match(line)) and "{" in line:
            types.setdefault("::".join([*namespaces, found[1] or found[2]]), number)
    return types


def clashes(files: Iterable[Path], names_in: Callable[[Path], dict[str, int]], why: str) -> Iterator[str]:
    first: dict[str, str] = {}
    for file in sorted(files):
        for name, number in names_in(file).items():
            place = f"{file}:{number}"
            if first.setdefault(name, place) != place:
                yield f"{place}: rename {name}, which {first[name]} has too: {why}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", nargs="?", type=Path, default=Path(), help="default: this directory")
    project = parser.parse_args().project
    problems = list(forbidden_includes(project / "src"))
    problems += clashes(project.glob("src/**/*.h"), public_types, "the linker would mix them up")
    for pattern in ("src/*/", "tests/unit/*/", "tests/fuzz/"):
        for directory in sorted(project.glob(pattern)):
            problems += clashes(
                directory.rglob("*.cpp"), private_names, "a directory is compiled as one file"
            )
    for problem in problems:
        print(problem, file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
