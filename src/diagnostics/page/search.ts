import type { RouteReport } from '../reports.ts';
import { describeHeaders, describeOwner, listenerOf, policyNames } from '../wording.ts';

const URL_PARTS = /^(?:[a-z]+:\/\/)?([^/?#:]*)(?::\d+)?([^?#]*)/;

const texts = new WeakMap<RouteReport, string>();

function textOf(route: RouteReport): string {
  const known = texts.get(route);
  if (known) return known;
  const { url, host, path, owner, dispatcher, service, state, splits } = route;
  const backends = splits.map(({ backend }) => backend);
  const objects = [owner, service, dispatcher && describeOwner(dispatcher.owner), policyNames(route), ...backends];
  const parts = [url, host + path, describeHeaders(route), state, listenerOf(route), ...objects];
  const text = parts.join(' ').toLowerCase();
  texts.set(route, text);
  return text;
}

/** A Dispatcher's path matches whole segments, so its `/api` does not take `/apiary`. */
function prefixOf({ path, dispatcher }: RouteReport): string {
  return (dispatcher && !path.endsWith('/') ? `${path}/` : path).toLowerCase();
}

/** The routes with the longest path that a URL lies under. A path without a host does not find every host's `/`. */
function routesOver(word: string, routes: readonly RouteReport[]): RouteReport[] {
  const [, host = '', path = ''] = URL_PARTS.exec(word) ?? [];
  const under = routes.filter((route) => `${path}/`.startsWith(prefixOf(route)));
  const onHost = under.filter((route) => (host ? route.host === host.replace(/\.$/, '') : route.path !== '/'));
  const over = onHost.length === 0 && word.includes('://') ? under.filter((route) => route.host === '*') : onHost;
  const longest = over.reduce((most, route) => Math.max(most, route.path.length), 0);
  return over.filter((route) => route.path.length === longest);
}

/** Each word narrows the routes to those that contain it. A word that none contains is read as a URL. */
export function routesMatching(search: string, routes: readonly RouteReport[]): readonly RouteReport[] {
  let found = routes;
  for (const word of new Set(search.toLowerCase().match(/\S+/g))) {
    if (found.length === 0) break;
    const containing = routes.filter((route) => textOf(route).includes(word));
    const matching = new Set(containing.length > 0 ? containing : routesOver(word, routes));
    found = found.filter((route) => matching.has(route));
  }
  return found;
}
