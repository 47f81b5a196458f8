# Each alert is quiet at the first time and fires at the second: promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]

tests:
  - interval: 1m
    input_series:
      - series: muster_disk_held_bytes{id="home-pcs_1",holder="ada"}
        values: _x30 2147483648x30
      - series: muster_disk_held_bytes{id="store"}
        values: _x30 1000x30
      - series: muster_node_disk_used_bytes{cluster="lab",node="compute-1",path="/"}
        values: 10x29 95x30
      - series: muster_node_disk_size_bytes{cluster="lab",node="compute-1",path="/"}
        values: 100x60
    alert_rule_test:
      - {alertname: MusterDiskHeld, eval_time: 29m, exp_alerts: []}
      - alertname: MusterDiskHeld
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, id: home-pcs_1, holder: ada}
            exp_annotations:
              summary: The disk is short of room. home-pcs_1 takes 2GiB, and ada has most of that.
      - {alertname: MusterNodeDiskFilling, eval_time: 29m, exp_alerts: []}
      - alertname: MusterNodeDiskFilling
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: lab, node: compute-1, path: /}
            exp_annotations:
              summary: The disk at / of compute-1 in lab is over 90% full. See muster storage list.

  - interval: 1m
    input_series:
      - series: up{job="muster",instance="host"}
        values: 1x29 0x30
    alert_rule_test:
      - {alertname: MusterDown, eval_time: 29m, exp_alerts: []}
      - alertname: MusterDown
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: critical, job: muster, instance: host}
            exp_annotations:
              summary: Muster at host does not answer. Jobs run on, but no node is launched or ended.

  - interval: 1m
    input_series:
      - series: muster_problem{code="DiskFull",severity="critical"}
        values: _x30 1x30
      - series: muster_problem{cluster="lab",code="ControllerDown",severity="critical"}
        values: _x10 1 stale _x18 1x30
      - series: muster_problem{cluster="lab",code="StateSetAside",severity="warning"}
        values: _x30 1x30
    alert_rule_test:
      - {alertname: MusterWorkStopped, eval_time: 11m, exp_alerts: []}
      - alertname: MusterWorkStopped
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: critical, code: DiskFull}
            exp_annotations:
              summary: DiskFull has stopped work in the installation. See muster status.
          - exp_labels: {severity: critical, cluster: lab, code: ControllerDown}
            exp_annotations:
              summary: ControllerDown has stopped work in lab. See muster status.
      - {alertname: MusterNeedsAttention, eval_time: 29m, exp_alerts: []}
      - alertname: MusterNeedsAttention
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: lab, code: StateSetAside}
            exp_annotations:
              summary: StateSetAside in lab; work goes on. See muster status.

  - interval: 1m
    input_series:
      - series: muster_scheduler_up{cluster="lab"}
        values: 1x9 0x2 1x16 0x30
    alert_rule_test:
      - {alertname: MusterSchedulerDown, eval_time: 12m, exp_alerts: []}
      - alertname: MusterSchedulerDown
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical, cluster: lab}
            exp_annotations:
              summary: Slurm in lab does not answer. See muster logs lab --type scheduler.

  - interval: 1m
    input_series:
      - series: muster_group_paused{cluster="lab",group="compute"}
        values: 0x29 1x30
    alert_rule_test:
      - {alertname: MusterGroupPaused, eval_time: 29m, exp_alerts: []}
      - alertname: MusterGroupPaused
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: lab, group: compute}
            exp_annotations:
              summary: The group compute launches no nodes. See muster why lab compute.

  - interval: 1m
    input_series:
      - series: muster_node_failures_total{cluster="lab",group="compute",reason="BOOTSTRAP_FAILED"}
        values: 0x19 1x9 1+1x30
      - series: muster_node_failures_total{cluster="lab",group="compute",reason="EXTERNALLY_TERMINATED"}
        values: 0+1x60
    alert_rule_test:
      - {alertname: MusterNodesFailing, eval_time: 29m, exp_alerts: []}
      - alertname: MusterNodesFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: lab, group: compute, reason: BOOTSTRAP_FAILED}
            exp_annotations:
              summary: Nodes of compute keep failing with BOOTSTRAP_FAILED. See muster logs lab --type scaling.

  - interval: 1m
    input_series:
      - series: muster_launch_duration_seconds_bucket{cluster="lab",group="compute",phase="total",le="300"}
        values: 0+1x29 29x30
      - series: muster_launch_duration_seconds_bucket{cluster="lab",group="compute",phase="total",le="600"}
        values: 0+1x60
      - series: muster_launch_duration_seconds_bucket{cluster="lab",group="compute",phase="total",le="+Inf"}
        values: 0+1x60
    alert_rule_test:
      - {alertname: MusterLaunchesSlow, eval_time: 29m, exp_alerts: []}
      - alertname: MusterLaunchesSlow
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: lab, group: compute}
            exp_annotations:
              summary: Nodes of compute take over five minutes to join. See muster logs lab compute.

  - interval: 1m
    input_series:
      - series: muster_budget_spent_dollars{cluster="lab",group="compute"}
        values: 0+2x60
      - series: muster_budget_limit_dollars{cluster="lab",group="compute"}
        values: 100x60
    alert_rule_test:
      - {alertname: MusterBudgetNearlySpent, eval_time: 39m, exp_alerts: []}
      - alertname: MusterBudgetNearlySpent
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: lab, group: compute}
            exp_annotations:
              summary: A budget in lab is 90% spent, and launches stop at 100%. See muster cost lab.

  - interval: 1m
    input_series:
      - series: muster_api_request_duration_seconds_count{instance="host",service="pcs",code="500"}
        values: 0x29 0+2x30
      - series: muster_api_request_duration_seconds_count{instance="host",service="pcs",code="400"}
        values: 0+9x60
    alert_rule_test:
      - {alertname: MusterAPIErrors, eval_time: 29m, exp_alerts: []}
      - alertname: MusterAPIErrors
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, instance: host, service: pcs}
            exp_annotations:
              summary: The pcs API is failing requests. The server's log has the causes.
