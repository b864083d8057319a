import { OpenTelemetryConfigSchema } from '../generated/envoy/config/trace/v3/opentelemetry_pb.js';
import type { Settings } from '../settings/settings.ts';
import type { OperatorServer } from './cluster.ts';
import { plugin } from './wire.ts';

const CLUSTER = 'trace-collector';

export function traceCollector(settings: Settings): OperatorServer | undefined {
  const endpoint = settings['tracing-endpoint'];
  if (!endpoint) return undefined;
  const { host, port, tls } = endpoint;
  const http2 = settings['tracing-protocol'] === 'grpc';
  return { cluster: CLUSTER, host, port, http2, tls: tls ? { trust: undefined } : undefined };
}

export function tracing(settings: Settings) {
  const endpoint = settings['tracing-endpoint'];
  if (!endpoint) return undefined;
  const timeout = { seconds: 5n };
  return {
    overallSampling: { value: settings['tracing-sampling-rate'] * 100 },
    provider: plugin('envoy.tracers.opentelemetry', OpenTelemetryConfigSchema, {
      serviceName: settings['tracing-service-name'],
      ...(settings['tracing-protocol'] === 'grpc'
        ? { grpcService: { targetSpecifier: { case: 'envoyGrpc', value: { clusterName: CLUSTER } }, timeout } }
        : {
            httpService: {
              httpUri: { uri: endpoint.url, httpUpstreamType: { case: 'cluster', value: CLUSTER }, timeout },
            },
          }),
    }),
  };
}
