# Every driver layout and engine, at work and with nothing wrong.
ubuntu: {node: {containers: &busy [{gpus: [1], uses: [{gpu: 1}]}]}, intact: &both [0, 1]}
debian: {node: {layout: debian, containers: *busy}, intact: *both}
rhel: {node: {layout: rhel, engine: {name: crio}, containers: *busy}, intact: *both}
arch: {node: {layout: arch, engine: {name: docker}, containers: *busy}, intact: *both}
runfile: {node: {layout: runfile, containers: *busy}, intact: *both}
operator: {node: {layout: operator, containers: *busy}, intact: *both}
gke: {node: {layout: gke, virtual_machine: true, engine: {handler: none}, toolkit: null, containers: *busy}, intact: *both}
talos: {node: {layout: talos, containers: *busy}, intact: *both}
nixos:
  node: {layout: nixos, engine: {name: podman}, cdi: [{path: /var/run/cdi/nvidia-container-toolkit.json}], containers: *busy}
  intact: *both
wsl2: {node: {layout: wsl2, model: RTX4090, gpus: 1, engine: {name: docker}, containers: [{}]}, intact: [0]}

containerd-1-with-imports: {node: {engine: {drop_in: true}, containers: *busy}}
containerd-2: {node: {engine: {version: 2.1.4}, containers: *busy}}
containerd-2-with-imports: {node: {engine: {version: 2.1.4, drop_in: true}, containers: *busy}}
containerd-on-cgroupfs: {node: {cgroup_version: 1, cgroup_driver: cgroupfs, containers: *busy}}
k3s: {node: {engine: {name: k3s, version: 2.0.4}, containers: *busy}}
rke2: {node: {engine: {name: rke2}, containers: *busy}}
microk8s: {node: {engine: {name: microk8s}, cgroup_driver: cgroupfs, containers: *busy}}
crio: {node: {engine: {name: crio}, containers: *busy}}
crio-on-cgroupfs: {node: {engine: {name: crio}, cgroup_version: 1, cgroup_driver: cgroupfs, containers: *busy}}
docker: {node: {engine: {name: docker}, containers: *busy}, args: [--container, train-0]}
docker-on-cgroupfs: {node: {engine: {name: docker}, cgroup_version: 1, cgroup_driver: cgroupfs, containers: *busy}}
podman: {node: {engine: {name: podman}, cdi: [{}], containers: *busy}, args: [--container, train-0]}

slurm-with-no-container-runtime:
  node: {engine: null, slurm: {jobs: [{uid: 1000, uses: [{gpu: 0}]}]}}
  resembles: [runtime-not-configured]
slurm-on-cgroup-v1: {node: {engine: null, cgroup_version: 1, slurm: {jobs: [{uid: 1000, step: batch, uses: [{gpu: 0}]}]}}}
slurm-with-enroot:
  node: {engine: null, slurm: {jobs: [{id: 9, sluid: s8Q4MZT0B7XC200, uid: 1000, uses: [{gpu: 0}], enroot: {}}]}}
  args: [--pid, <job9.pid>]

inside-a-pod: {node: {gpus: 4, containers: [{gpus: [2]}], inside: train-0}, intact: [2]}
inside-a-docker-container: {node: {engine: {name: docker}, containers: [{gpus: [0, 1]}], inside: train-0}, intact: *both, gpu_states: [unknown, unknown]}
inside-a-pod-on-an-nvswitch-board: {node: {model: H100, gpus: 8, containers: [{gpus: [3]}], inside: train-0}, intact: [3]}
