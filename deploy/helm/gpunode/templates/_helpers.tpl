{{- define "gpunode.fullname" -}}
{{- ternary .Release.Name (printf "%s-gpunode" .Release.Name) (contains "gpunode" .Release.Name) | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{- /* `kubectl gpunode` finds the agents by the first of these labels. */ -}}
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

{{- define "gpunode.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{- define "gpunode.pullSecrets" -}}
imagePullSecrets:
  {{- range .Values.image.pullSecrets }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}

{{- /* Not the agents' labels, which the DaemonSet selects. */ -}}
{{- define "gpunode.controllerSelector" -}}
app.kubernetes.io/name: gpunode-controller
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- /* Which of the `steps` the controller may take, with commas. `--reuse-values` brings no `controller`. */ -}}
{{- define "gpunode.allowed" -}}
{{- $allowed := list }}
{{- range .steps }}
{{- if and ($.Values.controller).enabled (get (($.Values.controller).allow | default dict) .) }}
{{- $allowed = append $allowed . }}
{{- end }}
{{- end }}
{{- join "," $allowed }}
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
{{- with .Values.policy }}
{{- $_ := set $files "policy.yaml" (toYaml (dict "findings" .)) }}
{{- end }}
{{- with .Values.metrics.collectors }}
{{- $_ := set $files "counters.csv" . }}
{{- end }}
{{- with $files }}{{ toYaml . }}{{ end }}
{{- end }}

{{- /* Settings of both containers. They are privileged, to open GPUs that were not allocated to them. */ -}}
{{- define "gpunode.container" -}}
{{ include "gpunode.image" . }}
securityContext:
  privileged: true
  readOnlyRootFilesystem: true
# The default path would leave a file in the node's /dev.
terminationMessagePath: /tmp/termination-log
terminationMessagePolicy: FallbackToLogsOnError
resources:
  {{- toYaml .Values.resources | nindent 2 }}
{{- end }}
