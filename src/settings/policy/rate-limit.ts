import { readDurationMs } from '../duration.ts';
import { quote, Refusal } from '../refusal.ts';
import { readChoice, readInteger } from '../scalars.ts';
import { fieldsOf, readText, type YamlValue } from '../yaml-value.ts';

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
