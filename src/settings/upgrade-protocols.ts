import { checkLimit, quote, Refusal } from './refusal.ts';
import { readList } from './scalars.ts';

const MAX_PROTOCOLS = 8;
/** A protocol's name, and perhaps its version, as in `SPDY/3.1`. */
const PROTOCOL = /^[a-z0-9][a-z0-9._+/-]{0,39}$/;

/** The names in lower case. `none` stands for the empty list, since an empty value means the default. */
export function readUpgradeProtocols(text: string): string[] {
  const names = [...new Set(readList(text.toLowerCase()))].sort();
  if (names.join() === 'none') return [];
  checkLimit(names.length, MAX_PROTOCOLS, 'protocols');
  for (const name of names) {
    if (name === 'none') throw new Refusal('"none" cannot stand beside a protocol; remove one of them');
    if (name === 'h2c') throw new Refusal('"h2c" cannot pass, as the gateway speaks HTTP/2 itself; remove it');
    if (!PROTOCOL.test(name)) {
      throw new Refusal(`${quote(name)} is not the name of a protocol; use up to 40 letters, digits and "-_.+/"`);
    }
  }
  return names;
}
