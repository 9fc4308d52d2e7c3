rule_files: [gpunode-repair-alerts.yaml]
tests:
  - name: two replicas raise each alert once, and a repair that goes well raises none
    interval: 1m
    input_series:
      - {series: 'gpunode_controller_breaker_open{job="j", instance="a"}', values: 0x9 1x30}
      - {series: 'gpunode_controller_breaker_open{job="j", instance="b"}', values: 0x9 1x30}
      - {series: 'gpunode_repair_phase_seconds{instance="a", node="x", phase="needs-person", cause="c"}', values: 0+60x40}
      - {series: 'gpunode_repair_phase_seconds{instance="b", node="x", phase="needs-person", cause="c"}', values: 0+60x40}
      - {series: 'gpunode_repair_phase_seconds{instance="a", node="y", phase="draining", cause="c"}', values: 0+60x40}
      - {series: 'gpunode_repair_phase_seconds{instance="a", node="z", phase="rebooting", cause="c"}', values: 0+60x15 stale}
      - {series: 'gpunode_repair_phase_seconds{instance="a", node="w", phase="waiting", cause="c"}', values: 0+60x40}
    alert_rule_test:
      - {alertname: GpuRepairBreakerOpen, eval_time: 5m}
      - alertname: GpuRepairBreakerOpen
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, job: j}
            exp_annotations: {summary: No GPU is repaired until the breaker is closed. Run kubectl gpunode repairs.}
      - alertname: GpuRepairNeedsPerson
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, node: x, cause: c}
            exp_annotations: {summary: The repair of x for c needs a person. Run kubectl gpunode repairs.}
      - {alertname: GpuRepairStuck, eval_time: 15m}
      - alertname: GpuRepairStuck
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, node: "y", phase: draining}
            exp_annotations: {summary: y has been draining for over 30 minutes. Run kubectl gpunode repairs.}

  - name: a pod that stays on its faulty GPU is named, and one that is evicted is not
    interval: 1m
    input_series:
      - {series: 'gpunode_affected_pod{Hostname="x", id="gpu-xid-fault", namespace="ml", pod="stays"}', values: 1x10}
      - {series: 'gpunode_affected_pod{Hostname="x", id="gpu-xid-fault", namespace="ml", pod="evicted"}', values: 1 stale}
      - {series: 'gpunode_agent_silent_seconds{instance="a", node="x"}', values: 900+60x10}
    alert_rule_test:
      - alertname: GpuPodOnUnfitGpu
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, Hostname: x, id: gpu-xid-fault, namespace: ml, pod: stays}
            exp_annotations: {summary: Pod ml/stays has a GPU with gpu-xid-fault on x. Replace the pod.}
      - alertname: GpuAgentSilent
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, node: x}
            exp_annotations: {summary: "The agent of x has stopped reporting, so its GPUs are not watched"}

  - name: a controller fails by refused calls or by being down, and not by one failed call
    interval: 1m
    input_series:
      - {series: 'gpunode_controller_api_failures_total{instance="refused"}', values: 0+4x20}
      - {series: 'gpunode_controller_api_failures_total{instance="fine"}', values: 0 1x20}
      - {series: 'gpunode_controller_up{instance="down"}', values: 1 stale}
      - {series: 'up{instance="down"}', values: 1 0x20}
      - {series: 'up{instance="other"}', values: 0x20}
    alert_rule_test:
      - alertname: GpuControllerFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: refused}
            exp_annotations: {summary: "The controller at refused is down, or its calls to the API server fail. Read its log."}
          - exp_labels: {severity: warning, instance: down}
            exp_annotations: {summary: "The controller at down is down, or its calls to the API server fail. Read its log."}
