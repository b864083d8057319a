// What the features add up to.
import type { JsonObject } from '@bufbuild/protobuf';
import {
  type GatewayConfig,
  LISTENER_GROUPS,
  type ListenerGroup,
  type ProviderUse,
  type RouteOptions,
} from '../envoy/config.ts';
import type { FilterSettings, HttpFilter, Manager, Route } from '../envoy/http.ts';
import { encode, type TypedResource } from '../envoy/resources.ts';
import { asPlugin, byEcds, type Packed, pack, plugin } from '../envoy/wire.ts';
import { authorizationOptions } from '../features/ext-authz/ext-authz.ts';
import type { Feature, Filter, FilterScope } from '../features/feature.ts';
import { FEATURES } from '../features/features.ts';
import { TypedExtensionConfigSchema } from '../generated/envoy/config/core/v3/extension_pb.js';
import { FilterConfigSchema } from '../generated/envoy/config/route/v3/route_components_pb.js';
import { HeaderMutationSchema } from '../generated/envoy/extensions/filters/http/header_mutation/v3/header_mutation_pb.js';
import { onLocalListener } from '../model/policy.ts';
import { privacyOf } from '../model/privacy.ts';
import { isPublic, type Rule } from '../model/rule.ts';
import { POLICY_FIELDS } from '../settings/policy.ts';
import type { Settings } from '../settings/settings.ts';

const ALL: readonly Feature[] = FEATURES;
const FILTERS = ALL.flatMap((feature) => ('filters' in feature ? feature.filters : []));
const POLICY_FILTERS = FILTERS.filter(servesPolicy);
const OTHER_FILTERS = FILTERS.filter((filter) => !servesPolicy(filter) && (filter.route ?? filter.redirect));
const HOST_FILTERS = FILTERS.filter((filter) => filter.host);
const UPSTREAMS = ALL.filter((feature) => 'resources' in feature);
const RESHAPING = POLICY_FIELDS.filter((field) => 'reshape' in field);

/** An empty configuration turns a filter on, and gives it no settings. */
const TURNED_ON = pack(FilterConfigSchema, { config: {} });
export const TURNED_OFF = pack(FilterConfigSchema, { disabled: true });

/**
 * Naming a shard clears the route, and a format string reads the route without choosing it again. Any filter that looks
 * for per-route settings does choose it, and this one does nothing else.
 */
const CHOOSE_ROUTE = plugin('portico.choose_route', HeaderMutationSchema, {});

function servesPolicy({ scope }: Filter): boolean {
  return scope === 'policy' || scope === 'provider';
}

/**
 * Pods reach a public rule too, and only the policies with `clusterLocal` hold for them. So the cluster-local listeners
 * have the filters of policies under names of their own, and one route can carry settings for pods beside those for
 * everybody else. A second route for pods would make a table take about 1.5 times as long to rebuild.
 */
function nameOn(group: ListenerGroup, filter: Filter): string {
  return group === 'local' && servesPolicy(filter) ? `${filter.name}.pods` : filter.name;
}

function settingsOf(
  filters: readonly Filter[],
  partOf: (filter: Filter) => Packed | undefined,
  group: ListenerGroup = 'external',
) {
  const settings: FilterSettings = {};
  for (const filter of filters) {
    const part = partOf(filter);
    if (part) settings[nameOn(group, filter)] = part;
  }
  return settings;
}

/** A new listener waits for the filters that come by ECDS. If Envoy refuses one, it answers every request with 500. */
export function featureFilters(settings: Settings, group: ListenerGroup): HttpFilter[] {
  const sharded = settings['route-shards'] > 0;
  return FILTERS.flatMap((filter) => {
    const typedConfig = filter.config(settings, { providers: [], signIn: undefined }, group);
    if (!typedConfig) return [];
    const extension = { name: nameOn(group, filter), typedConfig };
    // With shards, the filters of mounts are on until the stub turns them off. During an upgrade a gateway has this
    // listener before it gives up a stub that does not turn them all on.
    const disabled = filter.scope !== undefined && !(sharded && filter.scope === 'mounts');
    const entry = { ...(filter.inline ? asPlugin(extension) : byEcds(extension)), disabled };
    return sharded && filter.formatsRoute ? [CHOOSE_ROUTE, entry] : [entry];
  });
}

export function featureManager(settings: Settings, group: ListenerGroup): Manager {
  const parts = ALL.flatMap((feature) => ('manager' in feature ? feature.manager(settings, group) : []));
  return {
    ...Object.assign({}, ...parts),
    accessLog: parts.flatMap(({ accessLog = [] }) => accessLog),
    localReplyConfig: { mappers: parts.flatMap(({ localReplyConfig }) => localReplyConfig?.mappers ?? []) },
  };
}

/** The filters that go out by ECDS, and whatever the features call. */
export function featureResources(config: GatewayConfig): TypedResource[] {
  const discovered = FILTERS.filter(({ inline }) => !inline);
  const filtersOn = (group: ListenerGroup) =>
    Object.entries(settingsOf(discovered, (filter) => filter.config(config.settings, config, group), group));
  const resources = UPSTREAMS.flatMap((feature) => feature.resources(config));
  for (const [name, typedConfig] of new Map(LISTENER_GROUPS.flatMap(filtersOn))) {
    resources.push(['filters', name, encode(TypedExtensionConfigSchema, { name, typedConfig })]);
  }
  return resources;
}

export function featureAuthorities(settings: Settings): [sdsName: string, secret: string][] {
  return UPSTREAMS.flatMap((feature) => Object.entries(feature.authorities?.(settings) ?? {}));
}

export function routeOptions(settings: Settings): RouteOptions {
  const providers = settings['identity-providers'];
  const signInProviders = providers.filter(({ clientSecret }) => clientSecret).map(({ name }) => name);
  const useWithoutSignIn = providers.length > 0 ? 'tokens' : 'none';
  return {
    attributed: ALL.some((feature) => 'readsService' in feature && feature.readsService(settings)),
    ...authorizationOptions(settings),
    privacy: privacyOf(settings),
    providerUse: signInProviders.length > 0 ? 'sign-in' : useWithoutSignIn,
    signInProviders,
  };
}

export function tableFilterSettings(options: RouteOptions): FilterSettings {
  return settingsOf(FILTERS, (filter) => filter.table?.(options));
}

export function routeFilterSettings(rule: Rule, kind: 'route' | 'redirect', options: RouteOptions): FilterSettings {
  const forRule = (each: Rule) => (filter: Filter) => filter[kind]?.(each, options);
  const others = settingsOf(OTHER_FILTERS, forRule(rule));
  if (!rule.service.policies) return others;
  return {
    ...others,
    ...(isPublic(rule) && settingsOf(POLICY_FILTERS, forRule(rule))),
    ...settingsOf(POLICY_FILTERS, forRule(onLocalListener(rule)), 'local'),
  };
}

/** What the routes of these rules refer to in the metadata of their virtual host, by filter, added to `others`. */
export function hostMetadata(rules: readonly Rule[], others: readonly (object | undefined)[] = []) {
  const metadata: Record<string, JsonObject> = Object.assign({}, ...others);
  const add = (group: ListenerGroup, rule: Rule) => {
    for (const filter of HOST_FILTERS) {
      const [name, entries] = [nameOn(group, filter), filter.host?.(rule) ?? {}];
      if (Object.keys(entries).length > 0) metadata[name] = Object.assign(metadata[name] ?? {}, entries);
    }
  };
  for (const rule of rules.filter(({ service }) => service.policies)) {
    if (isPublic(rule)) add('external', rule);
    add('local', onLocalListener(rule));
  }
  return metadata;
}

/** Whether a policy that does not hold for pods changes the routes themselves, and not only filters' settings. */
export function needsClusterLocalRoute({ service }: Rule): boolean {
  const passedOver = (service.policies ?? []).filter(({ clusterLocal }) => !clusterLocal);
  return passedOver.some((policy) => RESHAPING.some(({ name }) => policy[name] !== undefined));
}

/** Each field gets the routes that the one before it has returned. */
export function reshapedRoutes(routes: Route[], rule: Rule, options: RouteOptions): Route[] {
  if (!rule.service.policies) return routes;
  return RESHAPING.reduce((all, field) => all.flatMap((route) => field.reshape(route, rule, options)), routes);
}

// Envoy builds a request's filter chain from the first route that it matches. So a stub, which only leads to another
// route, has to turn on every filter that the other one may need.

const SCOPES_BY_USE: Record<ProviderUse, FilterScope[]> = {
  none: ['policy'],
  tokens: ['policy', 'provider'],
  'sign-in': ['policy', 'provider', 'sign-in'],
};

export function policyFiltersOn(providerUse: ProviderUse): FilterSettings {
  const filters = FILTERS.filter(({ scope }) => scope && SCOPES_BY_USE[providerUse].includes(scope));
  return { ...settingsOf(filters, () => TURNED_ON), ...settingsOf(filters, () => TURNED_ON, 'local') };
}

export function mountFilters(areNeeded: boolean): FilterSettings {
  const filters = FILTERS.filter(({ scope }) => scope === 'mounts');
  return settingsOf(filters, () => (areNeeded ? TURNED_ON : TURNED_OFF));
}
