// The list of features, and what they add up to.
import type { Rule } from '../../model/rule.ts';
import type { Settings } from '../../settings/settings.ts';
import type { OperatorServer } from '../cluster.ts';
import type { RouteOptions, Side } from '../config.ts';
import { ACCESS_LOG } from './access-log.ts';
import { AUTHORIZATION } from './authorization.ts';
import type { Feature, FilterSettings, HttpFilter, Manager } from './feature.ts';
import { RESPONSE_REWRITE } from './response-rewrite.ts';
import { TRACING } from './tracing.ts';

/** A request meets the features' filters in this order, and its response meets them in the reverse order. */
const FEATURES: readonly Feature[] = [ACCESS_LOG, TRACING, AUTHORIZATION, RESPONSE_REWRITE];

export function featureFilters(settings: Settings, side: Side): HttpFilter[] {
  return FEATURES.flatMap((feature) => feature.filters?.(settings, side) ?? []);
}

export function featureManager(settings: Settings, side: Side): Manager {
  return merged((feature) => feature.manager?.(settings, side));
}

export function routeOptions(settings: Settings): RouteOptions {
  return { attributed: FEATURES.some((feature) => feature.readsService?.(settings)) };
}

export function routeFilterSettings(rule: Rule, kind: 'forward' | 'redirect', options: RouteOptions): FilterSettings {
  return merged((feature) => feature.route?.(rule, kind, options));
}

export const SHARED_HOST_FILTER_SETTINGS: FilterSettings = merged((feature) => feature.sharedHost);

export function featureServers(settings: Settings): OperatorServer[] {
  return FEATURES.flatMap((feature) => feature.servers?.(settings) ?? []);
}

export function featureAuthorities(settings: Settings): Record<string, string> {
  return merged((feature) => feature.authorities?.(settings));
}

function merged<T extends object>(partOf: (feature: Feature) => T | undefined): T {
  return Object.assign({}, ...FEATURES.map(partOf));
}
