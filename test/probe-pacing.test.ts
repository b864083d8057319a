import test from 'ava';
import { Readiness } from '../src/status/readiness.ts';
import { eventually } from './support/gateway.ts';

const CROWD = 100;

function withOneGateway(t, options) {
  const readiness = new Readiness(options);
  t.teardown(() => readiness.withdrawAll());
  readiness.setGateways([{ pod: 'gateway', address: '127.0.0.1' }]);
  return readiness;
}

/** A crowd of KIngresses that wait for a gateway which is still taking in its configuration. */
function crowd(t) {
  const probedAt = [];
  const readiness = withOneGateway(t, {
    probe: async () => void probedAt.push(performance.now()),
    isBusy: () => true,
    onProgress() {},
  });
  const began = performance.now();
  for (let index = 0; index < CROWD; index++) {
    readiness.demand(`shop/app-${index}`, [{ host: `app-${index}.test`, rule: {}, stamp: 'f' }]);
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

/** One KIngress in each of many namespaces, whose backends answer only when the test lets them. */
function tenants(t, count) {
  const unanswered = new Map();
  const proven = [];
  const readiness = withOneGateway(t, {
    probe: (_, { host }) => new Promise((resolve) => unanswered.set(host, resolve)),
    isBusy: () => false,
    onProgress: (id) => proven.push(id),
  });
  for (let index = 0; index < count; index++) {
    readiness.demand(`team-${index}/app`, [{ host: `${index}.test`, rule: {}, stamp: 'f' }]);
  }
  return { unanswered, proven };
}

test('a burst over many namespaces is probed 64 at a time, and each answer makes room for one more', async (t) => {
  const { unanswered, proven } = tenants(t, 100);
  await Promise.resolve();
  t.is(unanswered.size, 64);
  unanswered.get('0.test')();
  for (let turn = 0; turn < 100; turn++) await Promise.resolve();
  t.is(unanswered.size, 65);
  t.deepEqual(proven, ['team-0/app']);
});

test('silent backends in many namespaces do not keep another from being proven', async (t) => {
  const { unanswered, proven } = tenants(t, 100);
  await eventually('the last probe', () => unanswered.has('99.test'));
  unanswered.get('99.test')();
  await eventually('its proof', () => proven.length > 0);
  t.deepEqual(proven, ['team-99/app']);
});
