// Serving sets a Route's URLs before any KIngress exists, so the mounts to show are worked out from the Route itself.
import { z } from 'zod';
import { ROUTE_LABEL } from '../api/kingress.ts';
import { parseJson } from '../api/manifest.ts';
import { INGRESS_CLASS, isClusterLocalName } from '../api/names.ts';
import type { Route, RouteStatus } from '../api/serving.ts';
import type { Inputs } from '../inputs/inputs.ts';
import { type Place, placeMount, taggedName } from '../sources/mount.ts';
import { catchesAll, takeTurns } from '../table/mount.ts';
import type { TableView } from '../table/table.ts';
import { mountUrl } from '../table/verdict.ts';

/** A JSON map from each URL that we show to the one that Serving had set. It is stored in users' clusters. */
export const REPLACED_URLS_ANNOTATION = 'portico.knative.dev/replaced-urls';

/** A damaged record counts as empty. */
const replacedUrls = z.record(z.string(), z.string()).catch({});

/**
 * The status that a Route should show. The function is idempotent: a status that it has already changed stays the same.
 */
export function publish(route: Route, table: TableView, inputs: Inputs): RouteStatus {
  const ours = (route.ingressClass ?? inputs.network.ingressClass) === INGRESS_CLASS;
  const sharedHosts = ours && inputs.settings['publish-url'] ? inputs.settings['shared-hosts'] : [];
  const { namespace, name } = route;
  // Serving adds these to the KIngress, where a path template may read them.
  const labels = { ...route.labels, [ROUTE_LABEL]: name, 'serving.knative.dev/routeNamespace': namespace };
  const replaced = new Map<string, string>();

  const status = mapUrls(unpublish(route.status), (original, tag) => {
    const host = URL.parse(original)?.hostname;
    if (!host || isClusterLocalName(host, inputs.installation)) return original;
    const tagged = tag ? taggedName(name, tag, inputs) : name;
    const target = { namespace, route: name, name: tagged, tag, host, labels, annotations: route.annotations };
    for (const shared of sharedHosts) {
      const placement = placeMount(shared, target, inputs);
      if (!('prefix' in placement)) continue;
      if (isHeldByAnother(table, shared.host, placement, route)) continue;
      const shown = mountUrl(shared, placement.prefix, table, inputs);
      // During a gradual rollout a tag is listed once for each of its revisions.
      if ((replaced.get(shown) ?? original) !== original) continue;
      replaced.set(shown, original);
      return shown;
    }
    return original;
  });

  if (replaced.size === 0) return status;
  const record = { [REPLACED_URLS_ANNOTATION]: JSON.stringify(Object.fromEntries(replaced)) };
  return { ...status, annotations: { ...status.annotations, ...record } };
}

/** The status as Serving wrote it. */
export function unpublish({ annotations: all, ...urls }: RouteStatus): RouteStatus {
  const { [REPLACED_URLS_ANNOTATION]: recorded, ...annotations } = all ?? {};
  const originals = new Map(Object.entries(replacedUrls.parse(parseJson(recorded ?? '{}'))));
  const restored = mapUrls(urls, (url) => originals.get(url) ?? url);
  return Object.keys(annotations).length > 0 ? { ...restored, annotations } : restored;
}

function mapUrls(status: RouteStatus, change: (url: string, tag: string) => string): RouteStatus {
  const { url, traffic } = status;
  return {
    ...status,
    ...(url && { url: change(url, '') }),
    ...(traffic && {
      traffic: traffic.map((each) => (each.url && each.tag ? { ...each, url: change(each.url, each.tag) } : each)),
    }),
  };
}

function isHeldByAnother(table: TableView, hostName: string, place: Place, route: Route): boolean {
  const { id, namespace } = route;
  const { prefix } = place;
  const mount = table.host(hostName, prefix)?.mount(prefix);
  // A platform copies the URL from whichever component it deems the first, before and after the mount changes hands.
  const isShared = mount?.holder && takeTurns({ owner: route, mount: place }, mount.holder);
  // A mount without a holder counts as the Route's, unless the Route's KIngress has claimed it and was refused.
  const claimed = table.entry(id) && mount?.claims.some(({ owner }) => owner.id === id);
  if (mount?.holder ? mount.holder.owner.id !== id && !isShared : claimed) return true;
  // If a rule of the Route's own namespace holds the key of the mount's root, the URL would lead to that rule.
  const others = table.host(hostName)?.won ?? [];
  return others.some((rule) => rule.service.namespace === namespace && catchesAll(rule, `${prefix}/`));
}
