import { ActionSchema, RBAC_Action } from '../../generated/envoy/config/rbac/v3/rbac_pb.js';
import { RBACPerRouteSchema, RBACSchema } from '../../generated/envoy/extensions/filters/http/rbac/v3/rbac_pb.js';
import { IpSchema } from '../../generated/envoy/extensions/matching/input_matchers/ip/v3/ip_pb.js';
import { allOf } from '../../model/policy.ts';
import type { AddressRange } from '../../settings/policy/source-ranges.ts';
import { CLIENT_ADDRESS_HEADER, headerInput } from '../headers.ts';
import { extension, pack } from '../wire.ts';
import type { Feature } from './feature.ts';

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
