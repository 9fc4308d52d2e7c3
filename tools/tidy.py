#!/usr/bin/python3
"""Runs clang-tidy on the sources of each directory as one file, so that their headers are read once.

The sources are pasted together, not included, since some checks look at the main file only. They go in the
opposite order to the build's, so that a source cannot lean on the includes of one other source.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
JOINED_DIRECTORY = re.compile(r"src/\w+/|tests/unit/\w+/|tests/fuzz/")
# A change of macros makes readability-duplicate-include forget the includes so far.
SEPARATOR = "#define GPUNODE_NEXT_SOURCE\n#undef GPUNODE_NEXT_SOURCE\n"


@dataclass
class Group:
    flags: list[str]
    sources: list[Path]


def groups_of(build: Path, wanted: set[Path]) -> list[Group]:
    """A source that the build does not compile is left out. The largest group comes first."""
    found: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"]).resolve()
        if source in wanted:
            wanted = wanted - {source}
            command = shlex.split(entry["command"])
            directory = JOINED_DIRECTORY.match(str(source.relative_to(PROJECT)))
            found[(directory[0] if directory else str(source), *command[1 : command.index("-o")])].append(
                source
            )
    groups = [Group(flags, sorted(sources, reverse=True)) for (_, *flags), sources in found.items()]
    return sorted(groups, key=lambda group: -len(group.sources))


def complaints(*command: str | Path) -> str:
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    return (done.stdout or f"{command[0]} exited {done.returncode}\n") if done.returncode else ""


def tidy_joined(tidy: str, group: Group, joined: Path) -> str:
    text, origins = "", []
    for source in group.sources:
        part = source.read_text().removesuffix("\n") + "\n" + SEPARATOR
        text += part
        origins += [f"{source}:{line + 1}:" for line in range(part.count("\n"))]
    joined.write_text(text)
    beside = sorted({f"-iquote{source.parent}" for source in group.sources})
    config = f"--config-file={PROJECT}/.clang-tidy"
    output = complaints(tidy, "--quiet", config, joined, "--", *group.flags, *beside)
    return re.sub(rf"{re.escape(str(joined))}:(\d+):", lambda place: origins[int(place[1]) - 1], output)


def tidy_group(tidy: str, build: Path, group: Group, joined: Path) -> str:
    if len(group.sources) == 1:
        return complaints(tidy, "--quiet", "-p", build, group.sources[0])
    return tidy_joined(tidy, group, joined)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tidy", required=True, metavar="PROGRAM")
    parser.add_argument("--build", type=Path, required=True, metavar="DIR", help="a build made file by file")
    parser.add_argument("files", type=Path, nargs="*", help="headers are checked through the sources")
    options = parser.parse_args()
    groups = groups_of(options.build, {file.resolve() for file in options.files})
    failed = False
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        running = [
            pool.submit(tidy_group, options.tidy, options.build, group, Path(scratch, f"{number}.cpp"))
            for number, group in enumerate(groups)
        ]
        for job in running:
            print(job.result(), end="", flush=True)
            failed |= bool(job.result())
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
