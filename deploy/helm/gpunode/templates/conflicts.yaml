{{- /* It renders nothing, and refuses the combinations of values that the schema cannot judge. */ -}}
{{- $nodeConfigs := .Values.nodeConfigs | default dict }}
{{- $mig := .Values.mig | default dict }}
{{- $dra := .Values.dra | default dict }}
{{- $named := $nodeConfigs.configs | default dict }}
{{- $wantsMps := false }}
{{- range append (values $named) .Values.config }}
{{- $wantsMps = or $wantsMps (((.).sharing).mps).resources }}
{{- if and (((.).sharing).mps).resources (((.).sharing).timeSlicing).resources }}
{{- fail "a configuration may have sharing.mps or sharing.timeSlicing, not both" }}
{{- end }}
{{- end }}
{{- $acts := or (include "gpunode.mode" .) (include "gpunode.nodeConfigMap" .) $mig.manage (.Values.mps).enabled }}
{{- range $problem, $isSo := dict
  "set either config or existingConfig.name, not both" (and .Values.config .Values.existingConfig.name)
  "set either nodeConfigs.configs or nodeConfigs.existingConfigMap, not both" (and $named $nodeConfigs.existingConfigMap)
  "nodeConfigs.default names none of nodeConfigs.configs" (and $nodeConfigs.default (not $nodeConfigs.existingConfigMap) (not (hasKey $named ($nodeConfigs.default | default ""))))
  "set either mig.layouts or mig.existingConfigMap, not both" (and $mig.layouts $mig.existingConfigMap)
  "mig.default, mig.layouts and mig.existingConfigMap need mig.manage=true" (and (or $mig.default $mig.layouts $mig.existingConfigMap) (not $mig.manage))
  "dra.migOnDemand needs dra.enabled=true" (and $dra.migOnDemand (not (include "gpunode.dra" .)))
  "sharing.mps needs mps.enabled=true" (and $wantsMps (not (.Values.mps).enabled))
  "watchOnly rules out mode, nodeConfigs, dra, mig and mps; to watch only some nodes, use mode=watch with watchOnly=false" (and .Values.watchOnly $acts)
  "prepare.closeHandler needs prepare.enabled=true and watchOnly=false" (and .Values.prepare.closeHandler (or .Values.watchOnly (not .Values.prepare.enabled))) }}
{{- if $isSo }}
{{- fail $problem }}
{{- end }}
{{- end }}
