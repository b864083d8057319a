import test from 'ava';
import { pino } from 'pino';
import { EndedSessions, newRecord } from '../../../src/features/authentication/sign-in/service/ended-sessions.ts';
import { configMap } from '../../harness/objects.ts';
import { eventually } from '../../harness/wait.ts';

const NOW = 1_800_000_000_000;
const session = (user, number, endsAt = NOW + 1) => ({
  id: `s${number}`,
  issuer: 'corp',
  claims: { sub: user },
  beganAt: number,
  endsAt,
});
const range = (from, to) => Array.from({ length: to - from }, (_, index) => from + index);

/** One pod, and the record that it shares. `restarted` is another pod that starts on that record. */
function start(t, data = newRecord(0)) {
  const shared = { configMap: configMap('record', data), isDown: false };
  const podOn = () => {
    const save = async (saved) => {
      if (shared.isDown) throw new Error('the API server is down');
      shared.configMap = saved;
      pod.follow(saved);
    };
    const pod = new EndedSessions(save, () => NOW, pino({ level: 'silent' }));
    pod.follow(shared.configMap);
    t.teardown(() => pod.stop());
    return pod;
  };
  const pod = podOn();
  const end = async (sessions) => {
    for (const each of sessions) pod.add(each);
    await eventually('the record', () => podOn().has(sessions.at(-1)));
  };
  return Object.assign(shared, { pod, restarted: podOn, end });
}

test('a user who signs out again and again ends no session of another, and fills nothing', async (t) => {
  const record = start(t);
  const ended = range(10, 1010).map((number) => session('eve', number));
  await record.end(ended);
  const pod = record.restarted();
  t.true(ended.every((each) => pod.has(each)));
  t.deepEqual(
    [session('ada', 1), session('eve', 2000)].map((each) => pod.has(each)),
    [false, false],
  );
  t.is(Object.keys(record.configMap.data).length, 52);
});

test('a full record ends the oldest sessions of all, and forgets no sign-out', async (t) => {
  const full = Object.fromEntries(range(1000, 6000).map((number) => [`user${number}.s`, `${number} ${NOW + 1}`]));
  const record = start(t, { ...newRecord(0), ...full });
  const ended = [session('a', 5), session('b', 7000), session('c', 7001)];
  await record.end(ended);
  const pod = record.restarted();
  t.true(ended.every((each) => pod.has(each)));
  t.deepEqual(
    [1001, 1002].map((number) => pod.has(session('ada', number))),
    [true, false],
  );
  t.is(Object.keys(record.configMap.data).length, 5001);
});

test('a sign-out holds at once, and is saved when the API server is back', async (t) => {
  const record = start(t, { ...newRecord(0), 'old.s': `1 ${NOW}` });
  record.isDown = true;
  record.pod.add(session('ada', 5));
  t.true(record.pod.has(session('ada', 5)));
  await new Promise(setImmediate);
  t.false(record.restarted().has(session('ada', 5)));
  record.isDown = false;
  await eventually('the record', () => record.restarted().has(session('ada', 5)));
  t.false('old.s' in record.configMap.data, 'an entry goes when its session would have ended anyway');
});

test('the record of 0.3.0 opens, and an entry that cannot be read ends what it covers', (t) => {
  const { pod } = start(t, { all: `3 ${NOW + 1}`, '660ff4167e85.s5': `5 ${NOW + 1}` });
  t.deepEqual(
    [3, 4, 5].map((number) => pod.has(session('ada', number))),
    [true, false, true],
  );
  t.true(start(t, { all: 'soon' }).pod.has(session('ada', NOW)));
});
