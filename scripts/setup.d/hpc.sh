# shellcheck shell=bash
# The programs that call nvidia-container-cli. Of LXC, only its hook is used.
setup_hpc() {
  is_root || return 0
  install_conda apptainer apptainer
  unpack_debs lxc main liblxc-common
}
