{{- if and .Values.rbac.create .Values.rbac.ownNodeOnly (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) }}
{{- $name := include "gpunode.fullname" . }}
{{- $isAgent := printf "request.userInfo.username == \"system:serviceaccount:%s:%s\"" .Release.Namespace (include "gpunode.serviceAccount" .) }}
{{- $ownNodes := `request.userInfo.?extra[?"authentication.kubernetes.io/node-name"].orValue([])` }}
{{- /* Not the labels that steer it or the GPU Operator, such as mig.config, device-plugin.config and gpu.deploy. */}}
{{- $ownLabels := list
  "gpu[.](present|machine|product|count|replicas|sharing-strategy|memory|family|mode|clique|multiprocessors)"
  "gpu[.](compute|slices|engines)[.].+" "cuda[.](driver|runtime).+" "mig-.+" "mig[.](capable|strategy|config[.]state)"
  "mps[.]capable" "vgpu[.]present" "gfd[.]timestamp" }}
{{- $policies := list $name }}
# RBAC lets the agents patch every node. This policy restricts each to the node that its token names, and to
# what is its own there. So it can neither grant itself a repair nor forge the controller's state.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "gpunode.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [nodes, nodes/status]
  matchConditions:
    - name: is-an-agent
      expression: {{ $isAgent }}
  variables:
    {{- range $name, $field := dict "Labels" "labels" "Annotations" "annotations" }}
    - name: new{{ $name }}
      expression: object.metadata.?{{ $field }}.orValue({})
    - name: old{{ $name }}
      expression: oldObject.metadata.?{{ $field }}.orValue({})
    {{- end }}
  validations:
    - expression: object.metadata.name in {{ $ownNodes }}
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
        key.matches("^nvidia[.]com/({{ join "|" $ownLabels }})$")))
      message: a gpunode agent may change only labels under nvidia.com/ that are its own
      reason: Forbidden
    - expression: >-
        [variables.newAnnotations, variables.oldAnnotations].all(annotations, annotations.all(key,
        key == "gpunode/repair-report" || variables.newAnnotations[?key] == variables.oldAnnotations[?key]))
      message: a gpunode agent may change only the annotation gpunode/repair-report
      reason: Forbidden
    - expression: >-
        {{- range list "addresses" "allocatable" "capacity" "daemonEndpoints" "images" "nodeInfo" "volumesAttached" "volumesInUse" }}
        object.?status.?{{ . }} == oldObject.?status.?{{ . }} &&
        {{- end }}
        object.?status.?conditions.orValue([]).filter(each, each.type != "GPUProblem") ==
        oldObject.?status.?conditions.orValue([]).filter(each, each.type != "GPUProblem")
      message: of a node's status, a gpunode agent may change only the condition GPUProblem
      reason: Forbidden
{{- if include "gpunode.dra" . }}
{{- $policies = append $policies (printf "%s-slices" $name) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-slices
  labels:
    {{- include "gpunode.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [resource.k8s.io]
        apiVersions: [v1]
        operations: [CREATE, UPDATE, DELETE]
        resources: [resourceslices]
  matchConditions:
    - name: is-an-agent
      expression: {{ $isAgent }}
  variables:
    # An update can change neither the node, the driver nor the pool's name.
    - name: spec
      expression: 'request.operation == "DELETE" ? oldObject.spec : object.spec'
  validations:
    - expression: >-
        variables.spec.?nodeName.orValue("") in {{ $ownNodes }} &&
        variables.spec.driver == "gpu.nvidia.com" && variables.spec.pool.name == variables.spec.nodeName
      message: a gpunode agent may change only the slices of gpu.nvidia.com for its own node
      reason: Forbidden
{{- end }}
{{- range $policies }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ . }}
  labels:
    {{- include "gpunode.labels" $ | nindent 4 }}
spec:
  policyName: {{ . }}
  validationActions: [Deny]
{{- end }}
{{- end }}
