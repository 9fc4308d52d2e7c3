# Nodes whose driver or containers are not managed in the usual way.
enroot-lacks-container-cli:
  node: &enroot
    engine: null
    slurm: {}
    files: &enroot-files
      /usr/bin/enroot: {kind: program}
      /etc/enroot/hooks.d/98-nvidia.sh: {kind: program}
  finds: runtime-binary-missing
  subjects: [enroot]
  says: [drop-in install]
enroot-has-container-cli:
  node: {<<: *enroot, files: {<<: *enroot-files, /usr/bin/nvidia-container-cli: {kind: program}}}
  resembles: [runtime-binary-missing]
pyxis-is-required-and-gone:
  node:
    <<: *enroot
    files:
      <<: *enroot-files
      /usr/bin/nvidia-container-cli: {kind: program}
      /etc/slurm/plugstack.conf: "include spank.d/*\n"
      /etc/slurm/spank.d/pyxis.conf: "\uFEFF# Pyxis\r\nrequired  /usr/lib/spank_pyxis.so runtime_path=/run\r\n"
  finds: runtime-binary-missing
  says: [/usr/lib/spank_pyxis.so]
apptainer-is-not-told-to-bring-libcuda:
  node:
    engine: null
    files: {/etc/apptainer/apptainer.conf: "use nvidia-container-cli = no\n", /etc/apptainer/nvliblist.conf: "# libcuda.so\n"}
  finds: runtime-not-configured
  subjects: [apptainer]
apptainer-as-installed:
  node:
    engine: null
    files: {/etc/apptainer/apptainer.conf: "use nvidia-container-cli = no\n", /etc/apptainer/nvliblist.conf: "libcuda.so\n"}
  resembles: [runtime-not-configured]
lxc-guest-allows-an-old-uvm-major:
  node:
    engine: null
    files:
      /etc/pve/lxc/101.conf: |
        lxc.cgroup2.devices.allow: c 195:* rwm
        lxc.cgroup2.devices.allow: c 499:* rwm
        lxc.mount.entry: /dev/nvidia0 dev/nvidia0 none bind,optional,create=file
        lxc.mount.entry: /dev/nvidiactl dev/nvidiactl none bind,optional,create=file
        lxc.mount.entry: /dev/nvidia-uvm dev/nvidia-uvm none bind,optional,create=file
  finds: device-access-revoked
  subjects: [/etc/pve/lxc/101.conf]
unprivileged-lxc-guest-has-no-device-filter:
  node:
    engine: null
    files:
      /etc/pve/lxc/101.conf: |
        unprivileged: 1
        lxc.cgroup2.devices.allow: c 499:* rwm
        lxc.mount.entry: /dev/nvidiactl dev/nvidiactl none bind,optional,create=file
        lxc.mount.entry: /dev/nvidia-uvm dev/nvidia-uvm none bind,optional,create=file
  resembles: [device-access-revoked]
lxc-guest-has-the-keys-of-cgroup-v1:
  node:
    engine: null
    files:
      /var/lib/lxc/ml/config: |
        lxc.cgroup.devices.allow = c *:* rwm
        lxc.mount.entry = /dev/nvidiactl dev/nvidiactl none bind,optional,create=file
        lxc.mount.entry = /dev/nvidia-uvm dev/nvidia-uvm none bind,optional,create=file
  finds: device-access-revoked
  says: [lxc.cgroup2.devices.allow = c 195]
lxc-guest-is-given-a-gpu-that-the-node-lacks:
  node:
    engine: null
    files: {/etc/pve/lxc/101.conf: "dev0: /dev/nvidia5\ndev1: /dev/nvidiactl\ndev2: /dev/nvidia-uvm,gid=44\n"}
  finds: device-nodes-missing
  severity: warning
  says: [/dev/nvidia5]
guest-is-given-one-of-two-gpus:
  node: {engine: null, files: {/run/systemd/container: "lxc\n"}, remove: [/dev/nvidia1]}
  resembles: [device-nodes-missing]
operators-toolkit-pod-owns-the-runtimes-configuration:
  node:
    layout: operator
    engine: {handler: none}
    containers: [{name: nvidia-container-toolkit-daemonset-x1, gpus: [], cuda: null, injection: none}]
  finds: runtime-not-configured
  says: [delete pod nvidia-container-toolkit-daemonset-x1]
  never_advises: [runtime configure]
docker-in-an-unprivileged-guest-with-no-cgroups:
  node: &guest
    layout: runfile
    driver: {module_on_disk: null}
    engine: {name: docker, handler: optional}
    toolkit: {no_cgroups: true}
    files: {/run/systemd/container: "lxc\n", /proc/1/uid_map: "  0  100000  65536\n"}
  resembles: [no-cgroups-misset, rootless-cgroup-denied]
docker-in-an-unprivileged-guest-without-no-cgroups:
  node: {<<: *guest, toolkit: {}}
  finds: rootless-cgroup-denied
  says: [no-cgroups=true]
guest-has-other-libraries-than-its-hosts-module:
  node: {<<: *guest, driver: {module_on_disk: null, libraries: 550.144.03}}
  finds: driver-version-mismatch
  says: [--no-kernel-module]
  never_advises: [reboot, dkms]
rootless-message-on-a-rootful-docker:
  node:
    engine: {name: docker}
    containers:
      - {state: crash-looping, log: ["bpf_prog_query(BPF_CGROUP_DEVICE) failed: operation not permitted"]}
  resembles: [rootless-cgroup-denied]
hardened-bpf-under-the-legacy-hook:
  node: {engine: {name: docker}, files: {/proc/sys/net/core/bpf_jit_harden: "2\n"}}
  finds: bpf-hardening-breaks-hook
bpf-hardened-for-unprivileged-users-only:
  node: {engine: {name: docker}, files: {/proc/sys/net/core/bpf_jit_harden: "1\n"}}
  resembles: [bpf-hardening-breaks-hook]
wsl-with-a-linux-driver-behind-the-right-one:
  node: &wsl
    layout: wsl2
    model: RTX4090
    gpus: 1
    engine: null
    files: {/usr/lib/x86_64-linux-gnu/libcuda.so.535.183.01: {library: libcuda.so.1}}
  finds: wsl-linux-driver-installed
  severity: warning
wsl-with-the-toolkits-compat-library:
  node: {<<: *wsl, files: {/usr/local/cuda/compat/libcuda.so.535.183.01: {library: libcuda.so.1}}}
  resembles: [wsl-linux-driver-installed, wsl-gpu-unavailable]
wsl-whose-gpu-windows-blocks:
  node: {<<: *wsl, files: {}, driver: {fault: {kind: error, code: 17}}}
  finds: wsl-gpu-unavailable
cloud-image-without-a-module-for-its-kernel:
  node:
    layout: rhel
    driver: {loaded: false, module_on_disk: null}
    files: {/etc/eks/release: "BASE_AMI_ID=x\n"}
  finds: driver-not-built-for-kernel
  says: [Amazon EKS]
  never_advises: [dnf, dkms]
operator-runs-fabric-manager-in-its-pod:
  node: {layout: operator, model: H100, gpus: 8, driver: {fabric_manager: false}}
  finds: fabric-manager-not-running
  never_advises: [systemctl, apt-get]
stopped-container-asked-for-no-gpu:
  node:
    engine: {name: docker, handler: optional}
    containers: [{name: web, state: crash-looping, gpus: [], injection: none, handler: runc}]
  args: [--container, web]
  finds: gpu-not-requested
gpus-flag-on-a-node-that-has-only-cdi:
  node:
    engine: {name: docker, version: 27.3.1, handler: none, cdi: true}
    remove: [/usr/bin/nvidia-container-runtime-hook]
    cdi: [{}]
    containers:
      - {state: never-started, injection: hook, handler: runc, log: ['could not select device driver "" with capabilities: [[gpu]]']}
  finds: runtime-binary-missing
  says: [--device nvidia.com/gpu=all]
old-toolkit-under-wsl-with-a-new-driver:
  node: {<<: *wsl, files: {}, driver: {version: "555.85"}, engine: {name: docker}, toolkit: {version: 1.13.5}}
  finds: known-bad-combination
  severity: warning
