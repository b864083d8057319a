// Two pods' renewals, with the test as the link between them, so that it can be slow.
import test from 'ava';
import { Renewals } from '../../../src/features/authentication/sign-in/service/renewals.ts';
import { eventually } from '../../harness/wait.ts';

const NOW = 1_800_000_000_000;

/** What a pod tells piles up in `told`. The pods are sorted, so the first wins a tie. */
function twoPods(t) {
  const pods = [new Renewals(() => NOW), new Renewals(() => NOW)].sort((a, b) => (a.pod < b.pod ? -1 : 1));
  return pods.map((renewals) => {
    const told = [];
    const listen = async () => {
      for await (const each of renewals.changes(new AbortController().signal)) told.push(each);
    };
    void listen();
    t.teardown(() => renewals.close());
    return { renewals, told };
  });
}

/** Resolves to the number of changes that have passed. */
async function deliver(from, to) {
  await new Promise(setImmediate);
  const changes = from.told.splice(0);
  for (const each of changes) to.renewals.take(each);
  return changes.length;
}

test('nobody waits for a renewal that a pod has left to another, however late that is heard', async (t) => {
  const [first, second] = twoPods(t);
  const winning = first.renewals.begin('g', async () => 'unanswered');
  const losing = second.renewals.begin('g', async () => t.fail('both pods have asked the provider'));
  const outcomes = [first.renewals.outcomeOf(winning), second.renewals.outcomeOf(losing)];
  await deliver(first, second);
  t.is(await outcomes[0], 'unanswered');
  await deliver(first, second);
  t.is(await outcomes[1], 'unanswered');
  await deliver(second, first);
  t.is(first.renewals.find('g'), undefined);
});

test("the pod that loses a tie gets the other's result", async (t) => {
  const [first, second] = twoPods(t);
  const answer = new EventTarget();
  first.renewals.begin('g', () => new Promise((resolve) => answer.addEventListener('go', () => resolve('refused'))));
  const losing = second.renewals.begin('g', async () => t.fail('both pods have asked the provider'));
  const outcome = second.renewals.outcomeOf(losing);
  await Promise.all([deliver(first, second), deliver(second, first)]);
  await eventually('the second pod to withdraw', () => deliver(second, first));
  answer.dispatchEvent(new Event('go'));
  await deliver(first, second);
  t.is(await outcome, 'refused');
});

test('pods whose memories are full do not pass what they have forgotten back and forth', async (t) => {
  const [first, second] = twoPods(t);
  const result = (number) => ({ generation: `g${number}`, pod: 'gone', at: NOW - 9000 + number, outcome: 'refused' });
  for (let number = 0; number < 5100; number++) second.renewals.take(result(number));
  for (let number = 0; number < 5110; number++) first.renewals.take(result(number));
  const passed = [];
  for (let round = 0; round < 3; round++) passed.push((await deliver(second, first)) + (await deliver(first, second)));
  t.is(passed.at(-1), 0);
  for (const { renewals } of [first, second]) t.is(renewals.find('g5109')?.outcome, 'refused');
});
