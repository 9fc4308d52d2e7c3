#!/usr/bin/python3
"""Compiles kernels/*.cu to data/*.ptx. With --check, only says whether those are current.

It needs the NVRTC that `scripts/setup kernels` installs, and no GPU.
"""

import argparse
import ctypes
import os
import re
import sys
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
CACHE = Path(os.environ.get("GPUNODE_CACHE") or USER_CACHE / "gpunode")
NVRTC = CACHE / "nvrtc/lib/libnvrtc.so.12"
# The oldest architecture that each runs on.
TARGETS = {"patterns": 60, "product_fma": 60, "product_wmma": 70, "product_mma": 80}
# A driver refuses PTX of a later ISA than its own, and NVRTC always claims its newest. This is CUDA 11.0's;
# ptxas refuses any instruction that came after the version that a file declares.
ISA_VERSION = "7.0"


def compile_kernels(name: str) -> str:
    nvrtc = ctypes.CDLL(str(NVRTC))
    program = ctypes.c_void_p()

    def fetch(what: str) -> str:
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
        text = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{what}")(program, text)
        return text.value.decode()

    source = (PROJECT / f"kernels/{name}.cu").read_bytes()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, f"{name}.cu".encode(), 0, None, None)
    options = [
        f"--gpu-architecture=compute_{TARGETS[name]}",
        "--std=c++17",
        "--device-as-default-execution-space",
        f"-I{PROJECT / 'src'}",
        f"-I{PROJECT / 'kernels'}",
    ]
    words = (ctypes.c_char_p * len(options))(*map(os.fsencode, options))
    if nvrtc.nvrtcCompileProgram(program, len(options), words) != 0 or fetch("ProgramLog"):
        sys.exit(fetch("ProgramLog"))
    code = fetch("PTX").partition("\n.target")[2]
    # The binary holds this text, so it does without comments, indentation and blank lines.
    lines = (re.sub(r"\s+", " ", line.partition("//")[0]).strip() for line in f".target{code}".splitlines())
    head = f"// Written by tools/build_kernels.py from kernels/{name}.cu.\n.version {ISA_VERSION}\n"
    return head + "".join(f"{line}\n" for line in lines if line)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    only_check = parser.parse_args().check
    if not NVRTC.exists():
        sys.exit(f"{NVRTC} is missing: run scripts/setup kernels")
    for name in TARGETS:
        path, code = PROJECT / f"data/{name}.ptx", compile_kernels(name)
        if path.exists() and path.read_text() == code:
            continue
        if only_check:
            sys.exit(f"data/{name}.ptx does not match its source: run tools/build_kernels.py")
        path.write_text(code)


if __name__ == "__main__":
    main()
