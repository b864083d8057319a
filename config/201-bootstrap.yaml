# What a gateway needs to reach the controller. Listeners, routes and certificates all come from there.
# Envoy reads envoy.yaml once. After an edit, `npm run manifests` renews the checksum that rolls the gateways.
apiVersion: v1
kind: ConfigMap
metadata:
  name: portico-bootstrap
  namespace: portico-system
  labels:
    app.kubernetes.io/name: net-portico
    networking.knative.dev/ingress-provider: portico
data:
  envoy.yaml: |
    dynamic_resources:
      ads_config:
        api_type: DELTA_GRPC
        transport_api_version: V3
        set_node_on_first_message_only: true
        grpc_services:
          - envoy_grpc:
              cluster_name: xds
              authority: net-portico-controller.knative-serving.svc
              retry_policy:
                retry_back_off: {base_interval: 0.25s, max_interval: 2s}
      # No timeout: a pod that has no configuration must never turn ready.
      cds_config: {ads: {}, resource_api_version: V3, initial_fetch_timeout: 0s}
      lds_config: {ads: {}, resource_api_version: V3, initial_fetch_timeout: 0s}

    static_resources:
      clusters:
        - name: xds
          connect_timeout: 2s
          cluster_type:
            name: envoy.cluster.dns
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.clusters.dns.v3.DnsCluster
              dns_lookup_family: ALL
              # As one endpoint, the stream outlives a failed or changed DNS answer.
              all_addresses_in_single_endpoint: true
              dns_refresh_rate: 5s
              dns_failure_refresh_rate: {base_interval: 0.5s, max_interval: 2s}
          load_assignment:
            cluster_name: xds
            endpoints:
              - lb_endpoints:
                  - endpoint:
                      address:
                        # The pod's search path adds the cluster's domain, whatever it is.
                        socket_address: {address: net-portico-controller.knative-serving.svc, port_value: 18000}
          typed_extension_protocol_options:
            envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
              "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
              # A replica that ends a stream may not be the one to ask again.
              common_http_protocol_options: {max_requests_per_connection: 1}
              explicit_http_config:
                http2_protocol_options:
                  connection_keepalive: {interval: 7s, timeout: 7s}
              http_filters:
                - name: envoy.filters.http.credential_injector
                  typed_config:
                    "@type": type.googleapis.com/envoy.extensions.filters.http.credential_injector.v3.CredentialInjector
                    overwrite: true
                    credential:
                      name: envoy.http.injected_credentials.generic
                      typed_config:
                        "@type": type.googleapis.com/envoy.extensions.http.injected_credentials.generic.v3.Generic
                        header_value_prefix: "Bearer "
                        credential:
                          name: xds-token
                          sds_config:
                            path_config_source: {path: /etc/portico/bootstrap/xds-token.yaml}
                - name: envoy.filters.http.upstream_codec
                  typed_config:
                    "@type": type.googleapis.com/envoy.extensions.filters.http.upstream_codec.v3.UpstreamCodec
          transport_socket:
            name: envoy.transport_sockets.tls
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
              sni: net-portico-controller.knative-serving.svc
              common_tls_context:
                alpn_protocols: [h2]
                tls_params: {tls_minimum_protocol_version: TLSv1_2, tls_maximum_protocol_version: TLSv1_3}
                validation_context_sds_secret_config:
                  name: xds-ca
                  sds_config:
                    path_config_source: {path: /etc/portico/bootstrap/xds-ca.yaml}
        - name: admin
          connect_timeout: 1s
          load_assignment:
            cluster_name: admin
            endpoints:
              - lb_endpoints:
                  - endpoint:
                      address:
                        socket_address: {address: 127.0.0.1, port_value: 9901}

      listeners:
        # The two admin pages that the kubelet and Prometheus need. An overloaded pod still answers them.
        - name: status
          address:
            socket_address: {address: "::", port_value: 9000, ipv4_compat: true}
          bypass_overload_manager: true
          ignore_global_conn_limit: true
          filter_chains:
            - filters:
                # The global cap does not reach this listener.
                - name: envoy.filters.network.connection_limit
                  typed_config:
                    "@type": type.googleapis.com/envoy.extensions.filters.network.connection_limit.v3.ConnectionLimit
                    stat_prefix: status
                    max_connections: 1024
                - name: envoy.filters.network.http_connection_manager
                  typed_config:
                    "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                    stat_prefix: status
                    request_headers_timeout: 5s
                    common_http_protocol_options: {idle_timeout: 90s}
                    route_config:
                      virtual_hosts:
                        - name: status
                          domains: ["*"]
                          routes:
                            - match:
                                path: /serving
                                headers: [{name: ":method", string_match: {exact: GET}}]
                              direct_response: {status: 200}
                            # The stop hook turns this route on.
                            - match:
                                path: /ready
                                headers: [{name: ":method", string_match: {exact: GET}}]
                                runtime_fraction: {runtime_key: portico.stopping, default_value: {numerator: 0}}
                              direct_response: {status: 503, body: {inline_string: "DRAINING\n"}}
                            - match:
                                path: /ready
                                headers: [{name: ":method", string_match: {exact: GET}}]
                              route: {cluster: admin}
                            - match:
                                path: /stats/prometheus
                                headers: [{name: ":method", string_match: {exact: GET}}]
                              route: {cluster: admin}
                    http_filters:
                      - name: envoy.filters.http.router
                        typed_config:
                          "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router

    admin:
      address:
        socket_address: {address: 127.0.0.1, port_value: 9901}
      ignore_global_conn_limit: true

    # This layer lets the stop hook set a runtime key through the admin port.
    layered_runtime:
      layers: [{name: admin, admin_layer: {}}]

    # These take more than half off a backend's memory.
    # A prefix must end in a dot, or Envoy remembers each name that it drops.
    stats_config:
      stats_matcher:
        exclusion_list:
          patterns: [{prefix: cluster.svc.}, {prefix: cluster.dns.}]
    deferred_stat_options: {enable_deferred_creation_stats: true}
    cluster_manager: {enable_deferred_cluster_creation: true}
    # The series of service-metrics go once they have counted nothing for this long.
    stats_eviction_interval: 300s

    # Otherwise Envoy keeps for good what its largest update took.
    memory_allocator_manager: {bytes_to_release: 31457280, memory_release_interval: 1s}

    overload_manager:
      # A worker resets at most 50 streams each time, so this sets how fast memory can be won back.
      refresh_interval: 0.05s
      # Streams that buffer 16 KiB or more are ranked by size, in eight classes. The last is that of 2 MiB and more.
      buffer_factory_config: {minimum_account_to_track_power_of_two: 14}
      resource_monitors:
        - name: envoy.resource_monitors.fixed_heap
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.resource_monitors.fixed_heap.v3.FixedHeapConfig
            # Seven eighths of the memory limit of the container.
            max_heap_size_bytes: 1879048192
        - name: envoy.resource_monitors.global_downstream_max_connections
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.resource_monitors.downstream_connections.v3.DownstreamConnectionsConfig
            max_active_downstream_connections: 50000
      actions:
        # The higher the pressure, the more classes of HTTP/2 streams are reset, beginning with the largest.
        - name: envoy.overload_actions.reset_high_memory_stream
          triggers:
            - name: envoy.resource_monitors.fixed_heap
              scaled: {scaling_threshold: 0.7, saturation_threshold: 1}
        - name: envoy.overload_actions.shrink_heap
          triggers: [{name: envoy.resource_monitors.fixed_heap, threshold: {value: 0.9}}]
        - name: envoy.overload_actions.disable_http_keepalive
          triggers: [{name: envoy.resource_monitors.fixed_heap, threshold: {value: 0.95}}]
        - name: envoy.overload_actions.stop_accepting_requests
          triggers: [{name: envoy.resource_monitors.fixed_heap, threshold: {value: 0.98}}]

  # Envoy follows a file that changes only when SDS names it.
  xds-ca.yaml: |
    resources:
      - "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.Secret
        name: xds-ca
        validation_context:
          trusted_ca: {filename: /etc/portico/ca/ca.crt}
          watched_directory: {path: /etc/portico/ca}
          match_typed_subject_alt_names:
            - {san_type: DNS, matcher: {exact: net-portico-controller.knative-serving.svc}}

  xds-token.yaml: |
    resources:
      - "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.Secret
        name: xds-token
        generic_secret:
          secret: {filename: /etc/portico/token/token}

  # The container's command. Its arguments are Envoy's, and begin with --config-path and the file.
  start.sh: |
    if [[ $POD_IPS == *:* ]]; then
      exec envoy "$@"
    fi
    # The pod has no IPv6 address, and its node may have IPv6 turned off. Envoy would then exit at the address "::".
    bootstrap=$(<"$2")
    shift 2
    exec envoy --config-yaml "${bootstrap/'"::", port_value: 9000, ipv4_compat: true'/0.0.0.0, port_value: 9000}" "$@"

  # The stop hook: SIGTERM makes Envoy cut the requests in flight. The image has bash, but no curl.
  drain.sh: |
    propagation_seconds=${1:-10}
    deadline_seconds=${2:-310}
    notice_seconds=5

    admin() {
      exec 3<>/dev/tcp/127.0.0.1/9901 || return
      printf '%s %s HTTP/1.1\r\nHost: admin\r\nContent-Length: 0\r\nConnection: close\r\n\r\n' "$1" "$2" >&3
      cat <&3
      exec 3<&-
    }

    # A response that a slow client has yet to read no longer counts as an active request.
    busy() {
      admin GET '/stats?usedonly&filter=downstream_(rq_active|cx_tx_bytes_buffered)$' |
        grep -Ev '^http\.(admin|status)\.' | grep -Eq '^http\..*: [1-9]'
    }

    # From here on /ready fails.
    admin POST '/runtime_modify?portico.stopping=100' >/dev/null
    # New connections arrive until every kube-proxy and load balancer has dropped this pod. No client is asked to leave
    # before that. It could come straight back, and Chromium loses requests when each new connection gets a GOAWAY.
    sleep "$propagation_seconds"

    # From here on each answer asks its client to take the next request elsewhere. Kept connections get time to hear it.
    admin POST /healthcheck/fail >/dev/null
    notice_ends=$((SECONDS + notice_seconds))
    while ((SECONDS < deadline_seconds)); do
      if ((SECONDS >= notice_ends)) && ! busy; then
        break
      fi
      sleep 0.5
    done
