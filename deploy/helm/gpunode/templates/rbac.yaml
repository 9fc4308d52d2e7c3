{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "gpunode.serviceAccount" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "gpunode.labels" . | nindent 4 }}
{{- end }}
{{- if .Values.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "gpunode.fullname" . }}
  labels:
    {{- include "gpunode.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    {{- $repairs := include "gpunode.allowed" (dict "Values" .Values "steps" (list "reset" "reboot")) }}
    {{- $watches := or $repairs (include "gpunode.mode" .) (include "gpunode.nodeConfigMap" .) (.Values.mig).manage }}
    verbs: [get{{ if not .Values.watchOnly }}, patch{{ end }}{{ if $watches }}, watch{{ end }}]
  # The GPUProblem condition.
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  {{- if (.Values.tenantDiagnosis).enabled }}
  # A tenant asks by a label on its pod.
  - apiGroups: [""]
    resources: [pods]
    verbs: [watch]
  {{- end }}
  {{- if include "gpunode.dra" . }}
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get]
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices]
    verbs: [list, create, update, delete]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "gpunode.fullname" . }}
  labels:
    {{- include "gpunode.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "gpunode.fullname" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "gpunode.serviceAccount" . }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
