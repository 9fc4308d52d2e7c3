{{- if and (include "gpunode.dra" .) (dig "deviceClasses" true (.Values.dra | default dict)) }}
{{- range list "gpu" "mig" }}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: {{ . }}.nvidia.com
  labels:
    {{- include "gpunode.labels" $ | nindent 4 }}
spec:
  selectors:
    - cel:
        expression: device.driver == 'gpu.nvidia.com' && device.attributes['gpu.nvidia.com'].type == '{{ . }}'
  {{- if eq . "gpu" }}
  # A cluster without the feature DRAExtendedResource drops this.
  extendedResourceName: nvidia.com/gpu
  {{- end }}
{{- end }}
{{- end }}
