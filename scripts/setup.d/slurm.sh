# shellcheck shell=bash
setup_slurm() { :; }
