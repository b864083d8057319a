import { BlockList, isIP, isIPv6, SocketAddress } from 'node:net';
import { quote, Refusal, SETTINGS_LIMITS } from '../../config/refusal.ts';
import { readTexts, type YamlValue } from '../../config/yaml-value.ts';
import { CLIENT_ADDRESS_HEADER } from '../../envoy/headers.ts';
import { action, and, firstMatch, headerInput } from '../../envoy/matcher.ts';
import { extension, pack } from '../../envoy/wire.ts';
import { ActionSchema, RBAC_Action } from '../../generated/envoy/config/rbac/v3/rbac_pb.js';
import { RBACPerRouteSchema, RBACSchema } from '../../generated/envoy/extensions/filters/http/rbac/v3/rbac_pb.js';
import { IpSchema } from '../../generated/envoy/extensions/matching/input_matchers/ip/v3/ip_pb.js';
import { allOf } from '../../model/policy.ts';
import type { Rule } from '../../model/rule.ts';
import { fixedFilter } from '../feature.ts';
import { type Arrival, type Check, listSchema, type PolicyField, type Schema, validated } from '../policy-field.ts';
import { addressObstacle } from './client-address.ts';

interface AddressRange {
  readonly address: string;
  readonly prefixLength: number;
}

const SCHEMA: Schema = {
  ...listSchema(
    'The addresses that may call, such as 10.0.0.0/8, 2001:db8::/32 or 192.0.2.7. Any other client gets 403.',
    SETTINGS_LIMITS.listItems,
    {
      type: 'string',
      maxLength: 64,
      ...validated({
        rule: 'isCIDR(self.trim()) || isIP(self.trim())',
        message: 'write an address range such as 10.0.0.0/8 or 2001:db8::/32',
      }),
    },
  ),
  minItems: 1,
};

function readSourceRanges(value: YamlValue): AddressRange[] {
  const ranges = readTexts(value, readRange);
  if (ranges.length === 0) throw new Refusal('an empty list admits nobody; add a range, or remove the field', value);
  return ranges;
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

function checkAddress(sourceRanges: readonly AddressRange[], origin: string, { from }: Arrival): Check {
  if (from === undefined) {
    const reason = `${origin} answers 403 to an address outside its sourceRanges; check one with --from ADDRESS`;
    return { condition: "the client's address is admitted", reason };
  }
  if (liesIn(from, sourceRanges)) return {};
  return {
    refusal: { status: 403, summary: '403 from the gateway: the address is not admitted' },
    reason: `${from} is outside the sourceRanges of ${origin}; call from one of those, or add a range`,
  };
}

/** A BlockList would find an IPv4 address in an IPv6 range such as ::/0, which the gateway does not. */
function liesIn(client: string, ranges: readonly AddressRange[]): boolean {
  const family = isIPv6(client) ? 'ipv6' : 'ipv4';
  const list = new BlockList();
  for (const { address, prefixLength } of ranges) {
    if (isIPv6(address) === isIPv6(client)) list.addSubnet(address, prefixLength, family);
  }
  return list.check(client, family);
}

/** Envoy puts this name into the details of a refusal: `rbac_access_denied_matched_policy[source_ranges]`. */
const RULE_NAME = 'source_ranges';

const CLIENT_ADDRESS = headerInput(CLIENT_ADDRESS_HEADER);

function decision(rbacAction: RBAC_Action) {
  return action(extension('action', ActionSchema, { name: RULE_NAME, action: rbacAction }));
}

/** An address that is missing, or cannot be read, lies in no range. */
function clientIn(ranges: readonly AddressRange[]) {
  const cidrRanges = ranges.map(({ address, prefixLength }) => ({ addressPrefix: address, prefixLen: prefixLength }));
  const value = extension('ranges', IpSchema, { cidrRanges, statPrefix: RULE_NAME });
  const predicate = { input: CLIENT_ADDRESS, matcher: { case: 'customMatch', value } } as const;
  return { matchType: { case: 'singlePredicate', value: predicate } } as const;
}

/** Answers 403 unless the client's address lies in a range of each policy that has `sourceRanges`. */
function filterSettingsOf(rule: Rule) {
  const all = allOf(rule, 'sourceRanges').map(clientIn);
  if (all.length === 0) return undefined;
  const admit = { predicate: and(all), onMatch: decision(RBAC_Action.ALLOW) };
  const matcher = { ...firstMatch([admit]), onNoMatch: decision(RBAC_Action.DENY) };
  return pack(RBACPerRouteSchema, { rbac: { matcher } });
}

export const SOURCE_RANGES: PolicyField<'sourceRanges', readonly AddressRange[]> = {
  name: 'sourceRanges',
  schema: SCHEMA,
  read: readSourceRanges,
  hashed: (ranges) => ranges.map(({ address, prefixLength }) => ({ address, prefixLength })),
  explain: (ranges, { list }) => `an address in ${list(ranges.map((each) => `${each.address}/${each.prefixLength}`))}`,
  guard: { obstacle: (_ranges, inputs) => addressObstacle(inputs), check: checkAddress },
  filters: [
    fixedFilter(extension('portico.source_ranges', RBACSchema, {}), { scope: 'policy', route: filterSettingsOf }),
  ],
};
