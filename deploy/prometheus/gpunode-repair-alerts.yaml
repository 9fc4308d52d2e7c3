# Alerts on repairs, from the series of the controller and the agents. Each replica of the controller has them all,
# hence `max`. Test them with `promtool test rules gpunode-repair-alerts.test.yaml`.
groups:
  - name: gpunode-repair
    rules:
      - alert: GpuRepairBreakerOpen
        expr: max by (job) (gpunode_controller_breaker_open) == 1
        labels: {severity: critical}
        annotations:
          summary: No GPU is repaired until the breaker is closed. Run kubectl gpunode repairs.
      - alert: GpuRepairNeedsPerson
        expr: max by (node, cause) (gpunode_repair_phase_seconds{phase="needs-person"})
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The repair of {{ $labels.node }} for {{ $labels.cause }} needs a person. Run kubectl gpunode repairs."
      - alert: GpuRepairStuck
        expr: max by (node, phase) (gpunode_repair_phase_seconds{phase=~"draining|resetting|rebooting|testing"}) > 1800
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} has been {{ $labels.phase }} for over 30 minutes. Run kubectl gpunode repairs."
      - alert: GpuPodOnUnfitGpu
        expr: max by (Hostname, id, namespace, pod) (gpunode_affected_pod)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Pod {{ $labels.namespace }}/{{ $labels.pod }} has a GPU with {{ $labels.id }} on {{ $labels.Hostname }}. Replace the pod."
      - alert: GpuAgentSilent
        expr: max by (node) (gpunode_agent_silent_seconds)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The agent of {{ $labels.node }} has stopped reporting, so its GPUs are not watched"
      - alert: GpuControllerFailing
        expr: >-
          gpunode_controller_up == 0 or increase(gpunode_controller_api_failures_total[5m]) > 0
          or (up == 0 and on (job, instance) last_over_time(gpunode_controller_up[1d]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The controller at {{ $labels.instance }} is down, or its calls to the API server fail. Read its log."
