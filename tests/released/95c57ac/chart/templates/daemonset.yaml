{{- $files := include "gpunode.files" . }}
{{- $acts := not .Values.watchOnly }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "gpunode.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "gpunode.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "gpunode.selector" . | nindent 6 }}
  updateStrategy:
    {{- if eq .Values.updateStrategy.type "OnDelete" }}
    type: OnDelete
    {{- else }}
    {{- toYaml .Values.updateStrategy | nindent 4 }}
    {{- end }}
  template:
    metadata:
      labels:
        {{- include "gpunode.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations:
        kubectl.kubernetes.io/default-container: agent
        {{- with $files }}
        checksum/config: {{ sha256sum . | quote }}
        {{- end }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "gpunode.serviceAccount" . }}
      # NVML names processes by the node's PIDs.
      hostPID: true
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      enableServiceLinks: false
      {{- range $key, $value := pick .Values "priorityClassName" "nodeSelector" "affinity" "tolerations" }}
      {{- if $value }}
      {{- toYaml (dict $key $value) | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- if and $acts .Values.prepare.enabled }}
      initContainers:
        - name: prepare
          {{- include "gpunode.container" . | nindent 10 }}
          args:
            - prepare
            - --root=/host
            - {{ printf "--folder=%s" .Values.prepare.folder | quote }}
            - --engine={{ .Values.prepare.engine }}
          volumeMounts:
            - {name: root, mountPath: /host, mountPropagation: HostToContainer}
      {{- end }}
      containers:
        - name: agent
          {{- include "gpunode.container" . | nindent 10 }}
          args:
            - agent
            - --root=/host
            - --listen=:{{ .Values.metrics.port }}
            {{- if $acts }}
            - {{ printf "--hook-path=%s/gpunode" (trimSuffix "/" .Values.prepare.folder) | quote }}
            {{- else }}
            - --watch-only
            {{- end }}
            {{- range $flag, $value := dict
              "driver-root" .Values.driver.root
              "kubelet-root" .Values.kubelet.root
              "mig-strategy" .Values.devicePlugin.migStrategy
              "device-list-strategy" .Values.devicePlugin.deviceListStrategy
              "device-id-strategy" .Values.devicePlugin.deviceIDStrategy }}
            {{- if $value }}
            - {{ printf "--%s=%s" $flag $value | quote }}
            {{- end }}
            {{- end }}
            {{- if not .Values.driver.hold }}
            - --no-hold
            {{- end }}
            {{- if .Values.devicePlugin.passDeviceSpecs }}
            - --pass-device-specs
            {{- end }}
            {{- if .Values.config }}
            - --config-file=/etc/gpunode/config.yaml
            {{- else if .Values.existingConfig.name }}
            - --config-file=/etc/gpunode-plugin/{{ .Values.existingConfig.key }}
            {{- end }}
            {{- if .Values.metrics.collectors }}
            - --collectors=/etc/gpunode/counters.csv
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ .Values.metrics.port }}}
          startupProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          volumeMounts:
            - {name: root, mountPath: /host, readOnly: true, mountPropagation: HostToContainer}
            # NVML opens /dev by itself, and a driver that arrives late adds to it.
            - {name: dev, mountPath: /dev}
            - {name: state, mountPath: /host/run/gpunode}
            {{- if $acts }}
            - {name: dev, mountPath: /host/dev}
            - {name: cdi, mountPath: /host/run/cdi}
            - {name: device-plugins, mountPath: {{ printf "/host%s" .Values.kubelet.devicePlugins | quote }}}
            {{- end }}
            {{- if $files }}
            - {name: files, mountPath: /etc/gpunode, readOnly: true}
            {{- end }}
            {{- if .Values.existingConfig.name }}
            - {name: existing-config, mountPath: /etc/gpunode-plugin, readOnly: true}
            {{- end }}
      volumes:
        - name: root
          hostPath: {path: /, type: Directory}
        - name: dev
          hostPath: {path: /dev, type: Directory}
        - name: state
          hostPath: {path: /run/gpunode, type: DirectoryOrCreate}
        {{- if $acts }}
        - name: cdi
          hostPath: {path: /run/cdi, type: DirectoryOrCreate}
        - name: device-plugins
          hostPath: {path: {{ quote .Values.kubelet.devicePlugins }}, type: Directory}
        {{- end }}
        {{- if $files }}
        - name: files
          configMap: {name: {{ include "gpunode.fullname" . }}}
        {{- end }}
        {{- with .Values.existingConfig.name }}
        - name: existing-config
          configMap: {name: {{ quote . }}}
        {{- end }}
