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
//
// As nested fields, the same would be slower for Envoy to load with every change of the table, and would be copied into
// Lua for every request. During an upgrade one release reads another's text, so no key may change its meaning.

import { luaModule } from '../../envoy/lua/builder.ts';
import type { AllowEntry } from './schema.ts';

/** Each script is told only the fields that it reads. */
export interface Requirement {
  readonly provider: string;
  readonly signIn?: boolean;
  readonly publicPaths?: readonly string[];
  readonly audiences?: readonly string[];
  /** A user must pass each of these that has entries. */
  readonly allows?: readonly (readonly AllowEntry[])[];
  readonly needsVerifiedEmail?: boolean;
}

/** Each of Envoy's workers remembers the requirements of this many bytes of text, and then starts afresh. */
const REMEMBERED_BYTES = 1024 * 1024;

export const REQUIREMENTS = luaModule(new URL('requirements.lua', import.meta.url), { REMEMBERED_BYTES });

export function requirementsText(requirements: readonly Requirement[]): string {
  const lines = requirements.flatMap(
    ({ provider, signIn, publicPaths = [], audiences = [], allows = [], needsVerifiedEmail }) => [
      line('provider', provider),
      signIn ? line('sign-in', 'true') : '',
      needsVerifiedEmail ? line('verified-email', 'true') : '',
      ...publicPaths.map((path) => line('public-path', path)),
      ...audiences.map((audience) => line('audience', audience)),
      allows
        .filter((allow) => allow.length > 0)
        .map((allow) => allow.map(entryText).join(''))
        .join(line('join', 'allow')),
    ],
  );
  return lines.join('');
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
