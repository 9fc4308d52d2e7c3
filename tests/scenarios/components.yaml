# Parts of the GPU stack that are down, whether or not their error is known.
plugin-dies-with-an-unknown-error:
  node:
    device_plugin: null
    containers:
      - &plugin
        name: nvidia-device-plugin-daemonset-x1
        namespace: kube-system
        container: plugin
        state: crash-looping
        gpus: []
        cuda: null
        log: ["panic: something new"]
  finds: gpu-component-down
  subjects: [kube-system/nvidia-device-plugin-daemonset-x1]
  says: [kubectl -n kube-system logs nvidia-device-plugin-daemonset-x1 -c plugin, /var/log/pods/]
  gpu_states: [fit, fit]
a-second-plugin-dies-while-the-first-works:
  node: {containers: [*plugin]}
  resembles: [gpu-component-down]
dra-driver-dies:
  node:
    device_plugin: null
    containers: [{<<: *plugin, name: nvidia-dra-driver-gpu-kubelet-plugin-x1, container: gpus}]
  finds: gpu-component-down
  says: [DRA driver]
exporter-dies-while-gpus-are-offered:
  node:
    containers: [{<<: *plugin, name: nvidia-dcgm-exporter-x1}]
  finds: gpu-component-down
  severity: warning
exporter-dies-beside-the-pod-that-is-asked-about:
  node:
    containers: [{}, {<<: *plugin, name: nvidia-dcgm-exporter-x1}]
  args: [--pod, train-0]
  resembles: [gpu-component-down]
plugin-waits-for-ever-in-its-init-container:
  node:
    device_plugin: null
    containers: [{<<: *plugin, container: toolkit-validation, state: running, command: sleep, started: 100000}]
  finds: gpu-component-down
  says: [init container toolkit-validation]
plugin-has-only-just-been-created:
  node:
    device_plugin: null
    containers: [{<<: *plugin, container: toolkit-validation, state: running, command: sleep, started: 199950}]
  resembles: [gpu-component-down]
plugin-dies-of-a-fault-that-is-found:
  node: {device_plugin: null, driver: {libraries: 550.144.03}, containers: [*plugin]}
  finds: driver-version-mismatch
slurmd-has-exited:
  node: &without-slurmd
    engine: null
    slurm: {}
    remove: [/proc/<slurmd.pid>]
    files: {/usr/sbin/slurmd: {kind: program}, /var/log/slurm/slurmd.log: "fatal: something new\n"}
  finds: gpu-component-down
  says: [tail -n 50 /var/log/slurm/slurmd.log]
slurmd-has-exited-over-repeated-gres-lines:
  node: {<<: *without-slurmd, slurm: {gres_conf: "AutoDetect=nvml\nName=gpu\nName=gpu\n"}}
  finds: slurm-gres-mismatch
  says: [neither File= nor Type=]
a-login-node-has-no-slurmd:
  node: {<<: *without-slurmd, files: {}}
  resembles: [gpu-component-down]
containerd-has-exited-under-the-kubelet:
  node: {remove: [/proc/<containerd.pid>]}
  finds: gpu-component-down
  subjects: [containerd]
the-hook-fails-with-an-unknown-error:
  node:
    engine: {name: docker}
    containers: [{name: web, state: never-started, log: ["nvidia-container-cli: something new"]}]
  finds: gpu-component-down
  says: [docker inspect]
driver-pod-may-not-load-its-module:
  node: &driver-pod
    layout: rhel
    selinux: enforcing
    driver: {loaded: false, libraries: null, module_on_disk: null}
    engine: {handler: none}
    toolkit: null
    containers:
      - <<: *plugin
        name: nvidia-driver-daemonset-x1
        log: ["modprobe: ERROR: could not insert 'nvidia': Permission denied"]
  finds: selinux-denies-module-load
  never_advises: [dnf]
selinux-is-enforcing-and-the-driver-pod-works:
  node: {layout: operator, selinux: enforcing}
  resembles: [selinux-denies-module-load]
driver-pod-fails-without-selinux:
  node: {<<: *driver-pod, selinux: absent}
  finds: driver-not-loaded
  says: [nvidia-driver-daemonset]
  never_advises: [dnf]
plugin-runs-and-has-not-registered:
  node: {device_plugin: null, processes: [{command: /usr/bin/nvidia-device-plugin, started: 41}]}
  finds: gpu-component-down
  says: [has not registered]
plugin-has-only-just-started:
  node: {device_plugin: null, processes: [{command: /usr/bin/nvidia-device-plugin, started: 199990}]}
  resembles: [gpu-component-down]
plugin-waits-for-a-validator-that-dies:
  node:
    device_plugin: null
    containers:
      - {<<: *plugin, container: toolkit-validation, state: running, command: sleep, started: 100000}
      - {<<: *plugin, name: nvidia-operator-validator-x1}
  finds: gpu-component-down
  subjects: [kube-system/nvidia-operator-validator-x1]
idle-dra-node-needs-no-handler:
  node:
    engine: {version: 2.1.4, handler: none}
    device_plugin: null
    containers: [{name: nvidia-dra-driver-gpu-kubelet-plugin-x1, gpus: [], cuda: null}]
  resembles: [runtime-not-configured]
dra-claims-spec-has-no-devices:
  node:
    engine: {version: 2.1.4}
    containers: [{injection: cdi, device_ids: [], cdi_devices: [k8s.gpu.nvidia.com/claim=a], remove: ["/dev/nvidia*"]}]
    files:
      /run/cdi/claim.yaml: |
        cdiVersion: 0.5.0
        kind: k8s.gpu.nvidia.com/claim
        devices: [{name: a, containerEdits: {env: [A=b]}}]
  finds: cdi-spec-incomplete
  says: [/claim.yaml]
