// Another plugin's gateway enforces none of our protection, and ours enforces none of that plugin's. So a migration in
// either direction can leave a Service open on one of the two.

import { z } from 'zod';
import { ingressClassOf, type KIngress, parseKIngress } from '../../api/kingress.ts';
import { groupBy, idOf } from '../../api/manifest.ts';
import { INGRESS_CLASS, NETWORKING_API, SETTINGS_NAME } from '../../api/names.ts';
import { KINGRESSES, type Resource } from '../../api/resources.ts';
import { GUARDS } from '../../settings/policy.ts';
import { parseSettings, type Settings } from '../../settings/settings.ts';
import type { RouteReport } from '../reports.ts';
import { firstFew } from '../wording.ts';
import { type Cluster, error, type Finding, readConfigMap, unlessForbidden, warning } from './finding.ts';
import { checkKourier } from './kourier.ts';

const CHECK = 'other plugins';

/** These plugins make such objects for a KIngress, as its dependents, and ignore the KIngress once its class changes. */
const LEFT_BEHIND: readonly (Resource & { plugin: string })[] = [
  { plugin: 'net-istio', apiVersion: 'networking.istio.io/v1beta1', kind: 'VirtualService', plural: 'virtualservices' },
  { plugin: 'net-istio', apiVersion: 'networking.istio.io/v1beta1', kind: 'Gateway', plural: 'gateways' },
  { plugin: 'net-contour', apiVersion: 'projectcontour.io/v1', kind: 'HTTPProxy', plural: 'httpproxies' },
  { plugin: 'net-gateway-api', apiVersion: 'gateway.networking.k8s.io/v1', kind: 'HTTPRoute', plural: 'httproutes' },
];

const ownersSchema = z.array(z.object({ apiVersion: z.string(), kind: z.string(), name: z.string() })).catch([]);

export interface Migration extends Cluster {
  readonly settings: Settings;
  /** Every KIngress of the cluster, by id. */
  readonly kingresses: ReadonlyMap<string, KIngress & { ingressClass: string | undefined }>;
  /** The ids of the KIngresses whose requests our gateway does not admit from just anybody. */
  readonly guarded: ReadonlySet<string>;
}

export async function checkOtherPlugins(cluster: Cluster, routes: readonly RouteReport[]) {
  const { settings } = parseSettings((await readConfigMap(cluster, SETTINGS_NAME)) ?? {});
  // Invalid settings are an error of their own.
  if (!settings) return [];
  const listed = await cluster.client.listIfKnown(KINGRESSES);
  const kingresses = new Map(
    listed.map((each) => [idOf(each.metadata), { ...parseKIngress(each), ingressClass: ingressClassOf(each) }]),
  );
  const authorizes = settings['extauthz-host'] !== undefined;
  const guarded = new Set(routes.filter((route) => authorizes || isGuarded(route)).map(({ owner }) => owner));
  const migration = { ...cluster, settings, kingresses, guarded };
  const checks = [...LEFT_BEHIND.map((resource) => leftovers(resource, migration)), checkKourier(migration)];
  return (await Promise.all(checks.map((check) => unlessForbidden(CHECK, check)))).flat();
}

function isGuarded(route: RouteReport): boolean {
  const fields = (route.policies ?? []).flatMap(({ demands }) => demands.map(({ field }) => field));
  return Boolean(route.closed || route.private) || GUARDS.some((name) => fields.includes(name));
}

/** Gives one finding for the protected Services of a namespace, and one for its others. */
async function leftovers(resource: (typeof LEFT_BEHIND)[number], migration: Migration): Promise<Finding[]> {
  const { client, kingresses, guarded } = migration;
  const found = (await client.listIfKnown(resource)).flatMap(({ metadata }) => {
    const { namespace = '', name, ownerReferences } = metadata;
    const owner = ownersSchema
      .parse(ownerReferences)
      .find(({ apiVersion, kind }) => apiVersion === NETWORKING_API && kind === KINGRESSES.kind);
    const id = owner && idOf({ namespace, name: owner.name });
    if (!id || kingresses.get(id)?.ingressClass !== INGRESS_CLASS) return [];
    return { id, namespace, name, isOpen: guarded.has(id) };
  });
  const { plugin, apiVersion, kind, plural } = resource;
  return [...groupBy(found, ({ namespace, isOpen }) => `${namespace} ${isOpen}`).values()].map((group) => {
    const { namespace, isOpen } = group[0];
    const [owners, names] = [new Set(group.map(({ id }) => id)), group.map(({ name }) => name)];
    const effect = isOpen ? 'without their protection' : 'by routes that are no longer updated';
    const message = `${plugin} has left objects of the kind ${kind} for ${firstFew([...owners])}, so its gateway serves them ${effect}`;
    const fix = `kubectl -n ${namespace} delete ${plural}.${apiVersion.split('/')[0]} ${names.join(' ')}`;
    return (isOpen ? error : warning)(CHECK, message, fix);
  });
}
