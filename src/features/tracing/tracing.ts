import { durationFromMs } from '@bufbuild/protobuf/wkt';
import { grpcService, httpUri, type OperatorServer } from '../../envoy/cluster.ts';
import { plugin } from '../../envoy/wire.ts';
import { OpenTelemetryConfigSchema } from '../../generated/envoy/config/trace/v3/opentelemetry_pb.js';
import type { Settings } from '../../settings/settings.ts';
import type { Feature } from '../feature.ts';

const EXPORT_TIMEOUT = durationFromMs(5000);

/** Sends spans to the operator's OpenTelemetry collector. */
export const TRACING: Feature = {
  manager(settings) {
    const traces = tracing(settings);
    return traces ? { tracing: traces } : {};
  },
  servers: (settings) => [traceCollector(settings) ?? []].flat(),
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

function tracing(settings: Settings) {
  const collector = traceCollector(settings);
  if (!collector) return undefined;
  return {
    overallSampling: { value: settings['tracing-sampling-rate'] * 100 },
    provider: plugin('envoy.tracers.opentelemetry', OpenTelemetryConfigSchema, {
      serviceName: settings['tracing-service-name'],
      ...(collector.http2
        ? { grpcService: grpcService(collector, EXPORT_TIMEOUT) }
        : { httpService: { httpUri: httpUri(collector, collector.path, EXPORT_TIMEOUT) } }),
    }),
  };
}
