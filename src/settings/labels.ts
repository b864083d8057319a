import { isHostname } from './hostname.ts';
import { quote, Refusal } from './refusal.ts';

const NAME = /^[A-Za-z0-9](?:[\w.-]{0,61}[A-Za-z0-9])?$/;
const NAME_RULE = 'use up to 63 letters, digits, "-", "_" and ".", with a letter or digit at each end';

// A selector with a key or value that the API server would refuse can never match, so these checks refuse it too.

export function checkLabelKey(key: string): void {
  const slash = key.indexOf('/');
  if (NAME.test(key.slice(slash + 1)) && (slash === -1 || isHostname(key.slice(0, slash)))) return;
  throw new Refusal(`${quote(key)} is not a label or annotation key; after an optional "domain/", ${NAME_RULE}`);
}

export function checkLabelValue(value: string): void {
  if (value !== '' && !NAME.test(value)) throw new Refusal(`${quote(value)} is not a label value; ${NAME_RULE}`);
}
