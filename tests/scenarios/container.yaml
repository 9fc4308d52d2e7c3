pod-without-a-runtime-class:
  node: {engine: {handler: optional}, containers: [{}, {name: with-class, gpus: [1], injection: hook}]}
  finds: driver-libs-not-injected
  subjects: [ml/train-0]
  says: [runtimeClassName]
crash-looping-pod-without-a-runtime-class:
  node:
    engine: {name: k3s, handler: optional}
    containers:
      - state: crash-looping
        log: ["RuntimeError: Found no NVIDIA driver on your system. Please check that you have an NVIDIA GPU and installed a driver"]
  finds: driver-libs-not-injected
  subjects: [ml/train-0]
no-driver-seen-from-inside:
  node: {engine: {handler: optional}, containers: [{}], inside: train-0}
  finds: driver-libs-not-injected
pod-with-a-runtime-class:
  node: {engine: {handler: optional}, containers: [{injection: hook}]}
  resembles: [driver-libs-not-injected]
pod-that-crashes-for-its-own-reasons:
  node: {containers: [{state: crash-looping, log: ["ModuleNotFoundError: No module named 'datasets'"]}]}
  resembles: [driver-libs-not-injected]
pod-still-pulling-its-image:
  node: {containers: [{state: never-started}]}
  resembles: [driver-libs-not-injected]

named-pod-asked-for-no-gpu:
  node: &no_request {engine: {handler: optional}, containers: [{gpus: []}]}
  args: [--pod, ml/train-0]
  finds: gpu-not-requested
  says: [nvidia.com/gpu]
docker-run-without-gpus:
  node: {engine: {name: docker, handler: optional}, containers: [{name: trainer, gpus: []}]}
  args: [--container, trainer]
  finds: gpu-not-requested
  says: [--gpus]
enroot-image-without-the-variable:
  node: {engine: null, slurm: {jobs: [{id: 77, uid: 1000, enroot: {cuda: null, injection: none}}]}}
  args: [--pid, <job77.pid>]
  finds: gpu-not-requested
  says: [NVIDIA_VISIBLE_DEVICES]
cuda-image-with-no-allocation:
  node: *no_request
  resembles: [gpu-not-requested, driver-libs-not-injected]

daemon-reload-dropped-the-device-rules:
  node: {cgroup_version: 1, containers: [{devices_allowed: false}, {name: fresh, gpus: [1]}], remove: [/dev/char/*]}
  finds: device-access-revoked
  subjects: [ml/train-0]
access-lost-on-cgroup-v2:
  node:
    containers: [{devices_allowed: false, log: ["Failed to initialize NVML: Unknown Error"]}]
    remove: [/dev/char/*]
  finds: device-access-revoked
  subjects: [ml/train-0]
access-lost-seen-from-inside:
  node: {containers: [{devices_allowed: false}], inside: train-0}
  finds: device-access-revoked
device-rules-intact-without-char-links:
  node: {cgroup_version: 1, containers: [{}], remove: [/dev/char/*]}
  resembles: [device-access-revoked]

gke-image-without-the-library-path:
  node: {layout: gke, engine: {handler: none}, toolkit: null, containers: [{cuda: null}]}
  finds: ldcache-not-updated
  says: [/usr/local/nvidia/lib64]
libraries-mounted-but-never-linked:
  node: {containers: [{ldcache_updated: false}]}
  finds: ldcache-not-updated
  subjects: [ml/train-0]
gke-image-with-the-library-path:
  node:
    layout: gke
    engine: {handler: none}
    toolkit: null
    containers: [{cuda: null, env: {LD_LIBRARY_PATH: /usr/local/nvidia/lib64}}]
  resembles: [ldcache-not-updated]

utility-without-compute:
  node: {containers: [{env: {NVIDIA_DRIVER_CAPABILITIES: utility}}]}
  finds: driver-capability-missing
  says: [NVIDIA_DRIVER_CAPABILITIES, compute]
ffmpeg-without-video:
  node:
    containers:
      - command: ffmpeg -c:v h264_nvenc
        log:
          - "[h264_nvenc @ 0x55d0c1a4e780] Cannot load libnvidia-encode.so.1"
          - "[h264_nvenc @ 0x55d0c1a4e780] The minimum required Nvidia driver for nvenc is 520.56.06 or newer"
  finds: driver-capability-missing
  says: [video]
ffmpeg-with-video:
  node: {containers: [{command: ffmpeg -c:v h264_nvenc, env: {NVIDIA_DRIVER_CAPABILITIES: "compute,video,utility"}}]}
  resembles: [driver-capability-missing]

selinux-boolean-off:
  node: {layout: rhel, selinux: enforcing, engine: {name: podman}, cdi: [{}], containers: [{}]}
  finds: selinux-denies-device
  says: [container_use_devices]
  never_advises: [--privileged, setenforce]
selinux-boolean-on:
  node: {layout: rhel, selinux: enforcing, container_use_devices: true, engine: {name: podman}, cdi: [{}], containers: [{}]}
  resembles: [selinux-denies-device]
selinux-permissive:
  node: {layout: rhel, selinux: permissive, engine: {name: crio}, containers: [{}]}
  resembles: [selinux-denies-device]
selinux-label-disabled-for-the-container:
  node: {layout: rhel, selinux: enforcing, engine: {name: crio}, containers: [{selinux_label: "system_u:system_r:spc_t:s0"}]}
  resembles: [selinux-denies-device]

user-outside-the-video-group:
  node: {driver: &video_only {parameters: {DeviceFileMode: 0660, DeviceFileGID: 44}}, containers: [{uid: 1000}]}
  finds: device-permissions
  subjects: [ml/train-0]
  never_advises: [chmod 666]
user-in-the-video-group:
  node: {driver: *video_only, containers: [{uid: 1000, groups: [44]}, {name: as-root, gpus: [1]}]}
  resembles: [device-permissions]

profiler-without-sys-admin:
  node:
    containers:
      - state: crash-looping
        log: ["==ERROR== ERR_NVGPUCTRPERM - The user does not have permission to access NVIDIA GPU Performance Counters on the target device 0."]
  finds: management-privilege-missing
  says: [SYS_ADMIN]
ordinary-permission-error:
  node: {containers: [{state: crash-looping, log: ["PermissionError: [Errno 13] Permission denied: '/data/checkpoints'"]}]}
  resembles: [management-privilege-missing, device-permissions]

neighbours-memory-on-a-current-driver:
  node:
    driver: {version: 580.105.08}
    containers: [{name: notebook}, {name: neighbour, uses: [{gpu: 0, mib: 18000}]}]
    inside: notebook
  finds: pid-namespace-hides-processes
  severity: info
idle-gpu-with-only-reserved-memory:
  node: {containers: [{}], inside: train-0}
  resembles: [pid-namespace-hides-processes]
own-process-on-a-current-driver:
  node: {driver: {version: 580.105.08}, containers: [{uses: [{gpu: 0, mib: 18000}]}], inside: train-0}
  resembles: [pid-namespace-hides-processes]
