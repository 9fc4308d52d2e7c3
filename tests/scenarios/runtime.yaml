handler-names-a-removed-binary:
  node: {engine: {handler_binary: /usr/local/nvidia/toolkit/nvidia-container-runtime}}
  finds: runtime-binary-missing
  says: [/usr/local/nvidia/toolkit/nvidia-container-runtime]
docker-entry-left-after-the-toolkit-was-removed:
  node: {engine: {name: docker, handler_binary: nvidia-container-runtime}, toolkit: null}
  finds: runtime-binary-missing
  never_advises: [nvidia-docker2, rm /etc/docker]
handler-found-on-the-daemons-path:
  node: {engine: {name: docker, handler_binary: nvidia-container-runtime}}
  resembles: [runtime-binary-missing]

containerd-without-a-handler:
  node: {engine: {handler: none}, containers: [{}]}
  finds: runtime-not-configured
  explains: [driver-libs-not-injected]
  says: [/etc/containerd/config.toml, train-0]
  gpu_states: [fit, fit]
crio-without-a-handler:
  node: {engine: {name: crio, handler: none}, containers: [{}]}
  finds: runtime-not-configured
  never_advises: [containerd]
containerd-without-any-configuration:
  node: {engine: {handler: none}, containers: [{}], remove: [/etc/containerd]}
  finds: runtime-not-configured
containerd-2-with-neither-a-handler-nor-a-spec:
  node: {engine: {version: 2.1.4, handler: none}, containers: [{}]}
  finds: runtime-not-configured
  says: [cdi generate]
cdi-in-place-of-a-handler:
  node:
    engine: {version: 2.1.4, handler: none}
    device_plugin: {env: {DEVICE_LIST_STRATEGY: cdi-cri}}
    cdi: [{path: /var/run/cdi/nvidia.yaml}]
    containers: [{injection: cdi}]
  resembles: [runtime-not-configured, cdi-spec-missing, runtime-lacks-cdi-support]
docker-gpus-flag-needs-no-handler:
  node: {engine: {name: docker, handler: none}, containers: [{injection: hook, handler: runc}]}
  resembles: [runtime-not-configured]

containerd-not-restarted:
  node: {engine: {configured: 150000}, containers: [{injection: none}]}
  finds: runtime-restart-needed
  says: [systemctl restart containerd]
drop-in-added-and-not-restarted:
  node: {engine: {version: 2.1.4, drop_in: true, configured: 150000}, containers: [{injection: none}]}
  finds: runtime-restart-needed
crio-not-restarted:
  node: {engine: {name: crio, configured: 150000}, containers: [{injection: none}]}
  finds: runtime-restart-needed
  says: [crio]
docker-not-restarted:
  node: {engine: {name: docker, configured: 150000}, containers: [{injection: none}]}
  finds: runtime-restart-needed
  says: [docker]
restarted-after-the-edit:
  node: {engine: {configured: 150000, started: 150020}, containers: [{}]}
  resembles: [runtime-restart-needed, container-predates-runtime]
file-touched-later-while-pods-get-the-driver:
  node: {engine: {configured: 150000}, containers: [{}]}
  resembles: [runtime-restart-needed]

table-defined-twice:
  node:
    files:
      /etc/containerd/config.toml:
        at: 190000
        text: |
          version = 2
          [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.nvidia]
          runtime_type = "io.containerd.runc.v2"
          [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.nvidia]
          runtime_type = "io.containerd.runc.v2"
  finds: runtime-config-invalid
  says: [/etc/containerd/config.toml]
default-names-no-handler:
  node:
    files:
      /etc/containerd/config.toml: |
        version = 2
        [plugins."io.containerd.grpc.v1.cri".containerd]
        default_runtime_name = "nvidia"
        [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
        runtime_type = "io.containerd.runc.v2"
  finds: runtime-config-invalid
daemon-json-with-a-trailing-comma:
  node:
    engine: {name: docker}
    files: {/etc/docker/daemon.json: {at: 190000, text: '{"runtimes": {"nvidia": {"path": "nvidia-container-runtime"}},}'}}
  finds: runtime-config-invalid
  says: [/etc/docker/daemon.json]
broken-backup-that-nothing-reads:
  node: {engine: {drop_in: true}, files: {/etc/containerd/conf.d/99-nvidia.toml.bak: "[plugins"}}
  resembles: [runtime-config-invalid]

etc-containerd-edited-on-k3s:
  node:
    engine: {name: k3s, handler: none}
    containers: [{}]
    files:
      /etc/containerd/config.toml: &handler |
        version = 2
        [plugins."io.containerd.grpc.v1.cri".containerd]
        default_runtime_name = "nvidia"
        [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.nvidia]
        runtime_type = "io.containerd.runc.v2"
        [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.nvidia.options]
        BinaryName = "/usr/bin/nvidia-container-runtime"
        SystemdCgroup = true
  finds: runtime-config-wrong-file
  says: [/etc/containerd/config.toml, /var/lib/rancher/k3s]
etc-containerd-edited-on-microk8s:
  node: {engine: {name: microk8s, handler: none}, containers: [{}], files: {/etc/containerd/config.toml: *handler}}
  finds: runtime-config-wrong-file
  says: [/var/snap/microk8s]
drop-in-in-a-directory-that-is-not-imported:
  node:
    engine: {drop_in: true, handler: none}
    containers: [{}]
    remove: [/etc/containerd/conf.d/*]
    files: {/etc/containerd/config.d/99-nvidia.toml: *handler}
  finds: runtime-config-wrong-file
  says: [/etc/containerd/config.d/99-nvidia.toml]
both-files-have-the-handler:
  node: {engine: {name: rke2}, containers: [{}], files: {/etc/containerd/config.toml: *handler}}
  resembles: [runtime-config-wrong-file]

later-import-displaces-the-cri-table:
  node:
    engine: {drop_in: true}
    containers: [{injection: none}]
    files:
      /etc/containerd/conf.d/zz-registry.toml: |
        version = 2
        [plugins."io.containerd.grpc.v1.cri".registry]
        config_path = "/etc/containerd/certs.d"
  finds: runtime-config-overwritten
  says: [zz-registry.toml]
containerd-2-merges-its-imports:
  node:
    engine: {version: 2.1.4, drop_in: true}
    containers: [{}]
    files:
      /etc/containerd/conf.d/zz-cni.toml: |
        version = 3
        [plugins."io.containerd.cri.v1.runtime".cni]
        max_conf_num = 2
  resembles: [runtime-config-overwritten]

pods-older-than-the-default-handler:
  node:
    gpus: 3
    engine: {configured: 5000, started: 5010}
    containers:
      - {name: old-a, gpus: [0], injection: none, pod_started: 200}
      - {name: old-b, gpus: [1], injection: none, pod_started: 300, state: never-started}
      - {name: new, gpus: [2]}
  finds: container-predates-runtime
  subjects: [ml/old-a, ml/old-b]
  says: [delete pod]
old-pod-that-has-its-driver:
  node: {engine: {configured: 5000, started: 5010}, containers: [{pod_started: 200}]}
  resembles: [container-predates-runtime]

snap-docker-cannot-see-the-driver:
  node:
    engine: {name: docker}
    remove: [/proc/<dockerd.pid>, /etc/docker]
    processes:
      - command: /snap/docker/2963/bin/dockerd --data-root=/var/snap/docker/common/var-lib-docker --config-file=/var/snap/docker/2963/config/daemon.json
        unit: snap.docker.dockerd.service
        started: 40
    containers:
      - state: never-started
        log: ["nvidia-container-cli: initialization error: load library failed: libnvidia-ml.so.1: cannot open shared object file: no such file or directory: unknown"]
    files:
      /var/snap/docker/2963/config/daemon.json: '{"runtimes": {"nvidia": {"path": "/usr/bin/nvidia-container-runtime"}}}'
      /var/snap/docker/common/var-lib-docker: {link: ../../../lib/docker}
  finds: engine-cannot-see-host-driver
  says: [snap]
  never_advises: [/var/lib/docker]
snap-installed-but-the-host-engine-runs:
  node: {engine: {name: docker}, containers: [{}], files: {/snap/docker/2963/bin/dockerd: {kind: program}}}
  resembles: [engine-cannot-see-host-driver]

no-cgroups-under-a-root-daemon:
  node: {engine: {name: docker}, toolkit: {no_cgroups: true}, cgroup_version: 1, containers: [{devices_allowed: false}]}
  finds: no-cgroups-misset
  says: [no-cgroups]
  never_advises: [--privileged]
rootless-docker-with-cgroups:
  node:
    engine: {name: docker}
    remove: &root_daemons [/proc/<dockerd.pid>, /proc/<containerd.pid>]
    processes: &rootless
      - {command: rootlesskit --net=slirp4netns /usr/bin/dockerd-rootless.sh, uid: 1000, started: 500, cgroup: &user /user.slice/user-1000.slice/user@1000.service/app.slice/docker.service}
      - {command: dockerd, uid: 1000, started: 500, cgroup: *user, env: {HOME: /home/ml, XDG_RUNTIME_DIR: /run/user/1000}}
    files: &user_settings
      /home/ml/.config/docker/daemon.json: '{"runtimes": {"nvidia": {"path": "nvidia-container-runtime"}}}'
  finds: rootless-cgroup-denied
rootless-docker-with-no-cgroups:
  node: {engine: {name: docker}, toolkit: {no_cgroups: true}, remove: *root_daemons, processes: *rootless, files: *user_settings}
  resembles: [no-cgroups-misset, rootless-cgroup-denied]

ldconfig-path-from-another-distribution:
  node: {layout: debian, toolkit: {version: 1.13.5, ldconfig: "@/sbin/ldconfig.real"}}
  finds: ldconfig-hook-failed
  says: [/sbin/ldconfig.real]
ldconfig-suffix-that-a-newer-toolkit-drops:
  node: {layout: debian, toolkit: {ldconfig: "@/sbin/ldconfig.real"}}
  resembles: [ldconfig-hook-failed]
ldconfig-real-on-ubuntu:
  node: {toolkit: {ldconfig: "@/sbin/ldconfig.real"}}
  resembles: [ldconfig-hook-failed]

host-run-mounted-over-the-socket:
  node:
    containers:
      - state: crash-looping
        host_mounts: {/run: /run}
        log: ["nvidia-container-cli: mount error: file creation failed: /run/containerd/io.containerd.runtime.v2.task/k8s.io/main/rootfs/run/nvidia-persistenced/socket: no such device or address: unknown"]
  finds: host-mount-collides
  subjects: [ml/train-0]
subdirectory-of-run-mounted:
  node: {containers: [{host_mounts: {/run/udev: /run/udev}}]}
  resembles: [host-mount-collides]

toolkit-ignores-the-plugins-variable:
  node:
    toolkit: {accepts_environment: false, accepts_volume_mounts: true}
    containers: [{injection: none, handler: nvidia}]
  finds: device-list-strategy-mismatch
  says: [envvar]
toolkit-ignores-the-plugins-mounts:
  node: {device_plugin: {env: {DEVICE_LIST_STRATEGY: volume-mounts}}}
  finds: device-list-strategy-mismatch
  says: [volume-mounts]
both-use-volume-mounts:
  node:
    toolkit: {accepts_environment: false, accepts_volume_mounts: true}
    device_plugin: {env: {DEVICE_LIST_STRATEGY: volume-mounts}}
  resembles: [device-list-strategy-mismatch]

pod-holds-the-uuid-of-a-replaced-gpu:
  node: {containers: [{state: never-started, handler: nvidia, device_ids: [GPU-0dead000-1111-2222-3333-444455556666]}]}
  finds: device-id-stale
  subjects: [ml/train-0]
  says: [GPU-0dead000, delete pod]
time-sliced-device-ids:
  node:
    containers:
      - {name: a, device_ids: ["<gpu0.uuid>::0"], env: {NVIDIA_VISIBLE_DEVICES: <gpu0.uuid>}, uses: [{gpu: 0}]}
      - {name: b, device_ids: ["<gpu0.uuid>::1"], env: {NVIDIA_VISIBLE_DEVICES: <gpu0.uuid>}, uses: [{gpu: 0}]}
  resembles: [device-id-stale, gpu-used-without-allocation]
devices-named-by-index:
  node: {containers: [{gpus: [1], device_ids: ["1"], uses: [{gpu: 1}]}]}
  resembles: [device-id-stale, gpu-used-without-allocation]

plugin-withholds-a-working-gpu:
  node:
    gpus: 4
    device_plugin: {unhealthy: [2]}
    kernel_log: [{at: 100000, text: "NVRM: Xid (PCI:<gpu2.slot>): 32, pid=8120, name=python3, Channel ID 00000010 intr0 00040000"}]
  finds: plugin-health-stuck
  never_advises: [DP_DISABLE_HEALTHCHECKS]
the-agent-waits-for-containerds-restart:
  node:
    engine: {version: 1.7.24, handler: none, cdi: true}
    device_plugin: {unhealthy: [0, 1]}
    processes: [{command: gpunode-agent}]
    files: {/run/gpunode/restart-needed: "<containerd.pid>\n"}
  finds: runtime-restart-needed
  explains: [plugin-health-stuck]
the-agent-withholds-a-gpu:
  node: {device_plugin: {unhealthy: [0, 1]}, processes: [{command: gpunode-agent}]}
  finds: plugin-health-stuck
  severity: warning
  says: [GPUProblem]
  never_advises: [delete pod]
plugin-withholds-a-gpu-that-is-bad:
  node: {gpus: 4, device_plugin: {unhealthy: [2]}, gpu: {2: {ecc_uncorrected: 4}}}
  finds: gpu-memory-ecc-fault
plugin-offers-every-gpu-after-an-xid:
  node: {kernel_log: ["NVRM: Xid (PCI:<gpu0.slot>): 43, pid=8120, name=python3, Ch 00000010"]}
  resembles: [plugin-health-stuck]

root-has-no-inotify-instance-left:
  node:
    processes: [{command: /usr/bin/promtail, inotify_instances: 100}, {command: /usr/bin/fluent-bit, inotify_instances: 28}]
    containers:
      - name: nvidia-device-plugin-x4c9z
        namespace: kube-system
        gpus: []
        injection: hook
        state: crash-looping
        log: ['E0612 09:01:44.118 main.go:123] failed to create FS watcher: too many open files']
    device_plugin: null
  finds: inotify-exhausted
  says: [fs.inotify.max_user_instances]
  never_advises: [ulimit]
inotify-instances-spread-over-users:
  node:
    processes: [{command: /usr/bin/promtail, inotify_instances: 70}, {command: /usr/bin/node, uid: 1000, inotify_instances: 70}]
  resembles: [inotify-exhausted]

slurm-expects-more-gpus:
  node: {gpus: 4, engine: null, slurm: {configured_gpus: 8}}
  finds: slurm-gres-mismatch
  says: [/etc/slurm/slurm.conf]
gres-names-absent-devices:
  node: {gpus: 4, engine: null, slurm: {configured_gpus: 8, gres_conf: "Name=gpu File=/dev/nvidia[0-7]\n"}}
  finds: slurm-gres-mismatch
gres-lines-for-other-nodes:
  node:
    gpus: 4
    engine: null
    slurm:
      gres_conf: |
        NodeName=worker-[0-3] Name=gpu File=/dev/nvidia[0-3]
        NodeName=big-[0-1] Name=gpu File=/dev/nvidia[0-7]
  resembles: [slurm-gres-mismatch]

pod-on-a-gpu-that-it-was-not-given:
  node:
    containers:
      - {name: owner, gpus: [0], uses: [{gpu: 0}]}
      - {name: squatter, gpus: [], uses: [{gpu: 0, mib: 4000}]}
  finds: gpu-used-without-allocation
  severity: warning
  says: [squatter]
host-process-on-a-free-gpu:
  node: {processes: [{command: /usr/lib/xorg/Xorg, uses: [{gpu: 1, mib: 4, kind: graphics, utilization: 0}]}]}
  resembles: [gpu-used-without-allocation]

kubelet-is-offered-no-gpu-and-the-xid-has-left-the-log:
  node: {device_plugin: {unhealthy: [0, 1]}}
  finds: plugin-health-stuck
one-gpu-withheld-without-an-xid:
  node: {device_plugin: {unhealthy: [1]}}
  finds: plugin-health-stuck
  severity: warning

containerd-version-in-quotes:
  node: {files: {/etc/containerd/config.toml: {at: 190000, text: 'version = "2"'}}}
  finds: runtime-config-invalid
  says: [whole number]
