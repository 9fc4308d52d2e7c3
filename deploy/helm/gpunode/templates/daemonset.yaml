{{- $files := include "gpunode.files" . }}
{{- $acts := not .Values.watchOnly }}
{{- $mode := include "gpunode.mode" . }}
{{- $dra := include "gpunode.dra" . }}
{{- $kubelet := .Values.kubelet.root | default "/var/lib/kubelet" | clean }}
{{- $nodeConfigs := include "gpunode.nodeConfigMap" . }}
{{- $layouts := include "gpunode.migConfigMap" . }}
{{- $prepare := list "prepare" "--root=/host" (printf "--folder=%s" .Values.prepare.folder) }}
{{- $runtime := list (printf "--engine=%s" .Values.prepare.engine) }}
{{- if include "gpunode.safeguard" (dict "chart" . "value" .Values.prepare.closeHandler) }}
{{- $runtime = append $runtime "--handler=closed" }}
{{- else if kindIs "bool" .Values.prepare.closeHandler }}
{{- $runtime = append $runtime "--handler=open" }}
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "gpunode.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "gpunode.labels" . | nindent 4 }}
  annotations:
    gpunode/defaults: {{ include "gpunode.defaults" . }}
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
      # NVML reports processes by their PIDs on the node.
      hostPID: true
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      enableServiceLinks: false
      {{- include "gpunode.placement" .Values | nindent 6 }}
      {{- if .Values.image.pullSecrets }}
      {{- include "gpunode.pullSecrets" . | nindent 6 }}
      {{- end }}
      {{- if and $acts .Values.prepare.enabled }}
      initContainers:
        - name: prepare
          {{- include "gpunode.container" . | nindent 10 }}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          args:
            {{- concat $prepare (ternary $runtime (list "--engine=leave") (empty $mode)) | toYaml | nindent 12 }}
          volumeMounts:
            - {name: root, mountPath: /host, mountPropagation: HostToContainer}
      {{- end }}
      containers:
        - name: agent
          {{- include "gpunode.container" . | nindent 10 }}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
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
              "allow" (include "gpunode.allowed" (dict "Values" .Values "steps" (list "reset" "reboot")))
              "mode" $mode
              "config-dir" (ternary "" "/etc/gpunode-configs" (empty $nodeConfigs))
              "default-config" (.Values.nodeConfigs).default
              "mig-layouts" (ternary "" "/etc/gpunode-mig/config.yaml" (empty $layouts))
              "mig-default" (.Values.mig).default
              "driver-root" .Values.driver.root
              "kubelet-root" .Values.kubelet.root
              "mig-strategy" .Values.devicePlugin.migStrategy
              "device-list-strategy" .Values.devicePlugin.deviceListStrategy
              "device-id-strategy" .Values.devicePlugin.deviceIDStrategy }}
            {{- if $value }}
            - {{ printf "--%s=%s" $flag $value | quote }}
            {{- end }}
            {{- end }}
            {{- range $flag, $isOn := dict
              "no-hold" (not .Values.driver.hold)
              "pass-device-specs" .Values.devicePlugin.passDeviceSpecs
              "manage-mig" (.Values.mig).manage
              "mig-on-demand" (.Values.dra).migOnDemand
              "answer-tenants" (.Values.tenantDiagnosis).enabled }}
            {{- if $isOn }}
            - --{{ $flag }}
            {{- end }}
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
            {{- if .Values.policy }}
            # Not a flag, so that what `kubectl gpunode` runs in this container follows it too.
            - {name: GPUNODE_POLICY, value: /etc/gpunode/policy.yaml}
            {{- end }}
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
            # NVML opens /dev directly, and a driver that loads later adds device nodes to it.
            - {name: dev, mountPath: /dev}
            - {name: state, mountPath: /host/run/gpunode}
            {{- if $acts }}
            - {name: dev, mountPath: /host/dev}
            - {name: records, mountPath: /host/var/lib/gpunode}
            - {name: cdi, mountPath: /host/run/cdi}
            - {name: device-plugins, mountPath: {{ printf "/host%s" .Values.kubelet.devicePlugins | quote }}}
            {{- end }}
            {{- if $dra }}
            - {name: plugin-registry, mountPath: {{ printf "/host%s/plugins_registry" $kubelet | quote }}}
            - {name: dra-plugin, mountPath: {{ printf "/host%s/plugins/gpu.nvidia.com" $kubelet | quote }}}
            {{- end }}
            {{- if $nodeConfigs }}
            - {name: node-configs, mountPath: /etc/gpunode-configs, readOnly: true}
            {{- end }}
            {{- if $layouts }}
            - {name: mig-layouts, mountPath: /etc/gpunode-mig, readOnly: true}
            {{- end }}
            {{- if $files }}
            - {name: files, mountPath: /etc/gpunode, readOnly: true}
            {{- end }}
            {{- if .Values.existingConfig.name }}
            - {name: existing-config, mountPath: /etc/gpunode-plugin, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
        {{- if and $mode .Values.prepare.enabled }}
        # The label can change at any time, and an init container runs only once.
        - name: prepare-runtime
          {{- include "gpunode.container" . | nindent 10 }}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          args:
            {{- concat $prepare $runtime (list (printf "--mode=%s" $mode)) | toYaml | nindent 12 }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          volumeMounts:
            - {name: root, mountPath: /host, mountPropagation: HostToContainer}
        {{- end }}
      volumes:
        - name: root
          hostPath: {path: /, type: Directory}
        - name: dev
          hostPath: {path: /dev, type: Directory}
        - name: state
          hostPath: {path: /run/gpunode, type: DirectoryOrCreate}
        {{- if $acts }}
        - name: records
          hostPath: {path: /var/lib/gpunode, type: DirectoryOrCreate}
        - name: cdi
          hostPath: {path: /run/cdi, type: DirectoryOrCreate}
        - name: device-plugins
          hostPath: {path: {{ quote .Values.kubelet.devicePlugins }}, type: Directory}
        {{- end }}
        {{- if $dra }}
        - name: plugin-registry
          hostPath: {path: {{ printf "%s/plugins_registry" $kubelet | quote }}, type: Directory}
        - name: dra-plugin
          hostPath: {path: {{ printf "%s/plugins/gpu.nvidia.com" $kubelet | quote }}, type: DirectoryOrCreate}
        {{- end }}
        {{- with $nodeConfigs }}
        - name: node-configs
          configMap: {name: {{ quote . }}}
        {{- end }}
        {{- with $layouts }}
        - name: mig-layouts
          configMap: {name: {{ quote . }}}
        {{- end }}
        {{- if $files }}
        - name: files
          configMap: {name: {{ include "gpunode.fullname" . }}}
        {{- end }}
        {{- with .Values.existingConfig.name }}
        - name: existing-config
          configMap: {name: {{ quote . }}}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
