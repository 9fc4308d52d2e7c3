# The running daemon is the authority on its configuration.
loaded-file-that-gpunode-cannot-parse:
  node: {containers: [{}], files: {/etc/containerd/config.toml: "version = 2 oom_score = 0\n[plugins"}}
  resembles: [runtime-config-invalid, runtime-not-configured]
loaded-daemon-json-that-gpunode-cannot-parse:
  node: {engine: {name: docker}, files: {/etc/docker/daemon.json: '{"debug": true} {}'}}
  resembles: [runtime-config-invalid]
loaded-file-in-doubt-is-never-restarted-into:
  node:
    engine: {handler: none}
    containers: [{}]
    files: {/etc/containerd/config.toml: "version = 2\n[plugins.cri]\n"}
  finds: runtime-not-configured
  says: [Do not restart]
  never_advises: [systemctl restart]
short-plugin-name-at-version-2:
  node: {files: {/etc/containerd/config.toml: {at: 190000, text: "version = 2\ndisabled_plugins = ['cri']\n"}}}
  finds: runtime-config-invalid
  says: [full one]
  never_advises: [systemctl restart]
invalid-file-and-a-plugin-that-needs-cdi:
  node:
    engine: {version: 1.7.24}
    device_plugin: {env: {DEVICE_LIST_STRATEGY: cdi-cri}}
    cdi: [{}]
    files: {/etc/containerd/config.toml: {at: 190000, text: "version = 2\noom_score = 'low'\n"}}
  finds: runtime-config-invalid
  may: [runtime-lacks-cdi-support]
  never_advises: [systemctl restart]
import-deleted-under-the-running-daemon:
  node: {files: {/etc/containerd/config.toml: "version = 2\nimports = ['nvidia.toml']\n"}}
  finds: runtime-config-invalid
  says: [/etc/containerd/nvidia.toml]
cri-plugin-refuses-systemd-cgroup:
  node:
    engine: {version: 1.7.24}
    files: &systemd_cgroup
      /etc/containerd/config.toml: |
        version = 2
        plugins."io.containerd.grpc.v1.cri".systemd_cgroup = true
  finds: runtime-config-invalid
  says: [SystemdCgroup]
docker-does-not-use-the-cri-plugin:
  node: {engine: {name: docker}, containers: [{}], files: *systemd_cgroup}
  resembles: [runtime-config-invalid]
newer-drop-in-on-containerd-2-3:
  node:
    engine: {version: 2.3.2}
    files: &newer_drop_in
      /etc/containerd/config.toml: "version = 2\nimports = ['conf.d/*.toml']\n"
      /etc/containerd/conf.d/99-nvidia.toml:
        at: 190000
        text: |
          version = 3
          [plugins."io.containerd.cri.v1.runtime".containerd.runtimes.nvidia]
          runtime_type = "io.containerd.runc.v2"
          options.BinaryName = "/usr/bin/nvidia-container-runtime"
  finds: runtime-config-invalid
  says: [99-nvidia.toml]
  never_advises: [systemctl restart]
newer-drop-in-on-containerd-2-2:
  node: {engine: {version: 2.2.1}, containers: [{}], files: *newer_drop_in}
  resembles: [runtime-config-invalid]
daemon-json-repeats-a-flag:
  node:
    engine: {name: docker}
    remove: [/proc/<dockerd.pid>]
    processes: [{command: "dockerd -H fd://", started: 40}]
    files: {/etc/docker/daemon.json: {at: 190000, text: '{"hosts": ["unix:///run/docker.sock"]}'}}
  finds: runtime-config-invalid
  says: [hosts]

pod-names-a-handler-on-a-cdi-node:
  node: &cdi_node
    engine: {version: 2.1.4, handler: none}
    device_plugin: {env: {DEVICE_LIST_STRATEGY: cdi-cri}}
    cdi: [{path: /var/run/cdi/nvidia.yaml}]
    files:
      /var/log/pods/ml_waits_0a1b2c3d-0000-4000-8000-000000000001: {kind: directory}
      /var/lib/kubelet/device-plugins/kubelet_internal_checkpoint: >-
        {"Data": {"PodDeviceEntries": [{"PodUID": "0a1b2c3d-0000-4000-8000-000000000001", "ContainerName": "main",
        "ResourceName": "nvidia.com/gpu", "DeviceIDs": {"0": ["<gpu0.uuid>"]}}],
        "RegisteredDevices": {"nvidia.com/gpu": ["<gpu0.uuid>", "<gpu1.uuid>"]}}}
  args: [--pod, ml/waits]
  finds: runtime-not-configured
  says: [runtimeClassName, ml/waits]
  gpu_states: [fit, fit]
pod-without-a-sandbox-that-nobody-asked-about:
  node: *cdi_node
  resembles: [runtime-not-configured]

rootless-docker-with-its-own-config-home:
  node:
    engine: {name: docker}
    toolkit: {no_cgroups: true}
    remove: [/proc/<dockerd.pid>, /proc/<containerd.pid>]
    processes: [{command: dockerd, uid: 1000, started: 500, env: {HOME: /home/ml, XDG_CONFIG_HOME: /data/ml}}]
    files: {/data/ml/docker/daemon.json: {at: 190000, text: "{,}"}}
  finds: runtime-config-invalid
  says: [/data/ml/docker/daemon.json]
  gpu_states: [fit, fit]
rootless-podman-with-its-own-stale-spec:
  node:
    engine: {name: podman, handler: none}
    cdi: [{}, {path: /home/ml/cdi/nvidia.yaml, driver: 535.54.03}]
    files:
      /etc/passwd: "ml:x:1000:1000::/home/ml:/bin/sh\n"
      /run/user/1000/libpod/tmp/alive: ""
      /home/ml/.config/containers/containers.conf: "[engine]\ncdi_spec_dirs = ['/home/ml/cdi']\n"
  finds: cdi-spec-stale
  subjects: [/home/ml/cdi/nvidia.yaml]
  gpu_states: [fit, fit]

claim-spec-names-a-render-node-that-is-gone:
  node:
    engine: {version: 2.1.4}
    files:
      /var/run/cdi/k8s.gpu.nvidia.com-claim_1.yaml: |
        cdiVersion: 0.5.0
        kind: k8s.gpu.nvidia.com/claim
        devices: [{name: c1, containerEdits: {deviceNodes: [{path: /dev/dri/renderD129, type: c, major: 226, minor: 129}]}}]
  finds: cdi-spec-stale
  says: [renderD129, Delete the pods that use the claim]
claim-spec-cut-short:
  node:
    engine: {version: 2.1.4}
    files: {/var/run/cdi/k8s.gpu.nvidia.com-claim_1.yaml: "cdiVersion: 0.5.0\ndevices: [{name"}
  finds: cdi-spec-invalid
  never_advises: [cdi generate]
claim-spec-with-a-node-that-the-runtime-makes:
  node:
    engine: {version: 2.1.4}
    files:
      /var/run/cdi/k8s.gpu.nvidia.com-claim_1.yaml: |
        cdiVersion: 0.5.0
        kind: k8s.gpu.nvidia.com/claim
        devices: [{name: c1, containerEdits: {deviceNodes: [{path: /dev/nvidia-caps-imex-channels/channel7, type: c, major: 234, minor: 7}]}}]
  resembles: [cdi-spec-stale]
the-agents-own-spec-is-stale:
  node:
    engine: {version: 2.1.4}
    processes: [{command: gpunode-agent}]
    files:
      /var/run/cdi/k8s.device-plugin.nvidia.com-gpu.json: >-
        {"cdiVersion": "0.5.0", "kind": "k8s.device-plugin.nvidia.com/gpu",
        "devices": [{"name": "7", "containerEdits": {"deviceNodes": [{"path": "/dev/nvidia7"}]}}]}
  finds: cdi-spec-stale
  says: [agent writes this spec again]
