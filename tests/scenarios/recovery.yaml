# What the driver itself says of a GPU's or a fabric's health.
gpu-is-not-ready-and-cuda-does-not-start:
  node:
    driver: {cuda_init: 3, flavour: open}
    gpu:
      1:
        fault:
          kind: error
          code: 27
          only_call: [nvmlDeviceGetFanSpeed, nvmlDeviceGetClockInfo, nvmlDeviceGetPowerUsage]
  finds: gpu-xid-fault
  subjects: [<gpu1.address>]
  explains: [uvm-hmm-init-failure]
  says: [repair --gpus]
only-the-fan-and-the-power-sensor-fail:
  node: {gpu: {1: {fault: {kind: error, only_call: [nvmlDeviceGetFanSpeed, nvmlDeviceGetPowerUsage]}}}}
  resembles: [gpu-xid-fault]
reset-required-before-driver-570:
  node: {driver: {version: 550.127.05}, gpu: {0: {recovery_action: 1}}}
  finds: gpu-xid-fault
  subjects: [<gpu0.address>]
drain-and-reset:
  node: {driver: &new {version: 580.105.08}, gpu: {0: {recovery_action: 4}}}
  finds: gpu-xid-fault
drain-and-reset-in-the-log:
  node:
    kernel_log: ["NVRM: Xid (PCI:<gpu0.slot>): 154, GPU recovery action changed from 0x0 (None) to 0x4 (Drain and Reset)"]
  finds: gpu-xid-fault
drain-peer-traffic:
  node: {driver: *new, gpu: {0: {recovery_action: 3}}}
  finds: gpu-reset-pending
  severity: warning
system-reboot:
  node: {driver: *new, gpu: {0: {recovery_action: 7}}}
  finds: gpu-xid-fault
  says: [sudo reboot]
  never_advises: [repair --gpus]
action-of-a-later-driver:
  node: {driver: *new, gpu: {0: {recovery_action: 19}}}
  finds: gpu-xid-fault
imex-domain:
  node: {driver: *new, gpu: {all: {recovery_action: 5}}}
  finds: imex-unavailable
  severity: warning
  subjects: []
  never_advises: [repair --gpus]
imex-domain-in-the-log:
  node:
    kernel_log:
      - "NVRM: Xid (PCI:<gpu0.slot>): 154, GPU recovery action changed from 0x0 (None) to 0x5 (Recover IMEX Domain)"
  finds: imex-unavailable
  severity: warning
  never_advises: [repair --gpus]
sram-threshold-exceeded:
  node: {model: H100, driver: *new, gpu: {1: {sram_threshold_exceeded: true}}}
  finds: gpu-memory-ecc-fault
  subjects: [<gpu1.address>]
  never_advises: [repair --gpus]
fabric-unhealthy:
  node: {model: H100, gpus: 8, driver: *new, gpu: {3: {fabric_health: unhealthy}}}
  finds: nvlink-fabric-degraded
  subjects: [<gpu3.address>]
fabric-with-limited-capacity:
  node: {model: H100, gpus: 8, driver: *new, gpu: {3: {fabric_health: limited-capacity}}}
  finds: nvlink-fabric-degraded
  severity: warning
fabric-healthy:
  node: {model: H100, gpus: 8, driver: *new}
  resembles: [nvlink-fabric-degraded, imex-unavailable]
fabric-manager-down-and-cuda-still-waiting:
  node: {model: H100, gpus: 8, driver: {fabric_manager: false, fabric_wait_milliseconds: 30000}}
  args: [--timeout, "3"]
  finds: fabric-manager-not-running
  says: [still waiting]
  never_advises: [reboot]
fabric-manager-down-and-cuda-untried:
  node: {model: A100, gpus: 8, driver: {fabric_manager: false, uvm: false}}
  finds: uvm-not-loaded
  also: [fabric-manager-not-running]
  gpu_states: [unfit, unfit, unfit, unfit, unfit, unfit, unfit, unfit]
guest-registers-with-the-hypervisors-fabric:
  node: {model: H100, gpus: 8, virtual_machine: true, driver: {fabric_manager: false, fabric_ready: false, cuda_init: 0}}
  resembles: [fabric-manager-not-running]
fabric-registers-after-nvml-starts:
  node: {model: H100, gpus: 8, driver: {fabric_registration_milliseconds: 700}}
  resembles: [fabric-manager-not-running]
fabric-registers-and-cuda-is-untried:
  node: {model: H100, gpus: 8, driver: {fabric_registration_milliseconds: 700, uvm: false}}
  finds: uvm-not-loaded
link-past-the-eighteenth-is-down:
  node: {model: H100, gpus: 8, gpu: {all: {nvlinks: 36}, 2: {nvlinks_down: [30]}}}
  finds: nvlink-down
  subjects: [<gpu2.address>]
gpu-inside-the-processor:
  node: {model: GB10, gpus: 1, driver: {version: 580.105.08, flavour: open}}
  resembles: [pcie-link-degraded]
reset-and-not-yet-tested:
  node:
    files:
      /var/lib/gpunode/incidents.json: >-
        {"schema": "gpunode.incidents/1",
         "incidents": [{"gpu": "<gpu1.address>", "cause": "gpu-xid-fault", "stage": "untested", "resets": 1}]}
  finds: gpu-repair-unfinished
  gpu_states: [fit, unfit]
reset-and-tested:
  node:
    files:
      /var/lib/gpunode/incidents.json: >-
        {"schema": "gpunode.incidents/1",
         "incidents": [{"gpu": "<gpu1.address>", "cause": "gpu-xid-fault", "stage": "closed", "resets": 1}]}
  resembles: [gpu-repair-unfinished]
