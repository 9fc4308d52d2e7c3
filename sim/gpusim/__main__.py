"""Builds a simulated node's file tree and prints the path to give gpunode as --root."""

import argparse
import sys
from pathlib import Path

import yaml

from . import DescriptionError, build_node


def main() -> int:
    parser = argparse.ArgumentParser(prog="build-node", description=__doc__)
    parser.add_argument("description", type=Path, metavar="NODE.yaml")
    parser.add_argument("directory", type=Path, metavar="DIR", help="must be empty or absent")
    parser.add_argument("--libraries", type=Path, required=True, metavar="DIR", help="the build's sim folder")
    arguments = parser.parse_args()
    try:
        description = yaml.safe_load(arguments.description.read_text()) or {}
        print(build_node(description, arguments.directory, arguments.libraries).root)
    except PermissionError as error:
        print(f"build-node: {error}; device nodes need root or fakeroot", file=sys.stderr)
        return 2
    except (DescriptionError, OSError, yaml.YAMLError) as error:
        print(f"build-node: {arguments.description}: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
