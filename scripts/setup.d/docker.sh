# shellcheck shell=bash
# The daemon runs on the containerd and the runc that `containers` installs.
setup_docker() {
  is_root || return 0
  unpack_debs docker main docker.io
}
