import { checkLimit, quote, Refusal, readAt } from '../refusal.ts';
import { entriesOf, fieldsOf, itemsOf, readText, type YamlValue } from '../yaml-value.ts';

/** Every route of a Service carries these lists, and each request is compared with them. */
export const AUTHENTICATION_LIMITS = { audiences: 16, allow: 16, values: 64, publicPaths: 32, characters: 256 };

/** Admits a user whose token has this claim with one of these values. */
export interface ClaimRule {
  readonly claim: string;
  readonly values: readonly string[];
}

export interface Authentication {
  /** The name of one of the operator's `identity-providers`. */
  readonly provider: string;
  /** The audiences of bearer tokens. Without any, the provider's `client-id` is the one. */
  readonly audiences: readonly string[];
  /** Any entry admits. Without any, whoever is signed in is admitted. */
  readonly allow: readonly ClaimRule[];
  /**
   * These need no login. They are paths as the application sees them, and each ends at a segment. They are decoded, and
   * only `/` ends in a slash.
   */
  readonly publicPaths: readonly string[];
}

export function readAuthentication(value: YamlValue): Authentication {
  const fields = fieldsOf(value, ['provider', 'audiences', 'allow', 'publicPaths']);
  const provider = fields.get('provider');
  if (!provider) throw new Refusal("has no provider; name one of the operator's identity-providers", value);
  // A template that comes out empty must not widen a policy, so these two are not taken as left out.
  const emptyMeans = { allow: 'admit whoever is signed in', audiences: "take the provider's client-id" };
  for (const name of ['allow', 'audiences'] as const) {
    const written = entriesOf(value).get(name);
    if (written && (!fields.has(name) || itemsOf(written).length === 0)) {
      throw new Refusal(`is empty; add an entry, or remove the field to ${emptyMeans[name]}`, written);
    }
  }
  return {
    provider: readText(provider, readProviderName),
    audiences: readItems(fields, 'audiences', (item) => readText(item, readShortText)),
    allow: readItems(fields, 'allow', readClaimRule),
    publicPaths: readItems(fields, 'publicPaths', (item) => readText(item, readPublicPath)),
  };
}

export function readProviderName(text: string): string {
  const name = text.toLowerCase();
  if (/^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/.test(name)) return name;
  throw new Refusal(`${quote(text)} is not the name of an identity provider; use up to 63 letters, digits and "-"`);
}

export function readShortText(text: string): string {
  checkLimit([...text].length, AUTHENTICATION_LIMITS.characters, 'characters');
  if (text === '') throw new Refusal('is empty; write a value, or remove it');
  if (/[\p{Cc}\p{Cs}]/u.test(text)) throw new Refusal(`${quote(text)} has a control character; remove it`);
  return text;
}

function readItems<T>(
  fields: ReadonlyMap<string, YamlValue>,
  name: Exclude<keyof typeof AUTHENTICATION_LIMITS, 'characters'>,
  readItem: (item: YamlValue) => T,
): T[] {
  const list = fields.get(name);
  if (!list) return [];
  const items = itemsOf(list);
  readAt(list, () => checkLimit(items.length, AUTHENTICATION_LIMITS[name], 'items'));
  return items.map(readItem);
}

function readClaimRule(value: YamlValue): ClaimRule {
  const fields = fieldsOf(value, ['claim', 'values']);
  const claim = fields.get('claim');
  const values = readItems(fields, 'values', (item) => readText(item, readShortText));
  if (!claim) throw new Refusal('has no claim; add one, such as "claim: groups"', value);
  if (values.length === 0) throw new Refusal('has no values; list those that admit a user', value);
  return { claim: readText(claim, readShortText), values };
}

function readPublicPath(text: string): string {
  const refusal = (fault: string) => new Refusal(`${quote(text)} ${fault}`);
  if (!readShortText(text).startsWith('/')) throw refusal('does not begin with "/"; write a path such as /healthz');
  if (text.includes('*')) throw refusal('has a "*"; leave it out, as a path takes in everything below it');
  const path = plainPath(text);
  if (path === undefined) {
    throw refusal('is not a plain path; leave out any query, ";", "\\", "//", dot segment and encoded "/" or "%"');
  }
  return path.replace(/(.)\/$/, '$1');
}

/**
 * Decodes a path, unless some application could read it as another one. Such a path is never public. The gateway's
 * Lua has a twin of this function, in envoy/features/authentication/entrance.ts.
 */
export function plainPath(path: string): string | undefined {
  if (/%2f/i.test(path)) return undefined;
  try {
    const decoded = decodeURIComponent(path);
    const isAmbiguous = /[%\\;?#]|[^ -~\u0080-\u{10ffff}]|\/\/|\/[. ]+(\/|$)/u.test(decoded);
    return isAmbiguous ? undefined : decoded;
  } catch {
    return undefined;
  }
}
