import { checkLimit, quote, Refusal, readAt } from '../../config/refusal.ts';
import { isHostname, readBoolean } from '../../config/scalars.ts';
import { entriesOf, fieldsOf, itemsOf, readText, type YamlValue } from '../../config/yaml-value.ts';
import { fieldsIn, listSchema, objectSchema, type Schema, textSchema, validated } from '../policy-field.ts';

/** Every route of a Service carries these lists, and each request is compared with them. */
const LIMITS = { audiences: 16, allow: 16, all: 8, values: 64, publicPaths: 32, characters: 256 };

/** A token has a claim with one of some values, or a verified address of a domain, or is any token of the provider. */
export type Condition =
  | { readonly claim: string; readonly values: readonly string[] }
  | { readonly emailDomain: string }
  | { readonly anyone: true };

/** An entry of `allow`, in a policy or in a provider. */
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

const SHORT_TEXT = textSchema(LIMITS.characters);

/** A list that is written empty is refused, and not taken as left out. */
function filledList(description: string, maxItems: number, items: Schema): Schema {
  return { ...listSchema(description, maxItems, items), nullable: true, minItems: 1 };
}

function entrySchema(all: Record<string, Schema>, kinds: string) {
  const rule = 'has(self.claim) == has(self.values) && size(dyn(self)) == (has(self.claim) ? 2 : 1)';
  return objectSchema(
    { rules: [{ rule, message: `write either claim and values, or ${kinds}` }] },
    {
      claim: {
        description: 'The name of a claim in the token, such as groups, email or sub.',
        ...SHORT_TEXT,
        nullable: true,
      },
      values: filledList('The claim must be one of these, or a list that holds one.', LIMITS.values, SHORT_TEXT),
      emailDomain: {
        description: 'Admits a verified address of exactly this domain, in any letter case.',
        type: 'string',
        nullable: true,
        maxLength: 254,
        pattern: '^@?[A-Za-z0-9][-.A-Za-z0-9]*$',
      },
      ...all,
      anyone: {
        description: 'Admits whomever the provider vouches for, which may be any stranger.',
        type: 'boolean',
        nullable: true,
        enum: [true],
      },
    },
  );
}

const CONDITION_SCHEMA = entrySchema({}, 'emailDomain, or anyone');
const ENTRY_SCHEMA = entrySchema(
  { all: filledList('Admits a user whom every one of these entries admits.', LIMITS.all, CONDITION_SCHEMA) },
  'emailDomain, or all, or anyone',
);

export const AUTHENTICATION_SCHEMA = objectSchema(
  {
    description: `Demands a bearer token or, from a browser, a sign-in. A request without a valid one gets 401. The
      application is told the user in X-Portico-User, X-Portico-Email and X-Portico-Groups.`,
    required: ['provider'],
  },
  {
    provider: {
      description: "The name of one of the operator's identity-providers.",
      type: 'string',
      maxLength: 63,
      pattern: '^[A-Za-z0-9]([-A-Za-z0-9]*[A-Za-z0-9])?$',
    },
    audiences: filledList(
      `A bearer token must be for one of these. The default is the provider's client-id. The application receives only
        a token for an audience that is written here and is its own.`,
      LIMITS.audiences,
      SHORT_TEXT,
    ),
    allow: filledList(
      `A user whom no entry admits gets 403, and so does one whom the provider's allow does not admit. It can be left
        out if the provider, or an enforced policy for it, has an allow. Otherwise the Service answers 503.`,
      LIMITS.allow,
      ENTRY_SCHEMA,
    ),
    publicPaths: listSchema(
      `Paths that need no login, as the application sees them. Each ends at a segment, so /healthz takes in
        /healthz/live but not /healthzone.`,
      LIMITS.publicPaths,
      {
        type: 'string',
        maxLength: LIMITS.characters,
        ...validated({
          rule: "self.startsWith('/') && !self.matches('[*?#;]')",
          message: 'write a literal path such as /healthz, which takes in everything below it',
        }),
      },
    ),
  },
);

/** What route names hash of an `allow`. */
export function hashedAllow(allow: readonly AllowEntry[]): unknown[] {
  return allow.map((entry) => {
    if ('all' in entry) return { all: hashedAllow(entry.all) };
    if ('emailDomain' in entry) return { emailDomain: entry.emailDomain };
    return 'anyone' in entry ? { anyone: true } : { claim: entry.claim, values: entry.values };
  });
}

export function readAuthentication(value: YamlValue): Authentication {
  const fields = fieldsIn(value, AUTHENTICATION_SCHEMA);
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
  checkLimit([...text].length, LIMITS.characters, 'characters');
  if (text === '') throw new Refusal('is empty; write a value, or remove it');
  if (/[\p{Cc}\p{Cs}]/u.test(text)) throw new Refusal(`${quote(text)} has a control character; remove it`);
  return text;
}

function readItems<T>(
  fields: ReadonlyMap<string, YamlValue>,
  name: Exclude<keyof typeof LIMITS, 'characters'>,
  readItem: (item: YamlValue) => T,
): T[] {
  const list = fields.get(name);
  if (!list) return [];
  const items = itemsOf(list);
  readAt(list, () => checkLimit(items.length, LIMITS[name], 'items'));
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
 * Lua has a twin of this function, in public-paths.lua.
 */
function plainPath(path: string): string | undefined {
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
  return path !== undefined && liesUnder(path, publicPaths);
}

/** `path` is decoded, as public paths are. */
export function liesUnder(path: string, publicPaths: readonly string[]): boolean {
  return publicPaths.some((open) => open === '/' || `${path}/`.startsWith(`${open}/`));
}
