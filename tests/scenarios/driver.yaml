upgraded-without-a-reboot:
  node:
    driver: {libraries: 550.163.01}
    kernel_log:
      - "NVRM: API mismatch: the client has the version 550.163.01, but\nNVRM: this kernel module has the version <driver>.  Please\nNVRM: make sure that this kernel module and all NVIDIA driver\nNVRM: components have the same version."
  finds: driver-version-mismatch
  says: [550.163.01, <driver>, reboot]
  never_advises: [purge, dnf]
  gpu_states: [unfit, unfit]
upgrade-half-done:
  node: {layout: debian, driver: {libraries: 550.163.01, module_on_disk: 550.127.05}}
  finds: driver-version-mismatch
  says: [550.163.01, dkms]
upgraded-on-rhel:
  node: {layout: rhel, driver: {libraries: 570.172.08}}
  finds: driver-version-mismatch
  never_advises: [apt]
old-driver-files-left-behind:
  node:
    files:
      /usr/lib/x86_64-linux-gnu/libcuda.so.535.216.01: {library: libcuda.so.1}
      /usr/lib/x86_64-linux-gnu/libnvidia-ml.so.535.216.01: {library: libnvidia-ml.so.1}
  resembles: [driver-version-mismatch]
mismatch-logged-by-a-container-that-is-gone:
  node:
    driver: {version: 580.105.08}
    kernel_log:
      - "NVRM: API mismatch: the client 'python3' (pid 88211)\nNVRM: has the version 535.54.03, but this kernel module has\nNVRM: the version <driver>."
  resembles: [driver-version-mismatch]

only-the-module-is-installed:
  node: {driver: {libraries: null}}
  finds: driver-libs-missing
  says: [/usr/lib/x86_64-linux-gnu]
libcuda-removed:
  node: {remove: [/usr/lib/x86_64-linux-gnu/libcuda.so*]}
  finds: driver-libs-missing
  says: [libcuda]
video-libraries-not-installed:
  node: {remove: [/usr/lib/x86_64-linux-gnu/libnvidia-encode.so*, /usr/lib/x86_64-linux-gnu/libnvcuvid.so*]}
  resembles: [driver-libs-missing]

toolkit-points-at-an-empty-root:
  node: {toolkit: {root: /run/nvidia/driver}, files: {/run/nvidia/driver/etc: {kind: directory}}}
  finds: driver-root-empty
  says: [/run/nvidia/driver, /etc/nvidia-container-runtime/config.toml]
  never_advises: ["cp "]
toolkit-points-at-an-absent-root:
  node: {toolkit: {root: /run/nvidia/driver}}
  finds: driver-root-empty
unused-empty-root:
  node: {files: {/run/nvidia/driver: {kind: directory}}}
  resembles: [driver-root-empty]
  also: [driver-root-empty]  # as a note

fabric-manager-stopped-on-hopper:
  node: {model: H100, gpus: 8, driver: {fabric_manager: false}}
  finds: fabric-manager-not-running
  says: [nvidia-fabricmanager]
fabric-manager-stopped-on-ampere:
  node: {model: A100, gpus: 8, driver: {fabric_manager: false}}
  finds: fabric-manager-not-running
fabric-manager-runs-elsewhere:
  node: {model: H100, gpus: 8, virtual_machine: true, driver: {fabric_manager: false, fabric_ready: true}}
  resembles: [fabric-manager-not-running]

fabric-manager-of-another-version:
  node:
    model: H100
    gpus: 8
    driver: {fabric_manager: false}
    files:
      /var/log/fabricmanager.log: &mismatch
        at: 35
        text: |
          [Nov 04 2024 08:12:40] [ERROR] [tid 2214] fabric manager NVIDIA GPU driver interface version 550.90.07 don't match with driver version <driver>. Please update with matching NVIDIA driver package.
  finds: fabric-manager-version-mismatch
  says: [550.90.07, <driver>]
fabric-manager-mended-since:
  node: {model: H100, gpus: 8, files: {/var/log/fabricmanager.log: *mismatch}}
  resembles: [fabric-manager-version-mismatch]

blackwell-without-the-subnet-manager:
  node:
    model: B200
    gpus: 8
    driver: {version: 570.172.08, flavour: open, fabric_manager: false}
    files:
      /var/log/fabricmanager.log: &nothing
        at: 35
        text: |
          [Jun 12 2025 10:02:11] [ERROR] [tid 3120] request to query NVSwitch device information from NVSwitch driver failed with error:WARNING Nothing to do [NV_WARN_NOTHING_TO_DO]
  finds: nvlsm-missing
blackwell-with-the-subnet-manager:
  node:
    model: B200
    gpus: 8
    driver: {version: 570.172.08, flavour: open}
    processes: [{command: /opt/nvidia/nvlsm/sbin/nvlsm -F /usr/share/nvidia/nvlsm/nvlsm.conf}]
  resembles: [nvlsm-missing]
fabric-manager-started-without-switches:
  node: {files: {/var/log/fabricmanager.log: *nothing}}
  resembles: [nvlsm-missing, fabric-manager-not-running]

mig-on-and-empty:
  node: {model: A100-PCIe, gpu: {1: {mig: []}}}
  finds: mig-without-instances
  subjects: [<gpu1.address>]
  gpu_states: [fit, unfit]
mig-on-and-empty-everywhere:
  node: {model: A100-PCIe, gpu: {all: {mig: []}}}
  finds: mig-without-instances
  subjects: [<gpu0.address>, <gpu1.address>]
mig-with-instances:
  node: {model: A100-PCIe, gpu: {all: {mig: [3g.40gb, 2g.20gb, 1g.10gb]}}}
  resembles: [mig-without-instances]

exclusive-mode-with-a-holder:
  node: {gpu: {0: {compute_mode: exclusive}}, containers: [{uses: [{gpu: 0}]}]}
  finds: compute-mode-exclusive
  severity: info
  subjects: [<gpu0.address>]
default-mode-with-two-users:
  node: {containers: [{uses: [{gpu: 0}], workers: [{uses: [{gpu: 0}]}]}]}
  resembles: [compute-mode-exclusive]

vgpu-without-a-licence:
  node: {gpus: 1, virtual_machine: true, gpu: {0: {vgpu: unlicensed}}}
  finds: vgpu-unlicensed
vgpu-with-a-licence:
  node: {gpus: 1, virtual_machine: true, gpu: {0: {vgpu: licensed}}}
  resembles: [vgpu-unlicensed]

open-535-with-dcgm:
  node: {gpus: 8, driver: {version: 535.161.08, flavour: open}, processes: [{command: /usr/bin/dcgm-exporter}]}
  finds: known-bad-combination
  severity: warning
  says: [535.161.08]
  never_advises: [NVreg_EnableGpuFirmware=0]
open-535-before-dcgm-arrives:
  node: {gpus: 8, driver: {version: 535.161.08, flavour: open}}
  finds: known-bad-combination
  severity: info
old-toolkit-on-cgroup-v2:
  node: {toolkit: {version: 1.7.0}}
  finds: known-bad-combination
  severity: warning
  says: [1.7.0]
old-toolkit-on-cgroup-v1:
  node: {model: L4, cgroup_version: 1, toolkit: {version: 1.7.0}}
  resembles: [known-bad-combination]
dcgm-on-a-current-driver:
  node: {model: H100, gpus: 8, driver: {version: 580.105.08, flavour: open}, processes: [{command: /usr/bin/dcgm-exporter}]}
  resembles: [known-bad-combination]
