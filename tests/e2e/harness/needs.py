"""What the tests need from this machine. Each function skips the test, saying why, if that is missing.

In CI a skip is a failure: see tests/conftest.py.
"""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

PROJECT = Path(__file__).resolve().parents[3]
CACHE = Path(os.environ.get("GPUNODE_CACHE") or Path.home() / ".cache/gpunode")
GPUNODE = Path(os.environ.get("GPUNODE") or PROJECT / "build/dev/gpunode").resolve()
SIMULATOR = Path(os.environ.get("GPUNODE_SIM") or PROJECT / "build/dev/sim").resolve()
RELEASE_BUILD = Path(os.environ.get("GPUNODE_RELEASE") or PROJECT / "build/release").resolve()


def program(name):
    path = shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin:/sbin")
    if not path:
        pytest.skip(f"needs {name}: run scripts/setup containers")
    return Path(path)


def cached(name, part="containers"):
    if not (CACHE / name).exists():
        pytest.skip(f"needs {CACHE / name}: run scripts/setup {part}, with micromamba on PATH")
    return CACHE / name


def namespaces():
    if os.geteuid() != 0:
        pytest.skip("needs root, for private namespaces")
    probe = subprocess.run(
        [program("unshare"), "--mount", "--net", "--pid", "--fork", "true"], capture_output=True, text=True
    )
    if probe.returncode != 0:
        pytest.skip(f"needs private namespaces: {probe.stderr.strip()}")
