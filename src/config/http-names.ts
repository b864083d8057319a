import { quote, Refusal } from './refusal.ts';
import { readList } from './scalars.ts';

const MAX_CHARACTERS = 128;
const TOKEN = /^[\w!#$%&'*+.^`|~-]+$/;

/** The names of headers and of methods are both what HTTP calls a token. */
export function readToken(text: string, kind: 'header' | 'method'): string {
  if (TOKEN.test(text) && text.length <= MAX_CHARACTERS) return text;
  const fix = `write one name in each item, of up to ${MAX_CHARACTERS} letters, digits and "-"`;
  throw new Refusal(`${quote(text)} is not the name of a ${kind}; ${fix}`);
}

export function readHeaderName(text: string): string {
  return readToken(text, 'header').toLowerCase();
}

/** A header or cookie name, in which a final "*" stands for any rest. */
export interface NamePattern {
  /** The name is in lower case. Its characters need no escaping in an Envoy format string. */
  readonly name: string;
  readonly isPrefix: boolean;
}

/** Reads names between commas or spaces. The brackets and dashes of a YAML list are understood too. */
export function readNamePatterns(text: string, example: string): readonly NamePattern[] {
  // Each line is taken alone, because a search across blank lines would take quadratic time.
  const lines = text.split('\n').map((line) => line.replace(/(^|\s)#.*/g, '$1').replace(/^\s*\[|\]\s*$|^\s*- /g, ' '));
  const items = readList(lines.join(' '));
  return [...new Set(items.map((item) => item.toLowerCase()))].map((item) => {
    const [, name, star] = /^([\w.~!$&+^|-]{1,256})(\*?)$/.exec(item) ?? [];
    if (name) return { name, isPrefix: star !== '' };
    throw new Refusal(`${quote(item)} is not a name; write one such as ${example}, with a "*" at its end at most`);
  });
}

export function describePatterns(patterns: readonly NamePattern[]): string {
  return patterns.map(({ name, isPrefix }) => (isPrefix ? `${name}*` : name)).join(', ');
}

/** CGI, WSGI, Rack and PHP read `X_User`, and PHP also `X.User`, as `X-User`. Such twins compare equal in this form. */
export function dashed(name: string): string {
  return name.replace(/[_.]/g, '-');
}

/** Whether a pattern covers a header, or one of its twins. */
export function coversHeader({ name, isPrefix }: NamePattern, header: string): boolean {
  return isPrefix ? dashed(header).startsWith(dashed(name)) : dashed(header) === dashed(name);
}
