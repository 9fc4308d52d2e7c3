image:
  # Push the archive that `make package` writes to your registry, and name it here. The default is the image's
  # name if you import it on each node instead.
  repository: localhost/gpunode
  # By default the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# Only report: findings, Events, the Node condition and metrics. No GPU is advertised, no label is set and
# nothing is installed, so this is safe beside a GPU Operator.
watchOnly: false

# If set, the label gpunode/mode chooses what gpunode does on each node, and this is the mode of a node without
# the label. If empty, every node has the device plugin.
#   watch   only report, and leave the runtime alone
#   plugin  offer the GPUs as a device plugin
#   dra     offer them to claims. For single nodes, this needs dra.enabled
mode: ""

# What prepare.closeHandler and metrics.networkPolicy.enabled are when you do not set them: on for `safe`, off
# for `released`. If empty, a new install is `safe`, and an upgrade keeps what it had.
defaults: ""

# The init container, `gpunode prepare`.
prepare:
  # Turn it off if gpunode is already installed on the nodes, and set `folder` to its directory.
  enabled: true
  # Where gpunode is copied to on the node: the runtime runs it for each GPU container.
  # It has to be writable, and not mounted noexec.
  folder: /opt/gpunode/bin
  # What to do on a GPU node whose container runtime has neither CDI on nor an nvidia handler:
  #   leave      nothing
  #   configure  edit its configuration, and leave the restart to you
  #   restart    also restart containerd, if that is sure to leave containers running
  engine: configure
  # Whether the nvidia handler ignores NVIDIA_VISIBLE_DEVICES in unprivileged containers. While it obeys that, a
  # pod that asked for no GPU can take them all. See `defaults`.
  closeHandler: null

# Makes `helm uninstall` remove all that gpunode left on the nodes. It refuses while a pod has a GPU.
cleanup:
  enabled: false
  # Seconds. Keep it below the --timeout of helm.
  timeout: 240

driver:
  # The driver's directory on the node, such as /run/nvidia/driver. If empty, it is detected.
  root: ""
  # Whether the agent keeps the GPUs open between readings. While it does, a driver container cannot unload
  # the driver, and a MIG manager cannot reset a GPU.
  hold: true

kubelet:
  # The kubelet's --root-dir. If empty, the default directory and those of k0s and MicroK8s are tried.
  root: ""
  # This directory does not follow --root-dir. Change it only if its path goes through a link, and then give
  # the real path.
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

# What each finding does to fitness: unfit, warn or ignore, as in {gpu-power-brake: unfit}. It replaces the
# nodes' own /etc/gpunode/policy.yaml, and a change restarts the agents.
policy: {}

# The configuration file of NVIDIA's device plugin; see examples/time-slicing.yaml. It becomes a ConfigMap,
# and a change restarts the agents.
config: {}
# A ConfigMap of your own, in place of `config`.
existingConfig:
  name: ""
  key: config.yaml
# Several such configurations, of which the label nvidia.com/device-plugin.config names one for each node. A
# change restarts nothing. See examples/node-configs.yaml.
nodeConfigs:
  configs: {}
  # A ConfigMap of your own with one key for each, in place of `configs`.
  existingConfigMap: ""
  # For a node without the label. If empty, the one named `default`, or else `config`.
  default: ""

# The DRA driver gpu.nvidia.com, on Kubernetes 1.34 and newer. See docs/dra.md.
dra:
  # Lets a node have the mode dra. `mode: dra` implies it.
  enabled: false
  # The DeviceClasses gpu.nvidia.com and mig.nvidia.com. Turn it off if another release owns them.
  deviceClasses: true
  # Make MIG instances as claims ask for them.
  migOnDemand: false

# See docs/mig.md.
mig:
  # Give each node the layout that its label nvidia.com/mig.config names.
  manage: false
  # For a node without the label. If empty, such a node is left alone.
  default: ""
  # Layouts of your own: what mig-parted's file has under `mig-configs`.
  layouts: {}
  # A ConfigMap that has such a file as config.yaml, in place of `layouts`.
  existingConfigMap: ""

# A second pod on each node, which runs the MPS daemons for sharing.mps and for claims. See docs/mps.md.
mps:
  enabled: false
  # In addition to the agents' nodeSelector.
  nodeSelector: {}

# Lets a tenant have its own pod diagnosed, with no right outside its namespace. The agents may then watch pods.
tenantDiagnosis:
  enabled: false

metrics:
  # Serves /metrics, /healthz and /readyz.
  port: 9400
  # The text of a dcgm-exporter counters file. If empty, the default series are exported.
  collectors: ""
  # The metrics name every tenant's pods, so this admits only `from` to the agents and the controller. It has no
  # effect with hostNetwork, or with a network plugin that does not enforce policies.
  networkPolicy:
    # See `defaults`.
    enabled: null
    # Peers, as in a NetworkPolicy. If empty, the pods of this namespace and of the namespace `monitoring`.
    from: []
  # Needs the Prometheus Operator.
  podMonitor:
    enabled: false
    interval: 30s
    labels: {}

# Takes an unfit GPU through eviction, repair and test, and back to service. See docs/controller.md.
controller:
  enabled: false
  # With all of these off, it only reports.
  allow:
    # Evict the pods of an unfit GPU, or all pods for a reboot. Without it, a repair waits until they end.
    evict: false
    reset: false
    reboot: false
  # How many GPU nodes may be under repair at once: a number or a percentage. It is never less than 1.
  budget: 10%
  # Seconds until a drain is reported as overdue. It is never forced.
  drainTimeout: 1800
  # Seconds until a reset, a reboot or a test counts as failed.
  stepTimeout: 1800
  replicas: 1
  port: 9401
  # Where the controller itself runs. It follows the nodes of the agents' nodeSelector.
  nodeSelector:
    kubernetes.io/os: linux
  affinity: {}
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists}
    - {key: node-role.kubernetes.io/control-plane, operator: Exists}
    # It may have cordoned the only node that it can run on.
    - {key: node.kubernetes.io/unschedulable, operator: Exists}
  priorityClassName: system-cluster-critical
  resources:
    requests: {cpu: 10m, memory: 64Mi}
  extraArgs: []

# For pods that set `runtimeClassName: nvidia`. CDI needs no RuntimeClass.
runtimeClass:
  create: false
  name: nvidia
  # The runtime's handler. If GPUs are injected through CDI, the ordinary handler, runc, is enough.
  handler: nvidia

rbac:
  create: true
  # On Kubernetes 1.30 and newer, an admission policy restricts each agent to what is its own on its own node.
  ownNodeOnly: true
serviceAccount:
  create: true
  # By default the release's full name.
  name: ""

# The agent runs on every Linux node that it tolerates, and stays idle on those without a GPU. To keep it off
# them, see examples/gpu-nodes-only.yaml.
nodeSelector:
  kubernetes.io/os: linux
affinity: {}
tolerations:
  - {key: nvidia.com/gpu, operator: Exists}
  - {key: CriticalAddonsOnly, operator: Exists}
priorityClassName: system-node-critical

# Lets the agent start before the pod network does. metrics.port is then taken on the node.
hostNetwork: false

# There is no limit, since `kubectl gpunode` and `gpunode check` run in the same container.
resources:
  requests: {cpu: 10m, memory: 32Mi}

updateStrategy:
  type: RollingUpdate
  rollingUpdate: {maxUnavailable: 10%}

podLabels: {}
podAnnotations: {}
# Further arguments, variables and volumes for `gpunode agent`.
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
