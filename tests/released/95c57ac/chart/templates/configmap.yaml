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
