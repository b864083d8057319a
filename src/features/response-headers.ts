import { BY_KEY } from '../api/manifest.ts';
import { type NamePattern, readHeaderName } from '../config/http-names.ts';
import { checkLimit, quote, Refusal, readAt } from '../config/refusal.ts';
import { entriesOf, readTexts, type YamlValue } from '../config/yaml-value.ts';
import { formatted, literal } from '../envoy/headers.ts';
import { metadataField } from '../envoy/http.ts';
import type { Rule } from '../model/rule.ts';
import { authorizationOptions } from './ext-authz/ext-authz.ts';
import { STORED_COOKIE_MARK } from './mounts/response-rewrite.ts';
import { type Explaining, fieldsIn, listSchema, objectSchema, type PolicyField, textSchema } from './policy-field.ts';

/** The names are in lower case, and none is in both lists. */
interface ResponseHeaders {
  readonly set: readonly (readonly [name: string, value: string])[];
  readonly remove: readonly string[];
}

const MAX_HEADERS = 32;
/** Envoy takes values of up to 16 KiB, and is sent each "%" twice. */
const MAX_VALUE_CHARACTERS = 8192;
const MAX_TOTAL_CHARACTERS = 16_384;

/** Changing one of these would break the response, a redirect, a WebSocket, a gRPC call or a probe. */
const PROTOCOL_HEADERS = new Set([
  'connection',
  'content-encoding',
  'content-length',
  'content-range',
  'grpc-encoding',
  'grpc-message',
  'grpc-status',
  'host',
  'k-network-hash',
  'keep-alive',
  'location',
  'proxy-connection',
  'te',
  'trailer',
  'transfer-encoding',
  'upgrade',
]);

const SCHEMA = objectSchema(
  { description: 'Changes the headers of responses.' },
  {
    set: {
      description: `Headers to add or replace, by name. On a mount of a shared host, those that would reach beyond the
      mount, such as Strict-Transport-Security, are left out.`,
      type: 'object',
      maxProperties: MAX_HEADERS,
      additionalProperties: { type: 'string', maxLength: MAX_VALUE_CHARACTERS },
    },
    remove: listSchema('The names of headers to remove.', MAX_HEADERS, textSchema(128)),
  },
);

function readResponseHeaders(value: YamlValue): ResponseHeaders {
  const fields = fieldsIn(value, SCHEMA);
  const setField = fields.get('set');
  const removeField = fields.get('remove');
  const set = setField ? readAt(setField, () => readSet(setField)) : new Map<string, string>();
  const remove = readTexts(removeField, (text) => {
    const name = readChangeableName(text);
    if (set.has(name)) throw new Refusal(`${quote(text)} is in set too, which replaces a header; keep only one`);
    return name;
  });
  if (removeField) readAt(removeField, () => checkLimit(remove.length, MAX_HEADERS, 'headers'));
  return { set: [...set].sort(BY_KEY), remove: [...new Set(remove)] };
}

function readSet(field: YamlValue): Map<string, string> {
  const entries = entriesOf(field, 'a map of "Name: value" pairs');
  checkLimit(entries.size, MAX_HEADERS, 'headers');
  const set = new Map<string, string>();
  for (const [written, entry] of entries) {
    readAt(entry, () => {
      const name = readChangeableName(written.trim());
      if (set.has(name)) throw new Refusal(`${quote(written)} is given twice; join the values with a comma`);
      set.set(name, readValue(name, entry));
    });
  }
  checkLimit([...set.values()].join('').length, MAX_TOTAL_CHARACTERS, 'characters in its values');
  return set;
}

function readChangeableName(text: string): string {
  const name = readHeaderName(text);
  if (PROTOCOL_HEADERS.has(name) || name.startsWith('sec-websocket-') || name.startsWith('x-portico-')) {
    throw new Refusal(`${quote(text)} belongs to the protocol or to the gateway, and cannot be changed; leave it out`);
  }
  return name;
}

/** Quotes stay, unlike in other settings, because they are part of values such as `"cache"` and `'none'`. */
function readValue(name: string, { content }: YamlValue): string {
  if (typeof content !== 'string') throw new Refusal('is not text; write the value on one line, in quotes');
  const text = content.trim();
  checkLimit(text.length, MAX_VALUE_CHARACTERS, 'characters');
  const [stranger] = /[^\t -~]/u.exec(text) ?? [];
  if (stranger) throw new Refusal(`has the character ${quote(stranger)}; write the value on one line, in ASCII`);
  if (name === 'set-cookie' && /^[^;]*portico/i.test(text)) {
    throw new Refusal('has "portico" in a cookie, which marks the gateway\'s own; choose another name');
  }
  return text;
}

/** A browser applies these to the whole host, or to more than the page that they came with. */
const HOST_WIDE_HEADERS = new Set([
  'accept-ch',
  'alt-svc',
  'clear-site-data',
  'critical-ch',
  'expect-ct',
  'nel',
  'origin-agent-cluster',
  'public-key-pins',
  'public-key-pins-report-only',
  'report-to',
  'secure-session-registration',
  'service-worker-allowed',
  'set-cookie',
  'set-cookie2',
  'set-login',
  'strict-transport-security',
  'use-as-dictionary',
]);

/**
 * Whether a header sets a cookie of the authorization server, or one that is stored for a mount. Scripts take such a
 * cookie out of an application's answer, but not out of the gateway's own, which has a policy's headers too.
 */
function setsGuardedCookie(header: string, value: string, hiddenCookies: readonly NamePattern[]): boolean {
  if (header !== 'set-cookie') return false;
  // A browser stores "=name=value" as a cookie without a name, and sends it back as "name=value".
  const [, cookie = ''] = /^[=\s]*([^=;\s]*)/.exec(value) ?? [];
  const lowered = cookie.toLowerCase();
  const isHidden = hiddenCookies.some(({ name, isPrefix }) => (isPrefix ? lowered.startsWith(name) : lowered === name));
  return isHidden || cookie.startsWith(STORED_COOKIE_MARK);
}

/**
 * What a rule's policies do to response headers. The first policy that names a header decides, and the operator's come
 * first. On a mount of a shared host, a tenant's policy sets no header that would reach the neighbours. A Dispatcher's
 * stripped prefix has no neighbours but the team's own.
 */
function responseHeadersOf(
  { service, mount, dispatched }: Rule,
  hiddenCookies: readonly NamePattern[],
): ResponseHeaders {
  const set = new Map<string, string>();
  const remove = new Set<string>();
  const isOpen = (name: string) => !set.has(name) && !remove.has(name);
  for (const { responseHeaders, enforced } of service.policies ?? []) {
    const isConfined = mount !== undefined && !dispatched && !enforced;
    for (const [name, value] of responseHeaders?.set ?? []) {
      if (!enforced && setsGuardedCookie(name, value, hiddenCookies)) continue;
      if (isOpen(name) && !(isConfined && HOST_WIDE_HEADERS.has(name))) set.set(name, value);
    }
    for (const name of responseHeaders?.remove ?? []) if (isOpen(name)) remove.add(name);
  }
  return { set: [...set], remove: [...remove] };
}

/** The values are left out, as one may be long. */
function explain(written: ResponseHeaders, { rule, settings, list }: Explaining): string {
  const { hiddenCookies } = authorizationOptions(settings);
  const inForce = responseHeadersOf(rule, hiddenCookies);
  const values = new Map(inForce.set);
  const set = written.set.filter(([name, value]) => values.get(name) === value).map(([name]) => name);
  const removed = written.remove.filter((name) => inForce.remove.includes(name));
  const others = [...written.set.map(([name]) => name), ...written.remove].filter(
    (name) => !set.includes(name) && !removed.includes(name),
  );
  const isGuarded = written.set.some(([name, value]) => setsGuardedCookie(name, value, hiddenCookies));
  const causes = `overruled${isGuarded ? ", naming another's cookie" : ''} or reaching beyond the mount`;
  return [
    set.length > 0 ? `sets ${list(set)}` : '',
    removed.length > 0 ? `removes ${list(removed)}` : '',
    others.length > 0 ? `has no effect on ${list(others)}, being ${causes}` : '',
  ]
    .filter(Boolean)
    .join('; ');
}

/** With one of these, a cache would keep an error, a login's redirect, or a stray's, whose URL all mounts share. */
const CACHING_HEADER = /cache-control$|^(surrogate-control|edge-control|expires|x-accel-expires)$/;

/** A route's metadata holds the values of its caching headers in this namespace, where they stay text at any length. */
const CACHING_METADATA = 'portico.caching';

/** An empty result sets nothing, so the gateway's own answers keep their header. */
function onlyFromApplication(name: string, index: number) {
  const value = `xds.route_metadata.filter_metadata['${CACHING_METADATA}'].values[${index}]`;
  return formatted(name, `%CEL(response.code_details == 'via_upstream' ? ${value} : '')%`);
}

export const RESPONSE_HEADERS: PolicyField<'responseHeaders', ResponseHeaders> = {
  name: 'responseHeaders',
  schema: SCHEMA,
  read: readResponseHeaders,
  hashed: ({ set, remove }) => ({ set, remove }),
  explain,
  // Envoy applies a route's headers to its own answers on that route too, and before any filter sees the response.
  reshape(route, rule, { hiddenCookies }) {
    const { set, remove } = responseHeadersOf(rule, hiddenCookies);
    const values: string[] = [];
    const responseHeadersToAdd = set.map(([name, value]) => {
      if (value === '' || !CACHING_HEADER.test(name)) return literal(name, value);
      values.push(value);
      return onlyFromApplication(name, values.length - 1);
    });
    const filterMetadata = {
      ...route.metadata?.filterMetadata,
      ...(values.length > 0 && { [CACHING_METADATA]: { values } }),
    };
    return [{ ...route, ...metadataField(filterMetadata), responseHeadersToAdd, responseHeadersToRemove: [...remove] }];
  },
};
