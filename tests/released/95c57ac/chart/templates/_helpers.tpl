{{- define "gpunode.fullname" -}}
{{- ternary .Release.Name (printf "%s-gpunode" .Release.Name) (contains "gpunode" .Release.Name) | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{- /* `kubectl gpunode` finds the agents by the first of these. */ -}}
{{- define "gpunode.selector" -}}
app.kubernetes.io/name: gpunode
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "gpunode.labels" -}}
{{ include "gpunode.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "gpunode.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (include "gpunode.fullname" .) -}}
{{- end }}

{{- /* The files of the chart's ConfigMap. */ -}}
{{- define "gpunode.files" -}}
{{- $files := dict }}
{{- if and .Values.config .Values.existingConfig.name }}
{{- fail "set either config or existingConfig.name, not both" }}
{{- end }}
{{- with .Values.config }}
{{- $_ := set $files "config.yaml" (toYaml (merge (deepCopy .) (dict "version" "v1"))) }}
{{- end }}
{{- with .Values.metrics.collectors }}
{{- $_ := set $files "counters.csv" . }}
{{- end }}
{{- with $files }}{{ toYaml . }}{{ end }}
{{- end }}

{{- /* What both containers have. Only a privileged one may open GPUs that were not allocated to it. */ -}}
{{- define "gpunode.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  privileged: true
  readOnlyRootFilesystem: true
# The usual path would leave a file in the node's /dev.
terminationMessagePath: /tmp/termination-log
terminationMessagePolicy: FallbackToLogsOnError
resources:
  {{- toYaml .Values.resources | nindent 2 }}
{{- end }}
