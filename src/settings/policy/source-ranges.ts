import { isIP, SocketAddress } from 'node:net';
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

export function describeRange({ address, prefixLength }: AddressRange): string {
  return `${address}/${prefixLength}`;
}

/** The usual spelling of an IP address, in which an IPv4-mapped one is the IPv4 one. It is undefined for other text. */
export function plainAddress(text: string): string | undefined {
  if (isIP(text) !== 6) return isIP(text) === 4 ? text : undefined;
  return new SocketAddress({ address: text, family: 'ipv6' }).address.replace(/^::ffff:(?=\d+\.)/, '');
}

/** An address without a length is a range of that one address. */
function readRange(text: string): AddressRange {
  const [, written = '', length] = /^([\d.:a-f]+)(?:\/(0|[1-9]\d{0,2}))?$/i.exec(text) ?? [];
  const address = plainAddress(written);
  const bits = isIP(written) === 4 ? 32 : 128;
  const prefixLength = length === undefined ? bits : Number(length);
  if (!address || prefixLength > bits) {
    throw new Refusal(`${quote(text)} is not an address range; write one such as 10.0.0.0/8 or 2001:db8::/32`);
  }
  if (isIP(address) !== isIP(written)) {
    throw new Refusal(`${quote(text)} is IPv4-mapped; write it as IPv4, which matches both spellings of an address`);
  }
  return { address, prefixLength };
}
