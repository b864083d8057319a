import { setImmediate as nextTurn } from 'node:timers/promises';
import test from 'ava';
import { WorkQueue } from '../../../src/kube/work-queue.ts';
import { silentLog } from '../../harness/scripted-api.ts';

/** A queue whose timers fire only when the test says so. That replaces a global, so these tests are serial. */
function queueOf(t, work, options = {}) {
  const timers = new Set();
  const real = { setTimeout, clearTimeout };
  t.teardown(() => Object.assign(globalThis, real));
  globalThis.setTimeout = (action, delayMs) => {
    const timer = { action, delayMs, unref: () => timer };
    timers.add(timer);
    return timer;
  };
  globalThis.clearTimeout = (timer) => timers.delete(timer);

  const runs = [];
  const record = async (key) => {
    runs.push(key);
    await work(key);
  };
  const queue = new WorkQueue({ purpose: 'test', concurrency: 1, log: silentLog, work: record, ...options });
  const settle = async () => {
    for (let turn = 0; turn < 20; turn++) await nextTurn();
  };
  return {
    queue,
    runs,
    settle,
    delays: () => [...timers].map(({ delayMs }) => delayMs),
    add(...keys) {
      for (const key of keys) queue.add(key);
      return settle();
    },
    fireTimers() {
      const due = [...timers];
      timers.clear();
      for (const { action } of due) action();
      return settle();
    },
  };
}

function failingFor(keys) {
  return (key) => {
    if (keys.has(key)) throw new Error('no');
  };
}

test.serial('each key backs off by its own failures, up to a limit, and starts afresh after a success', async (t) => {
  const failing = new Set(['old', 'new']);
  const { queue, add, delays, fireTimers } = queueOf(t, failingFor(failing));
  await add('old');
  const [first] = delays();
  await fireTimers();
  await add('new');
  t.deepEqual(delays(), [2 * first, first]);

  for (let failure = 0; failure < 12; failure++) await fireTimers();
  const [oldDelay, newDelay] = delays();
  t.is(oldDelay, newDelay);

  failing.clear();
  await fireTimers();
  t.is(queue.size, 0);
  failing.add('old');
  await add('old');
  t.deepEqual(delays(), [first]);
});

test.serial('a failing key holds up no other, and adding it again does not cut its back-off short', async (t) => {
  const { add, runs, fireTimers } = queueOf(t, failingFor(new Set(['bad'])));
  await add('bad', 'a');
  await add('bad', 'b');
  t.deepEqual(runs, ['bad', 'a', 'b']);
  await fireTimers();
  t.deepEqual(runs, ['bad', 'a', 'b', 'bad']);
});

test.serial('a key never runs twice at once, and additions during its run make one more run', async (t) => {
  let finish;
  const finished = new Promise((resolve) => {
    finish = resolve;
  });
  const { add, runs, settle } = queueOf(t, () => finished, { concurrency: 4 });
  await add('a', 'a');
  await add('a', 'a', 'b');
  t.deepEqual(runs, ['a', 'b']);
  finish();
  await settle();
  t.deepEqual(runs, ['a', 'b', 'a']);
});

test.serial('a key that is added during its least interval runs once, when that is over', async (t) => {
  const { queue, add, runs, fireTimers } = queueOf(t, () => {}, { minIntervalMs: 1000 });
  await add('a');
  await add('a', 'a', 'b');
  t.deepEqual(runs, ['a', 'b']);
  await fireTimers();
  await fireTimers();
  t.deepEqual(runs, ['a', 'b', 'a']);
  t.is(queue.size, 0);
});

test.serial('a cancelled key does not run, and no key runs after a stop', async (t) => {
  const { queue, add, runs, fireTimers } = queueOf(t, () => {});
  queue.add('delayed', 1000);
  for (const key of ['first', 'queued', 'kept']) queue.add(key);
  for (const key of ['delayed', 'first', 'queued']) queue.cancel(key);
  await fireTimers();
  queue.add('stopped');
  queue.stop();
  await add('late');
  t.deepEqual(runs, ['kept']);
});
