// Serving sets a Route's URLs before any KIngress exists, so the mounts to show are worked out from the Route itself.
import { z } from 'zod';
import { ROUTE_LABEL } from '../objects/kingress.ts';
import { INGRESS_CLASS } from '../objects/names.ts';
import type { Route, RouteStatus } from '../objects/route.ts';
import { isClusterLocalName } from './external-name.ts';
import { mountUrl, placeMount, taggedName } from './mount.ts';
import type { Facts, Router } from './router.ts';
import { hasCertificate } from './verdict.ts';

/** A JSON map from each URL that we show to the one that Serving had set. Stored in users' clusters. */
export const REPLACED_URLS_ANNOTATION = 'portico.knative.dev/replaced-urls';

const replacedUrls = z.record(z.string(), z.string());

export interface Publication {
  readonly status: RouteStatus;
  /** Another object holds one of its paths. */
  readonly withheld: boolean;
}

/** The status that a Route should show. It gives the same for Serving's status and for its own result. */
export function publish(route: Route, router: Router, facts: Facts): Publication {
  const { [REPLACED_URLS_ANNOTATION]: recorded, ...annotations } = route.status.annotations ?? {};
  const originals = readReplaced(recorded);
  const ours = (route.ingressClass ?? facts.network.ingressClass) === INGRESS_CLASS;
  const sharedHosts = ours && facts.settings['publish-url'] ? facts.settings['shared-hosts'] : [];
  const { namespace, name } = route;
  // Serving adds these to the KIngress, where a path template may read them.
  const labels = { ...route.labels, [ROUTE_LABEL]: name, 'serving.knative.dev/routeNamespace': namespace };
  const replaced = new Map<string, string>();
  let withheld = false;

  const show = (url: string, tag: string): string => {
    const original = originals.get(url) ?? url;
    const host = URL.parse(original)?.hostname;
    if (!host || isClusterLocalName(host, facts.installation)) return original;
    const tagged = tag ? taggedName(name, tag, facts) : name;
    const target = { namespace, route: name, name: tagged, tag, host, labels, annotations: route.annotations };
    for (const shared of sharedHosts) {
      const placement = placeMount(shared, target, facts);
      if (!('prefix' in placement)) continue;
      const holder = router.hosts.get(shared.host)?.holderOf(placement.prefix);
      const shown = mountUrl(shared, placement.prefix, hasCertificate(shared.host, router, facts));
      if (holder && holder.kingress.id !== route.id) withheld = true;
      else if (!replaced.has(shown)) {
        replaced.set(shown, original);
        return shown;
      }
    }
    return original;
  };

  const { url, traffic } = route.status;
  const shown = {
    ...(url && { url: show(url, '') }),
    ...(traffic && {
      traffic: traffic.map((each) => (each.url && each.tag ? { ...each, url: show(each.url, each.tag) } : each)),
    }),
  };
  if (replaced.size > 0) annotations[REPLACED_URLS_ANNOTATION] = JSON.stringify(Object.fromEntries(replaced));
  return { status: { ...shown, ...(Object.keys(annotations).length > 0 && { annotations }) }, withheld };
}

function readReplaced(recorded: string | undefined): Map<string, string> {
  try {
    return new Map(Object.entries(replacedUrls.parse(JSON.parse(recorded ?? '{}'))));
  } catch {
    return new Map();
  }
}
