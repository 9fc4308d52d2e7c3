rule_files: [gpunode-alerts.yaml]
tests:
  - name: one GPU hangs, and one has a finding but answers
    interval: 1m
    input_series:
      - {series: 'gpunode_driver_up{instance="a", Hostname="a", reason="ok"}', values: 1x20}
      - {series: 'gpunode_gpu_healthy{instance="a", Hostname="a", gpu="0", reason="nvlink-down"}', values: 0x20}
      - {series: 'gpunode_gpu_healthy{instance="a", Hostname="a", gpu="1", reason="hung"}', values: 0x20}
      - {series: 'gpunode_worker_failures_total{instance="a", Hostname="a"}', values: 0+1x20}
    alert_rule_test:
      - {alertname: GpuNotAnswering, eval_time: 30s}
      - alertname: GpuNotAnswering
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, Hostname: a, gpu: "1", reason: hung}
            exp_annotations: {summary: "GPU 1 of a gives no data: hung"}
      - {alertname: GpuWorkerKeepsFailing, eval_time: 2m}
      - alertname: GpuWorkerKeepsFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, Hostname: a}
            exp_annotations: {summary: Calls into the driver keep crashing or hanging on a}

  - name: a hung driver is one alert, and a released one is none
    interval: 1m
    input_series:
      - {series: 'gpunode_driver_up{instance="a", Hostname="a", reason="hung"}', values: 0x10}
      - {series: 'gpunode_gpu_healthy{instance="a", Hostname="a", gpu="0", reason="hung"}', values: 0x10}
      - {series: 'gpunode_driver_up{instance="b", Hostname="b", reason="released"}', values: 0x10}
    alert_rule_test:
      - {alertname: GpuNotAnswering, eval_time: 6m}
      - alertname: GpuDriverDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, Hostname: a, reason: hung}
            exp_annotations: {summary: "NVML does not start on a: hung"}

  - name: a finding is one alert, however many subjects it has
    interval: 1m
    input_series:
      - {series: 'gpunode_finding{Hostname="a", id="nvlink-down", severity="error", subject="x"}', values: 1x40}
      - {series: 'gpunode_finding{Hostname="a", id="nvlink-down", severity="error", subject="y"}', values: 1x40}
      - {series: 'gpunode_finding{Hostname="a", id="gpu-power-brake", severity="warning"}', values: 1x40}
      - {series: 'gpunode_finding{Hostname="a", id="compute-mode-exclusive", severity="info"}', values: 1x40}
      - {series: 'gpunode_findings_age_seconds{Hostname="a"}', values: 0+60x40}
    alert_rule_test:
      - alertname: GpuNodeBroken
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, Hostname: a, id: nvlink-down}
            exp_annotations: {summary: a has nvlink-down. Run gpunode doctor there.}
      - alertname: GpuNodeDegraded
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, Hostname: a, id: gpu-power-brake}
            exp_annotations: {summary: a has gpu-power-brake. Run gpunode doctor there.}
      - {alertname: GpuFindingsOutdated, eval_time: 20m}
      - alertname: GpuFindingsOutdated
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, Hostname: a}
            exp_annotations: {summary: The findings of a are more than 30 minutes old}

  - name: a workload's own fault pages nobody
    interval: 1m
    input_series:
      - {series: 'gpunode_finding{id="gpu-arch-not-in-binary", severity="error", impact="workload"}', values: 1x40}
      - {series: 'gpunode_finding{id="shm-too-small", severity="warning", impact="workload"}', values: 1x40}
    alert_rule_test:
      - {alertname: GpuNodeBroken, eval_time: 20m}
      - {alertname: GpuNodeDegraded, eval_time: 20m}

  - name: only a target that was gpunode counts as down
    interval: 1m
    input_series:
      - {series: 'gpunode_build_info{instance="a"}', values: 1 stale}
      - {series: 'up{instance="a"}', values: 1 0x20}
      - {series: 'up{instance="other"}', values: 0x20}
    alert_rule_test:
      - alertname: GpuExporterDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: gpunode on a cannot be scraped}

  - name: only a compute port counts as down
    interval: 1m
    input_series:
      - {series: 'gpunode_rdma_port_active{Hostname="a", adapter="mlx5_3", port="1", role="compute"}', values: 1 0x20}
      - {series: 'gpunode_rdma_port_active{Hostname="a", adapter="mlx5_4", port="1", role="unused"}', values: 0x20}
    alert_rule_test:
      - {alertname: RdmaPortDown, eval_time: 5m}
      - alertname: RdmaPortDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, Hostname: a, adapter: mlx5_3, port: "1", role: compute}
            exp_annotations: {summary: "Port mlx5_3:1 of a is not active"}

  - name: a flap fires until it has settled, and an old total or two losses never
    interval: 1m
    input_series:
      - series: 'gpunode_rdma_port_errors_total{Hostname="a", adapter="mlx5_0", port="1", role="compute", counter="link_downed"}'
        values: 0x60 1 2 3x90
      - series: 'gpunode_rdma_port_errors_total{Hostname="a", adapter="mlx5_1", port="1", role="compute", counter="link_downed"}'
        values: 40x60 41 42x90
    alert_rule_test:
      - alertname: RdmaLinkFlapping
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: critical, Hostname: a, adapter: mlx5_0, port: "1", role: compute, counter: link_downed}
            exp_annotations: {summary: "Port mlx5_0:1 of a keeps losing its link"}
      - {alertname: RdmaLinkFlapping, eval_time: 130m}

  - name: rising errors fire, and neither an old total nor those of a lost link do
    interval: 1m
    input_series:
      - {series: 'gpunode_rdma_port_errors_total{Hostname="a", adapter="mlx5_0", port="1", counter="symbol_error"}', values: 0+10x60}
      - {series: 'gpunode_rdma_port_errors_total{Hostname="a", adapter="mlx5_1", port="1", counter="symbol_error"}', values: 9000x60}
      - {series: 'gpunode_rdma_port_errors_total{Hostname="a", adapter="mlx5_2", port="1", counter="symbol_error"}', values: 0x10 900x50}
      - {series: 'gpunode_rdma_port_errors_total{Hostname="a", adapter="mlx5_2", port="1", counter="link_downed"}', values: 0x10 1x50}
    alert_rule_test:
      - alertname: RdmaLinkErrors
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: warning, Hostname: a, adapter: mlx5_0, port: "1", counter: symbol_error}
            exp_annotations: {summary: "symbol_error rises on mlx5_0:1 of a"}
