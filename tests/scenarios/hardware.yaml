cpu-node-with-nvidia-as-default:
  node: {gpus: 0, driver: {loaded: false}}
  finds: no-gpu
  never_advises: [modprobe, apt]
machine-with-nothing-of-nvidia:
  node: {gpus: 0, driver: {loaded: false, libraries: null, module_on_disk: null}, engine: null}
  finds: no-gpu
wsl-shows-no-nvidia-pci-device:
  node: {layout: wsl2, model: RTX4090, gpus: 1, engine: null}
  resembles: [no-gpu, driver-not-loaded, device-nodes-missing]

xid-79:
  node:
    gpus: 4
    gpu: {1: {on_bus: false, fault: {kind: error, code: 15}}}
    kernel_log:
      - "NVRM: Xid (PCI:<gpu1.slot>): 79, pid='<unknown>', name=<unknown>, GPU has fallen off the bus."
      - "NVRM: GPU <gpu1.address>: GPU has fallen off the bus."
  finds: gpu-fell-off-bus
  subjects: [<gpu1.address>]
  intact: [0, 2, 3]
  gpu_states: [fit, unfit, fit, fit]
two-gpus-lost-is-one-finding:
  node:
    gpus: 4
    driver: {version: 570.172.08}
    gpu: {0: &lost {on_bus: false, fault: {kind: error, code: 15}}, 3: *lost}
    kernel_log:
      - "NVRM: Xid (PCI:<gpu0.slot>): 79, GPU has fallen off the bus."
      - "NVRM: Xid (PCI:<gpu3.slot>): 79, GPU has fallen off the bus."
      - "NVRM: Xid (PCI:<gpu3.slot>): 154, GPU recovery action changed from 0x0 (None) to 0x2 (Node Reboot Required)"
  finds: gpu-fell-off-bus
  subjects: [<gpu0.address>, <gpu3.address>]
  gpu_states: [unfit, fit, fit, unfit]
off-the-bus-at-probe-without-an-xid:
  node:
    gpu: {1: {on_bus: false, bound_to: nothing}}
    kernel_log:
      - at: 10
        text: |
          NVRM: The NVIDIA GPU <gpu1.address>
          NVRM: (PCI ID: 10de:2237) installed in this system has
          NVRM: fallen off the bus and is not responding to commands.
  finds: gpu-fell-off-bus
  subjects: [<gpu1.address>]
lost-and-the-log-has-rotated:
  node: {gpu: {0: {fault: {kind: error, code: 15}}}}
  finds: gpu-fell-off-bus
  subjects: [<gpu0.address>]
errors-from-before-the-driver-was-reloaded:
  node:
    driver: {loaded_at: 9000}
    kernel_log:
      - {at: 11, text: "NVRM: loading NVIDIA UNIX x86_64 Kernel Module  <driver>  Mon Sep 16 09:41:12 UTC 2024"}
      - {at: 8000, text: "NVRM: Xid (PCI:<gpu0.slot>): 79, pid='<unknown>', name=<unknown>, GPU has fallen off the bus."}
      - {at: 8001, text: "NVRM: Xid (PCI:<gpu1.slot>): 119, pid=88, name=nvidia-smi, Timeout after 6s of waiting for RPC response from GPU1 GSP!"}
      - {at: 8002, text: "NVRM: Xid (PCI:<gpu1.slot>): 62, pid='<unknown>', name=<unknown>, 0000(0000) 00000000 00000000"}
      - {at: 8100, text: "NVRM: GPU <gpu0.address>: RmInitAdapter failed! (0x24:0x65:1427)"}
  resembles: [gpu-fell-off-bus, gpu-init-failed, gpu-xid-fault, gsp-firmware-failure]

adapter-does-not-initialise:
  node:
    gpus: 4
    gpu: {2: {initialised: false}}
    kernel_log:
      - "NVRM: GPU <gpu2.address>: RmInitAdapter failed! (0x24:0x65:1427)"
      - "NVRM: GPU <gpu2.address>: rm_init_adapter failed, device minor number 2"
  finds: gpu-init-failed
  subjects: [<gpu2.address>]
  intact: [0, 1, 3]

uncorrected-ecc-errors:
  node: {model: A100, gpus: 8, gpu: {6: {ecc_uncorrected: 3}}}
  finds: gpu-memory-ecc-fault
  subjects: [<gpu6.address>]
uncorrected-error-with-its-xids:
  node:
    gpu: {1: {ecc_uncorrected: 1, remap_pending: true}}
    kernel_log:
      - "NVRM: Xid (PCI:<gpu1.slot>): 48, pid=5012, name=python3, An uncorrectable double bit error (DBE) has been detected on GPU in the framebuffer at partition 1, subpartition 0."
      - "NVRM: Xid (PCI:<gpu1.slot>): 63, pid=5012, name=python3, Row Remapper: New row marked for remapping, reset gpu to activate."
      - "NVRM: Xid (PCI:<gpu1.slot>): 45, pid=5012, name=python3, Ch 00000008"
  finds: gpu-memory-ecc-fault
  subjects: [<gpu1.address>]
  may: [gpu-reset-pending]
row-remap-failed:
  node: {gpu: {0: {remap_failed: true, remapped_rows: 8}}}
  finds: gpu-memory-ecc-fault
  subjects: [<gpu0.address>]
row-remap-waits:
  node: {gpu: {1: {remap_pending: true, remapped_rows: 1}}}
  finds: gpu-reset-pending
  severity: warning
  subjects: [<gpu1.address>]
page-retirement-waits:
  node: {model: V100, gpu: {0: {retirement_pending: true}}}
  finds: gpu-reset-pending
  severity: warning
  subjects: [<gpu0.address>]
corrected-errors-and-old-remaps:
  node: {gpu: {all: {ecc_corrected: 212, ecc_uncorrected_lifetime: 2, remapped_rows: 2}}}
  resembles: [gpu-memory-ecc-fault, gpu-reset-pending]
card-without-ecc-nvlink-or-mig:
  node: {model: RTX4090}
  resembles: [gpu-memory-ecc-fault, nvlink-down, mig-without-instances]

microcontroller-halted:
  node:
    kernel_log: ["NVRM: Xid (PCI:<gpu1.slot>): 62, pid='<unknown>', name=<unknown>, 2023e1f6 2023bb04 00000000 20244c1a"]
  finds: gpu-xid-fault
  subjects: [<gpu1.address>]
  says: ["62"]
application-xids:
  node:
    kernel_log:
      - "NVRM: Xid (PCI:<gpu0.slot>): 13, pid=6120, name=python3, Graphics SM Warp Exception on (GPC 2, TPC 0, SM 1): Out Of Range Address"
      - "NVRM: Xid (PCI:<gpu0.slot>): 43, pid=6120, name=python3, Ch 00000010"
      - "NVRM: Xid (PCI:<gpu1.slot>): 31, pid=6377, name=triton, Ch 00000018, intr 00000000. MMU Fault: ENGINE CE2 HUBCLIENT_CE0 faulted @ 0x7f2c_40000000."
      - "NVRM: Xid (PCI:<gpu1.slot>): 45, pid=6377, name=triton, Ch 00000019"
  finds: application-fault
  severity: info
  subjects: [<gpu0.address>, <gpu1.address>]
  resembles: [gpu-xid-fault]
  gpu_states: [fit, fit]
application-xid-before-the-driver-was-reloaded:
  node:
    kernel_log:
      - {at: 1000, text: "NVRM: Xid (PCI:<gpu0.slot>): 13, pid=6120, name=python3, Graphics Exception"}
      - {at: 2000, text: &driver_loads "NVRM: loading NVIDIA UNIX x86_64 Kernel Module  <driver>"}
  resembles: [application-fault]

halts-again-after-each-reload:
  node:
    kernel_log:
      - {at: 1000, text: &halts "NVRM: Xid (PCI:<gpu1.slot>): 62, pid='<unknown>', name=<unknown>, 2023e1f6"}
      - {at: 2000, text: *driver_loads}
      - {at: 3000, text: *halts}
      - {at: 4000, text: *driver_loads}
  finds: gpu-fault-recurring
  severity: warning
  subjects: [<gpu1.address>]
  gpu_states: [fit, fit]
halted-twice-before-one-reload:
  node:
    kernel_log: [{at: 1000, text: *halts}, {at: 3000, text: *halts}, {at: 4000, text: *driver_loads}]
  resembles: [gpu-fault-recurring]

too-hot:
  node: {gpu: {1: {celsius: 93, clock_reasons: [hw-slowdown, hw-thermal, sw-thermal]}}}
  finds: gpu-thermal-slowdown
  severity: warning
  subjects: [<gpu1.address>]
  gpu_states: [fit, fit]
power-brake:
  node: {gpu: {0: {clock_reasons: [hw-slowdown, power-brake]}}}
  finds: gpu-power-brake
  severity: warning
  subjects: [<gpu0.address>]
warm-and-power-capped-under-load:
  node:
    gpu: {all: {celsius: 84, clock_reasons: [power-cap]}}
    containers: [{gpus: [0, 1], uses: [{gpu: 0, utilization: 100}, {gpu: 1, utilization: 100}]}]
  resembles: [gpu-thermal-slowdown, gpu-power-brake]

two-nvlinks-down:
  node: {model: H100, gpus: 8, gpu: {5: {nvlinks_down: [4, 5]}}}
  finds: nvlink-down
  subjects: [<gpu5.address>]
  gpu_states: [fit, fit, fit, fit, fit, unfit, fit, fit]
pcie-cards-without-a-bridge:
  node: {model: A100-PCIe, gpus: 4}
  resembles: [nvlink-down]
one-sxm-gpu-in-a-guest:
  node: {model: H100, gpus: 1, virtual_machine: true}
  resembles: [nvlink-down, fabric-manager-not-running]
mig-turns-one-gpus-links-off:
  node: {model: A100, gpus: 8, gpu: {7: {mig: [3g.40gb, 3g.40gb]}}}
  resembles: [nvlink-down, mig-without-instances]

link-trained-at-x4:
  node: {gpu: {1: {pcie_width: 4}}}
  finds: pcie-link-degraded
  severity: warning
  subjects: [<gpu1.address>]
idle-gpu-at-generation-1:
  node: {gpu: {all: {pcie_generation: 1, clock_reasons: [idle]}}}
  resembles: [pcie-link-degraded]
cloud-guest-with-a-narrow-link:
  node: {virtual_machine: true, gpu: {all: {pcie_width: 8}}}
  resembles: [pcie-link-degraded]
card-in-an-x8-slot:
  node: {gpu: {1: {slot_width: 8}}}
  resembles: [pcie-link-degraded]

no-room-for-bar1:
  node:
    model: A100-PCIe
    gpus: 1
    virtual_machine: true
    driver: {loaded: false}
    gpu: {0: {bar_assigned: false}}
    kernel_log:
      - {at: 10, text: "NVRM: This PCI I/O region assigned to your NVIDIA device is invalid:\nNVRM: BAR1 is 0M @ 0x0 (PCI:<gpu0.address>)"}
      - {at: 10, text: "nvidia: probe of <gpu0.address> failed with error -1"}
      - {at: 10, text: "NVRM: None of the NVIDIA devices were initialized."}
  finds: pci-bar-unassigned
  subjects: [<gpu0.address>]
  never_advises: [reinstall]
bar-assigned-at-the-second-try:
  node:
    kernel_log:
      - {at: 1, text: "pci <gpu0.address>: BAR 8: no space for [mem size 0x1000000000 64bit pref]"}
      - {at: 1, text: "pci <gpu0.address>: BAR 8: failed to assign [mem size 0x1000000000 64bit pref]"}
  resembles: [pci-bar-unassigned]

acs-redirects-peer-traffic:
  node: {model: A100-PCIe, gpus: 4, acs: true, iommu: translated}
  finds: p2p-blocked-by-acs-iommu
  severity: warning
acs-with-one-gpu:
  node: {model: A100-PCIe, gpus: 1, acs: true, iommu: translated}
  resembles: [p2p-blocked-by-acs-iommu]
iommu-passthrough-without-acs:
  node: {model: A100-PCIe, gpus: 4, iommu: passthrough}
  resembles: [p2p-blocked-by-acs-iommu]

failed-remap-on-a-gpu-in-mig-mode:
  node: {model: A100-PCIe, gpu: {1: {mig: [7g.80gb], remap_failed: true}}}
  finds: gpu-memory-ecc-fault
  subjects: [<gpu1.address>]
