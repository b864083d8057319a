// An unknown key only draws a warning. But ignoring one that was meant to protect would leave Services open.
import { cleanValue } from '../config/scalars.ts';

export type Data = Readonly<Record<string, string>>;

/** The settings without which Services are open to more clients than the operator wants. */
const PROTECTING_KEYS = [
  'enforced-policies',
  'require-policy',
  'identity-providers',
  'private-domains',
  'private-proxy-protocol',
  'private-trusted-hops-count',
  'shared-hosts',
  'extauthz-host',
  'extauthz-exempt-namespace-selector',
  'extauthz-upstream-headers',
  'extauthz-hidden-cookies',
];

/** `shared-hosts` protects only if it marks a host as private. */
export const PRIVATE_MARK = String.raw`\bprivat\w*["']?\s*:`;

/**
 * For each protecting key, a pattern for its near misses, once those are reduced to lower-case letters. It allows one
 * slip of the fingers, in the singular or the plural. The chart reads these patterns too.
 */
export const NEAR_MISSES = Object.fromEntries(
  PROTECTING_KEYS.map((key) => {
    const stem = key.replace(/-|(ies|y|s)$/g, '');
    const slips = [...stem.slice(1)].map((_, index) => `${stem.slice(0, index)}.{1,3}${stem.slice(index + 2)}`);
    if (key === 'private-domains') slips.push('privatehost');
    return [key, `^(${slips.join('|')})(ies|y|s)?$`];
  }),
);

const NEAR_MISS_PATTERNS = Object.entries(NEAR_MISSES).map(([key, source]) => ({ key, pattern: new RegExp(source) }));

/** Whether this text of a protecting key, which need not be valid, seems to ask for something. */
export function protects(key: string, text = ''): boolean {
  if (key === 'shared-hosts') return new RegExp(PRIVATE_MARK, 'i').test(text);
  return !['', '[]'].includes(cleanValue(text));
}

/** A protecting setting that is written where it has no effect. */
interface StrayProtection {
  readonly key: string;
  readonly text: string;
  /** The key of the ConfigMap that resembles it, or whose value holds it. */
  readonly writtenAs: string;
  readonly isNested: boolean;
}

/** Any other setting would refuse the lines of a further one. */
const FREE_TEXT_KEYS = ['_example', 'service-access-log-template'];

/** Finds near misses, and settings that are indented into free text or into an unknown key. */
export function strayProtections(data: Data, knownKeys: readonly string[]): StrayProtection[] {
  const inPlace = PROTECTING_KEYS.filter((key) => protects(key, data[key]));
  return Object.entries(data).flatMap(([writtenAs, text]): StrayProtection[] => {
    if ((knownKeys.includes(writtenAs) || writtenAs.startsWith('_')) && !FREE_TEXT_KEYS.includes(writtenAs)) return [];
    const resembled = resembledKey(writtenAs);
    if (resembled) return protects(resembled, text) ? [{ key: resembled, text, writtenAs, isNested: false }] : [];
    const nested = [...nestedIn(text)].filter(([key, value]) => !inPlace.includes(key) && protects(key, value));
    // Of a key that is repeated, the last value counts.
    return [...new Map(nested)].map(([key, value]) => ({ key, text: value, writtenAs, isNested: true }));
  });
}

function resembledKey(name: string): string | undefined {
  const letters = name.toLowerCase().replace(/[^a-z]/g, '');
  return NEAR_MISS_PATTERNS.find(({ pattern }) => pattern.test(letters))?.key;
}

/** This reads by lines, because a slip of indentation seldom leaves valid YAML. */
function* nestedIn(yaml: string): Iterable<[key: string, text: string]> {
  const lines = yaml.split(/\r?\n/).map((line) => line.replace(/(^|\s)#.*/, ''));
  for (let next = 0; next < lines.length; ) {
    const [, indent = '', name = '', rest = ''] = /^( *)([\w.-]+):(.*)/.exec(lines[next++] ?? '') ?? [];
    const key = resembledKey(name);
    if (!key) continue;
    const value = /^\s*[|>]/.test(rest) ? [] : [rest];
    const continuation = new RegExp(`^( {${indent.length}}[ -]| *$)`);
    while (next < lines.length && continuation.test(lines[next] ?? '')) value.push(lines[next++] ?? '');
    yield [key, value.join('\n')];
  }
}
