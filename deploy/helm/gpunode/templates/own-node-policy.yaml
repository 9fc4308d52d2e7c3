{{- if and .Values.rbac.create .Values.rbac.ownNodeOnly (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) }}
# RBAC lets the agents patch every node. This policy restricts each to the node that its token names, and to
# what is its own there. So it can neither grant itself a repair nor forge the controller's state.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "gpunode.fullname" . }}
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
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ include "gpunode.serviceAccount" . }}"
  variables:
    {{- range $name, $field := dict "Labels" "labels" "Annotations" "annotations" }}
    - name: new{{ $name }}
      expression: object.metadata.?{{ $field }}.orValue({})
    - name: old{{ $name }}
      expression: oldObject.metadata.?{{ $field }}.orValue({})
    {{- end }}
  validations:
    - expression: object.metadata.name in request.userInfo.?extra[?"authentication.kubernetes.io/node-name"].orValue([])
      message: a gpunode agent may change only its own node
      reason: Forbidden
    - expression: object.?spec == oldObject.?spec
      message: a gpunode agent may not change a node's spec
      reason: Forbidden
    - expression: >-
        [variables.newLabels, variables.oldLabels].all(labels, labels.all(key,
        key.startsWith("nvidia.com/") || variables.newLabels[?key] == variables.oldLabels[?key]))
      message: a gpunode agent may change only labels under nvidia.com/
      reason: Forbidden
    - expression: >-
        [variables.newAnnotations, variables.oldAnnotations].all(annotations, annotations.all(key,
        key == "gpunode/repair-report" || variables.newAnnotations[?key] == variables.oldAnnotations[?key]))
      message: a gpunode agent may change only the annotation gpunode/repair-report
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "gpunode.fullname" . }}
  labels:
    {{- include "gpunode.labels" . | nindent 4 }}
spec:
  policyName: {{ include "gpunode.fullname" . }}
  validationActions: [Deny]
{{- end }}
