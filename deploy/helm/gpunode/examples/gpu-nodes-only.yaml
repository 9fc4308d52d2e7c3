# Keeps the privileged pod off nodes without a GPU. Any one of these labels admits a node; keep those that yours have.
# nvidia.com/gpu.present does not help on a new node, since the agent itself sets it.
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        # Your own label, which also chooses the node's mode if `mode` is set.
        - matchExpressions: [{key: gpunode/mode, operator: Exists}]
        # Node Feature Discovery, as the GPU Operator configures it, and with its own defaults.
        - matchExpressions: [{key: feature.node.kubernetes.io/pci-10de.present, operator: Exists}]
        - matchExpressions: [{key: feature.node.kubernetes.io/pci-0302_10de.present, operator: Exists}]
        - matchExpressions: [{key: feature.node.kubernetes.io/pci-0300_10de.present, operator: Exists}]
