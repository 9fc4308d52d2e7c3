{{- if (.Values.mps).enabled }}
{{- $nodes := merge (deepCopy (.Values.mps.nodeSelector | default dict)) (.Values.nodeSelector | default dict) }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "gpunode.fullname" . }}-mps
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "gpunode.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: gpunode-mps
      app.kubernetes.io/instance: {{ .Release.Name | quote }}
  # The end of this pod ends every MPS client on its node. So no upgrade replaces it, and it has no probe.
  updateStrategy:
    type: OnDelete
  template:
    metadata:
      labels:
        app.kubernetes.io/name: gpunode-mps
        app.kubernetes.io/instance: {{ .Release.Name | quote }}
    spec:
      automountServiceAccountToken: false
      # MPS knows its clients by their PIDs on the node.
      hostPID: true
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      {{- include "gpunode.placement" (set (omit .Values "nodeSelector") "nodeSelector" $nodes) | nindent 6 }}
      {{- if .Values.image.pullSecrets }}
      {{- include "gpunode.pullSecrets" . | nindent 6 }}
      {{- end }}
      containers:
        - name: mps
          {{- include "gpunode.container" . | nindent 10 }}
          # No limit: the MPS servers run in this container.
          resources:
            requests: {cpu: 10m, memory: 32Mi}
          args:
            - mps
            - --root=/host
            {{- with .Values.driver.root }}
            - {{ printf "--driver-root=%s" . | quote }}
            {{- end }}
          volumeMounts:
            - {name: root, mountPath: /host, readOnly: true, mountPropagation: HostToContainer}
            - {name: dev, mountPath: /dev}
            - {name: shm, mountPath: /host/dev/shm}
            - {name: state, mountPath: /host/run/gpunode}
            - {name: records, mountPath: /host/var/lib/gpunode}
      volumes:
        - name: root
          hostPath: {path: /, type: Directory}
        - name: dev
          hostPath: {path: /dev, type: Directory}
        - name: shm
          hostPath: {path: /dev/shm, type: Directory}
        - name: state
          hostPath: {path: /run/gpunode, type: DirectoryOrCreate}
        - name: records
          hostPath: {path: /var/lib/gpunode, type: DirectoryOrCreate}
{{- end }}
