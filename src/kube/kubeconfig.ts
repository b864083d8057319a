// Importing @kubernetes/client-node takes 0.7 s and 70 MiB, so this file is loaded only when a kubeconfig is used.

import { type SpawnOptions, spawn } from 'node:child_process';
import { readFile } from 'node:fs/promises';
import type { RequestOptions } from 'node:https';
import { BlockList, isIP } from 'node:net';
import { dirname, resolve } from 'node:path';
import { PassThrough } from 'node:stream';
import { KubeConfig, type User } from '@kubernetes/client-node';
import { ExecAuth } from '@kubernetes/client-node/dist/exec_auth.js';
import { LineCounter, parseDocument } from 'yaml';
import { z } from 'zod';
import type { Credentials } from './credentials.ts';

/** The library does not know kubectl's `tokenFile`. */
const tokenFilesSchema = z.object({
  users: z
    .array(z.object({ name: z.string(), user: z.object({ tokenFile: z.string().nullish() }).nullish() }))
    .nullish(),
});

/** As in kubectl, the first file to define a name wins. */
export async function readKubeconfig(paths: string[], wanted: string | undefined): Promise<Credentials> {
  const files = await Promise.all(paths.map(readOne));
  const contexts = files.flatMap((file) => file.contexts);
  const name = wanted ?? files.find((file) => file.currentContext)?.currentContext;
  const context = contexts.find((each) => each.name === name);
  if (!context) {
    const missing = name ? `no context "${name}" that names a cluster` : 'no current context';
    const known = contexts.map((each) => each.name).join(', ') || 'none';
    throw new Error(`${paths.join(', ')}: ${missing}; choose one with --context (it has ${known})`);
  }
  const cluster = files.flatMap((file) => file.clusters).find((each) => each.name === context.cluster);
  if (!cluster) {
    const fault = `names cluster "${context.cluster}", which is not defined or has no server`;
    throw new Error(`${paths.join(', ')}: context "${name}" ${fault}`);
  }
  const user = files.flatMap((file) => file.users).find((each) => each.name === context.user);

  const proxyUrl = cluster.proxyUrl || proxyFor(cluster.server, process.env);
  // The library refuses plain HTTP unless verification is off, and ignores the cluster's CA unless there is a user.
  const skipTLSVerify = cluster.skipTLSVerify || cluster.server.startsWith('http:');
  const config = new KubeConfig();
  config.loadFromClusterAndUser({ ...cluster, proxyUrl, skipTLSVerify }, { ...user, name: 'chosen', exec: undefined });

  const runPlugin = user?.exec ? credentialPlugin(user) : undefined;
  // A person may need minutes to log in, so the plugin's first run happens before any request's deadline starts.
  await runPlugin?.({});
  return {
    server: cluster.server,
    async load() {
      const options: RequestOptions = {};
      await runPlugin?.(options);
      await config.applyToHTTPSOptions(options);
      if (user?.tokenFile) {
        const token = await readFile(user.tokenFile, 'utf8');
        options.headers = { ...options.headers, Authorization: `Bearer ${token.trim()}` };
      }
      // The library's agent opens a connection for each request, so it is kept only where it leads through a proxy.
      if (!proxyUrl) delete options.agent;
      return options;
    },
  };
}

async function readOne(path: string) {
  // The YAML is parsed here because the library's syntax errors quote their line, which may hold a token.
  const lineCounter = new LineCounter();
  const document = parseDocument(await readFile(path, 'utf8'), { lineCounter, prettyErrors: false, merge: true });
  const [fault] = document.errors;
  if (fault) {
    throw new Error(`${path}:${lineCounter.linePos(fault.pos[0]).line} is not YAML: ${fault.message.split(': ')[0]}`);
  }
  const content: unknown = document.toJS() ?? {};
  const { data, error } = tokenFilesSchema.safeParse(content);
  if (!data) throw new Error(`${path} is not a kubeconfig: ${z.prettifyError(error)}`);

  const config = new KubeConfig();
  // An incomplete entry is left out, because it matters only to the context that uses it.
  config.loadFromString(JSON.stringify(content), { onInvalidEntry: 'filter' });
  config.makePathsAbsolute(dirname(path));
  const users = config.users.map((user) => {
    const tokenFile = data.users?.find(({ name }) => name === user.name)?.user?.tokenFile;
    return { ...user, tokenFile: tokenFile && resolve(dirname(path), tokenFile) };
  });
  return { currentContext: config.currentContext, contexts: config.contexts, clusters: config.clusters, users };
}

/** Returns a function that adds to a request the token or certificate from the user's `exec` plugin. */
function credentialPlugin(user: User): (options: RequestOptions) => Promise<void> {
  const plugin = new ExecAuth();
  // The library would capture the plugin's prompt and give it no input. It has no option for that, so we replace the
  // function with which it starts the plugin. It still listens on `stderr`, and gets an empty stream there.
  Reflect.set(plugin, 'execFn', (command: string, args: string[] | undefined, options: SpawnOptions) => {
    const stdin = user.exec.interactiveMode === 'Never' ? 'ignore' : 'inherit';
    const child = spawn(command, args ?? [], { ...options, stdio: [stdin, 'pipe', 'inherit'] });
    return Object.assign(child, { stderr: new PassThrough() });
  });
  return (options) =>
    plugin.applyAuthentication(user, options).catch((error: NodeJS.ErrnoException) => {
      // A parser's message would quote the plugin's output, which may hold a token.
      const fault = error.code ? `cannot be started (${error.code}); install it` : 'gave no credential; run it by hand';
      throw new Error(`the credential plugin "${user.exec.command}" of the kubeconfig's user "${user.name}" ${fault}`);
    });
}

const NEVER_PROXIED = 'localhost,127.0.0.0/8,::1';

/**
 * Applies HTTPS_PROXY and NO_PROXY by kubectl's rules. A cluster is often exempted by its address range, or is on
 * loopback, and the usual npm package for these variables would send both through the proxy.
 */
export function proxyFor(server: string, env: NodeJS.ProcessEnv): string | undefined {
  const proxy = env.HTTPS_PROXY || env.https_proxy;
  if (!proxy || !server.startsWith('https:')) return undefined;
  const { hostname, port } = new URL(server);
  const exemptions = `${NEVER_PROXIED},${env.NO_PROXY || env.no_proxy || ''}`.toLowerCase().split(/[\s,]+/);
  if (exemptions.some((entry) => exempts(entry, withoutBrackets(hostname), port || '443'))) return undefined;
  return proxy.includes('://') ? proxy : `http://${proxy}`;
}

function exempts(entry: string, host: string, port: string): boolean {
  if (entry === '*') return true;
  const name = isIP(entry) ? entry : withoutBrackets(entry.replace(new RegExp(`:${port}$`), ''));
  if (isIP(host)) return inRange(name, host);
  // "example.com" covers itself and its subdomains. ".example.com" and "*.example.com" cover only the subdomains.
  return host === name || host.endsWith(`.${name.replace(/^\*?\./, '')}`);
}

/** A range is an address, with or without a prefix length. */
function inRange(range: string, address: string): boolean {
  const [family, maxLength] = isIP(address) === 6 ? (['ipv6', 128] as const) : (['ipv4', 32] as const);
  const [, network = '', length = maxLength] = /^([^/]+)(?:\/(\d+))?$/.exec(range) ?? [];
  if (isIP(network) !== isIP(address) || Number(length) > maxLength) return false;
  const list = new BlockList();
  list.addSubnet(network, Number(length), family);
  return list.check(address, family);
}

function withoutBrackets(host: string): string {
  return host.replace(/^\[(.*)\]$/, '$1');
}
