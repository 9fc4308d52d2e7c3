# shellcheck shell=bash
# What tools/build_kernels.py and tests/abi need. Each release is pinned, and none can share a directory with another.
setup_kernels() {
  install_conda nvrtc --no-deps cuda-nvrtc=12.0.76
  # The last ptxas that knows Pascal, and the first that knows every Blackwell.
  install_conda ptxas --no-deps cuda-nvcc-tools=12.9.86
  install_conda cuda-headers --no-deps cuda-cudart-dev_linux-64=13.2.75
  install_conda nccl --no-deps nccl=2.22.3.1 cuda-version=11.8
}
