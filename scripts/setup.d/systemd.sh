# shellcheck shell=bash
# For the tests of the units. They run it in namespaces of their own.
setup_systemd() {
  is_root || return 0
  has systemd-analyze || install_debs systemd
}
