# shellcheck shell=bash
# For the tests in a sandbox.
setup_gvisor() {
  is_root || return 0
  unpack_debs gvisor main runsc
}
