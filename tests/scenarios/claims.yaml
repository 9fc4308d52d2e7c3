# Pods that get their GPUs through DRA claims, from NVIDIA's driver or from gpunode's.
idle-node-with-gpunodes-driver:
  node: &ours
    engine: {version: 2.1.4, handler: none}
    device_plugin: null
    dra_driver: {name: gpunode}
  resembles: [runtime-not-configured, dra-driver-missing, gpu-offered-twice, handler-open-to-all-pods]
pod-with-a-claim-of-gpunodes-driver:
  node: {<<: *ours, containers: [{claim: {}, uses: [{gpu: 0}]}]}
  args: [--pod, train-0]
  resembles: [gpu-not-requested, claim-spec-lost, claim-not-prepared, claim-not-used]
pod-with-a-claim-of-nvidias-driver:
  node: &nvidias
    <<: *ours
    dra_driver: {}
    containers: [{claim: {}, uses: [{gpu: 0}]}]
  resembles: [gpu-used-without-allocation, runtime-not-configured, dra-driver-missing]
pod-uses-a-gpu-beside-that-of-its-claim:
  node: {<<: *nvidias, containers: [{claim: {}, uses: [{gpu: 1}]}]}
  finds: gpu-used-without-allocation
  severity: warning
monitor-with-admin-access:
  node: {<<: *nvidias, containers: [{claim: {admin: true}, gpus: [0, 1], uses: [{gpu: 1}]}]}
  resembles: [gpu-used-without-allocation]
pod-without-a-claim-on-a-dra-node:
  node: {<<: *ours, containers: [{gpus: []}]}
  args: [--pod, train-0]
  finds: gpu-not-requested
  says: [ResourceClaim]
container-does-not-name-its-pods-claim:
  node: &unused {<<: *nvidias, containers: [{claim: {}, injection: none}]}
  args: [--pod, train-0]
  finds: claim-not-used
  says: [resources.claims, ml/train-0-gpu-x7k2p]
pod-only-keeps-a-claim:
  node: *unused
  resembles: [claim-not-used, driver-libs-not-injected]
containerd-ignores-the-claims-devices:
  node: {<<: *unused, engine: {version: 1.6.20, handler: none}}
  args: [--pod, train-0]
  finds: runtime-lacks-cdi-support
dra-driver-on-a-runtime-with-cdi-off:
  node: {<<: *ours, engine: {version: 1.7.24, handler: none}}
  finds: runtime-lacks-cdi-support
  says: [the DRA driver]
spec-lost-before-a-restart:
  node: {<<: *nvidias, containers: [{claim: {has_spec: false}, state: never-started}]}
  args: [--pod, train-0]
  finds: claim-spec-lost
  says: [k8s.gpu.nvidia.com/claim=, kubectl -n ml delete pod train-0]
  never_advises: [cdi generate]
  gpu_states: [fit, fit]
spec-lost-under-a-running-container:
  node: {<<: *ours, containers: [{claim: {has_spec: false}}]}
  finds: claim-spec-lost
  severity: warning
  never_advises: [delete pod]
claim-is-refused:
  node: &refused {<<: *nvidias, containers: [{claim: {prepared: false}}]}
  args: [--pod, ml/train-0]
  finds: claim-not-prepared
  subjects: [ml/train-0]
  says: [kubectl -n ml get events]
some-pods-claim-is-refused:
  node: *refused
  finds: claim-not-prepared
  severity: warning
  subjects: [ml/train-0-gpu-x7k2p]
another-pods-claim-is-refused:
  node: {<<: *nvidias, containers: [{claim: {prepared: false}}, {name: serve, gpus: [1], claim: {}}]}
  args: [--pod, serve]
  resembles: [claim-not-prepared]
driver-gone-under-claims:
  node: {<<: *refused, dra_driver: {runs: false}}
  args: [--pod, train-0]
  finds: dra-driver-missing
  explains: [claim-not-prepared]
  says: [gpu.nvidia.com-reg.sock, spec.nodeName=worker-0]
  gpu_states: [fit, fit]
agent-gone-from-an-idle-dra-node:
  node: {<<: *ours, dra_driver: {name: gpunode, runs: false}}
  finds: dra-driver-missing
  severity: warning
dra-driver-was-replaced-by-a-plugin:
  node: {dra_driver: {runs: false}}
  resembles: [dra-driver-missing, gpu-offered-twice]
claimed-gpu-falls-off-the-bus:
  node:
    <<: *nvidias
    gpu: {0: {fault: {kind: error, code: 15}}}
    kernel_log: ["NVRM: Xid (PCI:<gpu0.slot>): 79, pid=1, name=python3, GPU has fallen off the bus."]
    containers: [{claim: {}}]
  args: [--pod, train-0]
  finds: gpu-fell-off-bus

plugin-beside-nvidias-dra-driver:
  node: {engine: {version: 2.1.4}, dra_driver: {}}
  finds: gpu-offered-twice
  severity: warning
  subjects: [<gpu0.address>, <gpu1.address>]
plugin-beside-a-driver-for-compute-domains-only:
  node:
    engine: {version: 2.1.4}
    containers: [{name: nvidia-dra-driver-gpu-kubelet-plugin-x1, container: compute-domains, gpus: [], cuda: null}]
    files: {/var/lib/kubelet/plugins_registry/compute-domain.nvidia.com-reg.sock: ""}
  resembles: [gpu-offered-twice, dra-driver-missing]
agent-stands-back-for-a-plugin:
  node:
    engine: {version: 2.1.4}
    dra_driver: {name: gpunode}
    remove: [/run/gpunode/dra.json]
  resembles: [gpu-offered-twice]
node-just-moved-from-the-plugin-to-dra:
  node:
    <<: *ours
    files:
      /var/lib/kubelet/device-plugins/kubelet_internal_checkpoint: &emptied >-
        {"Data": {"RegisteredDevices": {"nvidia.com/gpu": []}}}
  resembles: [plugin-health-stuck]
node-just-moved-to-watching:
  node:
    boot_id: b1
    device_plugin: null
    files:
      /var/lib/kubelet/device-plugins/kubelet_internal_checkpoint: *emptied
      /run/gpunode/agent.json: '{"boot": "b1", "mode": "watch"}'
  resembles: [plugin-health-stuck]

handler-kept-after-moving-to-dra:
  node: {<<: *ours, engine: {version: 2.1.4}}
  finds: handler-open-to-all-pods
  severity: warning
  says: [prepare --handler closed]
handler-kept-beside-a-plugin-that-uses-mounts:
  node:
    engine: {handler: optional}
    toolkit: {accepts_volume_mounts: true}
    device_plugin: {env: {DEVICE_LIST_STRATEGY: volume-mounts}}
  finds: handler-open-to-all-pods
  severity: warning
  says: [RuntimeClass, envvar-when-unprivileged=false]
handler-is-closed:
  node: {<<: *ours, engine: {version: 2.1.4}, toolkit: {accepts_environment: false}}
  resembles: [handler-open-to-all-pods]
