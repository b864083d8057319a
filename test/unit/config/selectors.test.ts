import test from 'ava';
import { describeSelector, readSelector, selects } from '../../../src/config/selector.ts';

test("kubectl's form and the YAML form give one selector", (t) => {
  const yaml = `
matchLabels: {team: web}
matchExpressions:
  - {key: x, operator: DoesNotExist}
  - {key: env, operator: In, values: [b, a]}`;
  t.deepEqual(readSelector(yaml), readSelector('team=web,env in (a,b),!x'));
  t.is(describeSelector(readSelector(yaml)), '!x,env in (a,b),team=web');
});

test('requirements match as in Kubernetes, where a missing label satisfies the negative ones', (t) => {
  const samples: Record<string, string>[] = [{ k: 'a' }, { k: '' }, {}];
  const matches = (text: string) => samples.map((labels) => selects(readSelector(text), labels));
  t.deepEqual(matches('k=a'), [true, false, false]);
  t.deepEqual(matches('k='), [false, true, false]);
  t.deepEqual(matches('k notin (a,b)'), [false, true, true]);
  t.deepEqual(matches('k'), [true, true, false]);
  t.deepEqual(matches('!k'), [false, false, true]);
  t.deepEqual(matches('k,k!=a'), [false, true, false]);
  t.deepEqual(matches('{}'), [true, true, true]);
});

test('a property that every object inherits is not a label', (t) => {
  t.false(selects(readSelector('constructor'), {}));
});

test('a malformed selector is refused rather than read as a wider one', (t) => {
  t.throws(() => readSelector(','), { message: /is not a selector/ });
  t.throws(() => readSelector('team: web'), { message: /^"team" is not a field/ });
  t.throws(() => readSelector('env in (a,b'), { message: /is not a requirement/ });
  t.throws(() => readSelector('env in ()'), { message: '"env" In has no values; add one' });
  t.throws(() => readSelector('team=web ui'), { message: /^"web ui" is not a label value/ });
  t.throws(() => readSelector('matchExpressions: [{key: a}]'), { message: 'has no operator; add one' });
});
