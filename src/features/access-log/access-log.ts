import { trustsProxy } from '../../envoy/config.ts';
import { METADATA, routeMetadata } from '../../envoy/headers.ts';
import { inlineText, plugin } from '../../envoy/wire.ts';
import { StdoutAccessLogSchema } from '../../generated/envoy/extensions/access_loggers/stream/v3/stream_pb.js';
import { ConfigSchema as SetFilterStateSchema } from '../../generated/envoy/extensions/filters/http/set_filter_state/v3/set_filter_state_pb.js';
import type { Settings } from '../../settings/settings.ts';
import { USER_LOG_FORMAT } from '../authentication/notes.ts';
import type { Feature } from '../feature.ts';
import { STRAY_LOG_FORMAT } from '../mounts/strays.ts';

// The log is written after the route has rewritten these. Envoy keeps the originals in headers that a client can send
// too, so they are noted in filter state instead.
const ORIGINALS = [':AUTHORITY', ':PATH'] as const;

const stateKey = (header: string) => `${METADATA}.${header.slice(1).toLowerCase()}`;

const NOTE_ORIGINALS = plugin('portico.originals', SetFilterStateSchema, {
  onRequestHeaders: ORIGINALS.map(
    (header) =>
      ({
        key: { case: 'objectKey', value: stateKey(header) },
        factoryKey: 'envoy.string',
        value: { case: 'formatString', value: { format: textFormat(`%REQ(${header})%`) } },
      }) as const,
  ),
});

function textFormat(template: string) {
  return { case: 'textFormatSource', value: inlineText(template) } as const;
}

/** A malformed request meets no filter, and no rewrite either. */
function original(header: (typeof ORIGINALS)[number]): string {
  const operators = [
    { command: 'FILTER_STATE', param: `${stateKey(header)}:PLAIN` },
    { command: 'REQ', param: header },
  ];
  return `%COALESCE(${JSON.stringify({ operators })})%`;
}

/** The reasons for the refusals of Envoy's own filters, by their details. Our scripts note theirs in metadata. */
const REFUSALS = {
  'oauth.missing_credentials': 'no_credentials',
  'rbac_access_denied_matched_policy[source_ranges]': 'address_not_allowed',
  ext_authz_denied: 'authorization_denied',
};

function refusal(): string {
  const operators = [
    { command: 'DYNAMIC_METADATA', param: `${METADATA}:refusal` },
    { command: 'CEL', param: `${JSON.stringify(REFUSALS)}[response.code_details]` },
  ];
  return `%COALESCE(${JSON.stringify({ operators })})%`;
}

function jsonLine(client: string) {
  return {
    time: '%START_TIME%',
    method: '%REQ(:METHOD)%',
    host: original(':AUTHORITY'),
    path: original(':PATH'),
    protocol: '%PROTOCOL%',
    status: '%RESPONSE_CODE%',
    details: '%RESPONSE_CODE_DETAILS%',
    duration_ms: '%DURATION%',
    bytes_received: '%BYTES_RECEIVED%',
    bytes_sent: '%BYTES_SENT%',
    client,
    upstream: '%UPSTREAM_HOST%',
    namespace: routeMetadata('namespace'),
    service: routeMetadata('service'),
    revision: `%CLUSTER_METADATA(${METADATA}:revision)%`,
    stray: STRAY_LOG_FORMAT,
    user: USER_LOG_FORMAT,
    refusal: refusal(),
    request_id: '%REQ(X-REQUEST-ID)%',
    trace_id: '%TRACE_ID%',
    user_agent: '%REQ(USER-AGENT)%',
  };
}

/** Unless it uses the remote address, Envoy believes X-Forwarded-For even when no proxy is trusted. */
function clientAddress(settings: Settings, behindProxy: boolean): string {
  const vouchedFor = behindProxy || (settings['enable-proxy-protocol'] && settings['trusted-hops-count'] === 0);
  return vouchedFor ? '%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%' : '%DOWNSTREAM_DIRECT_REMOTE_ADDRESS_WITHOUT_PORT%';
}

function isJson(settings: Settings): boolean {
  return settings['access-log-format'] === 'json';
}

export const ACCESS_LOG: Feature = {
  filters: (settings) => (settings['enable-service-access-logging'] && isJson(settings) ? [NOTE_ORIGINALS] : []),
  manager: (settings, group) => ({ accessLog: accessLogs(settings, trustsProxy(settings, group)) }),
  readsService: (settings) => isJson(settings) || (settings['service-access-log-template']?.includes('META') ?? false),
};

function accessLogs(settings: Settings, behindProxy: boolean) {
  if (!settings['enable-service-access-logging']) return [];
  const template = settings['service-access-log-template'];
  const format = isJson(settings)
    ? ({ case: 'jsonFormat', value: jsonLine(clientAddress(settings, behindProxy)) } as const)
    : template && textFormat(template);
  const log = format ? ({ accessLogFormat: { case: 'logFormat', value: { format } } } as const) : {};
  return [plugin('envoy.access_loggers.stdout', StdoutAccessLogSchema, log)];
}
