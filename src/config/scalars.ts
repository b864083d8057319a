import { isIPv4, isIPv6 } from 'node:net';
import { checkLimit, quote, Refusal, SETTINGS_LIMITS } from './refusal.ts';

// This matches only quotes that enclose the whole value. `"a", "b"` also starts and ends with a quote, and must not match.
const QUOTED = /^(?:"([^"]*)"|'([^']*)'|“([^”]*)”|‘([^’]*)’)$/;

export function withoutEditorMarks(text: string): string {
  return text.replace(/^\uFEFF/, '').replace(/\r\n?/g, '\n');
}

/** Removes what editors and shells add. A value of several lines keeps its indentation, which YAML needs. */
export function cleanValue(text: string): string {
  const plain = withoutEditorMarks(text);
  const trimmed = plain.trim();
  const quoted = QUOTED.exec(trimmed);
  if (quoted) return cleanValue(quoted.slice(1).join(''));
  return trimmed.includes('\n') ? plain.trimEnd() : trimmed;
}

const TRUE_FORMS = new Set(['true', 't', '1', 'yes', 'y', 'on']);
const FALSE_FORMS = new Set(['false', 'f', '0', 'no', 'n', 'off']);
export const BOOLEAN_FORMS = [...TRUE_FORMS, ...FALSE_FORMS];

/** Go's forms and YAML 1.1's, in any letter case. */
export function parseBoolean(text: string): boolean | undefined {
  const word = cleanValue(text).toLowerCase();
  if (TRUE_FORMS.has(word)) return true;
  return FALSE_FORMS.has(word) ? false : undefined;
}

const HOSTNAME = /^[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?(?:\.[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?)*$/i;
const PORT = /^\d*$/;

/** The form in which hosts are compared: lower case, without port or final dot. */
export function normalizeHost(text: string): string {
  let host = text.trim().toLowerCase();
  const colon = host.lastIndexOf(':');
  if (colon !== -1) {
    // The last group of a bare IPv6 address is not a port.
    const mayHavePort = host.indexOf(':') === colon || host[colon - 1] === ']';
    if (mayHavePort && PORT.test(host.slice(colon + 1))) host = host.slice(0, colon);
  }
  return host.endsWith('.') ? host.slice(0, -1) : host;
}

/** RFC 1123, under which an IPv4 literal is a hostname too. */
export function isHostname(host: string): boolean {
  return host.length <= 253 && HOSTNAME.test(host);
}

export function readBoolean(text: string): boolean {
  const value = parseBoolean(text);
  if (value === undefined) throw new Refusal(`${quote(text)} is not a boolean; write true or false`);
  return value;
}

export function readChoice<Choice extends string>(text: string, choices: readonly Choice[]): Choice {
  const choice = choices.find((candidate) => candidate.toLowerCase() === text.toLowerCase());
  if (choice === undefined) throw new Refusal(`${quote(text)} is not a choice; write one of ${choices.join(', ')}`);
  return choice;
}

export function readInteger(text: string, min: number, max: number): number {
  const value = /^\+?\d+(\.0+)?$/.test(text) ? Number(text) : Number.NaN;
  if (value >= min && value <= max) return value;
  throw new Refusal(`${quote(text)} is not allowed; write a whole number from ${min} to ${max}`);
}

export function readFraction(text: string): number {
  const value = /^\+?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i.test(text) ? Number(text) : Number.NaN;
  if (value <= 1) return value;
  throw new Refusal(`${quote(text)} is not allowed; write a number from 0 to 1, such as 0.05 for 5%`);
}

export function readSecretName(text: string): string {
  const name = text.toLowerCase();
  if (name.length <= 253 && name.split('.').every((part) => /^[a-z0-9]([a-z0-9-]*[a-z0-9])?$/.test(part))) return name;
  const fix = name.includes('/') ? 'leave out the namespace' : 'use letters, digits, "-" and "."';
  throw new Refusal(`${quote(text)} is not the name of a Secret; ${fix}`);
}

export function readNamespace(text: string): string {
  const name = text.toLowerCase();
  if (isHostname(name) && !name.includes('.')) return name;
  throw new Refusal(`${quote(text)} is not the name of a namespace; use up to 63 letters, digits and "-"`);
}

/** Items between commas or white space, each of which may be quoted. */
export function readList(text: string): string[] {
  const items = text
    .split(/[\s,]+/)
    .map(cleanValue)
    .filter(Boolean);
  checkLimit(items.length, SETTINGS_LIMITS.listItems, 'items');
  return items;
}

const UNIT_NS: Readonly<Record<string, number>> = {
  ns: 1,
  us: 1e3,
  µs: 1e3,
  μs: 1e3,
  ms: 1e6,
  s: 1e9,
  m: 6e10,
  h: 36e11,
};
const TERM = /(\d+(?:\.\d*)?|\.\d+) *(ns|us|µs|μs|ms|s|m|h) */gy;

// Go and Envoy both overflow a little short of 300 years.
const MAX_HOURS = 876_000;

/** A Go duration in milliseconds, rounded up because 0 would turn a timeout off. */
export function readDurationMs(text: string): number {
  const terms = text.toLowerCase().replace(/^\+/, '');
  if (/^0+$/.test(terms)) return 0;
  let ns = 0;
  let consumed = 0;
  for (const [term, amount, unit = ''] of terms.matchAll(TERM)) {
    ns += Math.round(Number(amount) * (UNIT_NS[unit] ?? 0));
    consumed += term.length;
  }
  if (consumed === 0 || consumed < terms.length) {
    throw new Refusal(`${quote(text)} is not a duration; give each number a unit, as in 500ms, 30s or 1h30m`);
  }
  const ms = Math.ceil(ns / 1e6);
  if (ms > MAX_HOURS * 3_600_000) throw new Refusal(`${quote(text)} is too long; the limit is ${MAX_HOURS}h`);
  return ms;
}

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

export function writeHostPort(host: string, port: number | string): string {
  return `${isIPv6(host) ? `[${host}]` : host}:${port}`;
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
