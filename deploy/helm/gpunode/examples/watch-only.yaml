# For running beside a GPU Operator, which keeps allocating the GPUs.
watchOnly: true
nodeSelector:
  nvidia.com/gpu.present: "true"
