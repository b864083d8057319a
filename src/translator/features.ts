// The list of features, and what they add up to.
import type { JsonObject } from '@bufbuild/protobuf';
import type { OperatorServer } from '../envoy/cluster.ts';
import type { ListenerGroup, RouteOptions } from '../envoy/config.ts';
import { LISTENER_GROUPS } from '../envoy/listener-groups.ts';
import { FROM_ADS_OR_WAIT } from '../envoy/wire.ts';
import { ACCESS_LOG } from '../features/access-log/access-log.ts';
import { AUTHENTICATION } from '../features/authentication/authentication.ts';
import type { Provider } from '../features/authentication/providers/provider.ts';
import { TOKEN_GUARD } from '../features/authentication/token-guard.ts';
import { COMPRESS } from '../features/compress/compress.ts';
import { CORS } from '../features/cors/cors.ts';
import { AUTHORIZATION } from '../features/ext-authz/ext-authz.ts';
import {
  type DiscoveredFilter,
  type Feature,
  type FilterSettings,
  type HttpFilter,
  type Manager,
  type ProviderUse,
  type Route,
  type SharedHostContext,
  TURNED_ON,
} from '../features/feature.ts';
import { FORGED_TRAILERS } from '../features/forged-headers/forged-headers.ts';
import { GRPC_WEB } from '../features/grpc-web/grpc-web.ts';
import { ERROR_BODIES, HTTPS_REDIRECT } from '../features/local-replies/local-replies.ts';
import { RESPONSE_REWRITE } from '../features/mounts/response-rewrite.ts';
import { STRAYS } from '../features/mounts/strays.ts';
import { privacyOf } from '../features/private-hosts/private-hosts.ts';
import { RATE_LIMIT } from '../features/rate-limit/rate-limit.ts';
import { RESPONSE_HEADERS } from '../features/response-headers/response-headers.ts';
import { SERVICE_METRICS } from '../features/service-metrics/service-metrics.ts';
import { CLIENT_ADDRESS } from '../features/source-ranges/client-address.ts';
import { SOURCE_RANGES } from '../features/source-ranges/source-ranges.ts';
import { STICKY_REVISION } from '../features/sticky-revision/sticky-revision.ts';
import { TRACING } from '../features/tracing/tracing.ts';
import { onLocalListener } from '../model/policy.ts';
import type { Rule } from '../model/rule.ts';
import { isPublic } from '../model/rules.ts';
import type { PrivateKey } from '../pki/key-pair.ts';
import type { Settings } from '../settings/settings.ts';

/**
 * A request meets the features' filters in this order, and its response meets them in the reverse order.
 * Whatever changes a request's route comes before authorization, which must judge the route that is taken.
 */
const FEATURES: readonly Feature[] = [
  ACCESS_LOG,
  SERVICE_METRICS,
  TRACING,
  STRAYS,
  CLIENT_ADDRESS,
  SOURCE_RANGES,
  CORS,
  AUTHENTICATION,
  AUTHORIZATION,
  TOKEN_GUARD,
  RATE_LIMIT,
  RESPONSE_REWRITE,
  COMPRESS,
  GRPC_WEB,
  RESPONSE_HEADERS,
  STICKY_REVISION,
  FORGED_TRAILERS,
  HTTPS_REDIRECT,
  ERROR_BODIES,
];

const POLICY_FEATURES = FEATURES.filter(({ policyFilters }) => policyFilters);
const OTHER_FEATURES = FEATURES.filter(({ policyFilters }) => !policyFilters);

export function featureFilters(settings: Settings, group: ListenerGroup): HttpFilter[] {
  return FEATURES.flatMap((feature) => [
    ...(feature.filters?.(settings, group) ?? []),
    ...discoveredOn(group, feature, settings, []).map(referenceTo),
  ]);
}

export function discoveredFilters(settings: Settings, providers: readonly Provider[]): DiscoveredFilter[] {
  const all = FEATURES.flatMap((feature) =>
    LISTENER_GROUPS.flatMap((group) => discoveredOn(group, feature, settings, providers)),
  );
  return [...new Map(all.map((filter) => [filter.name, filter])).values()];
}

function discoveredOn(group: ListenerGroup, feature: Feature, settings: Settings, providers: readonly Provider[]) {
  const filters = (feature.discoveredFilters?.(settings, providers) ?? []).filter(
    ({ absentFrom }) => absentFrom !== group,
  );
  if (group !== 'local') return filters;
  return filters.map((filter) =>
    feature.policyFilters?.includes(filter.name) ? { ...filter, name: nameForPods(filter.name) } : filter,
  );
}

/**
 * The reference has no default configuration and no timeout, so no request can bypass the filter. A new listener waits
 * for the configuration. If Envoy refuses the first one, the listener answers every request with 500.
 */
function referenceTo({ name, typedConfig, disabled = false }: DiscoveredFilter): HttpFilter {
  const value = { configSource: FROM_ADS_OR_WAIT, typeUrls: [typedConfig.typeUrl] };
  return { name, disabled, configType: { case: 'configDiscovery', value } };
}

export function featureManager(settings: Settings, group: ListenerGroup): Manager {
  const mappers = FEATURES.flatMap((feature) => feature.localReplies?.(group) ?? []);
  const accessLog = FEATURES.flatMap((feature) => feature.manager?.(settings, group).accessLog ?? []);
  return { ...merged((feature) => feature.manager?.(settings, group)), accessLog, localReplyConfig: { mappers } };
}

export function routeOptions(settings: Settings): RouteOptions {
  return {
    attributed: FEATURES.some((feature) => feature.readsService?.(settings)),
    authorizesMisses: settings['extauthz-host'] !== undefined,
    privacy: privacyOf(settings),
    providers: settings['identity-providers'].map(({ name, clientSecret }) => ({
      name,
      signIn: clientSecret !== undefined,
    })),
  };
}

export function tableFilterSettings(settings: Settings, providers: readonly Provider[]): FilterSettings {
  return merged((feature) => feature.table?.(settings, providers));
}

export function routeFilterSettings(rule: Rule, kind: 'forward' | 'redirect', options: RouteOptions): FilterSettings {
  const settingsOf = (each: Rule, features: readonly Feature[]) =>
    merged((feature) => feature.route?.(each, kind, options), features);
  if (!rule.service.policies) return settingsOf(rule, OTHER_FEATURES);
  return {
    ...settingsOf(rule, OTHER_FEATURES),
    ...(isPublic(rule) && settingsOf(rule, POLICY_FEATURES)),
    ...settingsForPods(settingsOf(onLocalListener(rule), POLICY_FEATURES)),
  };
}

/** Whether a policy that does not hold for pods changes the rule's routes themselves, and not only filters' settings. */
export function needsClusterLocalRoute({ service }: Rule): boolean {
  const passedOver = (service.policies ?? []).filter(({ clusterLocal }) => !clusterLocal);
  return passedOver.some((policy) =>
    FEATURES.some(({ reshaping }) => reshaping && policy[reshaping.field] !== undefined),
  );
}

/** Each feature gets the routes that the one before it has returned. */
export function reshapedRoutes(routes: Route[], rule: Rule): Route[] {
  if (!rule.service.policies) return routes;
  return FEATURES.reduce(
    (all, feature) => all.flatMap((route) => feature.reshaping?.routes(route, rule) ?? route),
    routes,
  );
}

export function featureMetadata(rule: Rule): Record<string, JsonObject> {
  return merged((feature) => feature.metadata?.(rule));
}

/** Returns the features' routes that go in front of a rule of a shared host or, given no rule, after all of them. */
export function featureRoutes(rules: readonly Rule[], host: SharedHostContext): (rule: Rule | undefined) => Route[] {
  const all = FEATURES.flatMap((feature) => feature.sharedHostRoutes?.(rules, host) ?? []);
  // These routes may hand a request on to a rule that has a policy.
  const withPolicyFilters = (route: Route) => ({
    ...route,
    typedPerFilterConfig: { ...(host.policiesInUse && policyFiltersOn('sign-in')), ...route.typedPerFilterConfig },
  });
  return (rule) => all.flatMap((routes) => routes.get(rule) ?? []).map(withPolicyFilters);
}

/** The features' routes that go in front of all the rules of a host. */
export function hostRoutes(rules: readonly Rule[], isShared: boolean, options: RouteOptions): Route[] {
  return FEATURES.flatMap((feature) => feature.hostRoutes?.(rules, isShared, options) ?? []);
}

export function providerUseOf({ providers }: RouteOptions): ProviderUse {
  if (providers.length === 0) return 'none';
  return providers.some(({ signIn }) => signIn) ? 'sign-in' : 'tokens';
}

export function policyFiltersOn(providerUse: ProviderUse): FilterSettings {
  const features = FEATURES.filter(({ needsProvider }) => providerUse !== 'none' || !needsProvider);
  const names = features.flatMap(({ policyFilters = [], signInFilters = [] }) => [
    ...policyFilters,
    ...policyFilters.map(nameForPods),
    ...(providerUse === 'sign-in' ? signInFilters : []),
  ]);
  return Object.fromEntries(names.map((name) => [name, TURNED_ON]));
}

export function settingsBeforeShards(hasMounts: boolean): FilterSettings {
  return merged((feature) => feature.beforeShards?.(hasMounts));
}

export const SHARED_HOST_FILTER_SETTINGS: FilterSettings = merged((feature) => feature.sharedHost);

export function featureServers(settings: Settings, providers: readonly Provider[]): OperatorServer[] {
  return FEATURES.flatMap((feature) => feature.servers?.(settings, providers) ?? []);
}

export function featureSecrets(providers: readonly Provider[]): Record<string, PrivateKey> {
  return merged((feature) => feature.secrets?.(providers));
}

export function secretUsers(providers: readonly Provider[]): HttpFilter[] {
  return FEATURES.flatMap((feature) => feature.secretUsers?.(providers) ?? []);
}

export function featureAuthorities(settings: Settings): Record<string, string> {
  return merged((feature) => feature.authorities?.(settings));
}

function merged<T extends object>(partOf: (feature: Feature) => T | undefined, features = FEATURES): T {
  return Object.assign({}, ...features.map(partOf));
}

// Pods reach a public rule too, and only the policies with `clusterLocal` hold for them. So the cluster-local listeners
// have the filters of policies under names of their own, and one route can carry settings for pods beside those for
// everybody else. A second route for pods would make a table take about 1.5 times as long to rebuild.

export function nameForPods(filter: string): string {
  return `${filter}.pods`;
}

export function settingsForPods(settings: FilterSettings): FilterSettings {
  return Object.fromEntries(Object.entries(settings).map(([filter, each]) => [nameForPods(filter), each]));
}
