// Lists of header or cookie names, in which a final "*" stands for any rest.
import { quote, Refusal } from './refusal.ts';
import { readList } from './scalars.ts';

/** The name is in lower case. Its characters need no escaping in an Envoy format string. */
export interface NamePattern {
  readonly name: string;
  readonly isPrefix: boolean;
}

/** Reads names between commas or spaces. The brackets and dashes of a YAML list are understood too. */
export function readNamePatterns(text: string, example: string): readonly NamePattern[] {
  const items = readList(text.replace(/(^|\s)#.*/g, '$1').replace(/^\s*\[|\]\s*$|^\s*- /gm, ' '));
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
