import { readFile } from 'node:fs/promises';
import { DEFAULT_INSTALLATION, type Installation } from '../api/names.ts';
import { normalizeHost } from '../config/scalars.ts';

export async function findInstallation(env: NodeJS.ProcessEnv, resolvConf = '/etc/resolv.conf'): Promise<Installation> {
  const searched = searchedClusterDomain(await readFile(resolvConf, 'utf8').catch(() => ''));
  return {
    systemNamespace: env.SYSTEM_NAMESPACE?.trim() || DEFAULT_INSTALLATION.systemNamespace,
    gatewayNamespace: env.GATEWAY_NAMESPACE?.trim() || DEFAULT_INSTALLATION.gatewayNamespace,
    clusterDomain: normalizeHost(env.CLUSTER_DOMAIN || searched || DEFAULT_INSTALLATION.clusterDomain),
  };
}

/** As in Knative's own components, the first entry of the DNS search path that starts with `svc.` names the domain. */
function searchedClusterDomain(resolvConf: string): string | undefined {
  for (const line of resolvConf.split('\n')) {
    const [keyword, ...entries] = line.split(/\s+/);
    const entry = entries.find((each) => each.startsWith('svc.'));
    if (keyword === 'search' && entry) return entry.slice('svc.'.length);
  }
  return undefined;
}
