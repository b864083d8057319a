import { StdoutAccessLogSchema } from '../generated/envoy/extensions/access_loggers/stream/v3/stream_pb.js';
import type { Settings } from '../settings/settings.ts';
import { routeMetadata } from './headers.ts';
import { inlineText, plugin } from './wire.ts';

const JSON_LINE = {
  time: '%START_TIME%',
  method: '%REQ(:METHOD)%',
  host: '%REQ(K-ORIGINAL-HOST?:AUTHORITY)%',
  path: '%REQ(X-ENVOY-ORIGINAL-PATH?:PATH)%',
  protocol: '%PROTOCOL%',
  status: '%RESPONSE_CODE%',
  details: '%RESPONSE_CODE_DETAILS%',
  duration_ms: '%DURATION%',
  bytes_received: '%BYTES_RECEIVED%',
  bytes_sent: '%BYTES_SENT%',
  client: '%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%',
  upstream: '%UPSTREAM_HOST%',
  namespace: routeMetadata('namespace'),
  service: routeMetadata('service'),
  revision: '%REQ(KNATIVE-SERVING-REVISION)%',
  request_id: '%REQ(X-REQUEST-ID)%',
  trace_id: '%TRACE_ID%',
  user_agent: '%REQ(USER-AGENT)%',
};

export function accessLogs(settings: Settings) {
  if (!settings['enable-service-access-logging']) return [];
  const template = settings['service-access-log-template'];
  const format =
    settings['access-log-format'] === 'json'
      ? ({ case: 'jsonFormat', value: JSON_LINE } as const)
      : template && ({ case: 'textFormatSource', value: inlineText(template) } as const);
  const log = format ? ({ accessLogFormat: { case: 'logFormat', value: { format } } } as const) : {};
  return [plugin('envoy.access_loggers.stdout', StdoutAccessLogSchema, log)];
}
