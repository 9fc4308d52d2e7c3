# shellcheck shell=bash

# The servers are only unpacked, so that none starts: a test lays them over its own node's /usr.
setup_slurm() {
  install_debs libdbus-1-3 libhwloc15 libjson-c5 liblua5.1-0 libmunge2 libnuma1 libreadline8 libyaml-0-2 pdsh clustershell
  unpack_debs slurm main munge slurm-client slurm-wlm-basic-plugins slurmctld slurmd
}
