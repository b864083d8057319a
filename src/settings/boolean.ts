import { cleanValue } from './clean-value.ts';

const TRUE_FORMS = new Set(['true', 't', '1', 'yes', 'y', 'on']);
const FALSE_FORMS = new Set(['false', 'f', '0', 'no', 'n', 'off']);

/** Go's forms and YAML 1.1's, in any letter case. */
export function parseBoolean(text: string): boolean | undefined {
  const word = cleanValue(text).toLowerCase();
  if (TRUE_FORMS.has(word)) return true;
  return FALSE_FORMS.has(word) ? false : undefined;
}
