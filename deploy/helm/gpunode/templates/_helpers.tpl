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

{{- /*
"safe" or "released". The DaemonSet records it, so each upgrade keeps it. An upgrade that finds no record is
one from a chart without `defaults`, unless it sees that the DaemonSet is gone.
*/ -}}
{{- define "gpunode.defaults" -}}
{{- if .Values.defaults }}
{{- .Values.defaults }}
{{- else if .Release.IsInstall }}
{{- "safe" }}
{{- else }}
{{- $agents := lookup "apps/v1" "DaemonSet" .Release.Namespace (include "gpunode.fullname" .) }}
{{- if and (not $agents) (lookup "v1" "ServiceAccount" .Release.Namespace "default") }}
{{- "safe" }}
{{- else }}
{{- dig "metadata" "annotations" "gpunode/defaults" "released" $agents }}
{{- end }}
{{- end }}
{{- end }}

{{- /* "true" if `value` is on, or is not set and the defaults are safe. */ -}}
{{- define "gpunode.safeguard" -}}
{{- if ternary .value (eq (include "gpunode.defaults" .chart) "safe") (kindIs "bool" .value) }}true{{ end }}
{{- end }}

{{- /* In these, and wherever a value is read as `(.Values.a).b`: `--reuse-values` brings no newer default. */ -}}
{{- define "gpunode.dra" -}}
{{- if or (.Values.dra).enabled (eq (.Values.mode | default "") "dra") }}true{{ end }}
{{- end }}

{{- /* The mode of a node without the label; "" if the label is not followed. */ -}}
{{- define "gpunode.mode" -}}
{{- .Values.mode | default (ternary "plugin" "" (not (empty (.Values.dra).enabled))) }}
{{- end }}

{{- define "gpunode.nodeConfigMap" -}}
{{- if (.Values.nodeConfigs).configs }}
{{- include "gpunode.fullname" . }}-node-configs
{{- else }}
{{- (.Values.nodeConfigs).existingConfigMap | default "" }}
{{- end }}
{{- end }}

{{- define "gpunode.migConfigMap" -}}
{{- if (.Values.mig).layouts }}
{{- include "gpunode.fullname" . }}-mig-layouts
{{- else }}
{{- (.Values.mig).existingConfigMap | default "" }}
{{- end }}
{{- end }}

{{- define "gpunode.pluginConfig" -}}
{{- toYaml (merge (deepCopy (. | default dict)) (dict "version" "v1")) }}
{{- end }}

{{- /* Those of the settings that are not empty, for a pod's spec. */ -}}
{{- define "gpunode.placement" -}}
{{- $placement := dict }}
{{- range $key, $value := pick . "priorityClassName" "nodeSelector" "affinity" "tolerations" }}
{{- if $value }}
{{- $_ := set $placement $key $value }}
{{- end }}
{{- end }}
{{- with $placement }}{{ toYaml . }}{{ end }}
{{- end }}

{{- define "gpunode.unprivileged" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{- /* The files of the chart's ConfigMap. */ -}}
{{- define "gpunode.files" -}}
{{- $files := dict }}
{{- with .Values.config }}
{{- $_ := set $files "config.yaml" (include "gpunode.pluginConfig" .) }}
{{- end }}
{{- with .Values.policy }}
{{- $_ := set $files "policy.yaml" (toYaml (dict "findings" .)) }}
{{- end }}
{{- with .Values.metrics.collectors }}
{{- $_ := set $files "counters.csv" . }}
{{- end }}
{{- with $files }}{{ toYaml . }}{{ end }}
{{- end }}

{{- /* Settings of each container on a node. They are privileged, to open GPUs that were not allocated to them. */ -}}
{{- define "gpunode.container" -}}
{{ include "gpunode.image" . }}
securityContext:
  privileged: true
  readOnlyRootFilesystem: true
# The default path would leave a file in the node's /dev.
terminationMessagePath: /tmp/termination-log
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}
