// Envoy's authorization filter lets a request without a route pass, but a login's callback has no rule. So while a
// server is set, every list of routes that leaves some requests unanswered ends with one that answers 404.
import type { Rule } from '../model/rule.ts';
import { catchesAll } from '../table/mount.ts';
import type { RouteOptions } from './config.ts';
import type { Route } from './features/feature.ts';

const MISS: Route = {
  name: 'no-route',
  match: { pathSpecifier: { case: 'prefix', value: '/' } },
  action: { case: 'directResponse', value: { status: 404 } },
};

/** The routes that go after those of `rules`, in a list that gets the requests for `path`. */
export function missRoutes(rules: readonly Rule[], path: string, { authorizesMisses }: RouteOptions): Route[] {
  return authorizesMisses && !rules.some((rule) => catchesAll(rule, path)) ? [MISS] : [];
}
