import { BOOLEAN, choice, optional, setting } from '../../config/setting.ts';
import { type ListenerGroup, trustsProxy } from '../../envoy/config.ts';
import { METADATA, routeMetadata } from '../../envoy/headers.ts';
import { luaFilter, luaModule } from '../../envoy/lua/builder.ts';
import { pack, plugin, textFormat } from '../../envoy/wire.ts';
import { StdoutAccessLogSchema } from '../../generated/envoy/extensions/access_loggers/stream/v3/stream_pb.js';
import { ConfigSchema as SetFilterStateSchema } from '../../generated/envoy/extensions/filters/http/set_filter_state/v3/set_filter_state_pb.js';
import type { Settings } from '../../settings/settings.ts';
import type { Filter, FilterFeature, ManagerFeature, ServiceReader } from '../feature.ts';
import { clientAddressScript } from '../source-ranges/client-address.ts';
import { readLogTemplate } from './log-template.ts';

export const ACCESS_LOG_SETTINGS = {
  'enable-service-access-logging': setting(BOOLEAN, {
    about: 'Whether the gateway writes a line to its standard output for each request to a Service.',
    default: 'true',
  }),
  'access-log-format': setting(choice('text', 'json'), {
    about: `With \`json\`, each line is an object that includes the namespace, Service, revision, original path and trace
      id. It cannot be combined with \`service-access-log-template\`.`,
    default: 'text',
  }),
  'service-access-log-template': setting(
    { ...optional('an Envoy format string', readLogTemplate), verbatim: true },
    {
      about: `The \`text\` line, in Envoy's command operators. It is used as written, so end it with a newline. \`CEL\`
        may only look up an attribute, and \`COALESCE\` is not supported. Empty means Envoy's usual line.`,
      default: '',
      example: '%START_TIME% %REQ(:METHOD)% %REQ(:AUTHORITY)% %RESPONSE_CODE% %DURATION%\n',
    },
  ),
};

// The log is written after the route has rewritten these. Envoy keeps the originals in headers that a client can send
// too, so they are kept in filter state instead.
const ORIGINALS = [':AUTHORITY', ':PATH'] as const;

export const stateKey = (header: string) => `${METADATA}.${header.slice(1).toLowerCase()}`;

const KEEP_ORIGINALS = pack(SetFilterStateSchema, {
  onRequestHeaders: ORIGINALS.map(
    (header) =>
      ({
        key: { case: 'objectKey', value: stateKey(header) },
        factoryKey: 'envoy.string',
        value: { case: 'formatString', value: { format: textFormat(`%REQ(${header})%`) } },
      }) as const,
  ),
});

/** The value of the first of these commands that has one. */
function coalesce(...operators: { command: string; param?: string }[]): string {
  return `%COALESCE(${JSON.stringify({ operators })})%`;
}

/** A malformed request meets no filter, and no rewrite either. */
function original(header: (typeof ORIGINALS)[number]): string {
  return coalesce({ command: 'FILTER_STATE', param: `${stateKey(header)}:PLAIN` }, { command: 'REQ', param: header });
}

/** The reasons for the refusals of Envoy's own filters, by their details. Our scripts put theirs into metadata. */
const REFUSALS = {
  'rbac_access_denied_matched_policy[source_ranges]': 'address_not_allowed',
  ext_authz_denied: 'authorization_denied',
};

const REFUSAL = coalesce(
  { command: 'DYNAMIC_METADATA', param: `${METADATA}:refusal` },
  { command: 'CEL', param: `${JSON.stringify(REFUSALS)}[response.code_details]` },
  // A request that has left its mount may still be refused for one of the reasons above.
  { command: 'DYNAMIC_METADATA', param: `${METADATA}:miss` },
);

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
    stray: `%DYNAMIC_METADATA(${METADATA}:stray)%`,
    user: `%DYNAMIC_METADATA(${METADATA}:user)%`,
    refusal: REFUSAL,
    request_id: '%REQ(X-REQUEST-ID)%',
    trace_id: '%TRACE_ID%',
    user_agent: '%REQ(USER-AGENT)%',
  };
}

/** Envoy believes X-Forwarded-For even when no proxy is trusted, and on the cluster-local listeners any PROXY header. */
function clientAddress(settings: Settings, group: ListenerGroup): string {
  const vouchedFor = group !== 'local' && (settings['use-remote-address'] || settings['enable-proxy-protocol']);
  const command = vouchedFor
    ? 'DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT'
    : 'DOWNSTREAM_DIRECT_REMOTE_ADDRESS_WITHOUT_PORT';
  return coalesce({ command: 'DYNAMIC_METADATA', param: `${METADATA}:client` }, { command });
}

function isJson(settings: Settings): boolean {
  return settings['access-log-format'] === 'json';
}

const writesJson = (settings: Settings) => settings['enable-service-access-logging'] && isJson(settings);

const LOGGED_CLIENT = luaModule(new URL('logged-client.lua', import.meta.url), { METADATA });

/** Envoy counts trusted proxies in another way than policies do, and cannot read an entry that has a port. */
const KEEP_CLIENT: Filter = {
  name: 'portico.logged_client',
  config(settings, _keys, group) {
    if (!trustsProxy(group, settings) || !writesJson(settings)) return undefined;
    return luaFilter(this.name, { ...LOGGED_CLIENT, requires: [clientAddressScript(settings)] }).typedConfig;
  },
};

export const ACCESS_LOG: FilterFeature & ManagerFeature & ServiceReader = {
  filters: [
    {
      name: 'portico.originals',
      inline: true,
      config: (settings) => (writesJson(settings) ? KEEP_ORIGINALS : undefined),
    },
    KEEP_CLIENT,
  ],
  manager: (settings, group) => ({ accessLog: accessLogs(settings, group) }),
  readsService: (settings) => isJson(settings) || (settings['service-access-log-template']?.includes('META') ?? false),
};

function accessLogs(settings: Settings, group: ListenerGroup) {
  if (!settings['enable-service-access-logging']) return [];
  const template = settings['service-access-log-template'];
  const format = isJson(settings)
    ? ({ case: 'jsonFormat', value: jsonLine(clientAddress(settings, group)) } as const)
    : template && textFormat(template);
  const log = format ? ({ accessLogFormat: { case: 'logFormat', value: { format } } } as const) : {};
  return [plugin('envoy.access_loggers.stdout', StdoutAccessLogSchema, log)];
}
