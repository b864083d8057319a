import { readFile } from 'node:fs/promises';
import { DEFAULT_INSTALLATION, type Installation } from '../objects/names.ts';
import { normalizeHost } from '../settings/hostname.ts';

/** As Knative's own components do, it takes the cluster domain from the pod's DNS search path. */
export async function findInstallation(env: NodeJS.ProcessEnv): Promise<Installation> {
  const resolvConf = await readFile('/etc/resolv.conf', 'utf8').catch(() => '');
  const searched = /^search\s(?:.*\s)?svc\.(\S+)/m.exec(resolvConf)?.[1];
  return {
    systemNamespace: env.SYSTEM_NAMESPACE?.trim() || DEFAULT_INSTALLATION.systemNamespace,
    gatewayNamespace: env.GATEWAY_NAMESPACE?.trim() || DEFAULT_INSTALLATION.gatewayNamespace,
    clusterDomain: normalizeHost(env.CLUSTER_DOMAIN || searched || DEFAULT_INSTALLATION.clusterDomain),
  };
}
