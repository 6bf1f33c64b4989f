# Run with `promtool test rules alerts.test.yaml`.
rule_files: [alerts.yaml]
tests:
  - name: a short-lived token pages only once its renewal is overdue
    interval: 1m
    input_series:
      - {series: 'longeron_component_info{component="claim-controller"}', values: 1x120}
      - {series: 'longeron_component_info{component="runner-controller"}', values: 1x120}
      - {series: 'longeron_token_expiry_seconds{gvk="a"}', values: 600x30}
      - {series: 'longeron_overdue_token_expiry_seconds{gvk="a"}', values: _x11 600x19}
      - {series: 'longeron_tokens_overdue{gvk="a"}', values: 0x10 1x19}
      - {series: 'longeron_unhealthy_resources{gvk="a"}', values: 0x30}
    promql_expr_test:
      - {expr: count(ALERTS), eval_time: 10m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="LongeronTokenExpiring"}', value: 1}
          - {labels: '{alertname="LongeronTokenRenewalOverdue"}', value: 1}
  - name: an object is stuck after 15 minutes, and a silent provider is noticed
    interval: 1m
    input_series:
      - {series: 'longeron_component_info{component="claim-controller"}', values: 1x120}
      - {series: 'longeron_component_info{component="runner-controller"}', values: 1x120}
      - {series: 'longeron_unhealthy_resources{gvk="a"}', values: 1x20 stale}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertstate="firing"})', eval_time: 14m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 16m
        exp_samples: [{labels: '{alertname="LongeronResourceStuck"}', value: 1}]
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples: [{labels: '{alertname="LongeronProviderDown"}', value: 1}]
  - name: a credential is warned of from 14 days before its expiry
    interval: 1m
    input_series:
      - {series: 'longeron_component_info{component="claim-controller"}', values: 1x120}
      - {series: 'longeron_component_info{component="runner-controller"}', values: 1x120}
      # 14 days and 10 minutes after the start.
      - {series: 'longeron_credential_expiry_timestamp_seconds{config="a"}', values: 1210200x30}
      - {series: 'longeron_unhealthy_resources{gvk="a"}', values: 0x30}
    promql_expr_test:
      - {expr: count(ALERTS), eval_time: 9m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples: [{labels: '{alertname="LongeronCredentialExpiring"}', value: 1}]
  - name: a cache is stale after five minutes, and a short silence is no alert
    interval: 1m
    input_series:
      - {series: 'longeron_component_info{component="claim-controller"}', values: 1x120}
      - {series: 'longeron_component_info{component="runner-controller"}', values: 1x120}
      - {series: 'longeron_cache_staleness_seconds{job="a", resource="secrets"}', values: 30 70 130 5 30+60x10}
      - {series: 'longeron_unhealthy_resources{gvk="a"}', values: 0x30}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertstate="firing"})', eval_time: 8m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{alertname="LongeronCacheStale"}', value: 1}]
  - name: a failing credential, a fleet whose pods do not start, and controllers that are down
    interval: 1m
    input_series:
      - {series: 'longeron_unhealthy_resources{gvk="a"}', values: 0x30}
      - {series: 'longeron_failing_configs{config="a"}', values: 1x30}
      - {series: 'longeron_fleet_queued_jobs{fleet="stuck"}', values: 3x30}
      - {series: 'longeron_fleet_pods{fleet="stuck", state="starting"}', values: 3x30}
      - {series: 'longeron_fleet_pods{fleet="stuck", state="busy"}', values: 0x30}
      - {series: 'longeron_fleet_queued_jobs{fleet="full"}', values: 3x30}
      - {series: 'longeron_fleet_pods{fleet="full", state="busy"}', values: 9x30}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertstate="firing"})', eval_time: 9m, exp_samples: []}
      - expr: count by (alertname, fleet) (ALERTS{alertstate="firing"})
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="LongeronCredentialFailing"}', value: 1}
          - {labels: '{alertname="LongeronFleetHasNoPods", fleet="stuck"}', value: 1}
          - {labels: '{alertname="LongeronClaimControllerDown"}', value: 1}
          - {labels: '{alertname="LongeronRunnerControllerDown"}', value: 1}
