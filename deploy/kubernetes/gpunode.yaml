# tools/render_manifests.py generates this file from deploy/helm/gpunode. Set the image before you apply it.
apiVersion: v1
kind: Namespace
metadata:
  name: gpunode
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
# The kubelet's probes come from the pod's own node, which a NetworkPolicy always admits.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: gpunode
  namespace: "gpunode"
  labels:
    app.kubernetes.io/name: gpunode
    app.kubernetes.io/instance: "gpunode"
    app.kubernetes.io/version: "0.1.0"
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/instance: "gpunode"
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [gpunode, gpunode-controller]}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: 9400
      from:
        - podSelector: {}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gpunode
  namespace: "gpunode"
  labels:
    app.kubernetes.io/name: gpunode
    app.kubernetes.io/instance: "gpunode"
    app.kubernetes.io/version: "0.1.0"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpunode
  labels:
    app.kubernetes.io/name: gpunode
    app.kubernetes.io/instance: "gpunode"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, patch]
  # The GPUProblem condition.
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gpunode
  labels:
    app.kubernetes.io/name: gpunode
    app.kubernetes.io/instance: "gpunode"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: gpunode
subjects:
  - kind: ServiceAccount
    name: gpunode
    namespace: "gpunode"
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: gpunode
  namespace: "gpunode"
  labels:
    app.kubernetes.io/name: gpunode
    app.kubernetes.io/instance: "gpunode"
    app.kubernetes.io/version: "0.1.0"
  annotations:
    gpunode/defaults: safe
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: gpunode
      app.kubernetes.io/instance: "gpunode"
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
    type: RollingUpdate
  template:
    metadata:
      labels:
        app.kubernetes.io/name: gpunode
        app.kubernetes.io/instance: "gpunode"
        app.kubernetes.io/version: "0.1.0"
      annotations:
        kubectl.kubernetes.io/default-container: agent
    spec:
      serviceAccountName: gpunode
      # NVML reports processes by their PIDs on the node.
      hostPID: true
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: system-node-critical
      tolerations:
      - key: nvidia.com/gpu
        operator: Exists
      - key: CriticalAddonsOnly
        operator: Exists
      initContainers:
        - name: prepare
          image: "localhost/gpunode:0.1.0"
          imagePullPolicy: IfNotPresent
          securityContext:
            privileged: true
            readOnlyRootFilesystem: true
          # The default path would leave a file in the node's /dev.
          terminationMessagePath: /tmp/termination-log
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests:
              cpu: 10m
              memory: 32Mi
          args:
            - prepare
            - --root=/host
            - --folder=/opt/gpunode/bin
            - --engine=configure
            - --handler=closed
          volumeMounts:
            - {name: root, mountPath: /host, mountPropagation: HostToContainer}
      containers:
        - name: agent
          image: "localhost/gpunode:0.1.0"
          imagePullPolicy: IfNotPresent
          securityContext:
            privileged: true
            readOnlyRootFilesystem: true
          # The default path would leave a file in the node's /dev.
          terminationMessagePath: /tmp/termination-log
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests:
              cpu: 10m
              memory: 32Mi
          args:
            - agent
            - --root=/host
            - --listen=:9400
            - "--hook-path=/opt/gpunode/bin/gpunode"
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          ports:
            - {name: metrics, containerPort: 9400}
          startupProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          volumeMounts:
            - {name: root, mountPath: /host, readOnly: true, mountPropagation: HostToContainer}
            # NVML opens /dev directly, and a driver that loads later adds device nodes to it.
            - {name: dev, mountPath: /dev}
            - {name: state, mountPath: /host/run/gpunode}
            - {name: dev, mountPath: /host/dev}
            - {name: records, mountPath: /host/var/lib/gpunode}
            - {name: cdi, mountPath: /host/run/cdi}
            - {name: device-plugins, mountPath: "/host/var/lib/kubelet/device-plugins"}
      volumes:
        - name: root
          hostPath: {path: /, type: Directory}
        - name: dev
          hostPath: {path: /dev, type: Directory}
        - name: state
          hostPath: {path: /run/gpunode, type: DirectoryOrCreate}
        - name: records
          hostPath: {path: /var/lib/gpunode, type: DirectoryOrCreate}
        - name: cdi
          hostPath: {path: /run/cdi, type: DirectoryOrCreate}
        - name: device-plugins
          hostPath: {path: "/var/lib/kubelet/device-plugins", type: Directory}
---
# RBAC lets the agents patch every node. This policy restricts each to the node that its token names, and to
# what is its own there. So it can neither grant itself a repair nor forge the controller's state.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gpunode
  labels:
    app.kubernetes.io/name: gpunode
    app.kubernetes.io/instance: "gpunode"
    app.kubernetes.io/version: "0.1.0"
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [nodes, nodes/status]
  matchConditions:
    - name: is-an-agent
      expression: request.userInfo.username == "system:serviceaccount:gpunode:gpunode"
  variables:
    - name: newAnnotations
      expression: object.metadata.?annotations.orValue({})
    - name: oldAnnotations
      expression: oldObject.metadata.?annotations.orValue({})
    - name: newLabels
      expression: object.metadata.?labels.orValue({})
    - name: oldLabels
      expression: oldObject.metadata.?labels.orValue({})
  validations:
    - expression: object.metadata.name in request.userInfo.?extra[?"authentication.kubernetes.io/node-name"].orValue([])
      message: a gpunode agent may change only its own node
      reason: Forbidden
    - expression: >-
        object.?spec == oldObject.?spec &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers
      message: a gpunode agent may not change a node's spec, owners or finalizers
      reason: Forbidden
    - expression: >-
        [variables.newLabels, variables.oldLabels].all(labels, labels.all(key,
        variables.newLabels[?key] == variables.oldLabels[?key] ||
        key.matches("^nvidia[.]com/(gpu[.](present|machine|product|count|replicas|sharing-strategy|memory|family|mode|clique|multiprocessors)|gpu[.](compute|slices|engines)[.].+|cuda[.](driver|runtime).+|mig-.+|mig[.](capable|strategy|config[.]state)|mps[.]capable|vgpu[.]present|gfd[.]timestamp)$")))
      message: a gpunode agent may change only labels under nvidia.com/ that are its own
      reason: Forbidden
    - expression: >-
        [variables.newAnnotations, variables.oldAnnotations].all(annotations, annotations.all(key,
        key == "gpunode/repair-report" || variables.newAnnotations[?key] == variables.oldAnnotations[?key]))
      message: a gpunode agent may change only the annotation gpunode/repair-report
      reason: Forbidden
    - expression: >-
        object.?status.?addresses == oldObject.?status.?addresses &&
        object.?status.?allocatable == oldObject.?status.?allocatable &&
        object.?status.?capacity == oldObject.?status.?capacity &&
        object.?status.?daemonEndpoints == oldObject.?status.?daemonEndpoints &&
        object.?status.?images == oldObject.?status.?images &&
        object.?status.?nodeInfo == oldObject.?status.?nodeInfo &&
        object.?status.?volumesAttached == oldObject.?status.?volumesAttached &&
        object.?status.?volumesInUse == oldObject.?status.?volumesInUse &&
        object.?status.?conditions.orValue([]).filter(each, each.type != "GPUProblem") ==
        oldObject.?status.?conditions.orValue([]).filter(each, each.type != "GPUProblem")
      message: of a node's status, a gpunode agent may change only the condition GPUProblem
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gpunode
  labels:
    app.kubernetes.io/name: gpunode
    app.kubernetes.io/instance: "gpunode"
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: gpunode
  validationActions: [Deny]
