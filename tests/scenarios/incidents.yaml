# A string in place of a description names a file in sim/nodes.
slurm-benchmark-chroots-into-an-empty-directory:
  node: slurm-empty-driver-root
  finds: driver-root-empty
  severity: info
  says: [/run/nvidia/driver]
validator-crash-loops-after-the-move-to-containerd:
  node: validator-predates-runtime
  finds: container-predates-runtime
  subjects: [gpu-operator/nvidia-operator-validator-7xk2p]
  says: [kubectl -n gpu-operator delete pod nvidia-operator-validator-7xk2p]
  never_advises: [train-0]
memory-in-use-and-no-process:
  node: rke2-hidden-processes
  finds: pid-namespace-hides-processes
  severity: info
spark-blames-the-cuda-version:
  node: spark-no-handler
  finds: runtime-not-configured
  explains: [driver-libs-not-injected]
  says: [exec-1, "11.8"]
spark-pod-as-the-target:
  node: spark-no-handler
  args: [--pod, spark/exec-1]
  finds: runtime-not-configured
dcgm-wedges-the-gsp:
  node: dcgm-gsp-wedge
  args: [--timeout, "8"]  # a fifth of it is left for finding who holds the devices
  finds: gsp-firmware-failure
  subjects: [<gpu0.address>]
  may: [known-bad-combination]
  says: [dcgm-exporter]
  never_advises: [NVreg_EnableGpuFirmware=0]
healthy-node:
  node: healthy
  intact: [0, 1, 2, 3, 4, 5, 6, 7]
