import { durationFromMs } from '@bufbuild/protobuf/wkt';
import { quote, Refusal } from '../config/refusal.ts';
import { readFraction, readTracingEndpoint } from '../config/scalars.ts';
import { choice, optional, setting } from '../config/setting.ts';
import { grpcService, httpUri, type OperatorServer, operatorCluster } from '../envoy/cluster.ts';
import { plugin } from '../envoy/wire.ts';
import { OpenTelemetryConfigSchema } from '../generated/envoy/config/trace/v3/opentelemetry_pb.js';
import type { Settings } from '../settings/settings.ts';
import type { ManagerFeature, UpstreamFeature } from './feature.ts';

const EXPORT_TIMEOUT = durationFromMs(5000);

function readServiceName(text: string): string {
  if (/^\P{Cc}{1,253}$/u.test(text)) return text;
  throw new Refusal(`${quote(text)} is not a name; write up to 253 characters on one line`);
}

export const TRACING_SETTINGS = {
  'tracing-endpoint': setting(optional('an `http` or `https` URL', readTracingEndpoint), {
    about: `The OTLP collector that receives the gateway's spans. For \`http/protobuf\`, include the path, which is
      usually /v1/traces. An \`https\` collector is verified with the system roots of the gateway's image. Empty
      turns tracing off.`,
    default: '',
    example: 'http://collector.observability.svc:4317',
  }),
  'tracing-protocol': setting(choice('grpc', 'http/protobuf'), {
    about: 'How spans travel to the collector.',
    default: 'grpc',
  }),
  'tracing-sampling-rate': setting(
    { accepts: 'a number from 0 to 1', read: readFraction },
    {
      about: `The share of requests that get a trace. A \`traceparent\` header can decline a trace, but not force one. Envoy
        samples by \`X-Request-Id\`, so a client whose own id is kept can choose whether it is traced.`,
      default: '1.0',
    },
  ),
  'tracing-service-name': setting(
    { accepts: 'a name', read: readServiceName },
    {
      about:
        "The `service.name` of the gateway's spans. The default is Kourier's, so that dashboards survive a migration.",
      default: 'kourier-knative',
    },
  ),
};

function traceCollector(settings: Settings): (OperatorServer & { readonly path: string }) | undefined {
  const endpoint = settings['tracing-endpoint'];
  if (!endpoint) return undefined;
  const { host, port, tls, url } = endpoint;
  const { pathname, search } = new URL(url);
  const http2 = settings['tracing-protocol'] === 'grpc';
  const cluster = `trace-collector-${http2 ? 'grpc' : 'http'}`;
  return { cluster, host, port, path: pathname + search, http2, tls: tls ? { trust: undefined } : undefined };
}

/** Sends spans to the operator's OpenTelemetry collector. */
export const TRACING: ManagerFeature & UpstreamFeature = {
  manager(settings) {
    const collector = traceCollector(settings);
    if (!collector) return {};
    const provider = plugin('envoy.tracers.opentelemetry', OpenTelemetryConfigSchema, {
      serviceName: settings['tracing-service-name'],
      ...(collector.http2
        ? { grpcService: grpcService(collector, EXPORT_TIMEOUT) }
        : { httpService: { httpUri: httpUri(collector, collector.path, EXPORT_TIMEOUT) } }),
    });
    return { tracing: { overallSampling: { value: settings['tracing-sampling-rate'] * 100 }, provider } };
  },
  resources(config) {
    const collector = traceCollector(config.settings);
    return collector ? [operatorCluster(collector, config)] : [];
  },
};
