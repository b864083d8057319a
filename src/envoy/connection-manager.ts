import type { Message, MessageInitShape } from '@bufbuild/protobuf';
import { RouterSchema } from '../generated/envoy/extensions/filters/http/router/v3/router_pb.js';
import {
  HttpConnectionManagerSchema,
  HttpConnectionManager_ServerHeaderTransformation as ServerHeader,
} from '../generated/envoy/extensions/filters/network/http_connection_manager/v3/http_connection_manager_pb.js';
import { HeaderMutationSchema as EarlyMutationSchema } from '../generated/envoy/extensions/http/early_header_mutation/header_mutation/v3/header_mutation_pb.js';
import { FORGED_HEADER_PATTERNS } from '../model/forged-headers.ts';
import type { Settings } from '../settings/settings.ts';
import { clientProtocols } from './client-connections.ts';
import { type Side, trustsProxy } from './config.ts';
import type { HttpFilter, Manager } from './features/feature.ts';
import { featureFilters, featureManager } from './features/features.ts';
import { formatted, LISTENER_HEADER, mutation, removal, SCHEME_HEADER, SHARD_HEADER } from './headers.ts';
import { PROBE_HASH_FILTER, PROBE_LIMITS, STAMP_FILTER, TRIM_FILTER } from './probe-filters.ts';
import { ONE_TABLE, ROOT_KEY, SHARD_FILTER } from './shards.ts';
import { extension, FROM_ADS_OR_WAIT, plugin } from './wire.ts';

type EarlyMutations = NonNullable<Exclude<MessageInitShape<typeof EarlyMutationSchema>, Message>['mutations']>;

/** The bootstrap drops backends' statistics, and Envoy would still work out their names for every response. */
const ROUTER = plugin('envoy.filters.http.router', RouterSchema, { dynamicStats: false });

function networkFilter(manager: Manager) {
  return plugin('envoy.filters.network.http_connection_manager', HttpConnectionManagerSchema, manager);
}

function fromTable(routeConfigName: string) {
  return { case: 'rds', value: { routeConfigName, configSource: FROM_ADS_OR_WAIT } } as const;
}

const FROM_SHARDS: Manager['routeSpecifier'] = {
  case: 'scopedRoutes',
  value: {
    name: 'shards',
    rdsConfigSource: FROM_ADS_OR_WAIT,
    configSpecifier: { case: 'scopedRds', value: { scopedRdsConfigSource: FROM_ADS_OR_WAIT } },
    scopeKeyBuilder: {
      fragments: [
        {
          type: {
            case: 'headerValueExtractor',
            value: { name: SHARD_HEADER, extractType: { case: 'index', value: 0 } },
          },
        },
      ],
    },
  },
};

/** What clients' and probes' requests have in common, so that a probe takes the route that a client would. */
function routing(settings: Settings, early: EarlyMutations, filters: HttpFilter[]): Manager {
  const sharded = settings['route-shards'] > 0;
  const mutations = [...early, ...(sharded ? [mutation(formatted(SHARD_HEADER, ROOT_KEY))] : [])];
  return {
    routeSpecifier: sharded ? FROM_SHARDS : fromTable(ONE_TABLE),
    earlyHeaderMutationExtensions: [extension('portico.listener', EarlyMutationSchema, { mutations })],
    normalizePath: true,
    httpFilters: [...(sharded ? [SHARD_FILTER] : []), ...filters, PROBE_HASH_FILTER, ROUTER],
  };
}

export function trafficManager(listener: Side, scheme: 'http' | 'https', settings: Settings) {
  const early = [
    ...FORGED_HEADER_PATTERNS.map(removal),
    mutation(formatted(LISTENER_HEADER, listener)),
    mutation(formatted(SCHEME_HEADER, scheme)),
    ...(trustsProxy(settings, listener) ? [mutation(formatted(SCHEME_HEADER, '%REQ(X-FORWARDED-PROTO)%'))] : []),
  ];
  return networkFilter({
    ...routing(settings, early, featureFilters(settings, listener)),
    statPrefix: `${listener}_${scheme}`,
    ...clientProtocols(settings),
    xffNumTrustedHops: settings['trusted-hops-count'],
    useRemoteAddress: settings['use-remote-address'] || settings['enable-proxy-protocol'],
    ...(settings['disable-envoy-server-header'] && { serverHeaderTransformation: ServerHeader.PASS_THROUGH }),
    ...featureManager(settings, listener),
  });
}

export function probeManager(settings: Settings) {
  return networkFilter({
    ...routing(settings, [mutation(formatted(SCHEME_HEADER, 'https'))], [STAMP_FILTER, TRIM_FILTER]),
    ...PROBE_LIMITS,
    statPrefix: 'probe',
  });
}

/** Makes a gateway load a route table that no request can reach. */
export function trialManager(table: string) {
  return networkFilter({ statPrefix: 'trial', routeSpecifier: fromTable(table), httpFilters: [ROUTER] });
}

/** Makes a gateway load the scopes and their tables, whether or not another listener uses them. */
export function scopesManager() {
  return networkFilter({ statPrefix: 'scopes', routeSpecifier: FROM_SHARDS, httpFilters: [ROUTER] });
}
