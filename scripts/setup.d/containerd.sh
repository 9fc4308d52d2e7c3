# shellcheck shell=bash
# containerd 2, to compare gpunode's reading of a configuration with. `containers` and `kubernetes` bring 1.6 and 1.7.
setup_containerd() {
  is_root || return 0
  DEBIAN_SUITE=forky unpack_debs containerd-2 main containerd
}
