// The webhook shows a mount's URL as Serving writes a Route's status. Serving writes only when it reconciles that Route,
// so this puts right what the webhook missed while it was down, and what a change of settings has outdated.
import { isDeepStrictEqual } from 'node:util';
import { pathOf, ROUTES } from '../api/names.ts';
import { parseRoute, type Route, type RouteStatus } from '../api/serving.ts';
import type { KubeClient } from '../kube/client.ts';
import { WorkQueue } from '../kube/work-queue.ts';
import { Readers } from '../model/collection.ts';
import { publish, REPLACED_URLS_ANNOTATION, unpublish } from '../status/published-urls.ts';
import type { Context } from './controller.ts';
import { patchVersion } from './kube-api.ts';

const DELAY_MS = 50;
const CONCURRENT_WRITES = 8;
/** While the webhook is down, every write fails alike. */
const REST_AFTER_FAILURE_MS = 2000;

export function publishUrls({ client, reconciler, log }: Context): void {
  const { routes } = reconciler.inputs;
  const readers = new Readers((id) => queue.add(id, DELAY_MS));

  const correct = async (id: string) => {
    const view = await reconciler.view();
    const route = routes.peek(id);
    if (!route) return readers.dispose(id);
    const status = readers.run(id, () => (view.leading ? publish(route, view.table, view.inputs) : route.status));
    if (isDeepStrictEqual(status, route.status)) return;
    const stored = await resubmit(client, route);
    if (!stored || isDeepStrictEqual(status, stored)) return;
    throw new Error(`the webhook on routes/status did not show the URLs of Route "${id}"; run net-portico doctor`);
  };
  const queue = new WorkQueue({
    purpose: "publish Routes' URLs",
    concurrency: CONCURRENT_WRITES,
    restAfterFailureMs: REST_AFTER_FAILURE_MS,
    log,
    work: correct,
  });
  routes.onChange((id) => queue.add(id, DELAY_MS));
  for (const id of routes.all().keys()) queue.add(id, DELAY_MS);
}

/**
 * Writes Serving's own URLs, and leaves it to the webhook to replace them. Were the mounts written past a webhook that
 * is down, Serving would put its own back at once, and the two would never stop. Returns what was stored, unless the
 * Route has changed or gone, which its watch will tell.
 */
async function resubmit(client: KubeClient, route: Route): Promise<RouteStatus | undefined> {
  const { namespace, name, resourceVersion } = route;
  const status = unpublish(route.status);
  const annotations = status.annotations ? { [REPLACED_URLS_ANNOTATION]: null } : null;
  const path = pathOf(ROUTES, { namespace, name, subresource: 'status' });
  const stored = await patchVersion(client, path, resourceVersion, { status: { ...status, annotations } });
  return stored && parseRoute(stored).status;
}
