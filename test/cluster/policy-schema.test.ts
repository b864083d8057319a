// What the API server takes of a ServicePolicy's `allow` and `public`, and what kubectl makes of an empty field.
import test from 'ava';
import { pathOf, SERVICE_POLICIES } from '../../src/api/names.ts';
import { parseServicePolicy } from '../../src/settings/policy.ts';
import { namespace, servicePolicy } from '../harness/objects.ts';
import { porticoCluster } from '../harness/portico-cluster.ts';

const STAFF = { claim: 'groups', values: ['staff'] };
const allowing = (...allow) => ({ authentication: { provider: 'corp', allow } });
let portico;

/** This request asks for no validation of fields, as many clients do not. It stores nothing. */
function tryToCreate(spec) {
  const path = `${pathOf(SERVICE_POLICIES, { namespace: 'shop' })}?dryRun=All&fieldValidation=Ignore`;
  return portico.cluster.client.request('POST', path, { body: servicePolicy('shop/trial', spec) });
}

test.before(async () => {
  portico = await porticoCluster();
  await portico.apply(namespace('shop'));
});
test.after.always(() => portico?.stop());

test('every kind of entry is stored as it is written, up to the limits', async (t) => {
  const conditions = [STAFF, { emailDomain: 'Example.com' }, { anyone: true }];
  const longest = { claim: 'groups', values: Array(64).fill('x'.repeat(256)) };
  const specs = [
    allowing(...conditions, { all: conditions }),
    allowing(...Array(16).fill(longest)),
    allowing(...Array(16).fill({ all: Array(8).fill(STAFF) })),
    { authentication: { provider: 'corp' } },
    { public: true, compress: true },
    { public: false, sourceRanges: ['10.0.0.0/8'] },
  ];
  for (const spec of specs) {
    const stored = await tryToCreate(spec);
    t.deepEqual(stored.spec, spec);
    t.is(parseServicePolicy(stored).fault, undefined);
  }
});

test('the API server and the controller both refuse what is empty, mixed, misspelt or contradictory', async (t) => {
  const conditions = [
    ...[{}, null, { claim: 'groups' }, { values: ['staff'] }, { anyone: false }, { anyone: null }],
    ...[{ emailDomain: '' }, { emailDomain: '*.example.com' }, { emailDomian: 'example.com' }],
    ...[
      { ...STAFF, anyone: true },
      { emailDomain: 'example.com', anyone: true },
      { emailDomain: null, anyone: true },
    ],
    ...[{ ...STAFF, emailDomain: null }, { all: [] }, { all: null }, { all: null, anyone: true }],
  ];
  const specs = [
    ...conditions.flatMap((condition) => [allowing(condition), allowing({ all: [STAFF, condition] })]),
    allowing({ all: [{ all: [STAFF] }] }),
    { public: true, ...allowing(STAFF) },
    { public: true, sourceRanges: ['10.0.0.0/8'] },
  ];
  for (const spec of specs) {
    await t.throwsAsync(tryToCreate(spec), { message: /is invalid/ }, JSON.stringify(spec));
    t.truthy(parseServicePolicy(servicePolicy('shop/trial', spec)).fault, JSON.stringify(spec));
  }
});

test('a spec or a clusterLocal that kubectl applies empty makes the policy invalid', async (t) => {
  const emptied = { spec: null, 'spec.clusterLocal': { ...allowing(STAFF), clusterLocal: null } };
  for (const [field, spec] of Object.entries(emptied)) {
    const id = `shop/${field.toLowerCase()}`;
    await portico.cluster.kubectl(['apply', '--filename=-'], JSON.stringify({ ...servicePolicy(id, {}), spec }));
    const { message } = await portico.until(id, 'False', /was applied empty/, SERVICE_POLICIES);
    t.true(message.startsWith(`${field}: `), message);
  }
});
