"""Fixtures for tests that run the gpunode binary.

GPUNODE names the binary (default build/dev/gpunode), and GPUNODE_SIM the directory of the simulated
driver (default: sim beside the binary).
"""

import itertools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PROJECT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(PROJECT / "sim"))

from gpusim import build_node  # noqa: E402

BINARY = Path(os.environ.get("GPUNODE", PROJECT / "build/dev/gpunode")).absolute()
LIBRARIES = Path(os.environ.get("GPUNODE_SIM", BINARY.parent / "sim")).absolute()


def passed_environment():
    names = ["ASAN_OPTIONS", "UBSAN_OPTIONS"]
    if "FAKEROOTKEY" in os.environ:  # only a program under fakeroot sees its device nodes
        names += ["FAKEROOTKEY", "LD_PRELOAD", "LD_LIBRARY_PATH"]
    return {name: os.environ[name] for name in names if name in os.environ}


@pytest.fixture(scope="session")
def binary():
    return BINARY


@pytest.fixture(scope="session")
def sim_libraries():
    return LIBRARIES


@pytest.fixture(scope="session")
def gpunode():
    """Runs gpunode in an empty environment and checks its exit code."""

    def run(*args, stdin="", exits=(0,), env=None):
        command, variables = [str(BINARY), *map(str, args)], passed_environment() | (env or {})
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, env=variables, timeout=60)
        assert done.returncode in exits, (
            f"{' '.join(command)} exited {done.returncode}, not {exits}\n{done.stderr}{done.stdout[:4000]}"
        )
        return done

    return run


@pytest.fixture
def node(tmp_path):
    """Builds a node from a description (sim/gpusim/description.py) and returns a BuiltNode."""
    numbers = itertools.count()
    yield lambda description: build_node(description, tmp_path / "nodes" / str(next(numbers)), LIBRARIES)
    shutil.rmtree(tmp_path / "nodes", ignore_errors=True)


@pytest.fixture
def check(gpunode):
    """Runs gpunode check on a built node and returns its JSON report."""

    def run(built, *args, exits=0):
        done = gpunode("check", "--root", built.root, "--output", "json", *args, exits=(exits,))
        return json.loads(done.stdout)

    return run
