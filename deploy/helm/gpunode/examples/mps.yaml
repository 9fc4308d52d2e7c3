# Four pods run on each GPU at once, each with a quarter of its memory and threads.
mps:
  enabled: true
config:
  sharing:
    mps:
      resources:
        - {name: nvidia.com/gpu, replicas: 4}
