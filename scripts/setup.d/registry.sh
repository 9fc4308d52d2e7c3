# shellcheck shell=bash
# A registry on loopback and the program that pushes to it, for the test of `./install cluster`.
setup_registry() {
  is_root || return 0
  install_debs skopeo
  unpack_debs registry main docker-registry
}
