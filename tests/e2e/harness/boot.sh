#!/bin/bash
# Usage: boot.sh STATE-DIRECTORY [CONTROLLERS...]
# Turns fresh namespaces into a throwaway machine, prints "ready", and lives until its input closes.
# It mounts a cgroup v1 hierarchy for each CONTROLLERS, or cgroup v2 if there are none.
set -euo pipefail
state=$1
shift
[[ $PPID == 1 && $(cat /proc/1/comm) == init && -d $state ]] || {
  echo "boot.sh changes mounts: only node.py may start it" >&2
  exit 2
}

# The same directories, without the dot files that mark the real machine as a container.
enter_new_root() {
  local root=$state/root entry
  mount -t tmpfs -o mode=755 tmpfs "$root"
  mount --make-unbindable "$root"
  for entry in /*; do
    if [[ -L $entry ]]; then
      cp -a "$entry" "$root"
    elif [[ -d $entry ]]; then
      mkdir "$root$entry"
      mount --rbind "$entry" "$root$entry"
    fi
  done
  cd "$root"
  pivot_root . .
  umount --lazy .
  cd /
}

mount_private_files() {
  local directory
  mount -t tmpfs tmpfs "$state/layers"
  for directory in etc usr opt; do
    mkdir -p "$state/layers/$directory"/{upper,work}
    mount -t overlay overlay "/$directory" \
      -o "lowerdir=/$directory,upperdir=$state/layers/$directory/upper,workdir=$state/layers/$directory/work"
  done
  for directory in /run /var/lib /var/cache; do mount -t tmpfs -o mode=755 tmpfs "$directory"; done
  mount --bind "$state/log" /var/log
}

mount_devices() {
  local device name major minor
  mount -t tmpfs -o mode=755 tmpfs /dev
  for device in null:1:3 zero:1:5 full:1:7 random:1:8 urandom:1:9 tty:5:0; do
    IFS=: read -r name major minor <<<"$device"
    mknod -m 666 "/dev/$name" c "$major" "$minor"
  done
  touch /dev/kmsg
  mkdir /dev/pts /dev/shm
  mount -t devpts -o newinstance,ptmxmode=666 devpts /dev/pts
  mount -t tmpfs tmpfs /dev/shm
  ln -s pts/ptmx /dev/ptmx
  ln -s /proc/self/fd /dev/fd
}

mount_kernel_files() {
  local directory controllers
  # These settings belong to the real machine, so no daemon may change them.
  for directory in vm kernel fs; do mount --bind -o ro "/proc/sys/$directory" "/proc/sys/$directory"; done
  umount --lazy /sys
  mount -t sysfs -o ro sysfs /sys
  if (($# == 0)); then
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    return
  fi
  mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
  for controllers; do
    directory=/sys/fs/cgroup/${controllers#name=}
    mkdir "$directory"
    mount -t cgroup -o "$controllers" cgroup "$directory"
  done
}

# A real driver, toolkit or engine on this machine must not show through.
hide_the_real_machine() {
  rm -rf /etc/{cdi,cni,containerd,crio,docker,kubernetes,nvidia-container-runtime,slurm}
  rm -f /etc/{hosts,resolv.conf,machine-id} /usr/lib/*-linux-gnu/lib{cuda,nvidia-*}.so* /usr/bin/nvidia-*
  hostname e2e-node
  echo '127.0.0.1 localhost e2e-node' >/etc/hosts
  echo 'nameserver 127.0.0.1' >/etc/resolv.conf
  tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id
}

enter_new_root
mount_private_files
mount_devices
mount_kernel_files "$@"
hide_the_real_machine
# Engines want shared mounts. unshare has already cut these off from the real machine's.
mount --make-rshared /
ip link set lo up
echo ready
exec cat >/dev/null
