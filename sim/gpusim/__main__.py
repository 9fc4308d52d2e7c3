"""The commands build-node and change-node."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from . import DescriptionError, build_node, change_node


def main() -> int:
    about = "Builds a simulated node's file tree and prints the path to give gpunode as --root."
    parser = argparse.ArgumentParser(prog="build-node", description=about)
    parser.add_argument("description", type=Path, metavar="NODE.yaml")
    parser.add_argument("directory", type=Path, metavar="DIR", help="must be empty or absent")
    parser.add_argument(
        "--libraries", type=Path, required=True, metavar="DIR", help="the build's sim directory"
    )
    arguments = parser.parse_args()

    def build() -> None:
        description = _mapping(arguments.description.read_text())
        if isinstance(capture := description.get("capture"), str):
            description["capture"] = str(arguments.description.parent / capture)
        print(build_node(description, arguments.directory, arguments.libraries).root)

    return _run(parser.prog, arguments.description, build)


def change() -> int:
    parser = argparse.ArgumentParser(
        prog="change-node", description="Changes a simulated node while it runs."
    )
    parser.add_argument("directory", type=Path, metavar="DIR", help="as given to build-node")
    parser.add_argument("changes", metavar="YAML", help="the keys of its description that change")
    arguments = parser.parse_args()
    return _run(
        parser.prog, arguments.changes, lambda: change_node(arguments.directory, _mapping(arguments.changes))
    )


def _mapping(text: str) -> dict[str, Any]:
    data = yaml.safe_load(text) or {}
    if not isinstance(data, dict):
        raise DescriptionError(f"node: expected mapping, got {data!r}")
    return data


def _run(program: str, subject: object, action: Callable[[], None]) -> int:
    try:
        action()
    except PermissionError as error:
        print(f"{program}: {error}; device nodes need root or fakeroot", file=sys.stderr)
        return 2
    except (DescriptionError, OSError, yaml.YAMLError) as error:
        print(f"{program}: {subject}: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
