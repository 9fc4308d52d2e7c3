module-on-disk-but-not-loaded:
  node: {driver: {loaded: false}, containers: [{state: never-started}]}
  finds: driver-not-loaded
  says: [modprobe]
  never_advises: [cuda-toolkit]
driver-never-installed:
  node: {layout: rhel, driver: {loaded: false, libraries: null, module_on_disk: null}, engine: null}
  finds: driver-not-loaded
  never_advises: [apt]
driver-container-holds-the-module:
  node: {layout: operator}
  resembles: [driver-not-loaded, driver-not-built-for-kernel, driver-libs-missing, driver-root-empty]

kernel-upgraded-without-the-module:
  node: {kernel: 6.8.0-49-generic, driver: {loaded: false, built_for: 5.15.0-122-generic}}
  finds: driver-not-built-for-kernel
  says: [6.8.0-49-generic, 5.15.0-122-generic]
  never_advises: [dnf]
debian-module-built-for-the-old-kernel:
  node: {layout: debian, driver: {loaded: false, built_for: 6.1.0-25-amd64}}
  finds: driver-not-built-for-kernel
  says: [6.1.0-26-amd64]
rhel-module-built-for-the-old-kernel:
  node: {layout: rhel, driver: {loaded: false, built_for: 5.14.0-362.24.1.el9_3.x86_64}}
  finds: driver-not-built-for-kernel
  never_advises: [apt]
old-kernel-without-the-module-still-installed:
  node: {files: {/usr/lib/modules/5.15.0-91-generic/modules.dep: "kernel/fs/xfs/xfs.ko:\n"}}
  resembles: [driver-not-built-for-kernel]

unsigned-module-rejected:
  node:
    secure_boot: true
    driver: {loaded: false}
    kernel_log:
      - {at: 9, text: "Loading of unsigned module is rejected"}
      - {at: 9, text: "Lockdown: modprobe: unsigned module loading is restricted; see man kernel_lockdown.7"}
  finds: secure-boot-rejects-module
  says: [mokutil]
secure-boot-with-a-signed-module:
  node: {secure_boot: true}
  resembles: [secure-boot-rejects-module]
verification-failed-but-the-module-loaded:
  node:
    kernel_log: [{at: 10, text: "nvidia: module verification failed: signature and/or required key missing - tainting kernel"}]
  resembles: [secure-boot-rejects-module]

nouveau-took-the-gpus:
  node:
    driver: {loaded: false}
    gpu: {all: {bound_to: nouveau}}
    kernel_log:
      - {at: 10, text: "NVRM: GPU <gpu0.address> is already bound to nouveau."}
      - {at: 10, text: "NVRM: The NVIDIA probe routine was not called for 2 device(s)."}
  finds: nouveau-loaded
  subjects: [<gpu0.address>, <gpu1.address>]
  says: [initramfs, nova]
nouveau-ran-before-the-driver-was-installed:
  node:
    kernel_log: [{at: 4, text: "nouveau <gpu0.address>: NVIDIA GA102 (b72000a1)"}]
  resembles: [nouveau-loaded]
nouveau-blacklisted:
  node:
    files: {/etc/modprobe.d/blacklist-nouveau.conf: "blacklist nouveau\n", "/usr/lib/modules/<kernel>/kernel/drivers/gpu/drm/nouveau/nouveau.ko": ""}
  resembles: [nouveau-loaded]

every-gpu-bound-to-vfio:
  node: {driver: {loaded: false}, gpu: {all: {bound_to: vfio-pci}}}
  finds: gpu-bound-to-vfio
  subjects: [<gpu0.address>, <gpu1.address>]
one-gpu-passed-to-a-guest:
  node: {gpus: 3, gpu: {1: {bound_to: vfio-pci}}}
  resembles: [gpu-bound-to-vfio, gpu-init-failed]

kepler-on-a-current-driver:
  node:
    model: K80
    driver: {loaded: false}
    kernel_log:
      - at: 10
        text: |
          NVRM: The NVIDIA Tesla K80 GPU installed in this system is
          NVRM:  supported through the NVIDIA 470.xx Legacy drivers. Please
          NVRM:  visit http://www.nvidia.com/object/unix.html for more
          NVRM:  information.  The <driver> NVIDIA driver will ignore
          NVRM:  this GPU.  Continuing probe...
      - {at: 10, text: "NVRM: No NVIDIA GPU found."}
  finds: gpu-unsupported-by-driver
  says: ["470"]
gpu-newer-than-the-driver:
  node:
    model: RTX5090
    gpus: 1
    driver: {loaded: false, flavour: open}
    kernel_log:
      - at: 10
        text: |
          NVRM: The NVIDIA GPU <gpu0.address> (PCI ID: 10de:2b85)
          NVRM: installed in this system is not supported by the
          NVRM: NVIDIA <driver> driver release.
  finds: gpu-unsupported-by-driver
kepler-on-its-legacy-branch:
  node: {model: K80, driver: {version: 470.256.02}}
  resembles: [gpu-unsupported-by-driver]

volta-on-the-open-module:
  node:
    model: V100
    gpus: 1
    driver: {version: 570.172.08, flavour: open, loaded: false}
    kernel_log:
      - at: 10
        text: |
          NVRM: The NVIDIA GPU <gpu0.address> (PCI ID: 10de:1db6)
          NVRM: installed in this system is not supported by open
          NVRM: nvidia.ko because it does not include the required GPU
          NVRM: System Processor (GSP).
  finds: proprietary-module-required
volta-on-the-proprietary-module:
  node: {model: V100, driver: {version: 580.105.08}}
  resembles: [proprietary-module-required, gpu-unsupported-by-driver]

blackwell-on-the-proprietary-module:
  node:
    model: RTX5090
    gpus: 1
    driver: {version: 580.105.08}
    gpu: {0: {initialised: false}}
    kernel_log:
      - "NVRM: The NVIDIA GPU <gpu0.address> (PCI ID: 10de:2b85)\nNVRM: installed in this system requires use of the NVIDIA open kernel modules."
      - "NVRM: GPU <gpu0.address>: RmInitAdapter failed! (0x22:0x56:897)"
  finds: open-module-required
blackwell-on-the-open-module:
  node: {model: RTX5090, gpus: 1, driver: {version: 580.105.08, flavour: open}}
  resembles: [open-module-required]

gsp-times-out-on-the-proprietary-module:
  node:
    model: L4
    kernel_log:
      - "NVRM: Xid (PCI:<gpu1.slot>): 119, pid=3301, name=nvidia-smi, Timeout after 6s of waiting for RPC response from GPU1 GSP! Expected function 103 (GSP_RM_ALLOC) (0x80 0x38)."
  finds: gsp-firmware-failure
  subjects: [<gpu1.address>]
gsp-firmware-file-missing:
  node:
    gpus: 1
    driver: {flavour: open}
    gpu: {0: {initialised: false}}
    remove: [/usr/lib/firmware/nvidia]
    kernel_log:
      - "nvidia <gpu0.address>: Direct firmware load for nvidia/<driver>/gsp_ga10x.bin failed with error -2"
      - "NVRM: RmFetchGspRmImages: No firmware image found"
      - "NVRM: GPU <gpu0.address>: RmInitAdapter failed! (0x61:0x56:1770)"
  finds: gsp-firmware-failure
  never_advises: [NVreg_EnableGpuFirmware=0]

uvm-not-loaded-after-boot:
  node: {driver: {uvm: false}}
  finds: uvm-not-loaded
  gpu_states: [unfit, unfit]
uvm-nodes-never-created:
  node: {remove: [/dev/nvidia-uvm*], driver: {cuda_init: 999}}
  finds: device-nodes-missing
  says: [/dev/nvidia-uvm, nvidia-modprobe]
one-gpus-node-missing:
  node: {remove: [/dev/nvidia1]}
  finds: device-nodes-missing
  says: [/dev/nvidia1]
minors-differ-from-indexes:
  node:
    gpu: {0: {minor: 5}, 1: {minor: 2}}
    containers: [{gpus: [1], uses: [{gpu: 1}]}]
  resembles: [device-nodes-missing, gpu-used-without-allocation]
wsl-needs-no-uvm-module:
  node: {layout: wsl2, model: RTX4090, gpus: 1, engine: null, driver: {uvm: false, cuda_init: 0}}
  resembles: [uvm-not-loaded]
optional-modules-and-nodes-absent:
  node: {remove: [/dev/nvidia-modeset, /sys/module/nvidia_modeset]}
  resembles: [uvm-not-loaded, device-nodes-missing]

cuda-fails-after-a-resume:
  node:
    model: RTX4090
    gpus: 1
    driver: {cuda_init: 999}
    kernel_log: &suspend ["PM: suspend entry (deep)", "PM: suspend exit"]
  finds: uvm-broken-after-suspend
  says: [nvidia_uvm]
uvm-reloaded-in-silence-after-a-resume:
  node:
    model: RTX4090
    gpus: 1
    driver: {version: 580.105.08, cuda_init: 999, loaded_at: 5000}
    files: {/dev/kmsg: "6,0,4000000000,-;PM: suspend exit\n"}
  finds: cuda-init-failed
cuda-works-after-a-resume:
  node: {model: RTX4090, gpus: 1, kernel_log: *suspend}
  resembles: [uvm-broken-after-suspend, cuda-init-failed]

hmm-breaks-cuinit:
  node: {layout: rhel, kernel: 5.14.0-570.21.1.el9_6.x86_64, driver: {version: 575.57.08, flavour: open, cuda_init: 3}}
  finds: uvm-hmm-init-failure
  says: [uvm_disable_hmm=1]
  never_advises: [nokaslr]
hmm-turned-off:
  node:
    layout: rhel
    kernel: 5.14.0-570.21.1.el9_6.x86_64
    driver: {version: 575.57.08, flavour: open}
    files: {/sys/module/nvidia_uvm/parameters/uvm_disable_hmm: "Y\n"}
  resembles: [uvm-hmm-init-failure]

cuinit-fails-for-no-known-reason:
  node: {driver: {cuda_init: 304}}
  finds: cuda-init-failed
  says: ["304"]
