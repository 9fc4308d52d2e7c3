cuda-13-on-a-12-driver:
  node: {containers: [{cuda: "13.0"}]}
  finds: cuda-too-new
  subjects: [ml/train-0]
  says: ["13.0", <driver>]
  never_advises: [NVIDIA_DISABLE_REQUIRE]
  gpu_states: [fit, fit]
hook-refuses-the-image:
  node:
    engine: {name: docker}
    containers:
      - cuda: "13.0"
        state: never-started
        log: ["nvidia-container-cli: requirement error: unsatisfied condition: cuda>=13.0, please update your driver to a newer version, or use an earlier cuda container: unknown"]
  finds: cuda-too-new
image-older-than-the-driver:
  node: {driver: {version: 580.105.08}, containers: [{cuda: "11.0"}]}
  resembles: [cuda-too-new]
image-newer-within-the-major-version:
  node: {containers: [{cuda: "12.9"}]}
  resembles: [cuda-too-new]
forward-compatibility-on-a-data-centre-gpu:
  node: {driver: {version: 535.216.01}, containers: [{cuda: "13.0", env: &compat {LD_LIBRARY_PATH: /usr/local/cuda/compat}}]}
  resembles: [cuda-too-new, cuda-compat-unusable]

compat-older-than-the-driver:
  node: {containers: [{cuda: "12.1", env: *compat}]}
  finds: cuda-compat-unusable
  says: [530.30.02, LD_LIBRARY_PATH]
compat-on-geforce:
  node: {model: RTX4090, driver: {version: 535.216.01}, containers: [{cuda: "12.8", env: *compat}]}
  finds: cuda-compat-unusable
  says: ["570.26"]
stub-and-compat-off-the-search-path:
  node:
    containers:
      - cuda: "11.8"
        env: {LIBRARY_PATH: /usr/local/cuda/lib64/stubs}
        files: &stub_link {/usr/local/cuda/lib64/stubs/libcuda.so.1: {link: libcuda.so}}
  resembles: [cuda-compat-unusable, stub-library-shadows-driver]

stub-on-the-library-path:
  node: {containers: [{env: &stubs {LD_LIBRARY_PATH: "/opt/app/lib:/usr/local/cuda/lib64/stubs"}, files: *stub_link}]}
  finds: stub-library-shadows-driver
  subjects: [ml/train-0]
  says: [stubs]
stub-linked-into-another-directory:
  node:
    containers:
      - files: {/usr/local/nvidia/lib64/libcuda.so.1: {link: /usr/local/cuda/lib64/stubs/libcuda.so}}
  finds: stub-library-shadows-driver
stub-directory-has-no-versioned-name:
  node: {containers: [{env: *stubs}]}
  resembles: [stub-library-shadows-driver]

image-carries-another-drivers-libcuda:
  node:
    containers:
      - files:
          /usr/local/nvidia/lib64/libcuda.so.525.147.05: {library: libcuda.so.1}
          /usr/local/nvidia/lib64/libcuda.so.1: {link: libcuda.so.525.147.05}
  finds: image-ships-driver-libs
  says: [525.147.05]
hook-trips-over-the-images-files:
  node:
    engine: {name: docker}
    containers:
      - state: never-started
        log: ["nvidia-container-cli: mount error: file creation failed: /var/lib/docker/overlay2/41c2/merged/usr/lib/x86_64-linux-gnu/libnvidia-ml.so.1: file exists: unknown"]
  finds: image-ships-driver-libs
empty-mount-points-left-by-a-commit:
  node: {containers: [{files: {/usr/lib/x86_64-linux-gnu/libcuda.so.525.147.05: ""}}]}
  resembles: [image-ships-driver-libs]

wheel-built-for-older-gpus:
  node:
    model: RTX5090
    driver: {version: 580.105.08, flavour: open}
    containers:
      - state: crash-looping
        log: &no_kernel
          - "Traceback (most recent call last):"
          - '  File "/app/train.py", line 41, in <module>'
          - "RuntimeError: CUDA error: no kernel image is available for execution on the device"
  finds: gpu-arch-not-in-binary
  subjects: [ml/train-0]
out-of-memory-is-the-jobs-own-affair:
  node:
    containers: [{state: crash-looping, log: ["torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."]}]
  finds: gpu-out-of-memory
  severity: info
  subjects: [ml/train-0]
  resembles: [gpu-arch-not-in-binary, gpu-memory-ecc-fault]
out-of-the-hosts-memory:
  node:
    containers: [{state: crash-looping, log: ["RuntimeError: DefaultCPUAllocator: can't allocate memory: out of memory"]}]
  resembles: [gpu-out-of-memory]

two-gpus-and-64-mb-of-shm:
  node: &small_shm {containers: [{gpus: [0, 1], shm_mib: 64}]}
  args: &target [--pod, train-0]
  finds: shm-too-small
  severity: warning
  never_advises: [NCCL_SHM_DISABLE]
small-shm-seen-from-inside:
  node: {engine: {name: docker}, containers: [{gpus: [0, 1], shm_mib: 64}], inside: train-0}
  finds: shm-too-small
  severity: warning
  says: [--shm-size]
small-shm-in-a-pod-that-was-not-named:
  node: *small_shm
  resembles: [shm-too-small]
one-gpu-needs-neither-shm-nor-memlock:
  node: {containers: [{shm_mib: 64, memlock_kib: 64}]}
  args: *target
  resembles: [shm-too-small, memlock-too-low]

rdma-with-little-locked-memory:
  node: {containers: [{rdma: true, memlock_kib: 8192}]}
  args: [--pid, <train-0.pid>]
  finds: memlock-too-low
  severity: warning
rdma-with-unlimited-locked-memory:
  node: {containers: [{rdma: true}]}
  args: [--container, <train-0.id>]
  resembles: [memlock-too-low]

counter-file-names-a-profiling-field:
  node:
    model: RTX4090
    containers:
      - name: dcgm-exporter-9tq4d
        state: crash-looping
        log: ['time="2024-05-02T11:20:31Z" level=fatal msg="Error watching fields: Feature not supported"']
  finds: dcgm-field-unsupported
exporter-skips-the-field-and-runs:
  node:
    model: RTX4090
    containers:
      - name: dcgm-exporter-9tq4d
        command: /usr/bin/dcgm-exporter
        log: ['time="2024-05-02T11:20:31Z" level=warning msg="Skipping line 20 (''DCGM_FI_PROF_GR_ENGINE_ACTIVE''): metric not enabled"']
  resembles: [dcgm-field-unsupported]

unrelated-faults-are-all-listed:
  node:
    gpus: 4
    gpu: {3: {ecc_uncorrected: 2}, 1: {clock_reasons: [power-brake]}}
    containers: [{cuda: "13.0"}]
  finds: gpu-memory-ecc-fault
  also: [cuda-too-new, gpu-power-brake]
  gpu_states: [fit, fit, fit, unfit]
named-pod-is-judged-without-its-neighbours:
  node: {containers: [{}, {name: too-new, gpus: [1], cuda: "13.0"}]}
  args: *target
  resembles: [cuda-too-new]

crash-loop-on-error-803-while-the-node-is-sound:
  node:
    containers:
      - state: crash-looping
        log: ["RuntimeError: Error 803: system has unsupported display driver / cuda driver combination"]
  finds: cuda-compat-unusable
  says: [likeliest, image-ships-driver-libs]
crash-loop-on-an-insufficient-driver-under-the-nvidia-handler:
  node:
    containers:
      - {state: crash-looping, cuda: "13.0", log: ["CUDA driver version is insufficient for CUDA runtime version"]}
  finds: cuda-too-new

index-of-the-node-used-in-the-container:
  node: {containers: [{gpus: [1], env: {CUDA_VISIBLE_DEVICES: "1"}}]}
  finds: cuda-visible-devices-wrong
  severity: warning
index-within-the-containers-own-gpus:
  node: {containers: [{gpus: [0, 1], env: {CUDA_VISIBLE_DEVICES: "1"}}]}
  resembles: [cuda-visible-devices-wrong]
