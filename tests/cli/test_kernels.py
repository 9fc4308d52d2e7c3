"""The committed PTX, and NVIDIA's real libraries as far as they go without a GPU."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PROJECT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(PROJECT / "tools"))

from build_kernels import CACHE, NVRTC, TARGETS  # noqa: E402

PTXAS = CACHE / "ptxas/bin/ptxas"
NCCL = CACHE / "nccl/lib/libnccl.so.2"
CUDA = CACHE / "nvidia-driver/usr/lib/x86_64-linux-gnu/nvidia/current/libcuda.so.1"
ARCHITECTURES = [60, 61, 70, 75, 80, 86, 87, 89, 90, 100, 103, 120, 121]
# The majors of the compute capabilities on which `check` loads each file.
USED_ON = {"patterns": range(6, 13), "product_fma": [6], "product_wmma": [7], "product_mma": range(8, 13)}


def needs(path):
    return pytest.mark.skipif(
        not path.exists(), reason=f"no {path.name}: run scripts/setup kernels containers"
    )


@needs(NVRTC)
def test_the_ptx_matches_its_source():
    subprocess.run([sys.executable, PROJECT / "tools/build_kernels.py", "--check"], check=True)
    assert sorted(path.stem for path in PROJECT.glob("kernels/*.cu")) == sorted(TARGETS) == sorted(USED_ON)


@needs(PTXAS)
@pytest.mark.parametrize("name", USED_ON)
def test_it_assembles_for_each_architecture_without_spilling(name):
    for architecture in (each for each in ARCHITECTURES if each // 10 in USED_ON[name]):
        strict = ["--warning-as-error", "--warn-on-spills", "--warn-on-local-memory-usage"]
        command = [PTXAS, f"-arch=sm_{architecture}", *strict, "-o", os.devnull, PROJECT / f"data/{name}.ptx"]
        subprocess.run(command, check=True)


@needs(PTXAS)
def test_ptxas_holds_a_file_to_the_version_that_it_declares(tmp_path):
    older = tmp_path / "older.ptx"
    code = (PROJECT / "data/product_wmma.ptx").read_text()
    assert "\n.version 7.0\n" in code
    older.write_text(code.replace(".version 7.0", ".version 6.0"))
    done = subprocess.run([PTXAS, "-arch=sm_70", "-o", os.devnull, older], capture_output=True, text=True)
    assert done.returncode != 0
    assert "requires PTX ISA .version 6.3" in done.stderr


@pytest.mark.parametrize(
    ("prefix", "library"),
    [pytest.param("cu", CUDA, marks=needs(CUDA)), pytest.param("nccl", NCCL, marks=needs(NCCL))],
)
def test_the_real_library_has_every_function(prefix, library):
    declared = re.findall(rf"X\(({prefix}\w+),", (PROJECT / "src/checks/cuda_api.h").read_text())
    symbols = subprocess.run(["nm", "-D", library], capture_output=True, text=True, check=True)
    assert declared and set(declared) <= set(symbols.stdout.split())


@needs(NCCL)
def test_a_real_nccl_that_does_not_suit_the_driver_blames_no_gpu(node, gpunode):
    built = node({})
    try:
        os.link(NCCL.resolve(), built.root / "libnccl.so.2")
    except OSError:
        shutil.copy(NCCL, built.root)
    arguments = ["nccl", "--root", built.root, "--nccl-library", "/libnccl.so.2", "--output", "json"]
    report = json.loads(gpunode("check", *arguments, exits=(3,)).stdout)
    assert "ncclCommInitAll returned 1, unhandled cuda error" in report["reason"]
