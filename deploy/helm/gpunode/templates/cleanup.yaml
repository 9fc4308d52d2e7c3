{{- /* All of this exists only while `helm uninstall` runs. A Job that failed stays, for its log. */ -}}
{{- define "gpunode.cleanupMetadata" -}}
labels:
  {{- include "gpunode.labels" . | nindent 2 }}
annotations:
  helm.sh/hook: pre-delete
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
{{- if (.Values.cleanup).enabled }}
{{- $name := printf "%s-cleanup" (include "gpunode.fullname" . | trunc 55 | trimSuffix "-") }}
{{- $account := printf "%s-cleanup" (include "gpunode.serviceAccount" .) }}
{{- $timeout := int (.Values.cleanup.timeout | default 240) }}
{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $account }}
  namespace: {{ .Release.Namespace | quote }}
  {{- include "gpunode.cleanupMetadata" . | nindent 2 }}
{{- end }}
{{- if .Values.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  {{- include "gpunode.cleanupMetadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, patch]
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  {{- include "gpunode.cleanupMetadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [podtemplates]
    resourceNames: [{{ $name }}]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, create]
  - apiGroups: [apps]
    resources: [daemonsets, deployments]
    verbs: [deletecollection]
{{- range list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ . }}Binding
metadata:
  name: {{ $name }}
  {{- if eq . "Role" }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- end }}
  {{- include "gpunode.cleanupMetadata" $ | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ . }}
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ $account }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}
---
apiVersion: v1
kind: PodTemplate
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  {{- include "gpunode.cleanupMetadata" . | nindent 2 }}
    gpunode/selector: app.kubernetes.io/instance={{ .Release.Name }},app.kubernetes.io/name in (gpunode, gpunode-controller, gpunode-mps)
template:
  metadata:
    labels:
      app.kubernetes.io/name: gpunode-cleanup
  spec:
    restartPolicy: Never
    automountServiceAccountToken: false
    hostPID: true
    enableServiceLinks: false
    tolerations:
      - operator: Exists
    {{- include "gpunode.placement" (pick .Values "priorityClassName") | nindent 4 }}
    {{- if .Values.image.pullSecrets }}
    {{- include "gpunode.pullSecrets" . | nindent 4 }}
    {{- end }}
    containers:
      - name: cleanup
        {{- include "gpunode.container" . | nindent 8 }}
        args:
          - cleanup
          - --root=/host
          - {{ printf "--folder=%s" .Values.prepare.folder | quote }}
          {{- with .Values.kubelet.root }}
          - {{ printf "--kubelet-root=%s" . | quote }}
          {{- end }}
          {{- if not .Values.prepare.enabled }}
          - --keep-installation
          {{- end }}
        volumeMounts:
          - {name: root, mountPath: /host, mountPropagation: HostToContainer}
    volumes:
      - name: root
        hostPath: {path: /, type: Directory}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  {{- include "gpunode.cleanupMetadata" . | nindent 2 }}
    helm.sh/hook-weight: "1"
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  activeDeadlineSeconds: {{ add $timeout 30 }}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: gpunode-cleanup
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $account }}
      enableServiceLinks: false
      {{- $drained := dict "key" "node.kubernetes.io/unschedulable" "operator" "Exists" }}
      {{- $tolerations := append (.Values.tolerations | default list) $drained }}
      {{- include "gpunode.placement" (set (omit .Values "tolerations") "tolerations" $tolerations) | nindent 6 }}
      {{- if .Values.image.pullSecrets }}
      {{- include "gpunode.pullSecrets" . | nindent 6 }}
      {{- end }}
      containers:
        - name: cleanup
          {{- include "gpunode.image" . | nindent 10 }}
          {{- include "gpunode.unprivileged" . | nindent 10 }}
          args:
            - cleanup
            - --cluster={{ .Release.Namespace }}/{{ $name }}
            - --timeout={{ $timeout }}
{{- end }}
