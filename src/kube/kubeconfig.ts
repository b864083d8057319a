// Importing @kubernetes/client-node takes 0.7 s and 75 MiB for good. So tokens and client certificates are read here,
// and the library is loaded only for a kubeconfig that needs more: exec plugins, OIDC, proxies, impersonation.

import { readFile } from 'node:fs/promises';
import type { RequestOptions } from 'node:https';
import { dirname, resolve } from 'node:path';
import { parse } from 'yaml';
import { z } from 'zod';

/** Where the API server is, and how to be let in. */
export interface Credentials {
  readonly server: string;
  /** Reads tokens and certificates afresh, since they rotate on disk. */
  load(): Promise<RequestOptions>;
}

const text = z.string().nullish();
const clusterSchema = z.object({
  server: z.string(),
  'certificate-authority': text,
  'certificate-authority-data': text,
  'insecure-skip-tls-verify': z.boolean().nullish(),
  'tls-server-name': text,
  'proxy-url': text,
});
const plainUserSchema = z.strictObject({
  token: text,
  tokenFile: text,
  'client-certificate': text,
  'client-certificate-data': text,
  'client-key': text,
  'client-key-data': text,
});
const fileSchema = z.object({
  'current-context': text,
  contexts: z.array(z.object({ name: z.string(), context: z.object({ cluster: z.string(), user: text }) })).nullish(),
  clusters: z.array(z.object({ name: z.string(), cluster: clusterSchema })).nullish(),
  users: z.array(z.object({ name: z.string(), user: z.unknown().optional() })).nullish(),
});

/** As in kubectl, the first file to define a name wins. */
export async function readKubeconfig(paths: string[], wanted: string | undefined): Promise<Credentials> {
  const files = await Promise.all(paths.map(readOne));
  const contexts = files.flatMap((file) => file.contexts);
  const name = wanted ?? files.find((file) => file.current)?.current;
  const context = contexts.find((entry) => entry.name === name)?.context;
  if (!name || !context) {
    const missing = name ? `no context "${name}"` : 'no current context';
    const known = contexts.map((entry) => entry.name).join(', ') || 'none';
    throw new Error(`${paths.join(', ')}: ${missing}; choose one with --context (it has ${known})`);
  }
  const clusterEntry = files.flatMap((file) => file.clusters).find((entry) => entry.name === context.cluster);
  if (!clusterEntry) {
    throw new Error(`${paths.join(', ')}: context "${name}" names cluster "${context.cluster}", which is not defined`);
  }
  const { cluster } = clusterEntry;
  const userEntry = files.flatMap((file) => file.users).find((entry) => entry.name === context.user);
  const user = plainUserSchema.safeParse(userEntry?.user ?? {}).data;
  if (!user || cluster['proxy-url']) return { server: cluster.server, load: await libraryLoader(paths, name) };

  const userFolder = userEntry?.folder ?? '.';
  return {
    server: cluster.server,
    async load() {
      const token = (await contentOf(undefined, user.tokenFile, userFolder))?.trim() ?? user.token;
      return {
        ca: await contentOf(
          cluster['certificate-authority-data'],
          cluster['certificate-authority'],
          clusterEntry.folder,
        ),
        cert: await contentOf(user['client-certificate-data'], user['client-certificate'], userFolder),
        key: await contentOf(user['client-key-data'], user['client-key'], userFolder),
        rejectUnauthorized: !cluster['insecure-skip-tls-verify'],
        servername: cluster['tls-server-name'] || undefined,
        headers: token ? { authorization: `Bearer ${token}` } : {},
      };
    },
  };
}

async function readOne(path: string) {
  const source = await readFile(path, 'utf8');
  let document: unknown;
  try {
    // A pretty error quotes the line, which may hold a token.
    document = parse(source, { prettyErrors: false, logLevel: 'error' });
  } catch (error) {
    throw new Error(`${path} is not YAML: ${error instanceof Error ? error.message : error}`);
  }
  const { data, error } = fileSchema.safeParse(document ?? {});
  if (!data) throw new Error(`${path} is not a kubeconfig: ${z.prettifyError(error)}`);
  const folder = dirname(path);
  return {
    current: data['current-context'],
    contexts: data.contexts ?? [],
    clusters: (data.clusters ?? []).map((entry) => ({ ...entry, folder })),
    users: (data.users ?? []).map((entry) => ({ ...entry, folder })),
  };
}

async function contentOf(base64: string | null | undefined, file: string | null | undefined, folder: string) {
  if (base64) return Buffer.from(base64, 'base64').toString();
  return file ? readFile(resolve(folder, file), 'utf8') : undefined;
}

async function libraryLoader(paths: string[], currentContext: string): Promise<Credentials['load']> {
  const { KubeConfig } = await import('@kubernetes/client-node');
  const parts = paths.map((path) => {
    const part = new KubeConfig();
    part.loadFromFile(path);
    return part;
  });
  const config = new KubeConfig();
  config.loadFromOptions({
    currentContext,
    contexts: parts.flatMap((part) => part.contexts),
    clusters: parts.flatMap((part) => part.clusters),
    users: parts.flatMap((part) => part.users),
  });
  return async () => {
    const options: RequestOptions = {};
    await config.applyToHTTPSOptions(options);
    // The library's agent opens a connection per request, so it is kept only where it leads through a proxy.
    if (!config.getCurrentCluster()?.proxyUrl) delete options.agent;
    return options;
  };
}
