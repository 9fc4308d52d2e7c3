# Four pods take turns on each GPU. They share its memory and its faults.
config:
  version: v1
  sharing:
    timeSlicing:
      resources:
        - {name: nvidia.com/gpu, replicas: 4}
