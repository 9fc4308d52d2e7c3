# Processes that outlive their job or pod.
process-left-by-a-slurm-job:
  node:
    <<: &slurm_node {engine: null, device_plugin: null, toolkit: null}
    slurm: {jobs: [{id: 813}]}
    processes:
      - &left
        pid: 5000
        uid: 1000
        cgroup: /user.slice/user-1000.slice/session-41.scope
        env: {SLURM_JOB_ID: "812", SLURM_SCRIPT_CONTEXT: prolog_task}
        uses: [{gpu: 1, mib: 20000}]
      - {pid: 5001, command: slurmstepd}
    files: {/proc/5001/cmdline: "slurmstepd: [813:namespace]"}
  finds: gpu-process-orphaned
  severity: warning
  subjects: [<gpu1.address>]
  says: [job 812, kill 5000]
process-outside-the-cgroup-of-a-live-job:
  node:
    <<: *slurm_node
    slurm: {jobs: [{id: 812}]}
    processes: [*left]
  resembles: [gpu-process-orphaned]
job-variable-on-a-machine-without-slurmd:
  node:
    <<: *slurm_node
    processes: [*left]
  resembles: [gpu-process-orphaned]
job-held-by-salloc-without-a-step:
  node:
    <<: *slurm_node
    slurm: {}
    processes: [*left, {command: salloc --gpus 1, uid: 1000}]
  resembles: [gpu-process-orphaned]
step-that-has-no-title-yet:
  node:
    <<: *slurm_node
    slurm: {}
    processes: [*left, {command: /usr/sbin/slurmstepd}]
  resembles: [gpu-process-orphaned]
epilog-that-tests-a-gpu:
  node:
    <<: *slurm_node
    slurm: {}
    processes: [{command: nvbandwidth, unit: slurmd.service, env: {SLURM_JOB_ID: "812"}, uses: [{gpu: 0}]}]
  resembles: [gpu-process-orphaned]
process-left-by-a-deleted-pod:
  node:
    containers: [{name: train-0, gpus: [0], uses: [{gpu: 0}]}]
    processes:
      - cgroup: &pod /kubepods/besteffort/pod0e8a1c52-77aa-4d0e-9c55-1f2e3d4c5b6a/main
        uses: [{gpu: 1, mib: 20000}]
  finds: gpu-process-orphaned
  severity: warning
  subjects: [<gpu1.address>]
pod-whose-logs-were-cleaned-away:
  node:
    device_plugin: null
    containers: [{name: web, gpus: []}]
    processes: [{cgroup: *pod, uses: [{gpu: 1}]}]
    files: {/var/lib/kubelet/pods/0e8a1c52-77aa-4d0e-9c55-1f2e3d4c5b6a/etc-hosts: ""}
  resembles: [gpu-process-orphaned]
