import { quote, Refusal } from '../refusal.ts';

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
