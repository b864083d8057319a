import { isIP } from 'node:net';
import { quote, Refusal } from '../refusal.ts';
import type { YamlValue } from '../yaml-value.ts';
import { readTexts } from './lists.ts';

export interface AddressRange {
  readonly address: string;
  readonly prefixLength: number;
}

export function readSourceRanges(value: YamlValue): AddressRange[] {
  const ranges = readTexts(value, readRange);
  if (ranges.length === 0) throw new Refusal('an empty list admits nobody; add a range, or remove the field', value);
  return ranges;
}

/** An address without a length is a range of that one address. */
function readRange(text: string): AddressRange {
  const [, address = '', length] = /^([\d.:a-f]+)(?:\/(\d{1,3}))?$/.exec(text.toLowerCase()) ?? [];
  const bits = isIP(address) === 4 ? 32 : 128;
  const prefixLength = length === undefined ? bits : Number(length);
  if (isIP(address) !== 0 && prefixLength <= bits) return { address, prefixLength };
  throw new Refusal(`${quote(text)} is not an address range; write one such as 10.0.0.0/8 or 2001:db8::/32`);
}
