import { entriesOf, fieldsOf, readText, type YamlValue } from '../yaml-value.ts';
import { readTexts } from './lists.ts';

/** The names are in lower case. */
export interface ResponseHeaders {
  readonly set: readonly (readonly [name: string, value: string])[];
  readonly remove: readonly string[];
}

export function readResponseHeaders(value: YamlValue): ResponseHeaders {
  const fields = fieldsOf(value, ['set', 'remove']);
  const set = fields.get('set');
  return {
    set: [...(set ? entriesOf(set) : [])].map(([name, text]) => [name.toLowerCase(), readText(text, String)]),
    remove: readTexts(fields.get('remove'), (name) => name.toLowerCase()),
  };
}
