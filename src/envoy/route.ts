import type { MessageInitShape } from '@bufbuild/protobuf';
import {
  type HeaderMatcherSchema,
  RedirectAction_RedirectResponseCode,
  type RouteActionSchema,
  type RouteSchema,
} from '../generated/envoy/config/route/v3/route_components_pb.js';
import type { Headers, Rule, Split } from '../routing/rule.ts';
import { authorizationOf, SKIP_AUTHORIZATION } from './authorization.ts';
import { LISTENER_HEADER, literal, METADATA, SCHEME_HEADER } from './headers.ts';
import { routeName } from './route-name.ts';
import { exactly } from './wire.ts';

type Route = MessageInitShape<typeof RouteSchema>;

/** No cluster has this name, so Envoy answers 503. */
const MISSING_BACKEND = 'missing-backend';

function header(name: string, value: string): MessageInitShape<typeof HeaderMatcherSchema> {
  return { name, headerMatchSpecifier: { case: 'stringMatch', value: exactly(value) } };
}

export function routesFor(rule: Rule): Route[] {
  const { path, mount } = rule;
  const headers = rule.headers.map(([key, value]) => header(key, value));
  if (rule.visibility === 'ClusterLocal') headers.push(header(LISTENER_HEADER, 'local'));
  const match = { pathSpecifier: { case: 'prefix', value: path }, headers } as const;
  const named = {
    name: routeName(rule),
    ...(rule.attributed && {
      metadata: { filterMetadata: { [METADATA]: { namespace: rule.namespace, service: rule.service } } },
    }),
  };
  // A redirect shows nothing, and its target is authorized in turn.
  const redirect = { ...named, ...(rule.attributed && SKIP_AUTHORIZATION) };

  if (rule.addsSlash) {
    const value = {
      pathRewriteSpecifier: { case: 'pathRedirect', value: `${path}/` },
      responseCode: RedirectAction_RedirectResponseCode.PERMANENT_REDIRECT,
    } as const;
    return [
      { ...redirect, match: { pathSpecifier: { case: 'path', value: path } }, action: { case: 'redirect', value } },
    ];
  }

  const [only, ...others] = rule.splits;
  const forward: Route = {
    ...named,
    match,
    action: {
      case: 'route',
      value: {
        clusterSpecifier:
          only && others.length === 0 ? { case: 'cluster', value: clusterOf(only) } : weighted(rule.splits),
        // Zero is "none": Knative's own components time requests out.
        timeout: {},
        ...(mount?.strip && { prefixRewrite: path.slice(mount.prefix.length) }),
        ...(rule.rewriteHost && { hostRewriteSpecifier: { case: 'hostRewriteLiteral', value: rule.rewriteHost } }),
      },
    },
    requestHeadersToAdd: [
      ...literals(only && others.length === 0 ? only.appendHeaders : []),
      ...literals(mount ? [['x-forwarded-prefix', mount.prefix]] : []),
    ],
    ...authorizationOf(rule),
  };
  if (!rule.redirectToHttps) return [forward];

  const insecure = [header(LISTENER_HEADER, 'external'), { ...header(SCHEME_HEADER, 'https'), invertMatch: true }];
  const toHttps: Route = {
    ...redirect,
    match: { ...match, headers: [...headers, ...insecure] },
    action: { case: 'redirect', value: { schemeRewriteSpecifier: { case: 'httpsRedirect', value: true } } },
  };
  return [toHttps, forward];
}

function weighted(splits: readonly Split[]): MessageInitShape<typeof RouteActionSchema>['clusterSpecifier'] {
  const clusters = splits.map((split) => ({
    name: clusterOf(split),
    weight: split.weight,
    requestHeadersToAdd: literals(split.appendHeaders),
  }));
  return { case: 'weightedClusters', value: { clusters } };
}

function clusterOf({ backend }: Split): string {
  return backend?.name ?? MISSING_BACKEND;
}

function literals(headers: Headers) {
  return headers.map(([name, value]) => literal(name, value));
}
