import test from 'ava';
import { Readiness } from '../src/readiness/readiness.ts';
import { eventually } from './support/gateway.ts';

const CROWD = 100;

/** A crowd of KIngresses that wait for a gateway which is still taking in its configuration. */
function crowd(t) {
  const probedAt = [];
  const readiness = new Readiness({
    probe: async () => void probedAt.push(performance.now()),
    isBusy: () => true,
    onProgress() {},
  });
  t.teardown(() => readiness.withdrawAll());
  readiness.setGateways([{ pod: 'gateway', address: '127.0.0.1' }]);
  const began = performance.now();
  for (let index = 0; index < CROWD; index++) {
    readiness.demand(`shop/app-${index}`, 'shop', [{ host: `app-${index}.test`, rule: { fingerprint: 'f' } }]);
  }
  return { readiness, probedAt, began };
}

test('a crowd gives a busy gateway more time than one KIngress would, but does not wait for ever', async (t) => {
  const { probedAt, began } = crowd(t);
  await eventually('every probe', () => probedAt.length === CROWD);
  t.true(probedAt[0] - began >= 3000);
});

test('an ACK ends the wait of those whom its round holds', async (t) => {
  const { readiness, probedAt, began } = crowd(t);
  await new Promise(setImmediate);
  readiness.hastenStale(began - 1);
  await new Promise(setImmediate);
  t.is(probedAt.length, 0);
  readiness.hastenStale(performance.now());
  await new Promise(setImmediate);
  t.is(probedAt.length, CROWD);
});
