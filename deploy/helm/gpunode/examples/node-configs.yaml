# `kubectl label node NODE nvidia.com/device-plugin.config=shared` time-slices that node's GPUs.
nodeConfigs:
  default: whole
  configs:
    whole: {}
    shared:
      sharing:
        timeSlicing:
          resources:
            - {name: nvidia.com/gpu, replicas: 4}
