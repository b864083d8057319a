# Prometheus alert rules. Name this file in `rule_files`, or put `groups` under the `spec` of a PrometheusRule.
groups:
  - name: net-portico
    rules:
      - alert: PorticoNoLeader
        expr: max(portico_leader) == 0 or absent(portico_leader)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No controller holds the Lease, so no Service can become Ready.
          description: Gateways serve on. Run `net-portico doctor`.
      - alert: PorticoNoGateway
        expr: max(portico_ready_gateways) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No gateway pod is ready, so no request is served.
          description: Run `kubectl -n portico-system get pods`.
      - alert: PorticoGatewayDisconnected
        expr: sum(portico_connected_gateways) < max(portico_ready_gateways)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A gateway takes traffic and gets no updates.
          description: "`net-portico status` names it."
      - alert: PorticoWatchFailing
        expr: portico_watch_failing_seconds > 60
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The controller at {{ $labels.instance }} has not seen changes of {{ $labels.kind }} for {{ $value | humanizeDuration }}.
          description: "`net-portico doctor` gives the error, and says whether another replica has taken its gateways."
      # Replicas are scraped at different moments, so on a busy cluster their digests differ although all keep up. A
      # gateway that is left behind shows as a digest that differs and stands still.
      - alert: PorticoGatewaysDiffer
        expr: >-
          max by (type) (portico_gateway_digest) != min by (type) (portico_gateway_digest)
          and min by (type) (changes(portico_gateway_digest[5m]) and portico_gateway_digest) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The gateways hold different {{ $labels.type }}, so an answer depends on the pod that gives it.
          description: "`net-portico status` names the pods and their controllers."
      - alert: PorticoGatewayRefusedConfiguration
        expr: sum(increase(portico_xds_nacks_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Envoy refused part of its configuration.
          description: "`net-portico status` shows its message."
      # The series begins with its first error, which `increase` alone would miss.
      - alert: PorticoScriptFailing
        expr: >-
          sum by (instance) (increase(envoy_http_lua_script_errors[15m]) > 0
          or (envoy_http_lua_script_errors unless envoy_http_lua_script_errors offset 15m))
        labels: {severity: critical}
        annotations:
          summary: A Lua script of the gateway at {{ $labels.instance }} raises errors, and those requests get 503.
          description: This is a fault of net-portico. The gateway's log names the file and the line.
      - alert: PorticoKIngressesNotReady
        expr: max by (state) (min_over_time(portico_kingresses{state!="ready"}[15m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} KIngresses are {{ $labels.state }}."
          description: "`net-portico status` gives the reasons."
      - alert: PorticoSettingsRefused
        expr: min(portico_settings_valid) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: config-portico is invalid, and the last good settings are in force.
          description: "`net-portico doctor` names the key."
      - alert: PorticoCertificateExpiring
        expr: min by (owner) (portico_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: A certificate of the {{ $labels.owner }} expires within 14 days.
          description: "`net-portico doctor` names its Secret."
