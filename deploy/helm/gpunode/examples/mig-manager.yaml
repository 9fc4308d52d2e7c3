# `kubectl label node NODE nvidia.com/mig.config=halves` partitions that node's GPUs, and offers the instances.
devicePlugin:
  migStrategy: mixed
mig:
  manage: true
  layouts:
    halves:
      - {devices: all, mig-enabled: true, mig-devices: {3g.40gb: 2}}
