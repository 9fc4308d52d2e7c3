plugin-uses-cdi-and-there-is-no-spec:
  node:
    engine: {version: 2.1.4, handler: none}
    device_plugin: {env: {DEVICE_LIST_STRATEGY: cdi-annotations}}
    containers: [{state: never-started}]
  finds: cdi-spec-missing
  says: [cdi generate]
docker-asks-for-a-device-and-there-is-no-spec:
  node:
    engine: {name: docker, version: 28.3.0, handler: none}
    containers:
      - {state: never-started, cdi_devices: [nvidia.com/gpu=0], log: ["CDI device injection failed: unresolvable CDI devices nvidia.com/gpu=0"]}
  finds: cdi-spec-missing
handler-and-no-spec:
  node: {engine: {version: 2.1.4}, containers: [{}]}
  resembles: [cdi-spec-missing]

spec-cut-short:
  node:
    engine: {name: podman}
    files: {/etc/cdi/nvidia.json: '{"cdiVersion": "0.5.0", "kind": "nvidia.com/gpu", "devices": [{"name": "0", "contai'}
  finds: cdi-spec-invalid
  says: [/etc/cdi/nvidia.json]
two-specs-in-one-directory-cancel-out:
  node: {engine: {name: podman}, cdi: [{}, {path: /etc/cdi/nvidia-old.json}]}
  finds: cdi-spec-invalid
  says: [/etc/cdi/nvidia-old.json]
later-directory-overrides-the-earlier:
  node: {engine: {name: podman}, cdi: [{}, {path: /var/run/cdi/nvidia.yaml}], files: {/etc/cdi/nvidia.yaml.tmp: "{"}}
  resembles: [cdi-spec-invalid]

a-later-directory-does-not-settle-a-conflict:
  node: {engine: {name: podman}, cdi: [{}, {path: /etc/cdi/nvidia.json}, {path: /var/run/cdi/nvidia.yaml}]}
  finds: cdi-spec-invalid
the-engines-own-order-of-directories-decides:
  node:
    engine: {version: 2.1.4, cdi_directories: [/var/run/cdi, /etc/cdi]}
    cdi: [{driver: 550.90.07}, {path: /var/run/cdi/nvidia.yaml}]
  finds: cdi-spec-stale
spec-directory-is-a-link:
  node: {engine: {name: podman}, cdi: [{path: /opt/specs/nvidia.yaml}], files: {/etc/cdi: {link: /opt/specs}}}
  finds: cdi-spec-dir-not-searched
  severity: warning
  says: [symbolic link]

spec-from-the-previous-driver:
  node: {engine: {name: podman}, cdi: [{driver: 550.90.07}]}
  finds: cdi-spec-stale
  says: [/etc/cdi/nvidia.yaml, 550.90.07, cdi generate]
  never_advises: [ln -s]
uvm-major-changed-at-boot:
  node: {engine: {name: podman}, cdi: [{uvm_major: 508}]}
  finds: cdi-spec-stale
  says: ["508", "234"]
pinned-major-still-right:
  node: {engine: {name: podman}, cdi: [{uvm_major: 234}]}
  resembles: [cdi-spec-stale]
spec-for-a-driver-container:
  node: {layout: operator, engine: {version: 2.1.4}, cdi: [{path: /var/run/cdi/nvidia.json}]}
  resembles: [cdi-spec-stale, cdi-spec-incomplete]

additional-gids-on-podman-4:
  node: {engine: {name: podman, version: 4.9.3}, cdi: [{version: 0.7.0, additional_gids: true}]}
  finds: cdi-spec-too-new
  says: [4.9.3, 0.7.0]
additional-gids-on-podman-5:
  node: {engine: {name: podman, version: 5.2.2}, cdi: [{version: 0.7.0, additional_gids: true}]}
  resembles: [cdi-spec-too-new]
version-1-on-docker-27:
  node: {engine: {name: docker, version: 27.5.1, cdi: true}, cdi: [{version: 1.0.0}]}
  finds: cdi-spec-too-new
docker-25-with-the-backported-library:
  node: {engine: {name: docker, version: 25.0.17, cdi: true}, cdi: [{version: 0.8.0}]}
  resembles: [cdi-spec-too-new]

spec-outside-the-engines-directories:
  node:
    engine: {version: 2.1.4, handler: none, cdi_directories: [/etc/cdi]}
    device_plugin: &cdi_plugin {env: {DEVICE_LIST_STRATEGY: cdi-cri}}
    cdi: [{path: /var/run/cdi/nvidia.yaml}]
    containers: [{state: never-started}]
  finds: cdi-spec-dir-not-searched
  says: [run/cdi]
engine-searches-a-directory-of-its-own:
  node:
    engine: {version: 2.1.4, handler: none, cdi_directories: [/opt/cdi]}
    device_plugin: *cdi_plugin
    cdi: [{path: /opt/cdi/nvidia.yaml}]
    containers: [{injection: cdi}]
  resembles: [cdi-spec-dir-not-searched, cdi-spec-missing]

device-name-not-in-the-spec:
  node:
    engine: {name: docker, version: 28.3.0, handler: none}
    cdi: [{}]
    containers:
      - {state: never-started, cdi_devices: [nvidia.com/gpu=7], log: ["CDI device injection failed: unresolvable CDI devices nvidia.com/gpu=7"]}
  finds: cdi-device-name-unknown
  says: [nvidia.com/gpu=7]
device-named-by-uuid:
  node:
    engine: {name: docker, version: 28.3.0, handler: none}
    cdi: [{}]
    containers: [{cdi_devices: [nvidia.com/gpu=<gpu0.uuid>]}]
  resembles: [cdi-device-name-unknown, runtime-lacks-cdi-support]

spec-lacks-a-library:
  node: {engine: {name: podman}, cdi: [{omit: [libEGL_nvidia, libnvidia-ptxjitcompiler]}]}
  finds: cdi-spec-incomplete
  says: [libnvidia-ptxjitcompiler]
spec-made-before-uvm-was-loaded:
  node: {engine: {name: podman}, cdi: [{omit: [nvidia-uvm]}]}
  finds: cdi-spec-incomplete
  says: [nvidia-uvm]
spec-leaves-out-an-old-drivers-file:
  node:
    engine: {name: podman}
    cdi: [{}]
    files: {/usr/lib/x86_64-linux-gnu/libnvidia-compiler.so.525.147.05: {library: libnvidia-compiler.so.525.147.05}}
  resembles: [cdi-spec-incomplete]

podman-3-knows-no-cdi:
  node: {engine: {name: podman, version: 3.4.4}, cdi: [{}]}
  finds: runtime-lacks-cdi-support
  says: [3.4.4]
containerd-1-7-with-cdi-off:
  node: {engine: {handler: none}, device_plugin: *cdi_plugin, cdi: [{}], containers: [{}]}
  finds: runtime-lacks-cdi-support
  says: [enable_cdi]
containerd-1-7-with-cdi-on:
  node: {engine: {handler: none, cdi: true}, device_plugin: *cdi_plugin, cdi: [{}], containers: [{injection: cdi}]}
  resembles: [runtime-lacks-cdi-support]
cdi-off-and-nothing-needs-it:
  node: {cdi: [{}], containers: [{}]}
  resembles: [runtime-lacks-cdi-support]

hook-without-an-environment:
  node: {engine: {name: podman}, cdi: [{hook_env: false}]}
  finds: cdi-hook-inherits-env
  severity: info
hook-with-an-environment:
  node: {engine: {name: podman}, cdi: [{}]}
  resembles: [cdi-hook-inherits-env]
