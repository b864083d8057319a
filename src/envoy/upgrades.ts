// A server may ignore an offer to upgrade, but Envoy answers 403 unless it is told to ignore that very protocol. Its
// matchers cannot negate, and it limits the size of a regular expression. So "any other protocol" is spelt out.
import { matching } from './wire.ts';

/**
 * Matchers for every name but these, which are in lower case. Each matcher covers the names that follow a listed one up
 * to some point, and then end or depart from it. For `ws` they are `[^w].*`, `w([^s].*)?` and `ws.+`.
 */
export function otherProtocolsThan(names: readonly string[]) {
  const beginnings = new Set(['', ...names.flatMap((name) => [...name].map((_, index) => name.slice(0, index + 1)))]);
  return [...beginnings].map((beginning) => {
    const next = names.filter((name) => name.startsWith(beginning)).map((name) => name.charAt(beginning.length));
    const departure = next.some(Boolean) ? `[^${escaped(next.join(''))}].*` : '.+';
    const rest = names.includes(beginning) ? departure : `(${departure})?`;
    return matching(`(?i)${escaped(beginning)}${rest}`);
  });
}

function escaped(text: string): string {
  return text.replace(/\W/g, '\\$&');
}
