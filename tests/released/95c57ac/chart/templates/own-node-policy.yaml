{{- if and .Values.rbac.create .Values.rbac.ownNodeOnly (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) }}
# RBAC lets the agents patch every node. This narrows each to the node that its token names.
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
  validations:
    - expression: object.metadata.name in request.userInfo.?extra[?"authentication.kubernetes.io/node-name"].orValue([])
      message: a gpunode agent may change only its own node
      reason: Forbidden
    - expression: object.?spec == oldObject.?spec
      message: a gpunode agent may not change a node's spec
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
