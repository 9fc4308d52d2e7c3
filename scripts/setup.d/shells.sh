# shellcheck shell=bash
setup_shells() {
  install_debs fish zsh man-db groff-base
}
