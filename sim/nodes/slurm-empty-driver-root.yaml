# A benchmark job runs `chroot /run/nvidia/driver nvidia-smi` and exits 127. The driver is in the host
# image; that directory holds only an empty etc.
name: slurm-worker-0
model: H100
gpus: 8
engine: null
nccl: /usr/lib/x86_64-linux-gnu
slurm:
  jobs: [{id: 4107, command: gpubench, gpus: [0, 1, 2, 3, 4, 5, 6, 7]}]
files:
  /run/nvidia/driver/etc: {kind: directory}
