// HTTPS_PROXY and NO_PROXY by kubectl's rules. A cluster is often exempted by its address range, or is on loopback, and
// the usual npm package for these variables would send both through the proxy.
import { BlockList, isIP } from 'node:net';

const NEVER_PROXIED = 'localhost,127.0.0.0/8,::1';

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
