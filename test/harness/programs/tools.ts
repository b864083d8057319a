// The programs that come from conda-forge. Each is fetched once.
import { join } from 'node:path';
import { cached } from './cache.ts';
import { requireInstalled } from './installed.ts';
import { run } from './run.ts';

const KUBERNETES_VERSION = '1.34.3';

const TOOLS = {
  helm: { name: 'kubernetes-helm', version: '4.2.0' },
  actionlint: { name: 'actionlint', version: '1.7.12' },
  syft: { name: 'syft', version: '1.44.0' },
  prometheus: { name: 'prometheus', version: '2.34.0' },
  'oauth2-proxy': { name: 'oauth2-proxy', version: '7.15.1' },
  node: { name: 'nodejs', version: '24.16.0' },
};

type Tool = keyof typeof TOOLS;

export const isTool = (name: string): name is Tool => Object.hasOwn(TOOLS, name);

/** Returns the folder that holds the programs of these packages. */
async function fetchPackages(cacheName: string, packages: readonly string[]): Promise<string> {
  const prefix = await cached(cacheName, async (folder) => {
    requireInstalled('micromamba');
    console.error(`Fetching ${packages.join(', ')} from conda-forge, once`);
    const flags = ['--yes', '--prefix', folder, '--channel', 'conda-forge'];
    await run(['micromamba', 'create', ...flags, ...packages], { showStderr: true });
  });
  return join(prefix, 'bin');
}

/** Returns the path of the program. */
export async function fetchTool(tool: Tool): Promise<string> {
  const { name, version } = TOOLS[tool];
  return join(await fetchPackages(`${name}-${version}`, [`${name}=${version}`]), tool);
}

/** Returns the folder that holds etcd, kubectl and the Kubernetes servers. */
export function fetchKubernetes(): Promise<string> {
  const packages = ['server', 'client'].map((part) => `kubernetes-${part}=${KUBERNETES_VERSION}`);
  return fetchPackages(`kubernetes-${KUBERNETES_VERSION}`, [...packages, 'etcd']);
}
