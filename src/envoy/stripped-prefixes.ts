// A host that is not shared has mounts too, where a Dispatcher strips prefixes. This gives it what those need.
import type { Rule } from '../model/rule.ts';
import type { RouteOptions } from './config.ts';
import type { Route } from './features/feature.ts';
import { SHARED_HOST_FILTER_SETTINGS } from './features/features.ts';
import { listedStrays } from './features/strays.ts';
import { FORWARDED_ORIGIN } from './headers.ts';
import { routesFor } from './route.ts';

/** Returns the fields of the virtual host, or undefined if no rule strips a prefix. */
export function withStrippedPrefixes(rules: readonly Rule[], options: RouteOptions) {
  if (!rules.some(({ mount }) => mount)) return undefined;
  const strays = listedStrays(rules);
  const routes = rules.flatMap((rule) =>
    routesFor(rule, options).map((route) => ({
      ...(rule.mount ? withForwardedOrigin(route) : route),
      typedPerFilterConfig: { ...route.typedPerFilterConfig, ...strays?.filterSettingsOf(rule) },
    })),
  );
  return {
    // These settings hold for every path, so that a cookie that is stored for one prefix reaches no other.
    head: { typedPerFilterConfig: SHARED_HOST_FILTER_SETTINGS, ...(strays && { metadata: strays.metadata }) },
    routes: strays ? [...routes, strays.lastRoute] : routes,
  };
}

/** An application that believes X-Forwarded-Prefix believes these headers too. The other paths stay as on any host. */
function withForwardedOrigin(route: Route): Route {
  return {
    ...route,
    requestHeadersToRemove: [...(route.requestHeadersToRemove ?? []), 'forwarded'],
    requestHeadersToAdd: [...(route.requestHeadersToAdd ?? []), ...FORWARDED_ORIGIN],
  };
}
