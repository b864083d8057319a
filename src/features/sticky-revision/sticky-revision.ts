// A script draws a revision of the split for each new client, and gives it a cookie that names that revision. So the
// weights move only new clients, every gateway pod agrees, and a cookie whose revision has left the split is replaced.
//
// The script hands its choice to Envoy as the number that Envoy would otherwise draw itself. A route for each revision
// would need no script, but each would repeat all of the Service's policies.
import { hash } from 'node:crypto';
import { METADATA, STUBS_HEADER } from '../../envoy/headers.ts';
import type { Route } from '../../envoy/http.ts';
import { HELPERS, luaFilter, luaModule, runScript } from '../../envoy/lua/builder.ts';
import { firstOf } from '../../model/policy.ts';
import { type Backend, type Rule, splitsOf } from '../../model/rule.ts';
import { type FilterFeature, fixedFilter } from '../feature.ts';
import { type PolicyField, switchField } from '../policy-field.ts';

const SPLIT_HEADER = 'x-portico-split';
const CONSTANTS = { METADATA, SPLIT_HEADER, STUBS_HEADER };
const SCRIPT = luaModule(new URL('sticky-revision.lua', import.meta.url), CONSTANTS, [HELPERS]);
const SCRIPT_NAME = 'policy';

export const STICKY_REVISION: PolicyField<'stickyRevision', boolean> = {
  ...switchField('stickyRevision', {
    description: 'Whether a browser stays on one revision while traffic is split. The default is false.',
    whenOn: 'a browser stays on one revision of a split',
  }),
  reshape: (route, rule) => [isSticky(rule) ? splitByHeader(route) : route],
};

/** This stands apart in the list of features, because it has Envoy choose the route again. */
export const CHOOSE_REVISION: FilterFeature = {
  filters: [
    fixedFilter(luaFilter('portico.sticky_revision', SCRIPT, { scriptName: SCRIPT_NAME }), {
      scope: 'policy',
      route: (rule) => (isSticky(rule) ? runScript(SCRIPT_NAME, { sticky: contextOf(rule) }) : undefined),
    }),
  ],
};

function isSticky(rule: Rule): boolean {
  return firstOf(rule, 'stickyRevision') === true && splitsOf(rule).length > 1;
}

function splitByHeader(route: Route): Route {
  const { action, requestHeadersToRemove = [] } = route;
  if (action?.case !== 'route' || action.value.clusterSpecifier?.case !== 'weightedClusters') return route;
  const { $typeName, ...fields } = action.value;
  const { clusters = [] } = action.value.clusterSpecifier.value;
  const value = { clusters, randomValueSpecifier: { case: 'headerName', value: SPLIT_HEADER } } as const;
  return {
    ...route,
    action: { case: 'route', value: { ...fields, clusterSpecifier: { case: 'weightedClusters', value } } },
    requestHeadersToRemove: [...requestHeadersToRemove, SPLIT_HEADER],
  };
}

function contextOf(rule: Rule) {
  let total = 0;
  const splits = splitsOf(rule)
    .filter(({ weight }) => weight > 0)
    .map(({ backend, weight }) => {
      const from = total;
      total += weight;
      return { from, to: total, ...(backend && { revision: revisionOf(backend) }) };
    });
  const path = rule.mount?.prefix ?? '/';
  return {
    splits,
    path,
    cookie: cookieName(rule, path),
    // The Service may also be at the root of this host. A client that came there first keeps its revision in the mount.
    ...(rule.mount && { root_cookie: cookieName(rule, '/') }),
  };
}

/** A request can carry the cookies of several Services, and of several paths of one, so each has a name of its own. */
function cookieName({ service }: Rule, path: string): string {
  return `portico-revision-${digest(`${service.namespace}/${service.name} ${path}`)}`;
}

function revisionOf({ target }: Backend): string {
  return digest('service' in target ? target.service : target.hostname);
}

function digest(text: string): string {
  return hash('sha256', text).slice(0, 12);
}
