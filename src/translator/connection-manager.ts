import type { Message, MessageInitShape } from '@bufbuild/protobuf';
import { LISTENER_GROUPS, type ListenerGroup, settingsOn, trustsProxy } from '../envoy/config.ts';
import { clientProtocols } from '../envoy/connections.ts';
import {
  formatted,
  LISTENER_HEADER,
  mutation,
  SCHEME_HEADER,
  SCHEME_SPELLINGS,
  SHARD_HEADER,
} from '../envoy/headers.ts';
import { connectionManager, type HttpFilter, type Manager, router } from '../envoy/http.ts';
import { encode, resourceOf } from '../envoy/resources.ts';
import { byEcds, extension, FROM_ADS_OR_WAIT } from '../envoy/wire.ts';
import { forgedHeaderRemoval } from '../features/forged-headers.ts';
import { MOUNT_LOOKUP_FILTER } from '../features/mounts/mounts.ts';
import { TypedExtensionConfigSchema } from '../generated/envoy/config/core/v3/extension_pb.js';
import { HttpConnectionManager_ServerHeaderTransformation as ServerHeader } from '../generated/envoy/extensions/filters/network/http_connection_manager/v3/http_connection_manager_pb.js';
import { HeaderMutationSchema as EarlyMutationSchema } from '../generated/envoy/extensions/http/early_header_mutation/header_mutation/v3/header_mutation_pb.js';
import type { Settings } from '../settings/settings.ts';
import { featureFilters, featureManager } from './features.ts';
import { PROBE_HASH_FILTER, PROBE_LIMITS, STAMP_FILTER, TRIM_FILTER } from './probe-filters.ts';
import { ONE_TABLE, ROOT_KEY, SHARD_FILTER } from './shards.ts';

type EarlyMutations = NonNullable<Exclude<MessageInitShape<typeof EarlyMutationSchema>, Message>['mutations']>;

/** The bootstrap drops backends' statistics, and Envoy would still work out their names for every response. */
const ROUTER = router({ dynamicStats: false });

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
function routing(sharded: boolean, early: EarlyMutations, filters: HttpFilter[]): Manager {
  const mutations = [...early, ...(sharded ? [mutation(formatted(SHARD_HEADER, ROOT_KEY))] : [])];
  return {
    routeSpecifier: sharded ? FROM_SHARDS : fromTable(ONE_TABLE),
    earlyHeaderMutationExtensions: [extension('portico.listener', EarlyMutationSchema, { mutations })],
    normalizePath: true,
    httpFilters: [...(sharded ? [SHARD_FILTER] : []), ...filters, PROBE_HASH_FILTER, ROUTER],
  };
}

/** Makes a trusted proxy's `X-Forwarded-Proto` `http` or `https`. Those two are spared the regular expressions. */
function schemeFromProxy(otherwise: string): EarlyMutations {
  const claim = `request.headers['x-forwarded-proto']`;
  const scheme = [
    `!('x-forwarded-proto' in request.headers) ? '${otherwise}'`,
    `${claim} in ['https', 'http'] ? ${claim}`,
    ...Object.entries(SCHEME_SPELLINGS).map(([name, { source }]) => `${claim}.matches('(?i)${source}') ? '${name}'`),
    `'${otherwise}'`,
  ].join(' : ');
  return [
    mutation(formatted('x-forwarded-proto', `%CEL(${scheme})%`)),
    mutation(formatted(SCHEME_HEADER, '%REQ(X-FORWARDED-PROTO)%')),
  ];
}

export function trafficManager(group: ListenerGroup, scheme: 'http' | 'https', all: Settings) {
  const settings = settingsOn(group, all);
  const early = [
    forgedHeaderRemoval(group),
    mutation(formatted(LISTENER_HEADER, group)),
    ...(trustsProxy(group, all) ? schemeFromProxy(scheme) : [mutation(formatted(SCHEME_HEADER, scheme))]),
  ];
  return connectionManager({
    ...routing(settings['route-shards'] > 0, early, featureFilters(settings, group)),
    statPrefix: `${group}_${scheme}`,
    ...clientProtocols(settings),
    xffNumTrustedHops: settings['trusted-hops-count'],
    useRemoteAddress: settings['use-remote-address'] || settings['enable-proxy-protocol'],
    ...(settings['disable-envoy-server-header'] && { serverHeaderTransformation: ServerHeader.PASS_THROUGH }),
    ...featureManager(settings, group),
  });
}

export function probeManager(settings: Settings) {
  return connectionManager({
    ...routing(
      settings['route-shards'] > 0,
      [mutation(formatted(SCHEME_HEADER, 'https'))],
      [STAMP_FILTER, TRIM_FILTER],
    ),
    ...PROBE_LIMITS,
    statPrefix: 'probe',
  });
}

/** Routing by shards works under any layout, so no setting changes this manager. */
export const MOUNT_LOOKUP_MANAGER = routing(true, [], [MOUNT_LOOKUP_FILTER]);

/** Makes a gateway load a route table that no request can reach. */
export function trialManager(table: string) {
  return connectionManager({ statPrefix: 'trial', routeSpecifier: fromTable(table), httpFilters: [ROUTER] });
}

/** Makes a gateway load the scopes and their tables, whether or not another listener uses them. */
export function scopesManager() {
  return connectionManager({ statPrefix: 'scopes', routeSpecifier: FROM_SHARDS, httpFilters: [ROUTER] });
}

// Whenever a TLS listener gains a chain, Envoy hashes, compares and copies all of its chains, and keeps the former copy
// for the drain time. So the chains do not contain their connection manager. They name it, and it goes out once by
// ECDS.
//
// The name holds a hash of the manager. Envoy applies an update under the same name to new connections only, so the
// open ones would never meet a filter that was turned on. A new name changes every chain, and that drains them.

/** The connection manager of a TLS listener: its ECDS resource, and the network filter that names it. */
export function tlsManager(group: ListenerGroup, settings: Settings) {
  const typedConfig = trafficManager(group, 'https', settings).configType.value;
  const name = prefixOf(group) + resourceOf('', typedConfig.value).version;
  const filter = { name, typedConfig };
  return { name, bytes: encode(TypedExtensionConfigSchema, filter), reference: byEcds(filter) };
}

/** The listener group whose TLS listener has this filter as its connection manager. An HTTP filter has none. */
export function groupManagedBy(filter: string): ListenerGroup | undefined {
  return LISTENER_GROUPS.find((group) => filter.startsWith(prefixOf(group)));
}

function prefixOf(group: ListenerGroup): string {
  return `${group}-https.`;
}
