import { isClusterLocalName } from '../objects/names.ts';
import type { View } from '../reconciler/view.ts';
import { normalizeHost } from '../settings/hostname.ts';
import type { Request } from '../table/lookup.ts';

/** The caller's mistake, which the message says how to correct. */
export class BadQuestion extends Error {}

export interface Question {
  readonly url: string;
  /** Each as `Name: value`. */
  readonly headers: readonly string[];
  readonly listener: string | undefined;
}

export interface AskedRequest extends Request {
  /** The URL's own host, which TLS goes by even where a Host header names another. */
  readonly serverName: string;
}

const SCHEMES: Readonly<Record<string, Request['scheme']>> = { http: 'http', ws: 'http', https: 'https', wss: 'https' };
const URL_PARTS = /^(?:([a-z][\w+.-]*):\/\/)?([^/?#]*)([^#]*)/i;

/** The request that a client would send for a URL as people type it. Dot segments are left for the gateway. */
export function readQuestion(question: Question, view: View): AskedRequest {
  const [, typedScheme = 'http', authority = '', rest = ''] = URL_PARTS.exec(question.url.trim()) ?? [];
  const scheme = SCHEMES[typedScheme.toLowerCase()];
  const origin = scheme && URL.parse(`${scheme}://${authority}`);
  if (!scheme || !origin) {
    throw new BadQuestion(`${JSON.stringify(question.url)} is not a URL; write it as https://apps.example.com/shop/`);
  }
  const { host = origin.host, ...headers } = readHeaders(question.headers);
  const target = (rest.startsWith('/') ? rest : `/${rest}`).replace(/[^!-~]+/g, encodeURI);
  const listener = question.listener ?? likelyListener(hostnameOf(host), origin, view);
  if (listener !== 'external' && listener !== 'local') {
    throw new BadQuestion(`there is no listener ${JSON.stringify(listener)}; name external or local`);
  }
  return { listener, scheme, host, target, headers, serverName: normalizeHost(origin.hostname) };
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

function likelyListener(host: string, { port }: URL, { inputs, table, config }: View) {
  const { localHttp, localHttps, http, https } = config.ports;
  // `dev` has no Services, so there the port says which listener is meant.
  if (inputs.loopbackBackends && [localHttp, localHttps].includes(Number(port))) return 'local';
  if (inputs.loopbackBackends && [http, https].includes(Number(port))) return 'external';
  return isClusterLocalName(host, inputs.installation) || table.hosts().has(`${host}.svc`) ? 'local' : 'external';
}
