#!/bin/bash
# Usage: supervise.sh PROGRAM
# Stands for systemd running PROGRAM.service with Restart=always: the daemon is a child of the first
# process, has its unit's cgroup, and is started again whenever it ends.
set -euo pipefail
hierarchy=/sys/fs/cgroup/devices
[[ -d $hierarchy ]] || hierarchy=/sys/fs/cgroup
cgroup=$hierarchy/system.slice/$1.service
mkdir -p "$cgroup" /run/systemd/system
while true; do
  (
    echo "$BASHPID" >"$cgroup/cgroup.procs"
    "$1" &
    echo $! >"/run/$1.pid"
  )
  tail --sleep-interval=0.2 --pid="$(cat "/run/$1.pid")" --follow /dev/null
done
