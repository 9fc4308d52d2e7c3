{{- with include "gpunode.files" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "gpunode.fullname" $ }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "gpunode.labels" $ | nindent 4 }}
data:
  {{- . | nindent 2 }}
{{- end }}
{{- with (.Values.nodeConfigs).configs }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "gpunode.nodeConfigMap" $ }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "gpunode.labels" $ | nindent 4 }}
data:
  {{- range $name, $config := . }}
  {{ quote $name }}: |
    {{- include "gpunode.pluginConfig" $config | nindent 4 }}
  {{- end }}
{{- end }}
{{- with (.Values.mig).layouts }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "gpunode.migConfigMap" $ }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "gpunode.labels" $ | nindent 4 }}
data:
  config.yaml: |
    {{- dict "version" "v1" "mig-configs" . | toYaml | nindent 4 }}
{{- end }}
