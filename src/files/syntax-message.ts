import type { YAMLError } from 'yaml';

/** What pasting from a web page or a chat leaves behind. The parser names only its consequences. */
const LEFTOVERS = [
  [/^\s*```/, 'a Markdown fence is not YAML; remove this line and its twin'],
  [/\u00a0/, 'this line holds a no-break space (U+00A0); replace each by a plain space'],
] as const;

/** Never quotes the text, which may be a Secret. */
export function syntaxMessage({ pos: [offset], message }: YAMLError, text: string): string {
  const end = text.indexOf('\n', offset);
  const line = text.slice(text.lastIndexOf('\n', offset) + 1, end < 0 ? undefined : end);
  return LEFTOVERS.find(([pattern]) => pattern.test(line))?.[1] ?? message.replace(/: .*/s, '');
}
