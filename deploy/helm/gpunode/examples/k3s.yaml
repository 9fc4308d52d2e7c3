# k3s and RKE2. Their kubelet uses the default directories, and gpunode finds containerd's files itself.
prepare:
  # Releases with containerd 2 have CDI on, so nothing is edited. Older ones get a handler in their template,
  # and you must restart k3s or RKE2. That restarts more than containerd, so gpunode never does it.
  engine: configure
# Both already have a RuntimeClass named nvidia.
runtimeClass:
  create: false
