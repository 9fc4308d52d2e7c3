# Alerts on the series of `gpunode metrics`. Test them with `promtool test rules gpunode-alerts.test.yaml`.
groups:
  - name: gpunode
    rules:
      - alert: GpuNotAnswering
        expr: >-
          gpunode_gpu_healthy{reason=~"hung|crashed|lost|reset-required|error"} == 0
          unless on (job, instance) gpunode_driver_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.Hostname }} gives no data: {{ $labels.reason }}"
      - alert: GpuDriverDown
        expr: gpunode_driver_up{reason!="released"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "NVML does not start on {{ $labels.Hostname }}: {{ $labels.reason }}"
      - alert: GpuNodeBroken
        expr: count by (job, instance, Hostname, id) (gpunode_finding{severity="error", impact!="workload"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.Hostname }} has {{ $labels.id }}. Run gpunode doctor there."
      - alert: GpuNodeDegraded
        expr: count by (job, instance, Hostname, id) (gpunode_finding{severity="warning", impact!="workload"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.Hostname }} has {{ $labels.id }}. Run gpunode doctor there."
      - alert: GpuWorkerKeepsFailing
        expr: increase(gpunode_worker_failures_total[30m]) > 3
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Calls into the driver keep crashing or hanging on {{ $labels.Hostname }}"
      - alert: GpuFindingsOutdated
        expr: gpunode_findings_age_seconds > 1800
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The findings of {{ $labels.Hostname }} are more than 30 minutes old"
      - alert: GpuExporterDown
        expr: up == 0 and on (job, instance) last_over_time(gpunode_build_info[1d])
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "gpunode on {{ $labels.instance }} cannot be scraped"
      # These three name the port. An uncabled one has the role "unused", and fires none.
      - alert: RdmaPortDown
        expr: gpunode_rdma_port_active{role="compute"} == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Port {{ $labels.adapter }}:{{ $labels.port }} of {{ $labels.Hostname }} is not active"
      - alert: RdmaLinkFlapping
        expr: increase(gpunode_rdma_port_errors_total{role="compute", counter="link_downed"}[1h]) > 2.5
        labels: {severity: critical}
        annotations:
          summary: "Port {{ $labels.adapter }}:{{ $labels.port }} of {{ $labels.Hostname }} keeps losing its link"
      - alert: RdmaLinkErrors
        expr: >-
          increase(gpunode_rdma_port_errors_total{counter=~"symbol_error|port_rcv_errors"}[1h]) > 120
          unless ignoring (counter) increase(gpunode_rdma_port_errors_total{counter="link_downed"}[1h]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.counter }} rises on {{ $labels.adapter }}:{{ $labels.port }} of {{ $labels.Hostname }}"
