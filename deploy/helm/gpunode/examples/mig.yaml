# Advertises existing MIG instances by their profile, such as nvidia.com/mig-1g.10gb.
config:
  version: v1
  flags:
    migStrategy: mixed
