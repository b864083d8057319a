# Generated from src/settings by `npm run settings-docs`.
apiVersion: v1
kind: ConfigMap
metadata:
  name: config-portico
  namespace: knative-serving
  labels:
    app.kubernetes.io/name: knative-serving
    app.kubernetes.io/component: net-portico
    networking.knative.dev/ingress-provider: portico
data:
  _example: |
    # Nothing in this block takes effect: it shows every setting at its default.
    # To change one, copy it out of _example and into data. No restart is needed.

    # ---- Routing ----

    # The hosts on which every external Service gets a path of its own, by default
    # /NAMESPACE/NAME. Write one or more hostnames, or a YAML list in which only
    # host is required.
    # Takes hostnames separated by commas or spaces, or a YAML list. For example:
    #   shared-hosts: |
    #     - host: apps.example.com
    #       path-template: "/{{.Namespace}}/{{.Name}}"
    #       namespace-selector: {matchLabels: {team: web}}
    #       domains: [example.com]
    #       root-namespace: portal
    #       tls: {secret: apps-cert}
    #       redirect-http: true
    #     - host: localhost
    #       url: http://localhost:30080
    shared-hosts: ""

    # With drop, a mounted Service loses its own external hostname. Cluster-local
    # names and ACME challenge paths stay. gRPC clients cannot send a prefix, so
    # they need keep.
    # Takes keep or drop.
    per-service-hosts: "keep"

    # Whether status.url of a mounted Route and Service shows its first mount.
    # Takes true or false.
    publish-url: "true"

    # Whether a backend may be an ExternalName Service that points anywhere but at
    # our own gateway. Such a name lets whoever writes it reach anything that the
    # gateway can.
    # Takes true or false.
    allow-external-names: "false"

    # Who sends plain HTTP clients to HTTPS. With proxy the gateway never does,
    # and leaves it to whatever ends TLS in front of it. It takes the place of
    # Kourier's variable KOURIER_HTTPOPTION_DISABLED.
    # Takes gateway or proxy.
    https-redirects: "gateway"

    # Splits the routes into this many tables, so that a change resends only one
    # of them; 0 and 1 both mean a single table. It pays with thousands of
    # Services. Turning shards on or off replaces the listeners, which drains
    # their connections for ten minutes. Until then, or until the gateways
    # restart, a change costs as much as with one table.
    # Takes a whole number from 0 to 1024. For example:
    #   route-shards: "256"
    route-shards: "0"

    # Also serve the KIngresses of this class, without writing to them. In a
    # migration the traffic can then move first, and the class afterwards.
    # Takes an ingress class other than ours. For example:
    #   shadow-ingress-class: "kourier.ingress.networking.knative.dev"
    shadow-ingress-class: ""

    # ---- Private hosts ----

    # These domains, and all hosts under them, are served behind the Service
    # portico-private and give 404 behind portico. Their Services are mounted on
    # private shared hosts only.
    # Takes domains separated by commas or spaces, or a YAML list. For example:
    #   private-domains: "corp.example.com"
    private-domains: ""

    # Takes the place of enable-proxy-protocol behind portico-private. Empty means
    # the same as that.
    # Takes true or false. For example:
    #   private-proxy-protocol: "false"
    private-proxy-protocol: ""

    # Takes the place of trusted-hops-count behind portico-private. Empty means
    # the same as that. Write 0 if only the public side has a proxy in front of
    # it, or clients of the private side can claim any address.
    # Takes a whole number from 0 to 4294967295. For example:
    #   private-trusted-hops-count: "0"
    private-trusted-hops-count: ""

    # ---- Certificates ----

    # With auto, ask for the widest wildcard certificates that Serving's
    # domain-template allows, and for a certificate per Route only where no
    # wildcard can serve. Use it instead of Serving's external-domain-tls. An ACME
    # issuer grants wildcards only by DNS-01.
    # Takes off or auto.
    wildcard-certificates: "off"

    # The namespaces that get a wildcard of their own. Empty means all of them.
    # System namespaces never get one.
    # Takes a label selector. For example:
    #   wildcard-namespace-selector: "env in (prod,staging)"
    wildcard-namespace-selector: ""

    # The TLS Secret that is served for an external name that no other certificate
    # covers.
    # Takes the name of a Secret. For example:
    #   certs-secret-name: "default-cert"
    certs-secret-name: ""

    # The namespace of certs-secret-name. Empty means the controller's own.
    # Takes the name of a namespace.
    certs-secret-namespace: ""

    # A TLS Secret in the controller's namespace, for HTTPS on the cluster-local
    # listener.
    # Takes the name of a Secret.
    cluster-cert-secret: ""

    # The TLS 1.2 cipher suites that the gateway offers, best first; [A|B] ranks
    # two alike. Empty leaves the choice to Envoy. The suites of TLS 1.3 are
    # fixed.
    # Takes cipher suites separated by commas. For example:
    #   cipher-suites: "ECDHE-ECDSA-AES128-GCM-SHA256,ECDHE-RSA-AES128-GCM-SHA256"
    cipher-suites: ""

    # ---- Connections ----

    # The addresses that the gateway binds. Empty means every address of the
    # gateway Services' IP families. :: alone takes IPv4 too.
    # Takes IP addresses separated by commas. For example:
    #   listen-ip-addresses: "0.0.0.0,::"
    listen-ip-addresses: ""

    # Take the client's address from the PROXY protocol header that a TCP load
    # balancer sends ahead of the data. The external listeners then require the
    # header, and the cluster-local ones accept it. It implies use-remote-address.
    # Takes true or false.
    enable-proxy-protocol: "false"

    # How many proxies in front of the gateway are believed, counted from the end
    # of X-Forwarded-For. Above 0, their X-Forwarded-Proto also decides redirects
    # and the scheme that a mounted Service is told. Behind N proxies, write N and
    # turn use-remote-address on: without that, Envoy believes one hop more.
    # Takes a whole number from 0 to 4294967295.
    trusted-hops-count: "0"

    # Treat the peer of the connection as the client, and append it to
    # X-Forwarded-For, instead of going by that header alone.
    # Takes true or false.
    use-remote-address: "false"

    # End a request or stream that has been silent in both directions for this
    # long. 0s never does.
    # Takes a Go duration. For example:
    #   stream-idle-timeout: "5m"
    stream-idle-timeout: "0s"

    # End a request whose headers are not complete this long after their first
    # byte. The body may take any time. 0s never does.
    # Takes a Go duration.
    request-headers-timeout: "20s"

    # The most that a request's line and headers may take together, in KiB. A
    # larger request gets 431, or in HTTP/2 a reset.
    # Takes a whole number from 64 to 8192.
    max-request-headers-kb: "128"

    # The most that the headers of a backend's response may take together, in KiB.
    # The client of a larger one gets 502. A change closes the gateways' idle
    # connections to backends.
    # Takes a whole number from 64 to 8192.
    max-response-headers-kb: "256"

    # The protocols that a client and a backend may switch to with Upgrade. An
    # offer of any other is ignored, and the request is served as plain HTTP.
    # After a switch the gateway no longer sees requests, so it cannot authorize
    # or log them.
    # Takes up to 8 protocols separated by commas, or none. For example:
    #   upgrade-protocols: "websocket, spdy/3.1"
    upgrade-protocols: "websocket"

    # The flow-control window of a client's HTTP/2 stream, in KiB. An upload moves
    # at least half of it in one round trip, which by default is 110 Mbit/s over
    # 50 ms. A download that is not read holds all of it in the gateway's memory.
    # Takes a whole number from 64 to 16384. For example:
    #   http2-window-kb: "4096"
    http2-window-kb: "1344"

    # Leave the Server header of a response as the application sent it, instead of
    # setting Envoy's.
    # Takes true or false.
    disable-envoy-server-header: "false"

    # ---- Policies ----

    # The OpenID Connect providers that a policy's authentication can name. With a
    # client-secret, browsers sign in; without one, only bearer tokens are taken.
    # The issuer kubernetes takes service-account tokens. A request must pass the
    # provider's allow as well as the policy's.
    # Takes a YAML list of name, issuer, client-id, discovery-url, client-secret,
    # ca-secret, scopes, authorization-parameters, logout-url, max-session-age,
    # allow, trust-email. For example:
    #   identity-providers: |
    #     - name: corp
    #       issuer: https://login.example.com
    #       client-id: portico
    #       client-secret: {secret: corp-oidc}
    #       allow: [{emailDomain: example.com}]
    identity-providers: ""

    # The one host whose /.portico/callback is registered at the providers, for
    # sign-in on all hosts. It must be a shared host with a certificate. Without
    # it, each host needs a redirect URI of its own.
    # Takes a shared host. For example:
    #   sign-in-host: "apps.example.com"
    sign-in-host: ""

    # Policies that hold for every Service of the selected namespaces, besides the
    # Service's own. A spec has the fields of a ServicePolicy. Without a
    # namespace-selector, an entry holds in every namespace. A request must pass
    # all of them, and where only one value can hold, the first entry's wins.
    # Takes a YAML list of namespace-selector and spec. For example:
    #   enforced-policies: |
    #     - namespace-selector: {matchLabels: {tier: internal}}
    #       spec: {sourceRanges: [10.0.0.0/8]}
    enforced-policies: ""

    # In the namespaces that this selects, a public Service is closed unless a
    # policy gives it authentication or sourceRanges, or says public: true.
    # Takes a label selector, or {} for every namespace. For example:
    #   require-policy: "tier notin (sandbox)"
    require-policy: ""

    # ---- Authorization ----

    # The server that is asked to allow or deny each request. Empty turns
    # authorization off.
    # Takes host:port. For example:
    #   extauthz-host: "auth.security.svc.cluster.local:9000"
    extauthz-host: ""

    # How the gateway talks to the authorization server.
    # Takes grpc or http or https.
    extauthz-protocol: "grpc"

    # A Secret in the controller's namespace whose ca.crt verifies an https
    # authorization server. Empty means the system roots of the gateway's image.
    # Takes the name of a Secret.
    extauthz-ca-secret: ""

    # Let requests pass when the authorization server fails or cannot be reached.
    # Takes true or false.
    extauthz-failure-mode-allow: "false"

    # How long to wait for a verdict before the server counts as failed.
    # Takes milliseconds, or a Go duration.
    extauthz-timeout: "2000"

    # How much of a request body the authorization server sees. The application
    # still gets all of it, but only once that much or the end has arrived. 0
    # sends no body. A gRPC call to an HTTP/2 backend is checked without its body,
    # so that it can stream.
    # Takes a whole number from 0 to 4294967295.
    extauthz-max-request-body-bytes: "8192"

    # Put before the path of the request when an http or https server is asked.
    # Takes a path. For example:
    #   extauthz-path-prefix: "/check"
    extauthz-path-prefix: ""

    # The client's headers that an http or https server gets besides Host and
    # Authorization.
    # Takes header names separated by commas or spaces; a final * stands for any
    # rest. For example:
    #   extauthz-request-headers: "cookie"
    extauthz-request-headers: ""

    # The headers of an http or https server's approval that the application gets.
    # A client's own copies reach no application, whatever the protocol, and even
    # where the server is not asked.
    # Takes header names separated by commas or spaces; a final * stands for any
    # rest. For example:
    #   extauthz-upstream-headers: "x-auth-request-email"
    extauthz-upstream-headers: ""

    # The headers of an http or https server's approval that are added to the
    # application's answer.
    # Takes header names separated by commas or spaces; a final * stands for any
    # rest. For example:
    #   extauthz-client-headers: "set-cookie"
    extauthz-client-headers: ""

    # The server's cookies, in any letter case. No application receives them, and
    # no application's answer sets them.
    # Takes cookie names separated by commas or spaces; a final * stands for any
    # rest. For example:
    #   extauthz-hidden-cookies: "_oauth2_proxy*"
    extauthz-hidden-cookies: ""

    # With external, the server is not asked on the cluster-local listeners, where
    # pods call each other. It is still asked on the private ones.
    # Takes all or external.
    extauthz-listeners: "all"

    # Give a grpc server the body in raw_body instead of body, which holds only
    # UTF-8. It then gets the bodies of gRPC calls too, so a call that waits for
    # an answer before it ends cannot pass.
    # Takes true or false.
    extauthz-pack-as-bytes: "false"

    # Services in these namespaces skip authorization. If
    # extauthz-exempt-service-selector is set too, a Service has to match both. A
    # DomainMapping follows its target.
    # Takes a label selector. For example:
    #   extauthz-exempt-namespace-selector: "kubernetes.io/metadata.name=public"
    extauthz-exempt-namespace-selector: ""

    # Services with these labels skip authorization. Tenants write those labels,
    # so without extauthz-exempt-namespace-selector any tenant can exempt itself.
    # Takes a label selector. For example:
    #   extauthz-exempt-service-selector: "example.com/public=true"
    extauthz-exempt-service-selector: ""

    # ---- Logs and traces ----

    # The least severe messages that the controller logs.
    # Takes debug or info or warn or error.
    log-level: "info"

    # Whether the gateway writes a line to its standard output for each request to
    # a Service.
    # Takes true or false.
    enable-service-access-logging: "true"

    # With json, each line is an object that includes the namespace, Service,
    # revision, original path and trace id. It cannot be combined with
    # service-access-log-template.
    # Takes text or json.
    access-log-format: "text"

    # The text line, in Envoy's command operators. It is used as written, so end
    # it with a newline. CEL may only look up an attribute, and COALESCE is not
    # supported. Empty means Envoy's usual line.
    # Takes an Envoy format string. For example:
    #   service-access-log-template: |
    #     %START_TIME% %REQ(:METHOD)% %REQ(:AUTHORITY)% %RESPONSE_CODE% %DURATION%
    service-access-log-template: ""

    # Whether the gateways count requests and their latency for each Service.
    # Prometheus, net-portico top and the debug page show the figures.
    # Takes true or false.
    service-metrics: "false"

    # The OTLP collector that receives the gateway's spans. For http/protobuf,
    # include the path, which is usually /v1/traces. An https collector is
    # verified with the system roots of the gateway's image. Empty turns tracing
    # off.
    # Takes an http or https URL. For example:
    #   tracing-endpoint: "http://collector.observability.svc:4317"
    tracing-endpoint: ""

    # How spans travel to the collector.
    # Takes grpc or http/protobuf.
    tracing-protocol: "grpc"

    # The share of requests that get a trace. A traceparent header can decline a
    # trace, but not force one. Envoy samples by X-Request-Id, so a client whose
    # own id is kept can choose whether it is traced.
    # Takes a number from 0 to 1.
    tracing-sampling-rate: "1.0"

    # The service.name of the gateway's spans. The default is Kourier's, so that
    # dashboards survive a migration.
    # Takes a name.
    tracing-service-name: "kourier-knative"
