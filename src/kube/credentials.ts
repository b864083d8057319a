import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import type { RequestOptions } from 'node:https';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import { writeHostPort } from '../config/scalars.ts';

const SERVICE_ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';

/** Where the API server is, and how to be let in. */
export interface Credentials {
  readonly server: string;
  /** Reads tokens and certificates afresh, since they rotate on disk. */
  load(): Promise<RequestOptions>;
}

export class NoKubeconfig extends Error {}

export interface ClusterChoice {
  readonly kubeconfig?: string | undefined;
  readonly context?: string | undefined;
}

/** Tries what kubectl tries, in its order: the flag, KUBECONFIG, the home folder, and the pod's service account. */
export async function findCredentials({ kubeconfig, context }: ClusterChoice): Promise<Credentials> {
  const { KUBECONFIG, KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port = '443' } = process.env;
  const named = kubeconfig ? [kubeconfig] : (KUBECONFIG ?? '').split(delimiter).filter(Boolean);
  const candidates = named.length > 0 ? named : [join(homeFolder(), '.kube', 'config')];
  const files = candidates.filter((file) => existsSync(file));
  if (files.length > 0) {
    const { readKubeconfig } = await import('./kubeconfig.ts');
    return readKubeconfig(files, context);
  }
  if (host && named.length === 0 && !context) return inCluster(host, port);
  throw new NoKubeconfig(`no kubeconfig at ${candidates.join(' or ')}: name one with KUBECONFIG or --kubeconfig`);
}

/** A pod's user id may have neither HOME nor an entry in /etc/passwd, and then `homedir` throws. */
function homeFolder(): string {
  try {
    return homedir();
  } catch {
    return '/';
  }
}

function inCluster(host: string, port: string): Credentials {
  return {
    server: `https://${writeHostPort(host, port)}`,
    async load() {
      const [ca, token] = await Promise.all([
        readFile(join(SERVICE_ACCOUNT, 'ca.crt'), 'utf8'),
        readFile(join(SERVICE_ACCOUNT, 'token'), 'utf8'),
      ]);
      return { ca, headers: { authorization: `Bearer ${token.trim()}` } };
    },
  };
}
