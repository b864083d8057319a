// Checks that need only the API server, and so work when the controller does not.

import { z } from 'zod';
import * as names from '../../api/names.ts';
import * as resources from '../../api/resources.ts';
import { parseNetwork } from '../../config/network.ts';
import type { KubeClient } from '../../kube/client.ts';
import { ApiError } from '../../kube/transport.ts';
import { parseSettings } from '../../settings/settings.ts';
import { INSTALL, REAPPLY } from '../causes.ts';
import { error, type Finding, notChecked, ok, readConfigMap, warning } from './finding.ts';
import { checkPrivateService, checkPublicService } from './load-balancers.ts';

const { pathOf } = resources;
const WEBHOOKS = [
  [resources.MUTATING_WEBHOOKS, 'routes.webhook.portico.knative.dev', "Services' URLs do not show their mounts"],
  [resources.VALIDATING_WEBHOOKS, 'config.webhook.portico.knative.dev', 'bad settings are not refused'],
] as const;

const deploymentSchema = z.object({
  spec: z.object({ replicas: z.number().default(1) }),
  status: z.object({ readyReplicas: z.number().default(0) }),
});
const trustingSchema = z.object({ webhooks: z.array(z.object({ clientConfig: z.object({ caBundle: z.string() }) })) });

type Check = (client: KubeClient, installation: names.Installation) => Promise<Finding | Finding[]>;

export async function checkInstallation(client: KubeClient, installation: names.Installation): Promise<Finding[]> {
  const { systemNamespace, gatewayNamespace } = installation;
  const checks: Record<string, Check> = {
    CRDs: checkDefinitions,
    configuration: checkConfiguration,
    controller: () => checkDeployment(client, 'controller', systemNamespace, names.CONTROLLER_NAME),
    gateways: () => checkDeployment(client, 'gateways', gatewayNamespace, names.GATEWAY_NAME),
    'load balancer': checkPublicService,
    'internal Service': checkInternalService,
    'private hosts': checkPrivateService,
    webhooks: checkWebhooks,
  };
  const findings = Object.entries(checks).map(([name, check]) =>
    check(client, installation).catch((failure) => notChecked(name, failure)),
  );
  return (await Promise.all(findings)).flat();
}

async function checkDefinitions(client: KubeClient): Promise<Finding> {
  const isServed = (resource: resources.Resource) =>
    client.request('GET', `${pathOf(resource)}?limit=1`).then(
      () => true,
      (failure: Error) => (failure instanceof ApiError && failure.status === 404 ? false : Promise.reject(failure)),
    );
  const fix = "install Knative Serving's CRDs: kubectl apply -f serving-crds.yaml";
  if (!(await isServed(resources.KINGRESSES))) return error('CRDs', 'the cluster does not know KIngresses', fix);
  if (!(await isServed(resources.CERTIFICATES))) return warning('CRDs', 'no Certificate can be asked for', fix);
  return ok('CRDs', "Knative's Ingress and Certificate are installed");
}

async function checkConfiguration(client: KubeClient, installation: names.Installation): Promise<Finding[]> {
  const { systemNamespace, clusterDomain } = installation;
  const read = (name: string) => readConfigMap(client, installation, name);
  const patch = (name: string, data: object) =>
    `kubectl -n ${systemNamespace} patch configmap ${name} --type merge -p '${JSON.stringify({ data })}'`;
  const [own, network, domain] = await Promise.all([names.SETTINGS_NAME, 'config-network', 'config-domain'].map(read));
  const saved = own ? undefined : await read(names.SAVED_SETTINGS_NAME);
  const { settings, errors } = parseSettings(own ?? saved ?? {});
  const { ingressClass, domains } = parseNetwork(network, domain, clusterDomain);

  const edit = `kubectl -n ${systemNamespace} edit configmap ${names.SETTINGS_NAME}`;
  const findings = errors.map((message) => error('settings', message, edit));
  if (!own) findings.push(missingSettings(saved ?? {}, systemNamespace));
  else if (settings) findings.push(ok('settings', `${names.SETTINGS_NAME} is valid`));

  const chosen = `new Routes get the class ${ingressClass ?? 'of Istio, as config-network names none'}`;
  const migrating = ingressClass !== undefined && ingressClass === settings?.['shadow-ingress-class'];
  const choose = patch('config-network', { 'ingress-class': names.INGRESS_CLASS });
  if (ingressClass === names.INGRESS_CLASS) findings.push(ok('ingress-class', chosen));
  else if (network) findings.push((migrating ? warning : error)('ingress-class', chosen, choose));
  else findings.push(warning('ingress-class', `${systemNamespace} has no config-network`, 'install Knative Serving'));

  const needed = settings && (settings['shared-hosts'].length > 0 || settings['wildcard-certificates'] === 'auto');
  const local = 'config-domain names no domain, so every Service is cluster-local and none is mounted';
  const caution = 'this publishes every Service that lacks the label networking.knative.dev/visibility=cluster-local';
  const add = `${patch('config-domain', { 'example.com': '' })}; for mounts the domain needs no DNS; ${caution}`;
  if (domains.length > 0) findings.push(ok('config-domain', domains.join(', ')));
  else if (domain) findings.push((needed ? error : warning)('config-domain', local, add));
  return findings;
}

function missingSettings(saved: Record<string, string>, namespace: string): Finding {
  const missing = `there is no ${names.SETTINGS_NAME}`;
  const create = `kubectl -n ${namespace} create configmap ${names.SETTINGS_NAME}`;
  if (Object.keys(saved).length === 0) return warning('settings', `${missing}, so the defaults apply`, create);
  const fix = `a running controller restores it within a minute; or create it with the keys of ${names.SAVED_SETTINGS_NAME}`;
  return error('settings', `${missing}, so the settings saved in ${names.SAVED_SETTINGS_NAME} stay in force`, fix);
}

async function checkDeployment(client: KubeClient, check: string, namespace: string, name: string): Promise<Finding> {
  const manifest = await client.get(pathOf(resources.DEPLOYMENTS, { namespace, name }));
  if (!manifest) return error(check, `Deployment "${namespace}/${name}" does not exist`, INSTALL);
  const { spec, status } = deploymentSchema.parse(manifest);
  const message = `${status.readyReplicas} of ${spec.replicas} pods are ready`;
  if (spec.replicas === 0)
    return error(check, message, `kubectl -n ${namespace} scale deployment ${name} --replicas 2`);
  if (status.readyReplicas >= spec.replicas) return ok(check, message);
  const fix = `see kubectl -n ${namespace} describe pods -l app=${name}`;
  return (status.readyReplicas === 0 ? error : warning)(check, message, fix);
}

async function checkInternalService(client: KubeClient, { gatewayNamespace: namespace }: names.Installation) {
  if (await client.get(pathOf(resources.SERVICES, { namespace, name: names.INTERNAL_SERVICE }))) return [];
  const effect = 'cluster-local requests fail, and no gateway can be probed for Ready';
  const message = `Service "${namespace}/${names.INTERNAL_SERVICE}" does not exist, so ${effect}`;
  return error('internal Service', message, `restore it: ${REAPPLY}`);
}

async function checkWebhooks(client: KubeClient, { systemNamespace }: names.Installation): Promise<Finding[]> {
  const findings: Finding[] = [];
  for (const [resource, name, effect] of WEBHOOKS) {
    const manifest = await client.get(pathOf(resource, { name }));
    if (!manifest) findings.push(error('webhooks', `${name} does not exist, so ${effect}`, INSTALL));
    else if (!trustingSchema.safeParse(manifest).success) {
      findings.push(
        error('webhooks', `${name} has no caBundle, so ${effect}`, 'start the controller, which fills it in'),
      );
    }
  }
  if (findings.length > 0) return findings;

  // The webhooks fail open, so only a refusal shows that the API server reaches them. A dry run stores nothing.
  const path = pathOf(resources.CONFIG_MAPS, { namespace: systemNamespace, name: names.SETTINGS_NAME });
  try {
    await client.patch(`${path}?dryRun=All`, { data: { 'route-shards': 'not a number' } });
  } catch (failure) {
    if (!(failure instanceof ApiError)) throw failure;
    if (failure.status === 404)
      return [warning('webhooks', `not tried, as that needs ${names.SETTINGS_NAME}`, 'create it')];
    if (failure.message.includes(WEBHOOKS[1][1])) return [ok('webhooks', 'the API server reaches them')];
    return [
      warning('webhooks', `not tried: ${failure.message}`, `run doctor as a user who may patch ${names.SETTINGS_NAME}`),
    ];
  }
  const fix = "let the API server reach port 8443 of the controller's pods; on a private cluster, open the firewall";
  return [error('webhooks', 'a dry run of bad settings was accepted, so the API server does not reach them', fix)];
}
