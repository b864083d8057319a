// Checks that need only the API server, and so work when the controller does not.

import { z } from 'zod';
import * as names from '../../api/names.ts';
import { parseNetwork } from '../../config/network.ts';
import type { KubeClient } from '../../kube/client.ts';
import { ApiError, hasStatus } from '../../kube/transport.ts';
import { INSTALL, REAPPLY } from '../causes.ts';
import {
  type Cluster,
  error,
  type Finding,
  ok,
  parseDeployment,
  readConfigMap,
  readSettings,
  unlessForbidden,
  warning,
} from './finding.ts';
import { checkPrivateService, checkPublicService } from './load-balancers.ts';

const { pathOf } = names;
const WEBHOOKS = [
  [names.MUTATING_WEBHOOKS, 'routes.webhook.portico.knative.dev', "Services' URLs do not show their mounts"],
  [names.VALIDATING_WEBHOOKS, 'config.webhook.portico.knative.dev', 'bad settings are not refused'],
] as const;

const trustingSchema = z.object({ webhooks: z.array(z.object({ clientConfig: z.object({ caBundle: z.string() }) })) });

/** `offersSignIn` is whether the controller should have started the sign-in service. */
export async function checkInstallation(cluster: Cluster, offersSignIn: boolean): Promise<Finding[]> {
  const { systemNamespace, gatewayNamespace } = cluster;
  const checks = {
    CRDs: checkDefinitions(cluster),
    configuration: checkConfiguration(cluster),
    controller: checkDeployment(cluster, 'controller', systemNamespace, names.CONTROLLER_NAME),
    gateways: checkDeployment(cluster, 'gateways', gatewayNamespace, names.GATEWAY_NAME),
    ...(offersSignIn && { 'sign-in': checkDeployment(cluster, 'sign-in', systemNamespace, names.SIGN_IN_NAME) }),
    'load balancer': checkPublicService(cluster),
    'internal Service': checkInternalService(cluster),
    'private hosts': checkPrivateService(cluster),
    webhooks: checkWebhooks(cluster),
  };
  return (await Promise.all(Object.entries(checks).map(([name, check]) => unlessForbidden(name, check)))).flat();
}

async function readDeployment(client: KubeClient, namespace: string, name: string) {
  const manifest = await client.get(pathOf(names.DEPLOYMENTS, { namespace, name }));
  return manifest && parseDeployment(manifest);
}

/** The controller's Deployment names it, even while no pod of that runs. Another check tells if it cannot be read. */
export async function findGatewayNamespace(client: KubeClient, systemNamespace: string): Promise<string | undefined> {
  const deployment = await readDeployment(client, systemNamespace, names.CONTROLLER_NAME).catch(() => undefined);
  return deployment?.env.find(({ name }) => name === 'GATEWAY_NAMESPACE')?.value?.trim();
}

async function checkDefinitions({ client }: Cluster): Promise<Finding> {
  const isServed = (resource: names.Resource) =>
    client.request('GET', `${pathOf(resource)}?limit=1`).then(
      () => true,
      (failure: Error) => (hasStatus(failure, 404) ? false : Promise.reject(failure)),
    );
  const fix = "install Knative Serving's CRDs: kubectl apply -f serving-crds.yaml";
  if (!(await isServed(names.KINGRESSES))) return error('CRDs', 'the cluster does not know KIngresses', fix);
  if (!(await isServed(names.CERTIFICATES))) return warning('CRDs', 'no Certificate can be asked for', fix);
  return ok('CRDs', "Knative's Ingress and Certificate are installed");
}

async function checkConfiguration(cluster: Cluster): Promise<Finding[]> {
  const { systemNamespace, clusterDomain } = cluster;
  const patch = (name: string, data: object) =>
    `kubectl -n ${systemNamespace} patch configmap ${name} --type merge -p '${JSON.stringify({ data })}'`;
  const { own, data, settings, errors } = await readSettings(cluster);
  const network = await readConfigMap(cluster, 'config-network');
  const domain = await readConfigMap(cluster, 'config-domain');
  const { ingressClass, domains } = parseNetwork(network, domain, clusterDomain);

  // Helm's next upgrade would fail on a key that kubectl has changed.
  const edit = own?.metadata.annotations?.['meta.helm.sh/release-name']
    ? "correct settings in the chart's values, and repeat your helm upgrade"
    : `kubectl -n ${systemNamespace} edit configmap ${names.SETTINGS_NAME}`;
  const findings = errors.map((message) => error('settings', message, edit));
  if (!own) findings.push(missingSettings(data, systemNamespace));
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

async function checkDeployment({ client }: Cluster, check: string, namespace: string, name: string): Promise<Finding> {
  const deployment = await readDeployment(client, namespace, name);
  if (!deployment) return error(check, `Deployment "${namespace}/${name}" does not exist`, INSTALL);
  const { wanted, ready } = deployment;
  const message = `${ready} of ${wanted} pods are ready`;
  if (wanted === 0) return error(check, message, `kubectl -n ${namespace} scale deployment ${name} --replicas 2`);
  if (ready >= wanted) return ok(check, message);
  return (ready === 0 ? error : warning)(check, message, `see kubectl -n ${namespace} describe pods -l app=${name}`);
}

async function checkInternalService({ client, gatewayNamespace: namespace }: Cluster) {
  if (await client.get(pathOf(names.SERVICES, { namespace, name: names.INTERNAL_SERVICE }))) return [];
  const effect = 'cluster-local requests fail, and no gateway can be probed for Ready';
  const message = `Service "${namespace}/${names.INTERNAL_SERVICE}" does not exist, so ${effect}`;
  return error('internal Service', message, `restore it: ${REAPPLY}`);
}

async function checkWebhooks({ client, systemNamespace: namespace }: Cluster): Promise<Finding | Finding[]> {
  const check = 'webhooks';
  const findings: Finding[] = [];
  for (const [resource, name, effect] of WEBHOOKS) {
    const manifest = await client.get(pathOf(resource, { name }));
    if (!manifest) findings.push(error(check, `${name} does not exist, so ${effect}`, INSTALL));
    else if (!trustingSchema.safeParse(manifest).success) {
      findings.push(error(check, `${name} has no caBundle, so ${effect}`, 'start the controller, which fills it in'));
    }
  }
  if (findings.length > 0) return findings;
  if (!(await readDeployment(client, namespace, names.CONTROLLER_NAME))?.ready) {
    const effects = WEBHOOKS.map(([, , effect]) => effect).join(', and ');
    return error(check, `the controller serves them, and has no ready pod, so ${effects}`, 'start the controller');
  }

  // The webhooks fail open, so only a refusal shows that the API server reaches them. A dry run stores nothing.
  const name = names.SETTINGS_NAME;
  try {
    const path = pathOf(names.CONFIG_MAPS, { namespace, name });
    await client.patch(`${path}?dryRun=All`, { data: { 'route-shards': 'not a number' } });
  } catch (failure) {
    if (!(failure instanceof ApiError)) throw failure;
    if (failure.status === 404) return warning(check, `not tried, as that needs ${name}`, 'create it');
    if (failure.message.includes(WEBHOOKS[1][1])) return ok(check, 'the API server reaches them');
    return warning(check, `not tried: ${failure.message}`, `run doctor as a user who may patch ${name}`);
  }
  const fix = "let the API server reach port 8443 of the controller's pods; on a private cluster, open the firewall";
  return error(check, 'a dry run of bad settings was accepted, so the API server does not reach them', fix);
}
