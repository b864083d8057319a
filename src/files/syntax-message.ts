import type { YAMLError } from 'yaml';

/** What pasting from a web page or a chat leaves behind. The parser's own message would not name it. */
const LEFTOVERS = [
  [/^\s*```/, 'a Markdown fence is not YAML; remove this line and its twin'],
  [/\u00a0/, 'this line holds a no-break space (U+00A0); replace each by a plain space'],
] as const;

/** The message never quotes the text, which may be a Secret. */
export function syntaxMessage({ pos: [offset], message }: YAMLError, text: string): string {
  const end = text.indexOf('\n', offset);
  const line = text.slice(text.lastIndexOf('\n', offset) + 1, end < 0 ? undefined : end);
  const leftover = LEFTOVERS.find(([pattern]) => pattern.test(line));
  if (leftover) return leftover[1];
  return message.replace(/(?<=\S): .*/s, '');
}
