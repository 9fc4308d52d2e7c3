# shellcheck shell=bash
# A one-node cluster. Its programs join the kubelet in one environment, which keeps their versions together.
setup_kubernetes() {
  local directory=$GPUNODE_CACHE/kubelet packages=(kubernetes-{node,server,client,helm})
  install_conda kubelet "${packages[@]}"
  if has micromamba && [[ ! -x $directory/bin/helm ]]; then
    note "adding the control plane, kubectl and helm to $directory"
    micromamba install -y -q -p "$directory" --override-channels -c conda-forge "${packages[@]}"
  fi
  is_root || return 0
  install_debs curl openssl
  unpack_debs cluster main etcd-server containernetworking-plugins
  # Debian 12's containerd 1.6 has no CDI.
  DEBIAN_SUITE=trixie unpack_debs containerd-1.7 main containerd
}
