# GPUs that gpunode has divided, with MPS or MIG.
mps-is-asked-for-and-nothing-supervises-it:
  node:
    files:
      /run/gpunode/mps/gpu0/request.json: &request '{"owner": "plugin", "devices": [{"uuid": "<gpu0.uuid>", "address": "<gpu0.address>"}]}'
  finds: mps-daemon-down
  severity: warning
  subjects: [<gpu0.address>]
  says: [gpunode-mps.service]
mps-supervisor-killed-while-it-is-wanted:
  node:
    gpu: &exclusive {0: {compute_mode: exclusive}}
    files:
      /run/gpunode/mps/gpu0/request.json: *request
      /run/gpunode/mps/gpu0/status.json: &status '{"is_running": true, "earlier_modes": {"<gpu0.address>": 0}}'
  finds: mps-daemon-down
  severity: warning
  explains: [exclusive-mode-left-over]
mps-supervisor-killed-and-no-longer-wanted:
  node: {gpu: *exclusive, files: {/run/gpunode/mps/gpu0/status.json: *status}}
  finds: exclusive-mode-left-over
  severity: warning
  says: [gpunode mps --stop]
mode-was-restored-by-hand:
  node: {files: {/run/gpunode/mps/gpu0/status.json: *status}}
  resembles: [exclusive-mode-left-over, mps-daemon-down]

instances-lost-at-a-boot:
  node: &lost
    model: H100
    gpu: {0: {mig: []}}
    files:
      /var/lib/gpunode/mig.json: &record >-
        {"schema": "gpunode.mig-record/1", "name": "halves",
        "gpus": {"<gpu0.address>": {"enabled": true, "devices": {"3g.40gb": 2}}}}
  finds: mig-layout-lost
  explains: [mig-without-instances]
  says: [3g.40gb, gpunode mig restore]
  gpu_states: [unfit, fit]
mig-mode-lost-at-a-boot:
  node: {<<: *lost, gpu: {}}
  finds: mig-layout-lost
  severity: warning
  says: [MIG off]
layout-is-in-place:
  node: {<<: *lost, gpu: {0: {mig: [3g.40gb, 3g.40gb]}}}
  resembles: [mig-layout-lost]
agent-holds-gpus-back-for-a-change:
  node:
    <<: *lost
    boot_id: b1
    toolkit: {accepts_environment: false, accepts_volume_mounts: true}
    device_plugin: {unhealthy: [0, 1], env: {DEVICE_LIST_STRATEGY: volume-mounts}}
    processes: [{command: gpunode-agent}]
    files:
      /var/lib/gpunode/mig.json: *record
      /run/gpunode/agent.json: '{"boot": "b1", "mode": "plugin", "held_back": ["<gpu0.uuid>", "<gpu1.uuid>"]}'
  resembles: [mig-layout-lost, mig-without-instances, plugin-health-stuck]
instances-are-made-on-demand:
  node:
    model: H100
    gpu: {0: {mig: []}}
    engine: {version: 2.1.4, handler: none}
    device_plugin: null
    dra_driver: {name: gpunode}
    files: {/run/gpunode/dra.json: '{"published": ["<gpu1.uuid>"], "on_demand": ["<gpu0.uuid>"]}'}
  resembles: [mig-without-instances]
