// Compares what protects Services under Kourier with what protects them under net-portico.

import { z } from 'zod';
import { idOf, type Manifest } from '../../api/manifest.ts';
import { INGRESS_CLASS, PUBLIC_SERVICE, SETTINGS_NAME } from '../../api/names.ts';
import { DEPLOYMENTS, pathOf, SERVICES } from '../../api/resources.ts';
import { firstFew } from '../wording.ts';
import { error, type Finding, parseDeployment, readConfigMap, warning } from './finding.ts';
import type { Migration } from './other-plugins.ts';

const KOURIER_CLASS = 'kourier.ingress.networking.knative.dev';
const CHECK = 'Kourier';
const KOURIERS = { labelSelector: 'networking.knative.dev/ingress-provider=kourier' };

const serviceSchema = z.object({ type: z.string(), loadBalancerSourceRanges: z.array(z.string()).default([]) });

export async function checkKourier(migration: Migration): Promise<Finding[]> {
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
    return [error(CHECK, message, `copy them to the keys extauthz-* of ${SETTINGS_NAME}, or else remove them`)];
  }
  const unchecked = all.filter(({ ingressClass }) => ingressClass === KOURIER_CLASS).map(({ id }) => id);
  if (ours && !kouriers && unchecked.length > 0) {
    const message = `Kourier serves ${firstFew(unchecked)}, and asks no authorization server`;
    return [error(CHECK, message, `copy the keys extauthz-* of ${SETTINGS_NAME} to config-kourier`)];
  }
  const mappings = all.filter(({ origin }) => origin === 'mapping').map(({ id }) => id);
  if (!kouriers || mappings.length === 0) return [];
  const message = `Kourier has a DomainMapping checked under its target's host too, and net-portico only under its own: ${firstFew(mappings)}`;
  return [warning(CHECK, message, 'if the authorization server decides by host, give it rules for these hosts')];
}

function compareExposure(kouriers: Manifest, ours: Manifest): Finding[] {
  const limit = limitOf(kouriers);
  if (!limit || limitOf(ours)) return [];
  const message = `Service "${idOf(kouriers.metadata)}" has ${limit}, while "${idOf(ours.metadata)}" is open to everybody`;
  // Another type may stand behind a proxy that guards it, or behind a load balancer that is just as open.
  const report = serviceSchema.parse(kouriers.spec).type === 'LoadBalancer' ? error : warning;
  return [report(CHECK, message, "give ours the same, with Helm in the chart's value services.public")];
}

/** What keeps the internet from a Service. Each common cloud's annotation for an internal address has that word in it. */
function limitOf({ metadata, spec }: Manifest): string | undefined {
  const { type, loadBalancerSourceRanges } = serviceSchema.parse(spec);
  if (type !== 'LoadBalancer') return `the type ${type}`;
  if (loadBalancerSourceRanges.length > 0) return 'loadBalancerSourceRanges';
  const internal = Object.entries(metadata.annotations ?? {}).find(
    ([key, value]) => /^internal$/i.test(value) || (key.includes('internal') && value !== 'false'),
  );
  return internal && `the annotation ${internal[0]}`;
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
    return open.length > 0 ? [warning(CHECK, message, `once after each change of class: ${restart}`)] : [];
  }
  const stop = `kubectl -n ${metadata.namespace} scale deployment ${metadata.name} --replicas=0`;
  return ours.length > 0 ? [(open.length > 0 ? error : warning)(CHECK, message, stop)] : [];
}
