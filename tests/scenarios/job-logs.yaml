# What a crashed container's log may decide, and what it may not.
slurm-killed-a-task-for-its-memory:
  node:
    containers: [{state: crash-looping, log: ["slurmstepd: error: Detected 1 oom_kill event in StepId=81.0."]}]
  args: [--pod, train-0]
  finds: host-out-of-memory
  subjects: [ml/train-0]
a-rank-was-killed-for-a-reason-that-the-log-lacks:
  node:
    containers: [{state: crash-looping, log: ["failed (exitcode: -9) local_rank: 0 (pid: 81) of binary: python"]}]
  resembles: [host-out-of-memory]
a-program-fell-back-to-the-processor-and-crashed-later:
  node:
    containers:
      - state: crash-looping
        log:
          - "Could not load dynamic library 'libcudnn.so.8'; dlerror: libcudnn.so.8: cannot open shared object file"
          - "GPU available: False"
          - "KeyError: 'dataset'"
  resembles: [host-out-of-memory]
a-log-says-that-a-mounted-library-needs-a-newer-glibc:
  node:
    containers:
      - state: crash-looping
        log: ["libc.so.6: version `GLIBC_2.34' not found (required by /usr/lib64/libGLX.so.0)"]
  finds: image-glibc-too-old
  subjects: [ml/train-0]
a-log-says-that-the-images-own-program-needs-a-newer-glibc:
  node:
    containers:
      - state: crash-looping
        log: ["libc.so.6: version `GLIBC_2.34' not found (required by /app/train)"]
  resembles: [image-glibc-too-old]
