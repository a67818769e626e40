# Input for "promtool test rules". Each case has a series that must fire, and
# others, healthy or with one blip, that must not.
rule_files: [../alerts.yml]
evaluation_interval: 1m

tests:
  - name: reads fail
    # At exactly 1m, samples would fall on both ends of a [1m] range, which real
    # scrapes do not, and Prometheus 2 would find a rate there.
    interval: &scrape 1m1ms
    input_series:
      - {series: 'corral_reads_total{cache="bad", source="copy"}', values: 0+980x20}
      - {series: 'corral_reads_total{cache="bad", source="error"}', values: 0+20x20}
      - {series: 'corral_reads_total{cache="good", source="copy"}', values: 0+995x20}
      - {series: 'corral_reads_total{cache="good", source="error"}', values: 0+5x20}
    promql_expr_test:
      - expr: &firing count without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="CorralReadsFailing", cache="bad"}', value: 1}

  - name: loads fail
    interval: *scrape
    input_series:
      - {series: 'corral_loads_total{cache="bad"}', values: 0+100x20}
      - {series: 'corral_load_errors_total{cache="bad"}', values: 0+30x20}
      - {series: 'corral_loads_total{cache="good"}', values: 0+100x20}
      - {series: 'corral_load_errors_total{cache="good"}', values: 0+20x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="CorralLoadsFailing", cache="bad"}', value: 1}

  - name: Redis is down, and comes back
    interval: *scrape
    input_series:
      - {series: 'corral_store_state{cache="bad", state="down"}', values: 1x5 0x5}
      - {series: 'corral_store_state{cache="blip", state="down"}', values: 0 0 1 0x8}
      - {series: 'corral_store_state{cache="good", state="pushing"}', values: 1x11}
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="CorralStoreDown", cache="bad", state="down"}', value: 1}
      - expr: *firing
        eval_time: 8m
        exp_samples: []

  - name: Redis fails operations
    interval: *scrape
    input_series:
      - {series: 'corral_store_errors_total{cache="bad"}', values: 0+5x20}
      - {series: 'corral_store_pending_writes{cache="bad"}', values: 3x20}
      - {series: 'corral_store_errors_total{cache="blip"}', values: 0 0 1x20}
      - {series: 'corral_store_pending_writes{cache="blip"}', values: 0 0 1 0x20}
      - {series: 'corral_store_errors_total{cache="busy"}', values: 0x20}
      - {series: 'corral_store_pending_writes{cache="busy"}', values: 3x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="CorralInvalidationsStuck", cache="bad"}', value: 1}
      - expr: *firing
        eval_time: 13m
        exp_samples:
          - {labels: '{alertname="CorralInvalidationsStuck", cache="bad"}', value: 1}
          - {labels: '{alertname="CorralStoreErrors", cache="bad"}', value: 1}

  - name: loads are shed
    interval: *scrape
    input_series:
      - {series: 'corral_shed_loads_total{cache="bad"}', values: 0+5x20}
      - {series: 'corral_shed_loads_total{cache="blip"}', values: 0 0 1x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples: []
      - expr: *firing
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="CorralSheddingLoads", cache="bad"}', value: 1}

  - name: the audit finds one wrong value
    interval: *scrape
    input_series:
      - {series: 'corral_mismatches_total{cache="bad"}', values: 0 0 1x20}
      - {series: 'corral_mismatches_total{cache="good"}', values: 4x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="CorralWrongValues", cache="bad"}', value: 1}

  - name: a mode is left on, through a deploy
    interval: *scrape
    input_series:
      - {series: 'corral_mode{cache="bad", state="hold", instance="old"}', values: 1x30 stale}
      - {series: 'corral_mode{cache="bad", state="hold", instance="new"}', values: _x29 1x40}
      - {series: 'corral_mode{cache="bad", state="off", instance="new"}', values: _x29 0x40}
      - {series: 'corral_mode{cache="blip", state="off"}', values: 1x10 0x60}
      - {series: 'corral_mode{cache="good", state="normal"}', values: 1x70}
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 62m
        exp_samples:
          - {labels: '{alertname="CorralModeLeftOn", cache="bad", state="hold"}', value: 1}

  - name: an outbox is behind
    interval: *scrape
    input_series:
      - {series: 'corral_outbox_backlog_age_seconds{outbox="bad"}', values: 0+60x20}
      - {series: 'corral_outbox_backlog_age_seconds{outbox="blip"}', values: 0 0 30 0x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="CorralOutboxBehind", outbox="bad"}', value: 1}

  - name: the last follower stops
    interval: *scrape
    input_series:
      - {series: 'corral_outbox_backlog_rows{outbox="bad", instance="a"}', values: 0 0 stale}
      - {series: 'corral_outbox_backlog_rows{outbox="good", instance="a"}', values: 0 0 stale}
      - {series: 'corral_outbox_backlog_rows{outbox="good", instance="b"}', values: 0x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: []
      - expr: *firing
        eval_time: 4m
        exp_samples:
          - {labels: '{alertname="CorralOutboxHasNoFollower", outbox="bad"}', value: 1}
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="CorralOutboxHasNoFollower", outbox="bad"}', value: 1}

  - name: every follower fails
    interval: *scrape
    input_series:
      - {series: 'corral_outbox_errors_total{outbox="bad", instance="a"}', values: 0+5x20}
      - {series: 'corral_outbox_errors_total{outbox="good", instance="a"}', values: 0+5x20}
      - {series: 'corral_outbox_errors_total{outbox="good", instance="b"}', values: 0 0 1x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples: []
      - expr: *firing
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="CorralOutboxFailing", outbox="bad"}', value: 1}

  - name: one row is rejected
    interval: *scrape
    input_series:
      - {series: 'corral_outbox_rejected_rows_total{outbox="bad"}', values: 0 0 1x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples:
          - {labels: '{alertname="CorralOutboxRejectsRows", outbox="bad"}', value: 1}
      - expr: *firing
        eval_time: 15m
        exp_samples: []

  - name: a proxy answers 5xx
    interval: *scrape
    input_series:
      - {series: 'corral_proxy_requests_total{job="bad", code="200"}', values: 0+90x20}
      - {series: 'corral_proxy_requests_total{job="bad", code="503"}', values: 0+10x20}
      - {series: 'corral_proxy_requests_total{job="good", code="404"}', values: 0+99x20}
      - {series: 'corral_proxy_requests_total{job="good", code="503"}', values: 0+1x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="CorralProxyRequestsFailing", job="bad"}', value: 1}

  - name: an upstream is down
    interval: *scrape
    input_series:
      - {series: 'corral_proxy_upstream_up{upstream="bad"}', values: 0x20}
      - {series: 'corral_proxy_upstream_up{upstream="blip"}', values: 1 1 0 1x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="CorralProxyUpstreamDown", upstream="bad"}', value: 1}

  - name: certificates have six and eight days left
    interval: *scrape
    input_series:
      - {series: 'corral_proxy_certificate_expiry_timestamp_seconds{instance="bad"}', values: 518400x5}
      - {series: 'corral_proxy_certificate_expiry_timestamp_seconds{instance="good"}', values: 691200x5}
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="CorralProxyCertificateExpiring", instance="bad"}', value: 1}

  - name: an access log loses lines
    interval: *scrape
    input_series:
      - {series: 'corral_proxy_access_log_dropped_lines_total{instance="bad"}', values: 0+5x20}
      - {series: 'corral_proxy_access_log_dropped_lines_total{instance="blip"}', values: 0 0 1x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples: []
      - expr: *firing
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="CorralProxyAccessLogDropping", instance="bad"}', value: 1}
