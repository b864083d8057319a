// The list of features, and what they add up to.
import type { JsonObject } from '@bufbuild/protobuf';
import { onLocalListener } from '../../model/policy.ts';
import type { Provider } from '../../model/provider.ts';
import type { Rule } from '../../model/rule.ts';
import { isPublic } from '../../model/rules.ts';
import type { PrivateKey } from '../../pki/key-pair.ts';
import { privacyOf } from '../../settings/private-hosts.ts';
import type { Settings } from '../../settings/settings.ts';
import type { OperatorServer } from '../cluster.ts';
import type { RouteOptions, Side } from '../config.ts';
import { SIDES } from '../sides.ts';
import { FROM_ADS_OR_WAIT } from '../wire.ts';
import { ACCESS_LOG } from './access-log.ts';
import { AUTHENTICATION } from './authentication/authentication.ts';
import { TOKEN_GUARD } from './authentication/token-guard.ts';
import { AUTHORIZATION } from './authorization.ts';
import { CLIENT_ADDRESS } from './client-address.ts';
import { COMPRESS } from './compress.ts';
import { CORS } from './cors.ts';
import { ERROR_BODIES } from './error-bodies.ts';
import type {
  DiscoveredFilter,
  Feature,
  FilterSettings,
  HttpFilter,
  Manager,
  ProviderUse,
  Route,
  SharedHostContext,
} from './feature.ts';
import { TURNED_ON } from './feature.ts';
import { FORGED_TRAILERS } from './forged-trailers.ts';
import { GRPC_WEB } from './grpc-web.ts';
import { HTTPS_REDIRECT } from './https-redirect.ts';
import { nameForPods, settingsForPods } from './pod-filters.ts';
import { RATE_LIMIT } from './rate-limit.ts';
import { RESPONSE_HEADERS } from './response-headers.ts';
import { RESPONSE_REWRITE } from './response-rewrite.ts';
import { SERVICE_METRICS } from './service-metrics.ts';
import { SOURCE_RANGES } from './source-ranges.ts';
import { STICKY_REVISION } from './sticky-revision.ts';
import { STRAYS } from './strays.ts';
import { TRACING } from './tracing.ts';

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

export function featureFilters(settings: Settings, side: Side): HttpFilter[] {
  return FEATURES.flatMap((feature) => [
    ...(feature.filters?.(settings, side) ?? []),
    ...discoveredOn(side, feature, settings, []).map(referenceTo),
  ]);
}

export function discoveredFilters(settings: Settings, providers: readonly Provider[]): DiscoveredFilter[] {
  const all = FEATURES.flatMap((feature) => SIDES.flatMap((side) => discoveredOn(side, feature, settings, providers)));
  return [...new Map(all.map((filter) => [filter.name, filter])).values()];
}

function discoveredOn(side: Side, feature: Feature, settings: Settings, providers: readonly Provider[]) {
  const filters = (feature.discoveredFilters?.(settings, providers) ?? []).filter(
    ({ absentFrom }) => absentFrom !== side,
  );
  if (side !== 'local') return filters;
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

export function featureManager(settings: Settings, side: Side): Manager {
  const mappers = FEATURES.flatMap((feature) => feature.localReplies?.(side) ?? []);
  const accessLog = FEATURES.flatMap((feature) => feature.manager?.(settings, side).accessLog ?? []);
  return { ...merged((feature) => feature.manager?.(settings, side)), accessLog, localReplyConfig: { mappers } };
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
export function isReshapedForOutsiders({ service }: Rule): boolean {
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
