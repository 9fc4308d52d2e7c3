# For moving from a GPU Operator: every GPU node is watched, until its label gpunode/mode says plugin or dra.
mode: watch
nodeSelector:
  nvidia.com/gpu.present: "true"
