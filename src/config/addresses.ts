import { isIPv4, isIPv6 } from 'node:net';
import { quote, Refusal } from './refusal.ts';
import { isHostname, normalizeHost, readList } from './scalars.ts';

/** An IPv6 host has no brackets, as in Envoy's socket addresses. */
interface HostPort {
  readonly host: string;
  readonly port: number;
}

interface TracingEndpoint extends HostPort {
  readonly url: string;
  readonly tls: boolean;
}

export function readHostname(text: string): string {
  const host = normalizeHost(text);
  if (isHostname(host)) return host;
  throw new Refusal(`${quote(text)} is not a hostname; ${hostnameFix(text)}`);
}

function hostnameFix(text: string): string {
  if (text.includes('/')) return 'leave out the scheme and the path';
  if (text.includes('*')) return 'name it in full, without a wildcard';
  if (/[^ -~]/.test(text)) return 'write an international name in its xn-- form';
  return 'use letters, digits and "-" between dots, as in apps.example.com';
}

export function readHostPort(text: string): HostPort {
  const [, bracketed, name, digits] = /^(?:\[([^\]]+)\]|([^:]+)):(\d{1,5})$/.exec(text) ?? [];
  const port = Number(digits);
  const host = bracketed === undefined ? readPeerName(name ?? '') : canonicalIPv6(bracketed);
  if (host && port >= 1 && port <= 65535) return { host, port };
  throw new Refusal(`${quote(text)} is not a host and port; write them as in auth.security:9000, with no scheme`);
}

// A final dot stays: it tells the gateway's resolver to skip its search domains.
function readPeerName(name: string): string | undefined {
  return isHostname(name.replace(/\.$/, '')) ? name.toLowerCase() : undefined;
}

function canonicalIPv6(text: string): string | undefined {
  return isIPv6(text) && !text.includes('%') ? new URL(`http://[${text}]`).hostname.slice(1, -1) : undefined;
}

export function readIpAddresses(text: string): readonly string[] {
  const addresses = readList(text).map((item) => {
    const address = isIPv4(item) ? item : canonicalIPv6(item.replace(/^\[(.*)\]$/, '$1'));
    if (address) return address;
    throw new Refusal(`${quote(item)} is not an IP address; write one such as 0.0.0.0 or ::, with no port or mask`);
  });
  return [...new Set(addresses)];
}

function readHttpUrl(text: string, example: string): { url: URL; host: string } {
  if (/^[^/]*\/\/[^/]*@/.test(text)) throw new Refusal('the URL holds a user name or password; leave them out');
  if (/^https?:\/\/[^\s/]\S*$/i.test(text) && URL.canParse(text)) {
    const url = new URL(text);
    const host = url.hostname.startsWith('[') ? url.hostname.slice(1, -1) : readPeerName(url.hostname);
    if (host && url.port !== '0') return { url, host };
  }
  throw new Refusal(`${quote(text)} is not an http or https URL; write one such as ${example}`);
}

export function readOrigin(text: string): string {
  const { url } = readHttpUrl(text, 'http://localhost:30080');
  if (url.href === `${url.origin}/`) return url.origin;
  throw new Refusal(`${quote(text)} has more than a scheme, host and port; write ${url.origin}`);
}

export function readTracingEndpoint(text: string): TracingEndpoint {
  // Kourier never looks at the scheme, so grpc:// works there and means plain text.
  const { url, host } = readHttpUrl(text.replace(/^grpc:/i, 'http:'), 'http://collector.observability:4317');
  const tls = url.protocol === 'https:';
  return { url: url.href, host, port: Number(url.port || (tls ? 443 : 80)), tls };
}
