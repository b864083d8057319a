// The webhook shows a mount's URL as Serving writes a Route's status. Serving writes only when it reconciles that Route,
// so this puts right what the webhook missed while it was down, and what a change of settings has outdated.
import { isDeepStrictEqual } from 'node:util';
import PQueue from 'p-queue';
import type { KubeClient } from '../kube/client.ts';
import { pathOf, ROUTES } from '../kube/resources.ts';
import { manifestSchema } from '../objects/manifest.ts';
import { parseRoute, type Route, type RouteStatus } from '../objects/route.ts';
import { Dependencies } from '../routing/dependencies.ts';
import { publish, REPLACED_URLS_ANNOTATION, sectionKey, unpublish } from '../routing/published-urls.ts';
import { usesHttps } from '../routing/verdict.ts';
import type { Context } from './context.ts';
import { patchVersion } from './kube-api.ts';

const DELAY_MS = 50;

export function publishUrls({ client, reconciler, chore, watch }: Context): Promise<void> {
  const { router, facts } = reconciler.inputs;
  const routes = new Map<string, Route>();
  const stale = new Set<string>();
  const dependencies = new Dependencies<string>();
  let schemes = '';
  const writes = new PQueue({ concurrency: 8 });

  const correct = async (id: string) => {
    const route = routes.get(id);
    if (!route || !reconciler.leading) return;
    const { status, sections } = publish(route, router, facts);
    dependencies.record(id, sections);
    if (isDeepStrictEqual(status, route.status)) return;
    const stored = await resubmit(client, route);
    if (!stored || isDeepStrictEqual(status, stored)) return;
    throw new Error(`the webhook on routes/status did not show the URLs of Route "${id}"; run net-portico doctor`);
  };

  const sweep = chore("publish Routes' URLs", DELAY_MS, async () => {
    reconciler.flush();
    const failures: unknown[] = [];
    // While the webhook is down every write would fail alike. Those that were spared go first the next time.
    const attempt = async (id: string) => {
      if (failures.length > 0) return;
      stale.delete(id);
      await correct(id).catch((error) => {
        stale.add(id);
        failures.push(error);
      });
    };
    await writes.addAll([...stale].map((id) => () => attempt(id)));
    if (failures.length > 0) throw failures[0];
  });
  const revisit = (ids: Iterable<string>) => {
    for (const id of ids) if (routes.has(id)) stale.add(id);
    if (stale.size > 0) sweep.request();
  };

  reconciler.on('leading', () => revisit(routes.keys()));
  reconciler.on('pass', ({ touched, sections }, { gateway, namespaces }) => {
    const secured = facts.settings['shared-hosts'].map(({ host }) => usesHttps(host, router, facts)).join();
    if (gateway || secured !== schemes) revisit(routes.keys());
    schemes = secured;
    if (namespaces.size > 0)
      revisit([...routes.values()].filter((route) => namespaces.has(route.namespace)).map(({ id }) => id));
    for (const { host, mount } of sections) revisit(dependencies.readersOf(sectionKey(host, mount)));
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
      routes.delete(id);
      stale.delete(id);
      dependencies.record(id, new Set());
    },
  });
}

/**
 * Writes Serving's own URLs, and leaves it to the webhook to replace them. Were the mounts written past a webhook that
 * is down, Serving would put its own back at once, and the two would never stop. Returns what was stored, unless the
 * Route has changed or gone, which its watch will tell.
 */
async function resubmit(client: KubeClient, route: Route): Promise<RouteStatus | undefined> {
  const { namespace, name, resourceVersion } = route;
  const status = unpublish(route.status);
  const stored = await patchVersion(
    client,
    pathOf(ROUTES, { namespace, name, subresource: 'status' }),
    resourceVersion,
    {
      status: { ...status, annotations: status.annotations ? { [REPLACED_URLS_ANNOTATION]: null } : null },
    },
  );
  return stored === undefined ? undefined : parseRoute(manifestSchema.parse(stored)).status;
}
