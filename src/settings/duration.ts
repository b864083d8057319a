import { quote, Refusal } from './refusal.ts';

const UNIT_NS: Readonly<Record<string, number>> = {
  ns: 1,
  us: 1e3,
  µs: 1e3,
  μs: 1e3,
  ms: 1e6,
  s: 1e9,
  m: 6e10,
  h: 36e11,
};
const TERM = /(\d+(?:\.\d*)?|\.\d+) *(ns|us|µs|μs|ms|s|m|h) */gy;

// Go and Envoy both overflow a little short of 300 years.
const MAX_HOURS = 876_000;

/** A Go duration in milliseconds, rounded up because 0 would turn a timeout off. */
export function readDurationMs(text: string): number {
  const terms = text.toLowerCase().replace(/^\+/, '');
  if (/^0+$/.test(terms)) return 0;
  let ns = 0;
  let consumed = 0;
  for (const [term, amount, unit = ''] of terms.matchAll(TERM)) {
    ns += Math.round(Number(amount) * (UNIT_NS[unit] ?? 0));
    consumed += term.length;
  }
  if (consumed === 0 || consumed < terms.length) {
    throw new Refusal(`${quote(text)} is not a duration; give each number a unit, as in 500ms, 30s or 1h30m`);
  }
  const ms = Math.ceil(ns / 1e6);
  if (ms > MAX_HOURS * 3_600_000) throw new Refusal(`${quote(text)} is too long; the limit is ${MAX_HOURS}h`);
  return ms;
}
