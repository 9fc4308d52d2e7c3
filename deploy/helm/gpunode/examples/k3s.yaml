# k3s and RKE2. Their kubelet uses the usual directories, and containerd's files are found by themselves.
prepare:
  # Releases with containerd 2 have CDI on, and nothing is edited. Older ones get a handler in their template,
  # and you restart k3s or RKE2: that restarts more than containerd, so gpunode never does it.
  engine: configure
# Both bring a RuntimeClass named nvidia.
runtimeClass:
  create: false
