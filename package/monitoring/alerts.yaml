# Prometheus alert rules for any Longeron provider, and for the two controllers. Leave out the groups of the programs that you
# do not run. The chart installs these as a PrometheusRule if `monitoring.prometheusRule.enabled` is set.
groups:
  - name: longeron
    rules:
      - alert: LongeronTokenRenewalOverdue
        expr: max by (gvk) (longeron_tokens_overdue) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} tokens of {{ $labels.gvk }} are past their renewal time."
          description: Find them by the TOKEN-RENEW-AT column of `kubectl get managed -A`. Their conditions say why.
      # A healthy token is replaced with a third of its life left, so nearness alone would page for short lives.
      - alert: LongeronTokenExpiring
        expr: min by (gvk) (longeron_overdue_token_expiry_seconds) < 3600
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A token of {{ $labels.gvk }} has expired or will within the hour, and renewal is overdue."
          description: Whatever uses it stops working at expiry. See the object's Synced and TokenPublished conditions.
      - alert: LongeronCredentialExpiring
        expr: min by (kind, config_namespace, config) (longeron_credential_expiry_timestamp_seconds) - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The credential of {{ $labels.kind }} {{ $labels.config }} has expired or will within 14 days."
          description: Without it, no token is renewed. Put a new one in the Secret that the config names.
      - alert: LongeronCredentialFailing
        expr: max by (kind, config_namespace, config) (longeron_failing_configs) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "For 10 minutes, {{ $labels.kind }} {{ $labels.config_namespace }}/{{ $labels.config }} has not worked."
          description: Its conditions say why. longeron_failing_resources shows which namespaces are affected.
      - alert: LongeronResourceStuck
        expr: max by (gvk) (longeron_unhealthy_resources) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "For 15 minutes, some {{ $labels.gvk }} has not been Ready and Synced."
          description: Find it with `kubectl get managed -A`. Its Synced condition names the cause and the fix.
      - alert: LongeronProviderDown
        expr: absent(longeron_unhealthy_resources)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: No Longeron provider is being scraped.
          description: While it is down, no token is renewed and the other alerts cannot fire.
  - name: longeron-caches
    rules:
      - alert: LongeronCacheStale
        expr: max by (job, resource) (longeron_cache_staleness_seconds) > 120
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "For five minutes, {{ $labels.job }} has not been able to watch {{ $labels.resource }}."
          description: It does not see changes to them. Look for "Cannot watch" in its log.
  - name: longeron-claim-controller
    rules:
      - alert: LongeronClaimControllerDown
        expr: absent(longeron_component_info{component="claim-controller"})
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: claim-controller is not being scraped.
          description: While it is down, no claim is bound or deleted, and no new token reaches a claim's Secret.
  - name: longeron-runner-controller
    rules:
      - alert: LongeronRunnerControllerDown
        expr: absent(longeron_component_info{component="runner-controller"})
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: runner-controller is not being scraped.
          description: While it is down, no fleet scales, and no new token reaches a fleet's pods.
      - alert: LongeronFleetHasNoPods
        expr: >-
          max by (kind, fleet_namespace, fleet) (longeron_fleet_queued_jobs) > 0
          unless sum by (kind, fleet_namespace, fleet) (longeron_fleet_pods{state=~"idle|busy"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "For 10 minutes, jobs have waited for {{ $labels.fleet_namespace }}/{{ $labels.fleet }}, and it has no working pod."
          description: The fleet's Ready condition says why its pods do not start.
