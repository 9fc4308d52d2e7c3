# shellcheck shell=bash
# Sourced by the other scripts, which then run in the project's root.
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
export GPUNODE_CACHE=${GPUNODE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/gpunode}
# Debian's python3-* packages serve this interpreter only, whatever comes first on PATH.
export PYTHON=${PYTHON:-/usr/bin/python3}

note() { echo "${0##*/}: $*" >&2; }

fail() {
  note "$@"
  exit 2
}

has() { command -v "$1" >/dev/null; }

is_root() { [[ $(id -u) == 0 ]]; }
