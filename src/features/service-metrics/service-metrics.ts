// Counts requests by Service. Envoy's statistics for routes and clusters see only what reaches a backend. An access
// logger sees every request, so it also counts what the gateway refuses or redirects itself.
import type { MessageInitShape } from '@bufbuild/protobuf';
import { BOOLEAN, setting } from '../../config/setting.ts';
import { routeMetadata } from '../../envoy/headers.ts';
import { allOf, anyOf, type LogFilter, requestHas, where } from '../../envoy/log-filter.ts';
import { plugin } from '../../envoy/wire.ts';
import {
  ComparisonFilter_Op,
  GrpcStatusFilter_Status as Grpc,
} from '../../generated/envoy/config/accesslog/v3/accesslog_pb.js';
import { ConfigSchema } from '../../generated/envoy/extensions/access_loggers/stats/v3/stats_pb.js';
import type { ManagerFeature, ServiceReader } from '../feature.ts';

export const SERVICE_METRICS_SETTINGS = {
  'service-metrics': setting(BOOLEAN, {
    about: `Whether the gateways count requests and their latency for each Service. Prometheus, \`net-portico top\` and
      the debug page show the figures.`,
    default: 'false',
  }),
};

/** Prometheus shows these names after `envoy_portico_`. */
export const REQUESTS_STAT = 'requests_total';
export const RATE_LIMITED_STAT = 'rate_limited_total';
export const DURATION_STAT = 'request_duration_milliseconds';
export const STAT_PREFIX = 'portico';

/**
 * All listeners count into one scope. Envoy cannot be told to drop a series, but it evicts those that have counted
 * nothing for the bootstrap's `stats_eviction_interval`, and so those of a deleted Service.
 */
const SCOPE = { prefix: STAT_PREFIX, sharingName: STAT_PREFIX, enableEviction: true };

/** Both are empty for a request that matches no rule. */
const SERVICE_TAGS = [
  { name: 'namespace', valueFormat: routeMetadata('namespace') },
  { name: 'service', valueFormat: routeMetadata('service') },
];

function statusIs(op: ComparisonFilter_Op, status: number): LogFilter {
  return {
    filterSpecifier: { case: 'statusCodeFilter', value: { comparison: { op, value: { defaultValue: status } } } },
  };
}

const statusFrom = (lowest: number) => statusIs(ComparisonFilter_Op.GE, lowest);
const statusUpTo = (highest: number) => statusIs(ComparisonFilter_Op.LE, highest);
const statusBetween = (lowest: number, highest: number) => allOf(statusFrom(lowest), statusUpTo(highest));

/** A gRPC call fails with the HTTP status 200, so its own status decides. */
function successfulWithGrpcStatus(statuses: Grpc[], { exclude = false } = {}): LogFilter {
  return allOf(statusBetween(200, 299), {
    filterSpecifier: { case: 'grpcStatusFilter', value: { statuses, exclude } },
  });
}

const GRPC_SERVER_ERRORS = [
  Grpc.DEADLINE_EXCEEDED,
  Grpc.UNIMPLEMENTED,
  Grpc.INTERNAL,
  Grpc.UNAVAILABLE,
  Grpc.DATA_LOSS,
];
const GRPC_SUCCESSES = [Grpc.OK, Grpc.UNKNOWN];

// A server sends UNKNOWN when its handler has failed, but Envoy also gives that status to every answer that has none.
// The cheap look at the request's type spares other requests the expression.
const SENT_STATUS = "'grpc-status' in response.headers || 'grpc-status' in response.trailers";
const SENT_UNKNOWN = `response.grpc_status == ${Grpc.UNKNOWN} && (${SENT_STATUS})`;
const HANDLER_FAILED = allOf(requestHas('content-type', 'grpc'), statusBetween(200, 299), where(SENT_UNKNOWN));
const NO_HANDLER_FAILED = anyOf(requestHas('content-type', 'grpc', { invertMatch: true }), where(`!(${SENT_UNKNOWN})`));

/** Each request falls into one class. The class 0xx is that of a client that left before it had an answer. */
const CLASSES: Record<string, LogFilter> = {
  '0xx': statusUpTo(99),
  '1xx': statusBetween(100, 199),
  '2xx': allOf(successfulWithGrpcStatus(GRPC_SUCCESSES), NO_HANDLER_FAILED),
  '3xx': statusBetween(300, 399),
  '4xx': anyOf(
    statusBetween(400, 499),
    successfulWithGrpcStatus([...GRPC_SUCCESSES, ...GRPC_SERVER_ERRORS], { exclude: true }),
  ),
  '5xx': anyOf(statusFrom(500), successfulWithGrpcStatus(GRPC_SERVER_ERRORS), HANDLER_FAILED),
};

function statsLogger(filter: LogFilter, stats: Pick<MessageInitShape<typeof ConfigSchema>, 'counters' | 'histograms'>) {
  return { ...plugin('envoy.access_loggers.stats', ConfigSchema, { statsScope: SCOPE, ...stats }), filter };
}

const COUNTERS = Object.entries(CLASSES).map(([statusClass, filter]) => {
  const stat = { name: REQUESTS_STAT, tags: [...SERVICE_TAGS, { name: 'class', valueFormat: statusClass }] };
  return statsLogger(filter, { counters: [{ stat, valueFixed: 1n }] });
});

/** These requests count in the class 4xx too. */
const RATE_LIMITED = statsLogger(
  anyOf(statusIs(ComparisonFilter_Op.EQ, 429), successfulWithGrpcStatus([Grpc.RESOURCE_EXHAUSTED])),
  { counters: [{ stat: { name: RATE_LIMITED_STAT, tags: SERVICE_TAGS }, valueFixed: 1n }] },
);

/** A WebSocket's lifetime is no latency, and neither is the patience of a client that has left. */
const HISTOGRAM = statsLogger(statusFrom(200), {
  histograms: [{ stat: { name: DURATION_STAT, tags: SERVICE_TAGS }, valueFormat: '%DURATION%' }],
});

export const SERVICE_METRICS: ManagerFeature & ServiceReader = {
  manager: (settings) => (settings['service-metrics'] ? { accessLog: [...COUNTERS, RATE_LIMITED, HISTOGRAM] } : {}),
  readsService: (settings) => settings['service-metrics'],
};
