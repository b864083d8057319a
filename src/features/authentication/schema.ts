import { checkLimit, quote, Refusal, readAt } from '../../config/refusal.ts';
import { isHostname, readBoolean } from '../../config/scalars.ts';
import { entriesOf, fieldsOf, itemsOf, readText, type YamlValue } from '../../config/yaml-value.ts';

/** Every route of a Service carries these lists, and each request is compared with them. */
export const AUTHENTICATION_LIMITS = { audiences: 16, allow: 16, all: 8, values: 64, publicPaths: 32, characters: 256 };

/** A token has a claim with one of some values, or a verified address of a domain, or is any token of the provider. */
export type Condition =
  | { readonly claim: string; readonly values: readonly string[] }
  | { readonly emailDomain: string }
  | { readonly anyone: true };

/** An entry of `allow`, in a policy or in a provider. Route names hash it as it is. */
export type AllowEntry = Condition | { readonly all: readonly Condition[] };

export interface Authentication {
  /** The name of one of the operator's `identity-providers`. */
  readonly provider: string;
  /** The audiences of bearer tokens. Without any, the provider's `client-id` is the one. */
  readonly audiences: readonly string[];
  /** Any entry admits. Without any, the provider or an enforced policy has to say who is admitted. */
  readonly allow: readonly AllowEntry[];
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
  refuseEmptyList(value, 'audiences');
  return {
    provider: readText(provider, readProviderName),
    audiences: readItems(fields, 'audiences', (item) => readText(item, readShortText)),
    allow: readAllow(value),
    publicPaths: readItems(fields, 'publicPaths', (item) => readText(item, readPublicPath)),
  };
}

/** Reads the field `allow` of a policy's `authentication`, or of a provider. */
export function readAllow(owner: YamlValue): AllowEntry[] {
  refuseEmptyList(owner, 'allow');
  return readItems(entriesOf(owner), 'allow', readAllowEntry);
}

/** A template that comes out empty must not admit more people, so an empty list is not taken as left out. */
function refuseEmptyList(owner: YamlValue, name: string): void {
  const list = entriesOf(owner).get(name);
  if (list && (list.content === '' || itemsOf(list).length === 0)) {
    throw new Refusal('is empty; add an entry, or remove the field', list);
  }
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

function readAllowEntry(entry: YamlValue): AllowEntry {
  const fields = fieldsOf(entry, ['claim', 'values', 'emailDomain', 'all', 'anyone']);
  // An empty field counts too. Otherwise what is left of the entry would admit by itself.
  const kinds = new Set([...entriesOf(entry).keys()].map((name) => (name === 'values' ? 'claim' : name)));
  if (kinds.size > 1) {
    const fix = 'write an entry for each if one is enough, or list them under "all" if a user needs every one';
    throw new Refusal(`mixes ${[...kinds].join(' and ')}; ${fix}`, entry);
  }
  refuseEmptyList(entry, 'all');
  const [claim, emailDomain, anyone] = [fields.get('claim'), fields.get('emailDomain'), fields.get('anyone')];
  if (fields.has('all')) return { all: readItems(fields, 'all', readCondition) };
  if (emailDomain) return { emailDomain: readText(emailDomain, readEmailDomain) };
  if (anyone && readText(anyone, readBoolean)) return { anyone: true };
  if (anyone) throw new Refusal('can only be true; to admit fewer people, write a claim or an emailDomain', anyone);
  if (!kinds.has('claim')) throw new Refusal('is empty; write claim and values, emailDomain, all or anyone', entry);

  const values = readItems(fields, 'values', (item) => readText(item, readShortText));
  if (!claim) throw new Refusal('has no claim; add one, such as "claim: groups"', entry);
  if (values.length === 0) throw new Refusal('has no values; list those that admit a user', entry);
  return { claim: readText(claim, readShortText), values };
}

function readCondition(item: YamlValue): Condition {
  const entry = readAllowEntry(item);
  if ('all' in entry) throw new Refusal('has "all" within "all"; move its entries into the outer list', item);
  return entry;
}

/** Unicode would fold some other letters into ASCII ones, so a domain has to be written in ASCII. */
function readEmailDomain(text: string): string {
  const domain = text.replace(/^@/, '').toLowerCase();
  if (/^[ -~]+$/.test(text) && isHostname(domain)) return domain;
  throw new Refusal(`${quote(text)} is not a domain; write one such as example.com, in ASCII and without "*"`);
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
 * Lua has a twin of this function, in features/authentication/entrance.ts.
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

/** Whether a path, as the application sees it, needs no login. The gateway's Lua has a twin of this function. */
export function isPublicPath({ publicPaths }: Authentication, pathAndQuery: string): boolean {
  const path = plainPath(pathAndQuery.replace(/\?.*/s, '') || '/');
  return path !== undefined && publicPaths.some((open) => open === '/' || `${path}/`.startsWith(`${open}/`));
}
