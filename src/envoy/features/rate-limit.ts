// A request is charged to each of its Service's budgets by a call to the gateway's own listener in budgets.ts.

import { hash } from 'node:crypto';
import type { JsonObject } from '@bufbuild/protobuf';
import { allOf } from '../../model/policy.ts';
import type { Rule } from '../../model/rule.ts';
import { BUDGET_HEADERS, BUDGETS, chargeFor } from '../budgets.ts';
import { CLIENT_ADDRESS_HEADER } from '../headers.ts';
import { HELPERS, luaModule } from '../lua/builder.ts';
import { policyScript } from './policy-script.ts';

const CONSTANTS = { BUDGET_HEADERS, BUDGETS, CLIENT_ADDRESS_HEADER };
const SCRIPT = luaModule(new URL('rate-limit.lua', import.meta.url), CONSTANTS, [HELPERS]);

export const RATE_LIMIT = policyScript('portico.rate_limit', SCRIPT, contextOf);

function contextOf(rule: Rule, kind: 'forward' | 'redirect'): JsonObject | undefined {
  const all = allOf(rule, 'rateLimit');
  if (kind === 'redirect' || all.length === 0) return undefined;
  // A client's own budget is charged first, so that a client who has used it up takes nothing from the others.
  const inOrder = [...all.filter(({ by }) => by === 'client'), ...all.filter(({ by }) => by === 'service')];
  const { namespace, name, budgetHolder = name } = rule.service;
  const limits = inOrder.map((limit) => {
    const { requests, periodMs, by } = limit;
    const { kind, cost, tokensPerSecond } = chargeFor(limit);
    const key = hash('sha256', `${namespace}/${budgetHolder} ${requests} ${periodMs} ${by}`, 'base64url');
    return { key: key.slice(0, 20), kind, cost, tokens_per_second: tokensPerSecond, by_client: by === 'client' };
  });
  // Two policies with the very same limit have one budget, which a request must not be charged to twice.
  return { limits: [...new Map(limits.map((limit) => [limit.key, limit])).values()] };
}
