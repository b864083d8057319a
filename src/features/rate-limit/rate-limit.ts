import { hash } from 'node:crypto';
import type { JsonObject } from '@bufbuild/protobuf';
import { quote, Refusal } from '../../config/refusal.ts';
import { readChoice, readDurationMs, readInteger } from '../../config/scalars.ts';
import { fieldsOf, readText, type YamlValue } from '../../config/yaml-value.ts';
import { CLIENT_ADDRESS_HEADER } from '../../envoy/headers.ts';
import { HELPERS, luaModule } from '../../envoy/lua/builder.ts';
import { allOf } from '../../model/policy.ts';
import type { Rule } from '../../model/rule.ts';
import { policyScript } from '../policy-script.ts';
import { BUDGET_HEADERS, BUDGETS, chargeFor } from './budgets.ts';

const MAX_REQUESTS = 1_000_000;
const MIN_PERIOD_MS = 1000;
const MAX_PERIOD_MS = 24 * 3_600_000;

/** The budget of one gateway pod. */
export interface RateLimit {
  readonly requests: number;
  readonly periodMs: number;
  readonly by: 'service' | 'client';
}

export function readRateLimit(value: YamlValue): RateLimit {
  const fields = fieldsOf(value, ['requests', 'per', 'by']);
  const requests = fields.get('requests');
  const per = fields.get('per');
  const by = fields.get('by');
  if (!requests || !per) throw new Refusal('needs requests and per, as in {requests: 100, per: 1m}', value);
  return {
    requests: readText(requests, (text) => readInteger(text, 1, MAX_REQUESTS)),
    periodMs: readText(per, readPeriodMs),
    by: by ? readText(by, (text) => readChoice(text, ['service', 'client'])) : 'service',
  };
}

function readPeriodMs(text: string): number {
  const ms = readDurationMs(text);
  if (ms >= MIN_PERIOD_MS && ms <= MAX_PERIOD_MS) return ms;
  throw new Refusal(`${quote(text)} is not allowed; give the requests for a period from 1s to 24h`);
}

// A request is charged to each of its Service's budgets by a call to the gateway's own listener in budgets.ts.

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
