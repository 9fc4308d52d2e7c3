# Beside a GPU Operator, which goes on handing out the GPUs.
watchOnly: true
nodeSelector:
  nvidia.com/gpu.present: "true"
