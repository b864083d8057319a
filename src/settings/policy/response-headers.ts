import { BY_KEY } from '../../objects/order.ts';
import { checkLimit, quote, Refusal, readAt } from '../refusal.ts';
import { entriesOf, fieldsOf, type YamlValue } from '../yaml-value.ts';
import { readTexts } from './lists.ts';
import { readHeaderName } from './tokens.ts';

/** The names are in lower case, and none is in both lists. */
export interface ResponseHeaders {
  readonly set: readonly (readonly [name: string, value: string])[];
  readonly remove: readonly string[];
}

const MAX_HEADERS = 32;
/** Envoy takes values of up to 16 KiB, and is sent each "%" twice. */
const MAX_VALUE_CHARACTERS = 8192;
const MAX_TOTAL_CHARACTERS = 16_384;

/** Changing one of these would break the response, a redirect, a WebSocket, a gRPC call or a probe. */
const PROTOCOL_HEADERS = new Set([
  'connection',
  'content-encoding',
  'content-length',
  'content-range',
  'grpc-encoding',
  'grpc-message',
  'grpc-status',
  'host',
  'k-network-hash',
  'keep-alive',
  'location',
  'proxy-connection',
  'te',
  'trailer',
  'transfer-encoding',
  'upgrade',
]);

export function readResponseHeaders(value: YamlValue): ResponseHeaders {
  const fields = fieldsOf(value, ['set', 'remove']);
  const setField = fields.get('set');
  const removeField = fields.get('remove');
  const set = setField ? readAt(setField, () => readSet(setField)) : new Map<string, string>();
  const remove = readTexts(removeField, (text) => {
    const name = readChangeableName(text);
    if (set.has(name)) throw new Refusal(`${quote(text)} is in set too, which replaces a header; keep only one`);
    return name;
  });
  if (removeField) readAt(removeField, () => checkLimit(remove.length, MAX_HEADERS, 'headers'));
  return { set: [...set].sort(BY_KEY), remove: [...new Set(remove)] };
}

function readSet(field: YamlValue): Map<string, string> {
  const entries = entriesOf(field, 'a map of "Name: value" pairs');
  checkLimit(entries.size, MAX_HEADERS, 'headers');
  const set = new Map<string, string>();
  for (const [written, entry] of entries) {
    readAt(entry, () => {
      const name = readChangeableName(written.trim());
      if (set.has(name)) throw new Refusal(`${quote(written)} is given twice; join the values with a comma`);
      set.set(name, readValue(name, entry));
    });
  }
  checkLimit([...set.values()].join('').length, MAX_TOTAL_CHARACTERS, 'characters in its values');
  return set;
}

function readChangeableName(text: string): string {
  const name = readHeaderName(text);
  if (PROTOCOL_HEADERS.has(name) || name.startsWith('sec-websocket-') || name.startsWith('x-portico-')) {
    throw new Refusal(`${quote(text)} belongs to the protocol or to the gateway, and cannot be changed; leave it out`);
  }
  return name;
}

/** Quotes stay, unlike in other settings, because they are part of values such as `"cache"` and `'none'`. */
function readValue(name: string, { content }: YamlValue): string {
  if (typeof content !== 'string') throw new Refusal('is not text; write the value on one line, in quotes');
  const text = content.trim();
  checkLimit(text.length, MAX_VALUE_CHARACTERS, 'characters');
  const [stranger] = /[^\t -~]/u.exec(text) ?? [];
  if (stranger) throw new Refusal(`has the character ${quote(stranger)}; write the value on one line, in ASCII`);
  if (name === 'set-cookie' && /^[^;]*portico/i.test(text)) {
    throw new Refusal('has "portico" in a cookie, which marks the gateway\'s own; choose another name');
  }
  return text;
}
