import { type Duration, durationFromMs } from '@bufbuild/protobuf/wkt';
import { coversHeader, dashed, type NamePattern } from '../../config/http-names.ts';
import { grpcService, httpUri, type OperatorServer, operatorCluster } from '../../envoy/cluster.ts';
import { formatted, mutation, routeMetadata } from '../../envoy/headers.ts';
import { headerBegins, not, type Route, type routeMatch } from '../../envoy/http.ts';
import { HELPERS, type LuaModule, luaFilter, luaModule, luaSet } from '../../envoy/lua/builder.ts';
import { beginning, exactly, pack } from '../../envoy/wire.ts';
import { ApiVersion } from '../../generated/envoy/config/core/v3/config_source_pb.js';
import {
  ExtAuthzPerRouteSchema,
  ExtAuthzSchema,
} from '../../generated/envoy/extensions/filters/http/ext_authz/v3/ext_authz_pb.js';
import { HeaderMutationSchema } from '../../generated/envoy/extensions/filters/http/header_mutation/v3/header_mutation_pb.js';
import { backendsOf, type Rule } from '../../model/rule.ts';
import type { Settings } from '../../settings/settings.ts';
import type { Filter, FilterFeature, ServiceReader, UpstreamFeature } from '../feature.ts';

const SUBJECT = { 'x-portico-namespace': routeMetadata('namespace'), 'x-portico-service': routeMetadata('service') };
/** Authorization servers that were written for Kourier may look for this. */
const CLIENT = { key: 'client', value: 'kourier' };

/** The SDS name of the CAs that an `https` server is checked with. */
const TRUST = 'authorization-trust';

const SKIP = pack(ExtAuthzPerRouteSchema, { override: { case: 'disabled', value: true } });

function authorizationServer(settings: Settings): OperatorServer | undefined {
  const protocol = settings['extauthz-protocol'];
  const address = settings['extauthz-host'];
  const trust = settings['extauthz-ca-secret'] && TRUST;
  return (
    address && {
      ...address,
      // A new protocol gets a new cluster, because the filter speaks the old one until its own update arrives.
      // Envoy fails the checks under way when a cluster changes, so a release that changes this one renames it too.
      cluster: `authorization-server-${protocol}`,
      http2: protocol === 'grpc',
      tls: protocol === 'https' ? { trust } : undefined,
    }
  );
}

/** This filter puts the name of the route's Service into the request, for the server to read. */
const NAME_SUBJECT: Filter = {
  name: 'portico.subject',
  inline: true,
  formatsRoute: true,
  config(settings) {
    // Even an empty value replaces the client's, so that nobody can claim another Service's name on a miss.
    const requestMutations = Object.entries(SUBJECT).map(([name, format]) => mutation(formatted(name, format), true));
    return settings['extauthz-host'] && pack(HeaderMutationSchema, { mutations: { requestMutations } });
  },
};

function matchersOf(patterns: readonly NamePattern[]) {
  return patterns.map(({ name, isPrefix }) => (isPrefix ? beginning(name) : exactly(name)));
}

/** Envoy refuses an empty list. */
function listOf(patterns: readonly NamePattern[]) {
  return patterns.length > 0 ? { patterns: matchersOf(patterns) } : undefined;
}

function overHttp(server: OperatorServer, timeout: Duration, settings: Settings) {
  const value = {
    serverUri: httpUri(server, '', timeout),
    pathPrefix: settings['extauthz-path-prefix'],
    authorizationRequest: { headersToAdd: [CLIENT, ...exchangedHeaderValues(settings)] },
    authorizationResponse: {
      allowedUpstreamHeaders: listOf(settings['extauthz-upstream-headers']),
      allowedClientHeadersOnSuccess: listOf(settings['extauthz-client-headers']),
    },
  };
  const patterns = [...Object.keys(SUBJECT).map(exactly), ...matchersOf(settings['extauthz-request-headers'])];
  return { services: { case: 'httpService', value } as const, allowedHeaders: { patterns } };
}

function overGrpc(server: OperatorServer, timeout: Duration) {
  const value = { ...grpcService(server, timeout), initialMetadata: [CLIENT] };
  return { services: { case: 'grpcService', value } as const };
}

function checkSettings({ service, match }: Rule, disableRequestBodyBuffering = false) {
  // Tenants write the labels, so our own keys come last.
  const context = service.labels && { ...service.labels, [CLIENT.key]: CLIENT.value, visibility: match.visibility };
  const value = { contextExtensions: context ?? {}, disableRequestBodyBuffering };
  return pack(ExtAuthzPerRouteSchema, { override: { case: 'checkSettings', value } });
}

const CHECK: Filter = {
  name: 'envoy.filters.http.ext_authz',
  config(settings, _providers, group) {
    const server = authorizationServer(settings);
    if (!server || (group === 'local' && settings['extauthz-listeners'] === 'external')) return undefined;
    const timeout = durationFromMs(settings['extauthz-timeout']);
    const maxRequestBytes = settings['extauthz-max-request-body-bytes'];
    return pack(ExtAuthzSchema, {
      transportApiVersion: ApiVersion.V3,
      failureModeAllow: settings['extauthz-failure-mode-allow'],
      ...(maxRequestBytes > 0 && {
        withRequestBody: {
          maxRequestBytes,
          allowPartialMessage: true,
          packAsBytes: settings['extauthz-pack-as-bytes'],
        },
      }),
      ...(server.http2 ? overGrpc(server, timeout) : overHttp(server, timeout, settings)),
    });
  },
  route(rule) {
    if (rule.service.skipAuthorization) return SKIP;
    return rule.service.labels && checkSettings(rule);
  },
  // A redirect shows nothing, and its target is authorized in turn.
  redirect: (_rule, { attributed }) => (attributed ? SKIP : undefined),
};

// The filter waits for the body that the server is to see, but a streaming call sends more only after it was answered.
// No header tells such a call from a unary one, so all gRPC calls are checked without their body.

const IS_GRPC = [
  headerBegins('content-type', 'application/grpc'),
  not(headerBegins('content-type', 'application/grpc-web')),
];

/** Puts a route for gRPC calls in front. Where no backend speaks HTTP/2, a request cannot hide its body by that type. */
export function withGrpcRoute(
  route: Omit<Route, 'match'> & { match: ReturnType<typeof routeMatch> },
  rule: Rule,
): Route[] {
  if (rule.service.skipAuthorization || !backendsOf([rule]).some(({ http2 }) => http2)) return [route];
  const match = { ...route.match, headers: [...route.match.headers, ...IS_GRPC] };
  const typedPerFilterConfig = { ...route.typedPerFilterConfig, [CHECK.name]: checkSettings(rule, true) };
  return [{ ...route, match, typedPerFilterConfig }, route];
}

// Two scripts stand around the authorization filter. The first drops a client's copies of the headers that only the
// server may give an application. The second keeps the server's cookies from applications, in both directions.
//
// Both run on every route and listener, also where the server is not asked. They are there whenever a server is set,
// without a script while they have nothing to do, so that a change of their settings holds on open connections too.

/** The namespace of the dynamic metadata that holds the dropped headers which the server is still to see. */
const DROPPED = 'portico.dropped';

const NAME_PATTERNS = luaModule(new URL('name-patterns.lua', import.meta.url));
const UPSTREAM_HEADERS = luaModule(new URL('upstream-headers.lua', import.meta.url), {}, [NAME_PATTERNS]);
const HIDDEN_COOKIES = luaModule(new URL('hidden-cookies.lua', import.meta.url), {}, [HELPERS, NAME_PATTERNS]);

function luaPatterns(patterns: readonly NamePattern[]) {
  return {
    names: luaSet(patterns.filter(({ isPrefix }) => !isPrefix).map(({ name }) => name)),
    prefixes: patterns.filter(({ isPrefix }) => isPrefix).map(({ name }) => name),
  };
}

/** The headers that the server both reads and writes, such as `Authorization` where it exchanges a token. */
function exchangedHeaders(settings: Settings): string[] {
  const sent = settings['extauthz-request-headers'].filter(({ isPrefix }) => !isPrefix).map(({ name }) => name);
  const isDropped = (name: string) => settings['extauthz-upstream-headers'].some((each) => coversHeader(each, name));
  return [...new Set(['authorization', ...sent])].filter(isDropped);
}

/** The headers that give an HTTP server the client's values of those, although the request has lost them. */
function exchangedHeaderValues(settings: Settings) {
  return exchangedHeaders(settings).map((key) => ({ key, value: `%DYNAMIC_METADATA(${DROPPED}:${key})%` }));
}

function scriptFilter(name: string, scriptOf: (settings: Settings) => LuaModule | undefined): Filter {
  return { name, config: (settings) => settings['extauthz-host'] && luaFilter(name, scriptOf(settings)).typedConfig };
}

const DROP_UPSTREAM_HEADERS = scriptFilter('portico.upstream_headers', (settings) => {
  const patterns = settings['extauthz-upstream-headers'].map((each) => ({ ...each, name: dashed(each.name) }));
  const constants = { DROPPED, EXCHANGED: luaSet(exchangedHeaders(settings)), PATTERNS: luaPatterns(patterns) };
  return patterns.length > 0 ? { ...UPSTREAM_HEADERS, constants } : undefined;
});

const HIDE_COOKIES = scriptFilter('portico.hidden_cookies', ({ 'extauthz-hidden-cookies': patterns }) =>
  patterns.length > 0 ? { ...HIDDEN_COOKIES, constants: { PATTERNS: luaPatterns(patterns) } } : undefined,
);

/** What routes and their tables have to know of the server. */
export function authorizationOptions(settings: Settings) {
  const hasServer = settings['extauthz-host'] !== undefined;
  const sendsBodies = hasServer && settings['extauthz-max-request-body-bytes'] > 0;
  return {
    authorizesMisses: hasServer,
    // With `extauthz-pack-as-bytes` the operator has asked for binary bodies, and the server may be judging messages.
    sparesGrpcBodies: sendsBodies && !settings['extauthz-pack-as-bytes'],
    upstreamHeaders: hasServer ? settings['extauthz-upstream-headers'] : [],
    hiddenCookies: hasServer ? settings['extauthz-hidden-cookies'] : [],
  };
}

/** Asks the operator's server about each request, by Envoy's ext_authz protocol. */
export const AUTHORIZATION: FilterFeature & UpstreamFeature & ServiceReader = {
  filters: [NAME_SUBJECT, DROP_UPSTREAM_HEADERS, CHECK, HIDE_COOKIES],
  readsService: (settings) => settings['extauthz-host'] !== undefined,
  resources(config) {
    const server = authorizationServer(config.settings);
    return server ? [operatorCluster(server, config)] : [];
  },
  authorities: ({ 'extauthz-ca-secret': secret }): Record<string, string> => (secret ? { [TRUST]: secret } : {}),
};
