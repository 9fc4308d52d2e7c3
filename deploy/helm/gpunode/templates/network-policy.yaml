{{- $policy := .Values.metrics.networkPolicy | default dict }}
{{- if include "gpunode.safeguard" (dict "chart" . "value" $policy.enabled) }}
# The kubelet's probes come from the pod's own node, which a NetworkPolicy always admits.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "gpunode.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "gpunode.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/instance: {{ .Release.Name | quote }}
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [gpunode, gpunode-controller]}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: {{ .Values.metrics.port }}
        {{- if (.Values.controller).enabled }}
        - port: {{ .Values.controller.port }}
        {{- end }}
      from:
        {{- with $policy.from }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        - podSelector: {}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
        {{- end }}
{{- end }}
