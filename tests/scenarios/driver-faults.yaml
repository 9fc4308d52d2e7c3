# The driver hangs, crashes or lacks functions. `intact` names the GPUs whose data must survive.
driver-crashes-at-start:
  node: {driver: {fault: {kind: crash}}}
  finds: driver-hung
first-gpu-hangs:
  node: {gpus: 4, gpu: {0: {fault: {kind: hang}}}}
  args: &quick [--timeout, "2"]
  finds: driver-hung
  subjects: [<gpu0.address>]
  intact: [1, 2, 3]
  gpu_states: [unfit, fit, fit, fit]
gpu-hangs-half-way-and-ignores-sigterm:
  node: {gpus: 4, gpu: {2: {fault: {kind: stubborn-hang, from_call: nvmlDeviceGetTemperature}}}}
  args: *quick
  finds: driver-hung
  subjects: [<gpu2.address>]
  intact: [0, 1, 3]
gpu-crashes-the-caller:
  node: {gpus: 4, gpu: {1: {fault: {kind: crash, only_call: nvmlDeviceGetTotalEccErrors}}}}
  finds: driver-hung
  subjects: [<gpu1.address>]
  intact: [0, 2, 3]
hung-gpu-does-not-hide-anothers-fault:
  node: {gpus: 4, gpu: {0: {fault: {kind: hang}}, 3: {ecc_uncorrected: 1}}}
  args: *quick
  finds: gpu-memory-ecc-fault
  subjects: [<gpu3.address>]
  also: [driver-hung]
  gpu_states: [unfit, fit, fit, unfit]
two-gpus-hang:
  node: {gpus: 4, gpu: {0: {fault: {kind: hang}}, 2: {fault: {kind: hang}}}}
  args: [--timeout, "4"]
  finds: driver-hung
  subjects: [<gpu0.address>, <gpu2.address>]
  intact: [1, 3]
shutdown-is-slow:
  node: {driver: {fault: {kind: delay, milliseconds: 200, only_call: nvmlShutdown}}}
  resembles: [driver-hung]
slow-first-initialisation:
  node: {driver: {fault: {kind: delay, milliseconds: 500, only_call: nvmlDeviceGetCount_v2}}}
  resembles: [driver-hung]
  intact: [0, 1]
driver-470-lacks-newer-functions:
  node: {model: T4, driver: {version: 470.256.02}, containers: [{cuda: "11.4", uses: [{gpu: 0}]}]}
  resembles: [driver-hung]
  intact: [0, 1]
driver-470-still-shows-a-power-brake:
  node: {model: T4, driver: {version: 470.256.02}, gpu: {1: {clock_reasons: [power-brake]}}}
  finds: gpu-power-brake
  severity: warning
health-functions-missing:
  node:
    driver:
      missing_symbols:
        [nvmlDeviceGetRemappedRows, nvmlDeviceGetNvLinkState, nvmlDeviceGetFieldValues, nvmlDeviceGetMigMode]
  resembles: [driver-hung]
  intact: [0, 1]
cuda-fails-for-mps:
  node: {driver: {cuda_init: 805}}
  resembles: [cuda-init-failed]
