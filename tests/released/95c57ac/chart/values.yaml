image:
  # Push the archive that `make package` writes to your registry, and name it here.
  # The default is its name when it is imported on each node instead.
  repository: localhost/gpunode
  # By default the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# Only report: findings, Events, the Node condition and metrics. No GPU is offered, no label is set and
# nothing is installed, so this is safe beside a GPU Operator.
watchOnly: false

# The init container, `gpunode prepare`.
prepare:
  # Turn it off where gpunode is installed on the nodes, and set `folder` to where it is.
  enabled: true
  # Where gpunode is copied to on the node: the runtime runs it for each GPU container.
  # It has to be writable, and not mounted noexec.
  folder: /opt/gpunode/bin
  # What is done on a GPU node whose engine has neither CDI on nor an nvidia handler:
  #   leave      nothing
  #   configure  its configuration is edited, and the restart is left to you
  #   restart    containerd is restarted too, where that is sure to leave containers running
  engine: configure

driver:
  # The driver's folder on the node, such as /run/nvidia/driver. Empty: found by itself.
  root: ""
  # Whether the agent keeps the GPUs open between readings. A driver container cannot unload the driver,
  # nor a MIG manager reset a GPU, while it does.
  hold: true

kubelet:
  # The kubelet's --root-dir. Empty: the usual one, k0s's or MicroK8s's.
  root: ""
  # This folder does not follow --root-dir. Change it only if a link leads elsewhere: to the real path.
  devicePlugins: /var/lib/kubelet/device-plugins

# Each of these, when set, overrides `config`.
devicePlugin:
  # none, single or mixed.
  migStrategy: ""
  # auto, cdi-cri, cdi-annotations, envvar or volume-mounts.
  deviceListStrategy: ""
  # uuid or index.
  deviceIDStrategy: ""
  passDeviceSpecs: false

# The configuration file of NVIDIA's device plugin; see examples/time-slicing.yaml. It becomes a ConfigMap,
# and a change restarts the agents.
config: {}
# A ConfigMap of your own, in place of `config`.
existingConfig:
  name: ""
  key: config.yaml

metrics:
  # Serves /metrics, /healthz and /readyz.
  port: 9400
  # The text of a dcgm-exporter counters file. Empty: the default series.
  collectors: ""
  # Needs the Prometheus Operator.
  podMonitor:
    enabled: false
    interval: 30s
    labels: {}

# For pods that say `runtimeClassName: nvidia`. CDI needs none.
runtimeClass:
  create: false
  name: nvidia
  # The engine's handler. Where GPUs come through CDI, its ordinary one will do: runc.
  handler: nvidia

rbac:
  create: true
  # On Kubernetes 1.30 and newer, an admission policy keeps each agent to its own node.
  ownNodeOnly: true
serviceAccount:
  create: true
  # By default the release's full name.
  name: ""

# The agent runs on every Linux node that it tolerates, and stays idle on those without a GPU.
nodeSelector:
  kubernetes.io/os: linux
affinity: {}
tolerations:
  - {key: nvidia.com/gpu, operator: Exists}
  - {key: CriticalAddonsOnly, operator: Exists}
priorityClassName: system-node-critical

# Lets the agent start before the pod network does. metrics.port is then taken on the node.
hostNetwork: false

# Without a limit, since `kubectl gpunode` and `gpunode check` run in the same container.
resources:
  requests: {cpu: 10m, memory: 32Mi}

updateStrategy:
  type: RollingUpdate
  rollingUpdate: {maxUnavailable: 10%}

podLabels: {}
podAnnotations: {}
# Further arguments and variables for `gpunode agent`.
extraArgs: []
extraEnv: []
