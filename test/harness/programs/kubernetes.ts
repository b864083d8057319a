import { join } from 'node:path';
import { cached } from './cache.ts';
import { run } from './command.ts';
import { requireInstalled } from './installed.ts';

const VERSION = '1.34.3';

/** Returns the folder that holds etcd, kubectl and the Kubernetes servers. */
export async function fetchKubernetes(): Promise<string> {
  const prefix = await cached(`kubernetes-${VERSION}`, async (folder) => {
    requireInstalled('micromamba');
    console.error(`Fetching Kubernetes ${VERSION} and etcd from conda-forge, once`);
    const packages = [`kubernetes-server=${VERSION}`, `kubernetes-client=${VERSION}`, 'etcd'];
    await run(['micromamba', 'create', '--yes', '--prefix', folder, '--channel', 'conda-forge', ...packages], {
      showStderr: true,
    });
  });
  return join(prefix, 'bin');
}
