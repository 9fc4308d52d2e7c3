{{- if (.Values.controller).enabled }}
{{- $controller := .Values.controller }}
{{- $allowed := include "gpunode.allowed" (dict "Values" .Values "steps" (list "evict" "reset" "reboot")) }}
{{- if not (hasKey $controller "port") }}
{{- fail "controller has no defaults: upgrade with --reset-then-reuse-values, not --reuse-values" }}
{{- end }}
{{- if and $allowed .Values.watchOnly }}
{{- fail "controller.allow needs agents that offer the GPUs, so watchOnly must be false" }}
{{- end }}
{{- if and $allowed .Values.rbac.create .Values.rbac.ownNodeOnly (semverCompare "<1.30.0-0" .Capabilities.KubeVersion.Version) }}
{{- fail "before Kubernetes 1.30, one agent could have every node drained: set rbac.ownNodeOnly=false to accept that" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "gpunode.fullname" . }}-controller
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "gpunode.labels" . | nindent 4 }}
spec:
  replicas: {{ $controller.replicas }}
  selector:
    matchLabels:
      {{- include "gpunode.controllerSelector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "gpunode.controllerSelector" . | nindent 8 }}
    spec:
      serviceAccountName: {{ include "gpunode.serviceAccount" . }}-controller
      enableServiceLinks: false
      {{- include "gpunode.placement" $controller | nindent 6 }}
      {{- if .Values.image.pullSecrets }}
      {{- include "gpunode.pullSecrets" . | nindent 6 }}
      {{- end }}
      containers:
        - name: controller
          {{- include "gpunode.image" . | nindent 10 }}
          {{- include "gpunode.unprivileged" . | nindent 10 }}
          resources:
            {{- toYaml $controller.resources | nindent 12 }}
          args:
            - controller
            - --allow={{ $allowed | default "none" }}
            - --budget={{ $controller.budget }}
            - --drain-timeout={{ int $controller.drainTimeout }}
            - --step-timeout={{ int $controller.stepTimeout }}
            - --namespace={{ .Release.Namespace }}
            - --lease={{ include "gpunode.fullname" . }}
            - --listen=:{{ $controller.port }}
            {{- with .Values.nodeSelector }}
            {{- $terms := list }}
            {{- range $key, $value := . }}
            {{- $terms = append $terms (printf "%s=%s" $key $value) }}
            {{- end }}
            - {{ printf "--selector=%s" (join "," $terms) | quote }}
            {{- end }}
            {{- range $controller.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ $controller.port }}}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
{{- end }}
