# Prometheus rules. Name this file in `rule_files`, or put `groups` under the `spec` of a PrometheusRule.
groups:
  - name: net-portico
    rules:
      # This gives one series for each configured gateway that answers Prometheus, and none for other Envoys.
      - record: instance:portico_gateway:up
        expr: group by (instance) (envoy_http_downstream_cx_active{envoy_http_conn_manager_prefix="external_http"})

      # A Service's series are born with their first requests in them, and `increase` would miss those. So a series that
      # is new, or has begun again, counts in full, unless its gateway was only out of Prometheus's sight.
      - record: instance:portico_gateway:unseen5m_ago
        expr: group by (instance) (envoy_server_uptime > 300 unless envoy_server_uptime offset 5m)
      - record: namespace_service_class:portico_requests:count5m
        expr: >-
          sum by (namespace, service, class) (
          last_over_time(envoy_portico_requests_total[5m]) - envoy_portico_requests_total offset 5m >= 0
          or last_over_time(envoy_portico_requests_total[5m]) unless on (instance) instance:portico_gateway:unseen5m_ago)
      - record: namespace_service_le:portico_answers:count5m
        expr: >-
          sum by (namespace, service, le) (
          last_over_time(envoy_portico_request_duration_milliseconds_bucket{le=~"10000([.]0)?|[+]Inf"}[5m])
          - envoy_portico_request_duration_milliseconds_bucket{le=~"10000([.]0)?|[+]Inf"} offset 5m >= 0
          or last_over_time(envoy_portico_request_duration_milliseconds_bucket{le=~"10000([.]0)?|[+]Inf"}[5m])
          unless on (instance) instance:portico_gateway:unseen5m_ago)

      # The gateways.

      # A controller counts no gateway until it has listed the cluster, which the leader has. Without a leader, only the
      # gateways' own series can say that none is left.
      - alert: PorticoNoGateway
        expr: >-
          max(portico_ready_gateways and portico_leader == 1) == 0
          or absent(instance:portico_gateway:up) unless max(portico_ready_gateways) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No gateway pod is ready, so no request is served.
          description: Run `kubectl -n portico-system get pods`.
      - alert: PorticoGatewaySilent
        expr: max(portico_ready_gateways) > (count(instance:portico_gateway:up) or vector(0))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A ready gateway does not answer Prometheus, so its faults raise no alert.
          description: See that Prometheus scrapes port 9000 of each pod in portico-system.
      - alert: PorticoGatewayErrors
        expr: >-
          (sum(increase(envoy_http_downstream_rq_xx{envoy_http_conn_manager_prefix=~"(external|private|local)_https?", envoy_response_code_class="5"}[5m])) >= 10)
          / sum(increase(envoy_http_downstream_rq_xx{envoy_http_conn_manager_prefix=~"(external|private|local)_https?"}[5m]))
          > 0.05
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the gateways' answers in 5 minutes were 5xx."
          description: With service-metrics, PorticoServiceErrors names the Services. Otherwise the access log does.
      - alert: PorticoGatewayMemoryPressure
        expr: >-
          max by (instance) (max_over_time(envoy_overload_envoy_resource_monitors_fixed_heap_pressure[5m])) >= 70
          and (instance:portico_gateway:up or instance:portico_gateway:up offset 5m)
        labels: {severity: warning}
        annotations:
          summary: The gateway at {{ $labels.instance }} has used {{ $value }}% of its heap, and sheds load to save memory.
          description: Raise the chart's gateway.resources.limits.memory, or add gateways.
      # The series begins with its first error, which `increase` alone would miss. It is not new if its gateway was only
      # out of Prometheus's sight.
      - alert: PorticoScriptFailing
        expr: >-
          sum by (instance) (increase(envoy_http_lua_script_errors[15m]) > 0
          or (envoy_http_lua_script_errors unless envoy_http_lua_script_errors offset 15m)
          unless on (instance) (envoy_server_uptime > 900 unless envoy_server_uptime offset 15m))
        labels: {severity: critical}
        annotations:
          summary: A Lua script of the gateway at {{ $labels.instance }} raises errors, and those requests get 503.
          description: This is a fault of net-portico. The gateway's log names the file and the line.
      - alert: PorticoGatewayDisconnected
        expr: sum(portico_connected_gateways) < max(portico_ready_gateways)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A gateway takes traffic and gets no updates.
          description: "`net-portico status` names it."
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

      # The controller.

      - alert: PorticoNoLeader
        expr: max(portico_leader) == 0 or absent(portico_leader)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No controller holds the Lease, so no Service can become Ready.
          description: If no controller runs, a new gateway cannot start either. Run `net-portico doctor`.
      - alert: PorticoWatchFailing
        expr: portico_watch_failing_seconds > 60
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The controller at {{ $labels.instance }} has not seen changes of {{ $labels.kind }} for {{ $value | humanizeDuration }}.
          description: "`net-portico doctor` gives the error, and says whether another replica has taken its gateways."
      - alert: PorticoSettingsRefused
        expr: min(portico_settings_valid) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: config-portico is invalid, and the last good settings are in force.
          description: "`net-portico doctor` names the key."

      # The sign-in service.

      - alert: PorticoSignInDown
        expr: max(portico_sign_in_pods{state="wanted"}) > 0 and max(portico_sign_in_pods{state="ready"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No pod of the sign-in service is ready, so no browser can sign in or renew its session.
          description: Run `kubectl -n knative-serving get pods -l app=portico-sign-in`.
      # Each action has a share of its own, because a wrong client secret fails every callback and no beginning.
      - alert: PorticoSignInFailing
        expr: >-
          (sum by (provider, action) (increase(portico_sign_in_requests_total{outcome="failed"}[10m])) >= 2)
          / sum by (provider, action) (increase(portico_sign_in_requests_total[10m])) > 0.2
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The identity provider {{ $labels.provider }} fails {{ $value | humanizePercentage }} of the action {{ $labels.action }}.
          description: The provider is down, or its client secret is wrong. Run `net-portico doctor`.

      # These have the label `namespace` of whoever can mend the fault.

      - alert: PorticoServiceErrors
        expr: >-
          (sum by (namespace, service) (namespace_service_class:portico_requests:count5m{class="5xx", service!=""}) >= 10)
          / sum by (namespace, service) (namespace_service_class:portico_requests:count5m) > 0.05
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the answers of {{ $labels.namespace }}/{{ $labels.service }} in 5 minutes were 5xx."
          description: Run `net-portico top -n {{ $labels.namespace }}`.
      - alert: PorticoSlowColdStart
        expr: >-
          namespace_service_le:portico_answers:count5m{le="+Inf", service!=""}
          - ignoring (le) namespace_service_le:portico_answers:count5m{le!="+Inf"} > 0
          unless on (namespace, service) namespace_service_class:portico_requests:count5m offset 5m > 0
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.service }} took over 10 s to answer after 5 minutes without a request."
          description: The annotation autoscaling.knative.dev/min-scale keeps a pod running.
      - alert: PorticoKIngressesNotReady
        expr: max by (namespace, state) (portico_unready_kingresses)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} KIngresses in {{ $labels.namespace }} are {{ $labels.state }}."
          description: "`net-portico status -n {{ $labels.namespace }}` gives the reasons."
      - alert: PorticoCertificateExpiring
        expr: min by (namespace, owner) (portico_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: A certificate in {{ $labels.namespace }} expires within 14 days.
          description: "`net-portico doctor` names its Secret."
