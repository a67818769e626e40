# Prometheus rules for Corral's caches, outbox followers and proxies. A group is
# silent where its part is not in use. The thresholds are starting points.
#
# A rate needs two samples, so no range here is under 5m: at the default scrape
# interval of 60 s, rate(x[1m]) is empty. One increment keeps a 5m rate above zero
# for under five minutes, so "for: 5m" ignores a single blip.
groups:
  - name: corral
    rules:
      - alert: CorralReadsFailing
        expr: sum by (cache) (rate(corral_reads_total{source="error"}[5m])) / sum by (cache) (rate(corral_reads_total[5m])) > 0.01
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the reads of {{ $labels.cache }} get no answer."
      - alert: CorralLoadsFailing
        expr: sum by (cache) (rate(corral_load_errors_total[5m])) / sum by (cache) (rate(corral_loads_total[5m])) > 0.25
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the loads of {{ $labels.cache }} fail. Stale values may hide it until StaleIfError runs out."
      - alert: CorralStoreDown
        expr: corral_store_state{state="down"} == 1
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.cache }} on {{ $labels.instance }} has lost Redis. It misses invalidations and loads for itself."
      - alert: CorralInvalidationsStuck
        expr: corral_store_pending_writes > 0 and rate(corral_store_errors_total[5m]) > 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} cannot send its invalidations of {{ $labels.cache }}, so other nodes serve old values. A restart would lose them."
      - alert: CorralStoreErrors
        expr: rate(corral_store_errors_total[5m]) > 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "Redis keeps failing {{ $labels.cache }} on {{ $labels.instance }}: it is full, a permission is missing, or the link is bad. Run corral doctor."
      - alert: CorralSheddingLoads
        expr: rate(corral_shed_loads_total[5m]) > 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.cache }} on {{ $labels.instance }} has more misses than its origin can take."
      - alert: CorralWrongValues
        expr: increase(corral_mismatches_total[1h]) > 0
        labels: {severity: ticket}
        annotations:
          summary: "The audit found wrong values in {{ $labels.cache }}. Some write is not invalidated."
      # A mode lapses by itself, but may have been set for a day.
      - alert: CorralModeLeftOn
        expr: sum by (cache, state) (corral_mode{state!="normal"}) > 0
        for: 1h
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.cache }} has been in the mode {{ $labels.state }} for an hour. If the incident is over, run corral mode {{ $labels.cache }} normal."

  - name: corral-outbox
    rules:
      - alert: CorralOutboxBehind
        expr: max by (outbox) (corral_outbox_backlog_age_seconds) > 10
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "A row has waited {{ $value | humanizeDuration }} in the outbox {{ $labels.outbox }}, and old values are served meanwhile."
      # This knows an outbox by its past day of metrics, so it needs no list of names.
      - alert: CorralOutboxHasNoFollower
        expr: max by (outbox) (max_over_time(corral_outbox_backlog_rows[1d])) unless max by (outbox) (corral_outbox_backlog_rows)
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "No follower of the outbox {{ $labels.outbox }} is reporting."
      - alert: CorralOutboxFailing
        expr: min by (outbox) (rate(corral_outbox_errors_total[5m])) > 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "The database or Redis keeps failing every follower of the outbox {{ $labels.outbox }}. Their logs give the cause."
      - alert: CorralOutboxRejectsRows
        expr: increase(corral_outbox_rejected_rows_total[10m]) > 0
        labels: {severity: ticket}
        annotations:
          summary: "Rows of the outbox {{ $labels.outbox }} made no sense and were deleted. The log of {{ $labels.instance }} gives the cause."

  - name: corral-proxy
    rules:
      - alert: CorralProxyRequestsFailing
        expr: sum by (job) (rate(corral_proxy_requests_total{code=~"5.."}[5m])) / sum by (job) (rate(corral_proxy_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests to {{ $labels.job }} get a 5xx."
      - alert: CorralProxyUpstreamDown
        expr: corral_proxy_upstream_up == 0
        for: 2m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} cannot connect to {{ $labels.upstream }}."
      - alert: CorralProxyCertificateExpiring
        expr: corral_proxy_certificate_expiry_timestamp_seconds - time() < 7 * 24 * 3600
        labels: {severity: ticket}
        annotations:
          summary: "The TLS certificate of {{ $labels.instance }} has {{ $value | humanizeDuration }} left."
      - alert: CorralProxyAccessLogDropping
        expr: rate(corral_proxy_access_log_dropped_lines_total[5m]) > 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} is losing lines of its access log. The disk is full or the reader is slow."
