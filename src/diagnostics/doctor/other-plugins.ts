// Another plugin's gateway enforces none of our protection, and ours enforces none of that plugin's. So a migration in
// either direction can leave a Service open on one of the two.
import { z } from 'zod';
import { ingressClassOf, type KIngress, parseKIngress } from '../../api/kingress.ts';
import { groupBy, idOf, type Manifest } from '../../api/manifest.ts';
import {
  DEPLOYMENTS,
  INGRESS_CLASS,
  KINGRESSES,
  NETWORKING_API,
  PUBLIC_SERVICE,
  pathOf,
  type Resource,
  SERVICES,
  SETTINGS_NAME,
} from '../../api/names.ts';
import { GUARDS } from '../../settings/policy.ts';
import type { Settings } from '../../settings/settings.ts';
import type { RouteReport } from '../reports.ts';
import { firstFew } from '../wording.ts';
import {
  type Cluster,
  error,
  type Finding,
  parseDeployment,
  readConfigMap,
  readSettings,
  unlessForbidden,
  warning,
} from './finding.ts';
import { isLoadBalancer, limitOf } from './load-balancers.ts';

const CHECK = 'other plugins';

/** These plugins make such objects for a KIngress, as its dependents, and ignore the KIngress once its class changes. */
const LEFT_BEHIND: readonly (Resource & { plugin: string })[] = [
  { plugin: 'net-istio', apiVersion: 'networking.istio.io/v1beta1', kind: 'VirtualService', plural: 'virtualservices' },
  { plugin: 'net-istio', apiVersion: 'networking.istio.io/v1beta1', kind: 'Gateway', plural: 'gateways' },
  { plugin: 'net-contour', apiVersion: 'projectcontour.io/v1', kind: 'HTTPProxy', plural: 'httpproxies' },
  { plugin: 'net-gateway-api', apiVersion: 'gateway.networking.k8s.io/v1', kind: 'HTTPRoute', plural: 'httproutes' },
];

const ownersSchema = z.array(z.object({ apiVersion: z.string(), kind: z.string(), name: z.string() })).catch([]);

interface Migration extends Cluster {
  readonly settings: Settings;
  /** Every KIngress of the cluster, by id. */
  readonly kingresses: ReadonlyMap<string, KIngress & { ingressClass: string | undefined }>;
  /** The ids of the KIngresses whose requests our gateway does not admit from just anybody. */
  readonly guarded: ReadonlySet<string>;
}

export async function checkOtherPlugins(cluster: Cluster, routes: readonly RouteReport[]) {
  const { settings } = await readSettings(cluster);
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

// Compares what protects Services under Kourier with what protects them under net-portico.

const KOURIER_CLASS = 'kourier.ingress.networking.knative.dev';
const KOURIER = 'Kourier';
const KOURIERS = { labelSelector: 'networking.knative.dev/ingress-provider=kourier' };

async function checkKourier(migration: Migration): Promise<Finding[]> {
  const { client, gatewayNamespace } = migration;
  const [configMap, deployments, services, ourService] = await Promise.all([
    readConfigMap(migration, 'config-kourier'),
    client.list(DEPLOYMENTS, KOURIERS),
    client.list(SERVICES, KOURIERS),
    client.get(pathOf(SERVICES, { namespace: gatewayNamespace, name: PUBLIC_SERVICE })),
  ]);
  const gateway = deployments.find(({ metadata }) => metadata.name === '3scale-kourier-gateway');
  const service = services.find(({ metadata }) => metadata.name === 'kourier');
  return [
    ...compareAuthorization(authorizationOf(configMap, deployments), migration),
    ...(service && ourService ? compareExposure(service, ourService) : []),
    ...(gateway && parseDeployment(gateway).wanted > 0 ? staleRoutes(gateway, migration) : []),
  ];
}

/** Names what turns Kourier's authorization on. Its variables win over its ConfigMap. */
function authorizationOf(configMap: Record<string, string> | undefined, deployments: readonly Manifest[]) {
  const setter = deployments.find((deployment) =>
    parseDeployment(deployment).env.some(
      (each) => each.name === 'KOURIER_EXTAUTHZ_HOST' && (each.value || each.valueFrom),
    ),
  );
  if (setter) return `the variables KOURIER_EXTAUTHZ_* of Deployment "${idOf(setter.metadata)}"`;
  return configMap?.['extauthz-host'] ? 'the keys extauthz-* of config-kourier' : undefined;
}

function compareAuthorization(kouriers: string | undefined, { settings, kingresses }: Migration): Finding[] {
  const ours = settings['extauthz-host'];
  const all = [...kingresses.values()];
  if (kouriers && !ours) {
    const message = `${kouriers} have Kourier ask an authorization server, and net-portico asks none`;
    return [error(KOURIER, message, `copy them to the keys extauthz-* of ${SETTINGS_NAME}, or else remove them`)];
  }
  const unchecked = all.filter(({ ingressClass }) => ingressClass === KOURIER_CLASS).map(({ id }) => id);
  if (ours && !kouriers && unchecked.length > 0) {
    const message = `Kourier serves ${firstFew(unchecked)}, and asks no authorization server`;
    return [error(KOURIER, message, `copy the keys extauthz-* of ${SETTINGS_NAME} to config-kourier`)];
  }
  const mappings = all.filter(({ origin }) => origin === 'mapping').map(({ id }) => id);
  if (!kouriers || mappings.length === 0) return [];
  const message = `Kourier has a DomainMapping checked under its target's host too, and net-portico only under its own: ${firstFew(mappings)}`;
  return [warning(KOURIER, message, 'if the authorization server decides by host, give it rules for these hosts')];
}

function compareExposure(kouriers: Manifest, ours: Manifest): Finding[] {
  const limit = limitOf(kouriers);
  if (!limit || limitOf(ours)) return [];
  const message = `Service "${idOf(kouriers.metadata)}" has ${limit}, while "${idOf(ours.metadata)}" is open to everybody`;
  // Another type may stand behind a proxy that guards it, or behind a load balancer that is just as open.
  const report = isLoadBalancer(kouriers) ? error : warning;
  return [report(KOURIER, message, "give ours the same, with Helm in the chart's value services.public")];
}

/** Kourier keeps the routes of a KIngress that has left its class, until its controller restarts. */
function staleRoutes({ metadata }: Manifest, { kingresses, guarded, systemNamespace }: Migration): Finding[] {
  const all = [...kingresses.values()];
  const ours = all.filter(({ ingressClass }) => ingressClass === INGRESS_CLASS).map(({ id }) => id);
  const open = ours.filter((id) => guarded.has(id));
  const keeps = `its gateway runs, and keeps the routes of any KIngress that has left its class`;
  const message = open.length > 0 ? `${keeps}, so it may serve ${firstFew(open)} without their protection` : keeps;
  if (all.some(({ ingressClass }) => ingressClass === KOURIER_CLASS)) {
    // The two plugins may run side by side for good, and nothing tells whether the restart has been made.
    const restart = `kubectl -n ${systemNamespace} rollout restart deployment net-kourier-controller`;
    return open.length > 0 ? [warning(KOURIER, message, `once after each change of class: ${restart}`)] : [];
  }
  const stop = `kubectl -n ${metadata.namespace} scale deployment ${metadata.name} --replicas=0`;
  return ours.length > 0 ? [(open.length > 0 ? error : warning)(KOURIER, message, stop)] : [];
}
