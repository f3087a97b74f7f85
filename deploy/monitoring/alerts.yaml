# For a Prometheus without its operator, save `spec` as a rule file.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: forebay
  namespace: forebay-system
spec:
  groups:
    - name: forebay
      rules:
        - alert: ForebayHasNoLeader
          expr: absent(forebay_leader == 1)
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: No Forebay operator is at work.
            description: Mounted Datasets go on working, but none is created, changed or deleted. Run `forebay doctor`.
        - alert: ForebayFailing
          expr: forebay_health{state="Failing"} == 1
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: The Forebay operator cannot watch the cluster, or take part in its election.
            description: "{{ $labels.instance }} names the cause in /readyz and in its log. Run `forebay doctor`."
        - alert: ForebayStuckStarting
          expr: forebay_health{state="Progressing"} == 1
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: The Forebay operator does not finish starting.
            description: "{{ $labels.instance }} still waits for its first lists. Look at the API server's load."
        - alert: ForebayReconcileErrors
          expr: sum by (kind) (rate(forebay_reconcile_errors_total[5m])) > 0
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: Forebay's work on a {{ $labels.kind }} keeps failing.
            description: The object's Ready condition has the cause. Run `forebay status -A`.
        - alert: ForebayQueueBacklog
          expr: min_over_time(forebay_queue_depth[10m]) > 0
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: The Forebay operator does not keep up.
            description: At least {{ $value }} objects have been waiting at all times. Look at its CPU limit and the API server's latency.
        - alert: ForebayApiErrors
          expr: >-
            sum(rate(forebay_api_requests_total{code=~"401|403|429|5..|none", resource!~"pods/.+"}[5m]))
            / sum(rate(forebay_api_requests_total[5m])) > 0.1
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: The API server refuses or fails Forebay's requests.
            description: "{{ $value | humanizePercentage }} of them fail. The operator's log names them."
        - alert: ForebayDatasetFailed
          expr: max by (namespace, dataset) (forebay_dataset_phase{phase="Failed"}) == 1
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: Dataset {{ $labels.namespace }}/{{ $labels.dataset }} worked, and is broken now.
            description: Run `forebay status -n {{ $labels.namespace }} {{ $labels.dataset }}`.
        - alert: ForebayDatasetNotBound
          expr: max by (namespace, dataset) (forebay_dataset_phase{phase="NotBound"}) == 1
          for: 30m
          labels:
            severity: info
          annotations:
            summary: No runtime serves Dataset {{ $labels.namespace }}/{{ $labels.dataset }} yet.
            description: Run `forebay status -n {{ $labels.namespace }} {{ $labels.dataset }}`.
    - name: forebay-native
      rules:
        - alert: ForebayReadsFailing
          expr: sum by (namespace, dataset) (rate(forebay_fs_errors_total[2m])) > 0
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: Reads of Dataset {{ $labels.namespace }}/{{ $labels.dataset }} keep failing.
            description: Run `forebay status -n {{ $labels.namespace }} {{ $labels.dataset }}`.
        - alert: ForebayWritesFailing
          expr: sum by (namespace, dataset) (forebay_fs_write_problem) > 0
          for: 1m
          labels:
            severity: critical
          annotations:
            summary: A write to Dataset {{ $labels.namespace }}/{{ $labels.dataset }} has not reached its store.
            description: "Writes have failed on {{ $value }} nodes. Run `forebay status -n {{ $labels.namespace }} {{ $labels.dataset }}`."
        - alert: ForebayUploadsPending
          expr: sum by (namespace, dataset) (forebay_fs_migration_problem) > 0
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: Files that were written to Dataset {{ $labels.namespace }}/{{ $labels.dataset }} through rclone are not uploaded yet.
            description: "Only the disks of {{ $value }} nodes have them. Run `forebay status -n {{ $labels.namespace }} {{ $labels.dataset }}`."
        - alert: ForebaySourceFailing
          expr: sum by (namespace, dataset) (forebay_fs_source_problem) > 0
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: A source of Dataset {{ $labels.namespace }}/{{ $labels.dataset }} cannot be read.
            description: "{{ $value }} nodes serve only what they have cached. Run `forebay status -n {{ $labels.namespace }} {{ $labels.dataset }}`."
        - alert: ForebayCacheLimited
          expr: sum by (namespace, dataset) (forebay_fs_cache_problem) > 0
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: The cache of Dataset {{ $labels.namespace }}/{{ $labels.dataset }} cannot use its quota.
            description: "The disks of {{ $value }} nodes are at their floor, full or failing. Run `forebay status -n {{ $labels.namespace }} {{ $labels.dataset }}`."
        - alert: ForebaySettingsNotApplied
          expr: sum by (namespace, dataset) (forebay_fs_config_problem) > 0
          for: 30m
          labels:
            severity: info
          annotations:
            summary: An edit of Dataset {{ $labels.namespace }}/{{ $labels.dataset }} is not in effect.
            description: "{{ $value }} nodes run on earlier settings. Run `forebay status -n {{ $labels.namespace }} {{ $labels.dataset }}`."
        - alert: ForebayStoreSlow
          expr: >-
            histogram_quantile(0.9,
              sum by (namespace, dataset, le) (rate(forebay_fs_store_duration_seconds_bucket[10m]))) > 5
          for: 15m
          labels:
            severity: info
          annotations:
            summary: The store of Dataset {{ $labels.namespace }}/{{ $labels.dataset }} is slow.
            description: A tenth of its requests take over 5 s. Look at the store, the nodes' links and the runtime's bandwidth-limit.
