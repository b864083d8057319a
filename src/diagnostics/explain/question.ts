import { isClusterLocalName } from '../../api/names.ts';
import { normalizeHost } from '../../config/scalars.ts';
import { isOpen, LISTENER_GROUPS, type ListenerGroup, portsOf } from '../../envoy/config.ts';
import { plainAddress } from '../../features/source-ranges/source-ranges.ts';
import type { View } from '../../reconciler/view.ts';
import type { Request } from '../../table/lookup.ts';
import { originOf } from '../../table/verdict.ts';
import { complaintAboutLength, firstFew } from '../wording.ts';

/** The caller's mistake, which the message says how to correct. */
export class BadQuestion extends Error {}

export interface Question {
  readonly url: string;
  /** Each as `Name: value`. */
  readonly headers: readonly string[];
  /** Without one, or with an empty one, the host decides. */
  readonly listener?: string;
  /** The client's address, for policies that go by it. */
  readonly from?: string;
}

export interface AskedRequest extends Request {
  /** The URL's own host, which TLS goes by even where a Host header names another. */
  readonly serverName: string;
  /** The URL's own port, if it names one. */
  readonly port: number | undefined;
  readonly from: string | undefined;
}

const SCHEMES: Readonly<Record<string, Request['scheme']>> = { http: 'http', ws: 'http', https: 'https', wss: 'https' };
const DEFAULT_PORTS = { http: 80, https: 443 };
const URL_PARTS = /^(?:([a-z][\w+.-]*):\/\/)?([^/?#]*)([^#]*)/i;

/** The request that a client would send for a URL as people type it. Dot segments are left for the gateway. */
export function readQuestion(question: Question, view: View): AskedRequest {
  const tooLong = complaintAboutLength(question);
  if (tooLong) throw new BadQuestion(tooLong);
  const [, typedScheme = 'http', authority = '', rest = ''] = URL_PARTS.exec(withHost(question.url.trim(), view)) ?? [];
  const scheme = SCHEMES[typedScheme.toLowerCase()];
  const origin = scheme && URL.parse(`${scheme}://${authority}`);
  if (!scheme || !origin) {
    throw new BadQuestion(`${JSON.stringify(question.url)} is not a URL; write it as https://apps.example.com/shop/`);
  }
  const { host = origin.host, ...headers } = readHeaders(question.headers);
  const target = (rest.startsWith('/') ? rest : `/${rest}`).replace(/[^!-~]+/g, encodeURI);
  const named = question.listener || likelyListener(hostnameOf(host), origin, view);
  const listener = LISTENER_GROUPS.find((group) => group === named);
  if (!listener) {
    throw new BadQuestion(`there is no listener ${JSON.stringify(named)}; name external, private or local`);
  }
  if (!isOpen(listener, view.inputs.settings)) {
    throw new BadQuestion('there is no private listener, as no host is private; set private-domains in config-portico');
  }
  // The parser drops a scheme's default port, even if it was typed.
  const port = Number(/:(\d+)$/.exec(authority)?.[1]) || undefined;
  const from = question.from ? readAddress(question.from) : undefined;
  return { listener, scheme, host, target, headers, serverName: normalizeHost(origin.hostname), port, from };
}

/** A path alone is taken to lie on the shared host, if there is only one. */
function withHost(url: string, { inputs, table }: View): string {
  if (!url.startsWith('/')) return url;
  const urls = inputs.settings['shared-hosts'].map((shared) => originOf(shared, table, inputs) + url);
  if (urls.length > 1) throw new BadQuestion(`there are several shared hosts; write one of ${firstFew(urls)}`);
  return urls[0] ?? url;
}

function readAddress(typed: string): string {
  const address = plainAddress(typed.trim().replace(/^\[(.*)\]$/, '$1'));
  if (address) return address;
  throw new BadQuestion(`${JSON.stringify(typed)} is not an IP address; write one such as 10.1.2.3 or 2001:db8::1`);
}

/**
 * In `dev` no Service stands in front of the gateway, so a URL must name the listener's own port. A URL without a port
 * is judged only if it leads to this machine, as any other stands for a request to a cluster.
 */
export function wrongPortNote(request: AskedRequest, { inputs, config }: View): string | undefined {
  const { listener, scheme, serverName, target } = request;
  const isThisMachine = /(^|\.)localhost$|^127\.0\.0\.1$/.test(serverName);
  if (!inputs.loopbackBackends || (request.port === undefined && !isThisMachine)) return undefined;
  const asked = request.port ?? DEFAULT_PORTS[scheme];
  const open = portsOf(listener, config.ports)[scheme];
  if (asked === open) return undefined;
  return `this listener is on port ${open}, not ${asked}; use ${scheme}://${serverName}:${open}${target}`;
}

export function hostnameOf(authority: string): string {
  return normalizeHost(authority.replace(/:\d*$/, ''));
}

function readHeaders(lines: readonly string[]): Record<string, string> {
  const headers = new Map<string, string>();
  for (const line of lines) {
    const [, name, value = ''] = /^([^\s:]+)\s*:\s*(.*)$/.exec(line.trim()) ?? [];
    if (!name) throw new BadQuestion(`${JSON.stringify(line)} is not a header; write it as "Name: value"`);
    // Envoy matches a repeated header by its joined values.
    const earlier = headers.get(name.toLowerCase());
    headers.set(name.toLowerCase(), earlier === undefined ? value : `${earlier},${value}`);
  }
  return Object.fromEntries(headers);
}

function likelyListener(host: string, { port }: URL, { inputs, table, config }: View): ListenerGroup {
  // `dev` has no Services, so there the port says which listener is meant.
  const byPort = LISTENER_GROUPS.find((group) => Object.values(portsOf(group, config.ports)).includes(Number(port)));
  if (inputs.loopbackBackends && byPort) return byPort;
  if (isClusterLocalName(host, inputs.installation) || table.hosts().has(`${host}.svc`)) return 'local';
  return table.isPrivate(host) ? 'private' : 'external';
}
