#!/usr/bin/env python3
"""Prints the TFLOP/s of cuBLAS on the first GPU, for the burn-in's product. Exits with 2 without cuBLAS."""

from __future__ import annotations

import contextlib
import ctypes
import glob
import os
import sys
import time
from ctypes import byref, c_float, c_size_t, c_void_p

SIZE = 8192
SECONDS = 5
HALF, FLOAT, FLOAT_SUMS, ANY_ALGORITHM = 2, 0, 68, -1  # cudaDataType, cublasComputeType_t, cublasGemmAlgo_t
PLACES = ["/usr/local/cuda*/lib64", "/opt/conda/lib", *(f"{path}/nvidia/*/lib" for path in sys.path)]


def load_cublas() -> ctypes.CDLL | None:
    names = [f"libcublas.so.{major}" for major in (13, 12, 11)]
    for path in names + [path for place in PLACES for name in names for path in glob.glob(f"{place}/{name}")]:
        with contextlib.suppress(OSError):
            return ctypes.CDLL(path)
    return None


def call(library: ctypes.CDLL, name: str, *arguments: object) -> None:
    if status := getattr(library, name)(*arguments):
        sys.exit(f"{name} returned {status}")


def main() -> int:
    if (found := load_cublas()) is None:
        return 2
    cublas: ctypes.CDLL = found
    cuda = ctypes.CDLL("libcuda.so.1")
    context, handle, a, b, c = (c_void_p() for _ in range(5))
    call(cuda, "cuInit", 0)
    call(cuda, "cuDevicePrimaryCtxRetain", byref(context), 0)
    call(cuda, "cuCtxSetCurrent", context)
    call(cublas, "cublasCreate_v2", byref(handle))
    # Random halves from 1/4 to 4, since speed at the power limit depends on the values.
    halves = bytearray(os.urandom(2 * SIZE * SIZE))
    halves[1::2] = halves[1::2].translate(bytes((byte & 0x8F) + (13 << 2) for byte in range(256)))
    for matrix in (a, b, c):
        call(cuda, "cuMemAlloc_v2", byref(matrix), c_size_t(2 * len(halves)))
        call(cuda, "cuMemcpyHtoD_v2", matrix, bytes(halves), c_size_t(len(halves)))
    operands = [byref(c_float(1)), a, HALF, SIZE, b, HALF, SIZE, byref(c_float(0)), c, FLOAT, SIZE]

    def teraflops() -> float:
        start, products = time.monotonic(), 50
        for _ in range(products):
            call(cublas, "cublasGemmEx", handle, 1, 0, SIZE, SIZE, SIZE, *operands, FLOAT_SUMS, ANY_ALGORITHM)
        call(cuda, "cuCtxSynchronize")
        return products * 2e-12 * SIZE**3 / (time.monotonic() - start)

    rates, end = [teraflops()], time.monotonic() + SECONDS
    while time.monotonic() < end:
        rates.append(teraflops())
    print(f"{sorted(rates)[len(rates) // 2]:.0f}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
