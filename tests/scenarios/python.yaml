# Process 5000 runs the virtual environment /v. tests/cli/test_python.py has --python, and real libraries.
cpu-build-of-pytorch:
  node:
    processes: &python [{pid: 5000, command: /v/bin/python train.py}]
    files:
      <<: &venv {/v/pyvenv.cfg: "home = /usr/bin\nversion = 3.12.3\n", /v/bin/python: {kind: program}}
      /v/lib/python3.12/site-packages/torch/version.py: &cpu "__version__ = '2.5.1+cpu'\ncuda = None\n"
  args: &process [--pid, "5000"]
  finds: framework-cpu-only
  subjects: [pid 5000]
  says: [/v/bin/python -m pip install, cu126]
  gpu_states: [fit, fit]
cpu-build-that-nobody-asked-about:
  node: {processes: *python, files: {<<: *venv, /v/lib/python3.12/site-packages/torch/version.py: *cpu}}
  resembles: [framework-cpu-only]
cpu-build-outside-the-environment:
  node:
    processes: *python
    files:
      <<: *venv
      /usr/lib/python3/dist-packages/torch/version.py: *cpu
      /v/lib/python3.12/site-packages/torch/version.py: &cu124 "__version__ = '2.5.1+cu124'\ncuda = '12.4'\n"
  args: *process
  resembles: [framework-cpu-only, cuda-too-new, gpu-arch-not-in-binary, cuda-library-mismatch]
cpu-build-in-a-pod:
  node:
    containers:
      - command: /usr/bin/sleep infinity
        env: {PATH: /v/bin:/usr/bin}
        files: {<<: *venv, /v/lib/python3.12/site-packages/torch/version.py: *cpu}
  args: &pod [--pod, train-0]
  finds: framework-cpu-only
  subjects: [ml/train-0]
  says: [image]

wheel-for-cuda-13-on-a-12-driver:
  node:
    processes: *python
    files: &cu130
      <<: *venv
      /v/lib/python3.12/site-packages/torch/version.py: "__version__ = '2.9.0+cu130'\ncuda = '13.0'\n"
  args: *process
  finds: cuda-too-new
  says: [cu126, 580.65.06]
wheel-for-cuda-13-with-forward-compatibility:
  node:
    driver: {version: 535.216.01}
    containers:
      - {command: /v/bin/python, cuda: "13.0", env: {LD_LIBRARY_PATH: /usr/local/cuda/compat}, files: *cu130}
  args: *pod
  resembles: [cuda-too-new]
wheel-brings-an-older-cuda-than-its-image:
  node:
    containers:
      - command: /v/bin/python
        cuda: "13.0"
        files: {<<: *venv, /v/lib/python3.12/site-packages/torch/version.py: *cu124}
  args: *pod
  resembles: [cuda-too-new]

wheel-without-blackwell:
  node:
    model: RTX5090
    driver: {version: 570.133.07, flavour: open}
    processes: *python
    files: {<<: *venv, /v/lib/python3.12/site-packages/torch/version.py: *cu124}
  args: *process
  finds: gpu-arch-not-in-binary
  says: [sm_90, "12.0", cu128]

onnxruntime-for-another-cudnn:
  node:
    processes: *python
    files:
      <<: &onnxruntime
        <<: *venv
        /v/lib/python3.12/site-packages/onnxruntime_gpu-1.20.1.dist-info/METADATA: "Name: onnxruntime-gpu\n"
        /usr/lib/x86_64-linux-gnu/libcublas.so.12: {library: libcublas.so.12}
      /usr/lib/x86_64-linux-gnu/libcudnn.so.8: {library: libcudnn.so.8}
  args: *process
  finds: cuda-library-mismatch
  says: [libcudnn.so.9, libcudnn.so.8, nvidia-cudnn-cu12==9]
onnxruntime-with-its-cudnn:
  node:
    processes: *python
    files: {<<: *onnxruntime, /usr/lib/x86_64-linux-gnu/libcudnn.so.9: {library: libcudnn.so.9}}
  args: *process
  resembles: [cuda-library-mismatch]

plain-process-with-every-gpu-hidden:
  node: {processes: [{pid: 5000, env: {CUDA_VISIBLE_DEVICES: ""}}]}
  args: *process
  finds: cuda-visible-devices-wrong
  severity: warning
pod-that-hides-its-gpu-and-was-not-named:
  node: {containers: [{env: {CUDA_VISIBLE_DEVICES: ""}}]}
  resembles: [cuda-visible-devices-wrong]

two-mig-instances-for-one-process:
  node:
    model: H100
    device_plugin: null
    gpu: &mig {0: {mig: [3g.40gb, 3g.40gb], mig_uuids: [MIG-aaaa, MIG-bbbb]}}
    processes: &both [{pid: 5000, env: {CUDA_VISIBLE_DEVICES: "MIG-aaaa,MIG-bbbb"}}]
  args: *process
  finds: several-mig-instances-visible
  severity: warning
one-mig-instance-for-one-process:
  node: {model: H100, device_plugin: null, gpu: *mig, processes: [{pid: 5000, env: {CUDA_VISIBLE_DEVICES: MIG-bbbb}}]}
  args: *process
  resembles: [several-mig-instances-visible, cuda-visible-devices-wrong]
two-mig-instances-on-a-driver-that-uses-both:
  node: {driver: {version: 580.105.08}, model: H100, device_plugin: null, gpu: *mig, processes: *both}
  args: *process
  resembles: [several-mig-instances-visible]

graphics-library-from-a-newer-distribution:
  node:
    containers:
      - host_mounts: &bound {/.singularity.d/libs/libGLX.so.0: /usr/lib/libGLX.so.0}
        files:
          /usr/lib/x86_64-linux-gnu/libc.so.6: &libc {library: libc.so.6, glibc: "2.70"}
          /.singularity.d/libs/libGLX.so.0: {library: libGLX.so.0, glibc: "2.71"}
  args: *pod
  finds: image-glibc-too-old
  severity: warning
graphics-library-from-an-older-distribution:
  node:
    containers:
      - host_mounts: *bound
        files:
          /usr/lib/x86_64-linux-gnu/libc.so.6: *libc
          /.singularity.d/libs/libGLX.so.0: {library: libGLX.so.0, glibc: "2.17"}
  args: *pod
  resembles: [image-glibc-too-old]
