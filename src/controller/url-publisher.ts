// The webhook shows a mount's URL as Serving writes a Route's status. Serving writes only when it reconciles that Route,
// so this puts right what the webhook missed while it was down, and what a change of settings has outdated.
import { isDeepStrictEqual } from 'node:util';
import PQueue from 'p-queue';
import { pathOf, ROUTES } from '../kube/resources.ts';
import { parseRoute, type Route } from '../objects/route.ts';
import { publish, REPLACED_URLS_ANNOTATION } from '../routing/published-urls.ts';
import { hasCertificate } from '../routing/verdict.ts';
import type { Context } from './context.ts';
import { patchVersion } from './kube-api.ts';

const DELAY_MS = 50;

export function publishUrls({ client, reconciler, chore, watch }: Context): Promise<void> {
  const { router, facts } = reconciler.inputs;
  const routes = new Map<string, Route>();
  const stale = new Set<string>();
  const withheld = new Set<string>();
  let schemes = '';
  const writes = new PQueue({ concurrency: 8 });

  const correct = async (id: string) => {
    const route = routes.get(id);
    withheld.delete(id);
    if (!route || !reconciler.leading) return;
    const publication = publish(route, router, facts);
    const { status } = publication;
    if (publication.withheld) withheld.add(id);
    if (!isDeepStrictEqual(status, route.status)) {
      const { namespace, name, resourceVersion } = route;
      const annotations = { [REPLACED_URLS_ANNOTATION]: null, ...status.annotations };
      const path = pathOf(ROUTES, { namespace, name, subresource: 'status' });
      await patchVersion(client, path, resourceVersion, { status: { ...status, annotations } });
    }
  };

  const sweep = chore("publish Routes' URLs", DELAY_MS, async () => {
    reconciler.flush();
    const ids = [...stale];
    stale.clear();
    const results = await Promise.allSettled(ids.map((id) => writes.add(() => correct(id))));
    for (const [index, id] of ids.entries()) if (results[index]?.status === 'rejected') stale.add(id);
    const failure = results.find((result) => result.status === 'rejected');
    if (failure) throw failure.reason;
  });
  const revisit = (ids: Iterable<string>) => {
    for (const id of ids) if (routes.has(id)) stale.add(id);
    if (stale.size > 0) sweep.request();
  };

  reconciler.on('leading', () => revisit(routes.keys()));
  reconciler.on('pass', ({ touched, sections }, { gateway, namespaces }) => {
    const secured = facts.settings['shared-hosts'].map(({ host }) => hasCertificate(host, router, facts)).join();
    if (gateway || secured !== schemes) revisit(routes.keys());
    schemes = secured;
    if (namespaces.size > 0)
      revisit([...routes.values()].filter((route) => namespaces.has(route.namespace)).map(({ id }) => id));
    if (sections.some(({ mount }) => mount !== undefined)) revisit(withheld);
    revisit(touched);
  });

  return watch({
    resource: ROUTES,
    optional: true,
    onPut(manifest) {
      const route = parseRoute(manifest);
      routes.set(route.id, route);
      revisit([route.id]);
    },
    onDelete(id) {
      for (const collection of [routes, stale, withheld]) collection.delete(id);
    },
  });
}
