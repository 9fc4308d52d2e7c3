# DCGM's profiling module has wedged the GSP firmware, and every NVML call now hangs.
model: A10G
gpus: 8
virtual_machine: true
driver: {version: 535.161.08, flavour: open, fault: {kind: hang}}
processes:
  - {command: /usr/bin/dcgm-exporter, pid: 7310, holds: [/dev/nvidiactl, /dev/nvidia0]}
kernel_log:
  - "NVRM: Xid (PCI:<gpu0.slot>): 119, pid=7310, name=dcgm-exporter, Timeout after 6s of waiting for RPC response from GPU0 GSP! Expected function 76 (GSP_RM_CONTROL) (0x20801348 0x410)."
