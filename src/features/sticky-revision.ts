// Each revision of a split answers a new client with a cookie that names it, and gets a route of its own for the
// requests that carry that cookie. So the weights move only new clients, every gateway pod agrees, and a cookie whose
// revision has left the split matches no route and is replaced.
import { hash } from 'node:crypto';
import type { MessageInitShape } from '@bufbuild/protobuf';
import { literal, STUBS_HEADER } from '../envoy/headers.ts';
import type { Route } from '../envoy/http.ts';
import { type HeaderMatcher, headerContains, headerIs, headerPresent } from '../envoy/match.ts';
import { HeaderValueOption_HeaderAppendAction as AppendAction } from '../generated/envoy/config/core/v3/base_pb.js';
import type { WeightedCluster_ClusterWeightSchema } from '../generated/envoy/config/route/v3/route_components_pb.js';
import { firstOf } from '../model/policy.ts';
import type { Backend, Rule } from '../model/rule.ts';
import { splitsOf } from '../model/rules.ts';
import type { FilterFeature } from './feature.ts';
import { type PolicyField, switchField } from './policy-field.ts';

type Clusters = MessageInitShape<typeof WeightedCluster_ClusterWeightSchema>[];

export const STICKY_REVISION: PolicyField<'stickyRevision', boolean> = {
  ...switchField('stickyRevision', {
    description: 'Whether a browser stays on one revision while traffic is split. The default is false.',
    whenOn: 'a browser stays on one revision of a split',
  }),
  reshape: stickyRoutes,
};

/** This stands apart in the list of features, because it has Envoy choose the route again. */
export const CHOOSE_REVISION: FilterFeature = { filters: [] };

function stickyRoutes(route: Route, rule: Rule): Route[] {
  const split = route.action?.case === 'route' ? route.action.value.clusterSpecifier : undefined;
  if (split?.case !== 'weightedClusters' || !firstOf(rule, 'stickyRevision')) return [route];
  const clusters = split.value.clusters ?? [];
  const cookies = cookiesByCluster(rule, pathOf(rule));
  // The Service may also be at the root of this host. A client that came there first keeps its revision in the mount.
  const rootCookies = rule.mount ? cookiesByCluster(rule, '/') : [];

  const forReturningClients = [...cookies, ...rootCookies].map(([name, cookie]) => {
    const ofRevision = clusters.filter((cluster) => cluster.name === name);
    return narrowed(withClusters(route, ofRevision), [headerContains('cookie', cookie)]);
  });
  const forUnknownClients = withheldCookies(rule).map((headers) => narrowed(route, headers));

  // Envoy applies a route's headers after a cluster's, where a policy for Set-Cookie would undo the cookie. So they
  // move into the clusters, in front of it.
  const { responseHeadersToAdd = [], responseHeadersToRemove = [], ...forNewClients } = route;
  const givingCookies = clusters.map((cluster) => {
    const cookie = cookies.get(cluster.name ?? '');
    const added = [...responseHeadersToAdd, ...(cookie ? [setCookie(cookie, rule)] : [])];
    return { ...fieldsOf(cluster), responseHeadersToRemove, responseHeadersToAdd: added };
  });
  return [...forReturningClients, ...forUnknownClients, withClusters(forNewClients, givingCookies)];
}

/**
 * The requests to which a browser does not add the cookie although it may hold one, and whose answer could replace it.
 * They are a form from another site, and those that reach a mount from outside its path, such as a stray.
 */
function withheldCookies({ mount }: Rule): HeaderMatcher[][] {
  const formFromAnotherSite = [headerIs('sec-fetch-site', 'cross-site'), headerIs(':method', 'POST')];
  return mount ? [formFromAnotherSite, [headerPresent(STUBS_HEADER)]] : [formFromAnotherSite];
}

function narrowed(route: Route, headers: readonly HeaderMatcher[]): Route {
  const match = { ...fieldsOf(route.match ?? {}), headers: [...(route.match?.headers ?? []), ...headers] };
  return { ...route, match };
}

function withClusters(route: Route, clusters: Clusters): Route {
  if (route.action?.case !== 'route') return route;
  const clusterSpecifier = { case: 'weightedClusters', value: { clusters } } as const;
  return { ...route, action: { case: 'route', value: { ...fieldsOf(route.action.value), clusterSpecifier } } };
}

/** A part of a route may be a finished message, whose copy would be taken for finished too. */
function fieldsOf<Part extends { readonly $typeName?: string | undefined }>(part: Part) {
  const { $typeName, ...fields } = part;
  return fields;
}

function cookiesByCluster(rule: Rule, path: string): Map<string, string> {
  const backends = splitsOf(rule).flatMap(({ backend, weight }) => (backend && weight > 0 ? [backend] : []));
  return new Map(backends.map((backend) => [backend.name, cookieFor(rule, path, backend)]));
}

/** A request can carry the cookies of several Services, and of several paths of one, so each has a name of its own. */
function cookieFor({ service }: Rule, path: string, { target }: Backend): string {
  const revision = 'service' in target ? target.service : target.hostname;
  return `portico-revision-${digest(`${service.namespace}/${service.name} ${path}`)}=${digest(revision)}`;
}

function digest(text: string): string {
  return hash('sha256', text).slice(0, 12);
}

function pathOf({ mount }: Rule): string {
  return mount?.prefix ?? '/';
}

function setCookie(cookie: string, rule: Rule) {
  const line = `${cookie}; Path=${pathOf(rule)}; HttpOnly; SameSite=Lax`;
  return { ...literal('set-cookie', line), appendAction: AppendAction.APPEND_IF_EXISTS_OR_ADD };
}
