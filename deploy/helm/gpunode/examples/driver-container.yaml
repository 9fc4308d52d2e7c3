# A driver container, such as the GPU Operator's. It may start after the agent, and be replaced under it.
driver:
  root: /run/nvidia/driver
  hold: false
