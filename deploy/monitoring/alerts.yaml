# Prometheus's alert rules for Muster. They expect the scrape job to be named muster.
groups:
  - name: muster
    rules:
      - alert: MusterDown
        expr: up{job="muster"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Muster at {{ $labels.instance }} does not answer. Jobs run on, but no node is launched or ended.

      - alert: MusterWorkStopped
        expr: muster_problem{severity="critical"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.code }} has stopped work in {{ or $labels.cluster "the installation" }}. See muster status.'

      - alert: MusterNeedsAttention
        expr: muster_problem{severity="warning"} == 1
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.code }} in {{ or $labels.cluster "the installation" }}; work goes on. See muster status.'

      - alert: MusterDiskHeld
        expr: topk by (job, instance) (1, muster_disk_held_bytes)
        labels: {severity: warning}
        annotations:
          summary: 'The disk is short of room. {{ $labels.id }} takes {{ humanize1024 $value }}B{{ with $labels.holder }}, and {{ . }} has most of that{{ end }}.'

      - alert: MusterNodeDiskFilling
        expr: muster_node_disk_used_bytes / muster_node_disk_size_bytes > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The disk at {{ $labels.path }} of {{ $labels.node }} in {{ $labels.cluster }} is over 90% full. See muster storage list.

      - alert: MusterSchedulerDown
        expr: muster_scheduler_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Slurm in {{ $labels.cluster }} does not answer. See muster logs {{ $labels.cluster }} --type scheduler.

      - alert: MusterGroupPaused
        expr: muster_group_paused == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The group {{ $labels.group }} launches no nodes. See muster why {{ $labels.cluster }} {{ $labels.group }}.

      - alert: MusterNodesFailing
        expr: increase(muster_node_failures_total{reason!="EXTERNALLY_TERMINATED"}[15m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: Nodes of {{ $labels.group }} keep failing with {{ $labels.reason }}. See muster logs {{ $labels.cluster }} --type scaling.

      - alert: MusterLaunchesSlow
        expr: histogram_quantile(0.9, sum by (cluster, group, le) (rate(muster_launch_duration_seconds_bucket{phase="total"}[30m]))) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Nodes of {{ $labels.group }} take over five minutes to join. See muster logs {{ $labels.cluster }} {{ $labels.group }}.

      - alert: MusterBudgetNearlySpent
        expr: muster_budget_spent_dollars / (muster_budget_limit_dollars > 0) >= 0.8
        labels: {severity: warning}
        annotations:
          summary: A budget in {{ $labels.cluster }} is {{ $value | humanizePercentage }} spent, and launches stop at 100%. See muster cost {{ $labels.cluster }}.

      - alert: MusterAPIErrors
        expr: sum by (instance, service) (increase(muster_api_request_duration_seconds_count{code=~"5.."}[10m])) > 5
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.service }} API is failing requests. The server's log has the causes.
