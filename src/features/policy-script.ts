import type { JsonObject } from '@bufbuild/protobuf';
import { type LuaModule, luaFilter, runScript } from '../envoy/lua/builder.ts';
import type { Rule } from '../model/rule.ts';
import type { Feature } from './feature.ts';

const SCRIPT_NAME = 'policy';

/**
 * A feature that runs a Lua script on the routes for which `contextOf` returns something. The script reads that from
 * `handle:filterContext()`, so no user's text is part of the script, and a policy changes nothing but routes.
 */
export function policyScript(
  filter: string,
  script: LuaModule,
  contextOf: (rule: Rule, kind: 'forward' | 'redirect') => JsonObject | undefined,
): Feature {
  return {
    discoveredFilters: () => [{ ...luaFilter(filter, script, { scriptName: SCRIPT_NAME }), disabled: true }],
    policyFilters: [filter],
    route(rule, kind) {
      const filterContext = contextOf(rule, kind);
      return filterContext && { [filter]: runScript(SCRIPT_NAME, filterContext) };
    },
  };
}
