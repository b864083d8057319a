import { hash } from 'node:crypto';
import { quote, Refusal } from '../../config/refusal.ts';
import { readChoice, readDurationMs, readInteger } from '../../config/scalars.ts';
import { readText, type YamlValue } from '../../config/yaml-value.ts';
import { CLIENT_ADDRESS_HEADER } from '../../envoy/headers.ts';
import { HELPERS, luaFilter, luaModule, runScript } from '../../envoy/lua/builder.ts';
import { allOf } from '../../model/policy.ts';
import type { Rule } from '../../model/rule.ts';
import { fixedFilter } from '../feature.ts';
import { fieldsIn, objectSchema, type PolicyField, validated } from '../policy-field.ts';

const MAX_REQUESTS = 1_000_000;
const MIN_PERIOD_MS = 1000;
const MAX_PERIOD_MS = 24 * 3_600_000;

/** The budget of one gateway pod. */
interface RateLimit {
  readonly requests: number;
  readonly periodMs: number;
  readonly by: 'service' | 'client';
}

const SCHEMA = objectSchema(
  {
    description: 'A budget of requests for each gateway pod. A request beyond it gets 429, with Retry-After.',
    required: ['requests', 'per'],
  },
  {
    requests: {
      description: 'How many requests are served in each period.',
      type: 'integer',
      minimum: 1,
      maximum: MAX_REQUESTS,
    },
    per: {
      description: 'The period, from 1s to 24h.',
      type: 'string',
      maxLength: 32,
      ...validated({
        rule: "duration(self) >= duration('1s') && duration(self) <= duration('24h')",
        message: 'write a period from 1s to 24h, such as 1m',
      }),
    },
    by: {
      description: `With service, the default, all clients share one budget. With client, each signed-in user has one,
        or else each address.`,
      type: 'string',
      enum: ['service', 'client'],
    },
  },
);

function readRateLimit(value: YamlValue): RateLimit {
  const fields = fieldsIn(value, SCHEMA);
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

function describePeriod(periodMs: number): string {
  if (periodMs % 3_600_000 === 0) return `${periodMs / 3_600_000}h`;
  return periodMs % 60_000 === 0 ? `${periodMs / 60_000}m` : `${periodMs / 1000}s`;
}

/** A route states a limit as a bucket of this many tokens, with the cost of a request and the rate of refilling. */
const TOKENS = 1_000_000_000;

const SHARED_MEMORY = luaModule(new URL('shared-memory.lua', import.meta.url));
export const BUDGETS = luaModule(new URL('budgets.lua', import.meta.url), {}, [SHARED_MEMORY]);
const CONSTANTS = { CLIENT_ADDRESS_HEADER, TOKENS };
const SCRIPT = luaModule(new URL('rate-limit.lua', import.meta.url), CONSTANTS, [BUDGETS, HELPERS]);
const SCRIPT_NAME = 'policy';

function filterSettingsOf(rule: Rule) {
  const all = allOf(rule, 'rateLimit');
  if (all.length === 0) return undefined;
  const { namespace, name, budgetHolder = name } = rule.service;
  const limits = all.map(({ requests, periodMs, by }) => ({
    key: `${namespace}/${hash('sha256', `${budgetHolder} ${requests} ${periodMs} ${by}`, 'base64url').slice(0, 12)}`,
    cost: TOKENS / requests,
    tokens_per_second: TOKENS / (periodMs / 1000),
    by_client: by === 'client',
  }));
  // Two policies with the very same limit have one budget, which a request must not be charged to twice.
  return runScript(SCRIPT_NAME, { limits: [...new Map(limits.map((limit) => [limit.key, limit])).values()] });
}

export const RATE_LIMIT: PolicyField<'rateLimit', RateLimit> = {
  name: 'rateLimit',
  schema: SCHEMA,
  read: readRateLimit,
  hashed: ({ requests, periodMs, by }) => ({ requests, periodMs, by }),
  explain({ requests, periodMs, by }) {
    const count = `${requests.toLocaleString('en')} ${requests === 1 ? 'request' : 'requests'}`;
    const whose = by === 'client' ? 'from each client' : 'from all clients together';
    return `at most ${count} in ${describePeriod(periodMs)} ${whose}, on each gateway pod`;
  },
  filters: [
    fixedFilter(luaFilter('portico.rate_limit', SCRIPT, { scriptName: SCRIPT_NAME }), {
      scope: 'policy',
      route: filterSettingsOf,
    }),
  ],
};
