# shellcheck shell=bash
# NVIDIA's MPS control daemon, which runs without a GPU.
setup_mps() {
  is_root || return 0
  unpack_debs mps non-free nvidia-cuda-mps
}
