import type { MessageInitShape } from '@bufbuild/protobuf';
import type { RouteOptions } from '../envoy/config.ts';
import { LISTENER_HEADER, literal, METADATA, SCHEME_HEADER } from '../envoy/headers.ts';
import { headerIs, metadataField, NAVIGATIONS, not, type Route, routeMatch } from '../envoy/http.ts';
import { withGrpcRoute } from '../features/ext-authz/ext-authz.ts';
import { spelledOut } from '../features/mounts/paths.ts';
import { mountMetadata } from '../features/mounts/strays.ts';
import {
  RedirectAction_RedirectResponseCode,
  type RouteActionSchema,
} from '../generated/envoy/config/route/v3/route_components_pb.js';
import { onLocalListener } from '../model/policy.ts';
import { type Headers, type Rule, type Split, splitsOf } from '../model/rule.ts';
import { needsClusterLocalRoute, reshapedRoutes, routeFilterSettings } from './features.ts';
import { routeName } from './route-name.ts';

/** No cluster has this name, so Envoy answers 503. */
const MISSING_BACKEND = 'missing-backend';

const IS_INSECURE = [not(headerIs(LISTENER_HEADER, 'local')), not(headerIs(SCHEME_HEADER, 'https'))];

export function routesFor(rule: Rule, options: RouteOptions): Route[] {
  const name = routeName(rule, options.attributed);
  const local = onLocalListener(rule);
  if (rule.match.visibility === 'ClusterLocal') return namedRoutes(name, local, options);
  const isClosed = rule.service.closed !== undefined;
  const forOutsiders = isClosed ? { ...rule, service: { ...rule.service, policies: undefined } } : rule;
  const differs = local.action.type === 'forward' && (isClosed || needsClusterLocalRoute(rule));
  if (!differs || rule.match.notForPods) return namedRoutes(name, forOutsiders, options);
  // Pods reach a public rule too, and must be spared what is meant for outsiders. They get their own route, in front.
  const forPods: Rule = { ...local, match: { ...rule.match, visibility: 'ClusterLocal' }, redirectToHttps: false };
  return [...namedRoutes(name, forPods, options), ...namedRoutes(name, forOutsiders, options)];
}

function namedRoutes(name: string, rule: Rule, options: RouteOptions): Route[] {
  return spelledOut(rule).flatMap((each) => reshapedRoutes(basicRoutes(name, each, options), each, options));
}

function basicRoutes(name: string, rule: Rule, options: RouteOptions): Route[] {
  const { action, service } = rule;
  const match = routeMatch(rule.match);
  const filterMetadata = {
    ...mountMetadata(rule),
    ...(options.attributed && { [METADATA]: { namespace: service.namespace, service: service.name } }),
  };
  const named = { name, ...metadataField(filterMetadata) };
  const redirect = { ...named, typedPerFilterConfig: routeFilterSettings(rule, 'redirect', options) };

  if (action.type === 'redirect') {
    const value = {
      pathRewriteSpecifier: { case: 'pathRedirect', value: action.path },
      responseCode: RedirectAction_RedirectResponseCode.PERMANENT_REDIRECT,
    } as const;
    const alternatives = rule.match.navigation ? NAVIGATIONS : [[]];
    return alternatives.map((headers) => ({
      ...redirect,
      match: { ...match, headers: [...match.headers, ...headers] },
      action: { case: 'redirect', value },
    }));
  }

  const forward = {
    ...named,
    match,
    ...forwarding(rule),
    typedPerFilterConfig: routeFilterSettings(rule, 'route', options),
  };
  const forwards = options.sparesGrpcBodies ? withGrpcRoute(forward, rule) : [forward];
  if (!rule.redirectToHttps) return forwards;

  const toHttps: Route = {
    ...redirect,
    match: { ...match, headers: [...match.headers, ...IS_INSECURE] },
    action: {
      case: 'redirect',
      value: {
        schemeRewriteSpecifier: { case: 'httpsRedirect', value: true },
        hostRedirect: rule.httpsAuthority ?? '',
      },
    },
  };
  return [toHttps, ...forwards];
}

function forwarding(rule: Rule) {
  const { match, action, mount } = rule;
  const splits = splitsOf(rule);
  const isWeighted = splits.length > 1;
  const [only] = splits;
  const rewriteHost = action.type === 'forward' && action.rewriteHost;
  const value: MessageInitShape<typeof RouteActionSchema> = {
    clusterSpecifier: isWeighted ? weighted(splits) : { case: 'cluster', value: clusterOf(only) },
    // A timeout of zero means none. Knative's own components time requests out.
    timeout: {},
    ...(mount?.strip && { prefixRewrite: match.path.slice(mount.prefix.length) || '/' }),
    ...(rewriteHost && { hostRewriteSpecifier: { case: 'hostRewriteLiteral', value: rewriteHost } }),
  };
  return {
    action: { case: 'route', value } as const,
    requestHeadersToAdd: [
      ...literals(only && !isWeighted ? only.appendHeaders : []),
      ...literals(mount ? [['x-forwarded-prefix', mount.prefix]] : []),
    ],
  };
}

function weighted(splits: readonly Split[]): MessageInitShape<typeof RouteActionSchema>['clusterSpecifier'] & {} {
  const clusters = splits.map((split) => ({
    name: clusterOf(split),
    weight: split.weight,
    requestHeadersToAdd: literals(split.appendHeaders),
  }));
  return { case: 'weightedClusters', value: { clusters } };
}

function clusterOf(split: Split | undefined): string {
  return split?.backend?.name ?? MISSING_BACKEND;
}

function literals(headers: Headers) {
  return headers.map(([name, value]) => literal(name, value));
}
