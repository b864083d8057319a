import type { JsonObject } from '@bufbuild/protobuf';
import { LuaPerRouteSchema, LuaSchema } from '../../generated/envoy/extensions/filters/http/lua/v3/lua_pb.js';
import type { Rule } from '../../model/rule.ts';
import { extension, inlineText, pack } from '../wire.ts';
import type { Feature } from './feature.ts';

const SCRIPT_NAME = 'policy';

/**
 * A feature that runs a Lua script on the routes for which `contextOf` returns something. The script reads that from
 * `handle:filterContext()`, so no user's text is part of the script, and a policy changes nothing but routes.
 */
export function policyScript(
  filter: string,
  script: string,
  contextOf: (rule: Rule, kind: 'forward' | 'redirect') => JsonObject | undefined,
): Feature {
  const lua = { sourceCodes: { [SCRIPT_NAME]: inlineText(script) }, clearRouteCache: false, sharedVmId: filter };
  const override = { case: 'name', value: SCRIPT_NAME } as const;
  return {
    discoveredFilters: () => [{ ...extension(filter, LuaSchema, lua), disabled: true }],
    policyFilters: [filter],
    route(rule, kind) {
      const filterContext = contextOf(rule, kind);
      return filterContext && { [filter]: pack(LuaPerRouteSchema, { override, filterContext }) };
    },
  };
}
