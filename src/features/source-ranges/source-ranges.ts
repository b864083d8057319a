import { isIP, SocketAddress } from 'node:net';
import { quote, Refusal } from '../../config/refusal.ts';
import { readTexts, type YamlValue } from '../../config/yaml-value.ts';
import { CLIENT_ADDRESS_HEADER, headerInput } from '../../envoy/headers.ts';
import { extension, pack } from '../../envoy/wire.ts';
import { ActionSchema, RBAC_Action } from '../../generated/envoy/config/rbac/v3/rbac_pb.js';
import { RBACPerRouteSchema, RBACSchema } from '../../generated/envoy/extensions/filters/http/rbac/v3/rbac_pb.js';
import { IpSchema } from '../../generated/envoy/extensions/matching/input_matchers/ip/v3/ip_pb.js';
import { allOf } from '../../model/policy.ts';
import type { Feature } from '../feature.ts';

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

const FILTER = 'portico.source_ranges';
/** Envoy puts this name into the details of a refusal: `rbac_access_denied_matched_policy[source_ranges]`. */
const RULE_NAME = 'source_ranges';

const CLIENT_ADDRESS = headerInput(CLIENT_ADDRESS_HEADER);

function decision(action: RBAC_Action) {
  return {
    onMatch: { case: 'action', value: extension('action', ActionSchema, { name: RULE_NAME, action }) },
  } as const;
}

/** An address that is missing, or cannot be read, lies in no range. */
function clientIn(ranges: readonly AddressRange[]) {
  const cidrRanges = ranges.map(({ address, prefixLength }) => ({ addressPrefix: address, prefixLen: prefixLength }));
  const value = extension('ranges', IpSchema, { cidrRanges, statPrefix: RULE_NAME });
  const predicate = { input: CLIENT_ADDRESS, matcher: { case: 'customMatch', value } } as const;
  return { matchType: { case: 'singlePredicate', value: predicate } } as const;
}

/** Answers 403 unless the client's address lies in a range of each policy that has `sourceRanges`. */
export const SOURCE_RANGES: Feature = {
  discoveredFilters: () => [{ ...extension(FILTER, RBACSchema, {}), disabled: true }],
  policyFilters: [FILTER],
  route(rule, kind) {
    // A redirect shows nothing, and its target is judged in turn.
    if (kind === 'redirect') return undefined;
    const all = allOf(rule, 'sourceRanges').map(clientIn);
    const [first, second] = all;
    if (!first) return undefined;
    const predicate = second ? ({ matchType: { case: 'andMatcher', value: { predicate: all } } } as const) : first;
    const matchers = [{ predicate, onMatch: decision(RBAC_Action.ALLOW) }];
    const matcherType = { case: 'matcherList', value: { matchers } } as const;
    const matcher = { matcherType, onNoMatch: decision(RBAC_Action.DENY) };
    return { [FILTER]: pack(RBACPerRouteSchema, { rbac: { matcher } }) };
  },
};
