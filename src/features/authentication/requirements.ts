// A route tells the scripts of authentication its requirements in a text, with a key and a value on each line:
//
//   provider corp          begins a requirement
//   audience cart
//   email-domain corp.test begins an entry of `allow`, as `claim` and `anyone` do
//   join allow             begins a further `allow`, which a user must pass too
//   claim groups
//   value staff
//   join all               adds the next condition to the entry before it
//   claim level
//   value 3
//   join allow
//   allow 1f0c2a9b…        stands for the lines of a large `allow`, which the virtual host has under this digest
//
// As nested fields, the same would be slower for Envoy to load with every change of the table, and would be copied into
// Lua for every request. During an upgrade one release reads another's text, so no key may change its meaning.

import { hash } from 'node:crypto';
import { luaModule } from '../../envoy/lua/builder.ts';
import type { Policy } from '../../model/policy.ts';
import type { Rule } from '../../model/rule.ts';
import type { AllowEntry } from './schema.ts';

/** Each script is told only the fields that it reads. */
export interface Requirement {
  readonly provider: string;
  readonly publicPaths?: readonly string[];
  readonly audiences?: readonly string[];
  /** A user must pass each of these that has entries. */
  readonly allows?: readonly (readonly AllowEntry[])[];
  readonly needsVerifiedEmail?: boolean;
}

/** Each of Envoy's workers remembers the requirements of a text for at least this long after their last use. */
const REMEMBERED_SECONDS = 10;
const MAX_BYTES_ON_ROUTE = 1024;

export const REQUIREMENTS = luaModule(new URL('requirements.lua', import.meta.url), { REMEMBERED_SECONDS });

export function requirementsText(requirements: readonly Requirement[]): string {
  const lines = requirements.flatMap(
    ({ provider, publicPaths = [], audiences = [], allows = [], needsVerifiedEmail }) => [
      line('provider', provider),
      needsVerifiedEmail ? line('verified-email', 'true') : '',
      ...publicPaths.map((path) => line('public-path', path)),
      ...audiences.map((audience) => line('audience', audience)),
      allows
        .filter((allow) => allow.length > 0)
        .map((allow) => encodedAllow(allow).onRoute)
        .join(line('join', 'allow')),
    ],
  );
  return lines.join('');
}

interface EncodedAllow {
  readonly onRoute: string;
  /**
   * A large `allow` is sent once, in the metadata of the virtual host. That is part of the same table as the routes
   * that refer to it, so none of them can meet another version of it.
   */
  readonly onHost?: { readonly digest: string; readonly text: string; readonly bytes: number };
}

const ENCODED = new WeakMap<readonly AllowEntry[], EncodedAllow>();

/** Each `allow` that a user must pass under a policy. */
export function encodedAllowsOf({ authentication, admission }: Policy): EncodedAllow[] {
  if (!authentication || !admission) return [];
  const inherited = admission.enforcedAllows.map(({ allow }) => allow);
  return [admission.providerAllow, ...inherited, authentication.allow].map(encodedAllow);
}

/** The texts that a rule's routes refer to, by their digests. */
export function largeAllowsOf({ service }: Rule): Record<string, string> {
  const allows = (service.policies ?? []).flatMap(encodedAllowsOf);
  return Object.fromEntries(allows.flatMap(({ onHost }) => (onHost ? [[onHost.digest, onHost.text]] : [])));
}

function encodedAllow(allow: readonly AllowEntry[]): EncodedAllow {
  const encoded = ENCODED.get(allow) ?? placed(allow.map(entryText).join(''));
  ENCODED.set(allow, encoded);
  return encoded;
}

function placed(text: string): EncodedAllow {
  const bytes = Buffer.byteLength(text);
  if (bytes <= MAX_BYTES_ON_ROUTE) return { onRoute: text };
  const digest = hash('sha256', text, 'base64url');
  return { onRoute: line('allow', digest), onHost: { digest, text, bytes } };
}

function entryText(entry: AllowEntry): string {
  if ('all' in entry) return entry.all.map(entryText).join(line('join', 'all'));
  if ('emailDomain' in entry) return line('email-domain', entry.emailDomain);
  if ('anyone' in entry) return line('anyone', 'true');
  return line('claim', entry.claim) + entry.values.map((value) => line('value', value)).join('');
}

/** A line break is encoded, so that no value can begin a line of its own. */
function line(key: string, value: string): string {
  return `${key} ${value.replace(/[%\n]/g, encodeURIComponent)}\n`;
}
