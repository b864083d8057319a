// An application could replay a caller's bearer token at every Service that takes it. The verdict notes such a token,
// and this filter removes it. It is a filter of its own because an authorization server, between the two, must still see it.

import { luaModule } from '../../envoy/lua/builder.ts';
import { allOf } from '../../model/policy.ts';
import type { Feature } from '../feature.ts';
import { authenticationFilter, runScript } from './notes.ts';

/** The namespace of the dynamic metadata that holds the Authorization header which the application must not get. */
export const WITHHELD = 'portico.withheld';

const SCRIPT = luaModule(new URL('token-guard.lua', import.meta.url), { WITHHELD });
const FILTER = authenticationFilter('portico.token-guard', SCRIPT);
const TURNED_ON = { [FILTER.name]: runScript() };

export const TOKEN_GUARD: Feature = {
  discoveredFilters: () => [{ ...FILTER, disabled: true }],
  policyFilters: [FILTER.name],
  needsProvider: true,
  route: (rule, kind) => (kind === 'forward' && allOf(rule, 'authentication').length > 0 ? TURNED_ON : undefined),
};
