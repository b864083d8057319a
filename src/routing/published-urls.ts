// Serving sets a Route's URLs before any KIngress exists, so the mounts to show are worked out from the Route itself.
import { z } from 'zod';
import { ROUTE_LABEL } from '../objects/kingress.ts';
import { INGRESS_CLASS } from '../objects/names.ts';
import type { Route, RouteStatus } from '../objects/route.ts';
import { isClusterLocalName } from './external-name.ts';
import type { Host } from './host.ts';
import { mountUrl, placeMount, taggedName } from './mount.ts';
import type { Facts, Router } from './router.ts';
import { usesHttps } from './verdict.ts';

/** A JSON map from each URL that we show to the one that Serving had set. Stored in users' clusters. */
export const REPLACED_URLS_ANNOTATION = 'portico.knative.dev/replaced-urls';

const replacedUrls = z.record(z.string(), z.string());

export interface Publication {
  readonly status: RouteStatus;
  /** The sections of the table that the answer depends on, by `sectionKey`. */
  readonly sections: ReadonlySet<string>;
}

export function sectionKey(host: string, mount = ''): string {
  return host + mount;
}

/** The status that a Route should show. It gives the same for Serving's status and for its own result. */
export function publish(route: Route, router: Router, facts: Facts): Publication {
  const ours = (route.ingressClass ?? facts.network.ingressClass) === INGRESS_CLASS;
  const sharedHosts = ours && facts.settings['publish-url'] ? facts.settings['shared-hosts'] : [];
  const { namespace, name } = route;
  // Serving adds these to the KIngress, where a path template may read them.
  const labels = { ...route.labels, [ROUTE_LABEL]: name, 'serving.knative.dev/routeNamespace': namespace };
  const replaced = new Map<string, string>();
  const sections = new Set<string>();

  const status = mapUrls(unpublish(route.status), (original, tag) => {
    const host = URL.parse(original)?.hostname;
    if (!host || isClusterLocalName(host, facts.installation)) return original;
    const tagged = tag ? taggedName(name, tag, facts) : name;
    const target = { namespace, route: name, name: tagged, tag, host, labels, annotations: route.annotations };
    for (const shared of sharedHosts) {
      const placement = placeMount(shared, target, facts);
      if (!('prefix' in placement)) continue;
      sections.add(sectionKey(shared.host)).add(sectionKey(shared.host, placement.prefix));
      if (heldByAnother(router.hosts.get(shared.host), placement.prefix, route)) continue;
      const shown = mountUrl(shared, placement.prefix, usesHttps(shared.host, router, facts));
      // During a gradual rollout a tag is listed once for each of its revisions.
      if ((replaced.get(shown) ?? original) !== original) continue;
      replaced.set(shown, original);
      return shown;
    }
    return original;
  });

  if (replaced.size === 0) return { status, sections };
  const record = { [REPLACED_URLS_ANNOTATION]: JSON.stringify(Object.fromEntries(replaced)) };
  return { status: { ...status, annotations: { ...status.annotations, ...record } }, sections };
}

/** The status as Serving wrote it. */
export function unpublish({ annotations: all, ...urls }: RouteStatus): RouteStatus {
  const { [REPLACED_URLS_ANNOTATION]: recorded, ...annotations } = all ?? {};
  const originals = readReplaced(recorded);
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

/** Another namespace's rule at the mount's root gives way to the mount; one of the same namespace keeps its key. */
function heldByAnother(host: Host | undefined, prefix: string, { id, namespace }: Route): boolean {
  const holder = host?.holderOf(prefix)?.kingress.id ?? id;
  const rivals = host?.won.filter((rule) => rule.path === `${prefix}/` && rule.namespace === namespace) ?? [];
  return holder !== id || rivals.some(({ visibility, headers }) => visibility === 'ExternalIP' && headers.length === 0);
}

function readReplaced(recorded: string | undefined): Map<string, string> {
  try {
    return new Map(Object.entries(replacedUrls.parse(JSON.parse(recorded ?? '{}'))));
  } catch {
    return new Map();
  }
}
