// Pods and outsiders share a rule's route wherever they can, and each meets its own set of the policies.
import test from 'ava';
import { service } from '../../harness/objects.ts';
import { OFFICE_ONLY } from '../../harness/policies.ts';
import { answering, shaped, trafficScenarios, waysInto, withEveryWayIn } from '../../harness/shaped-traffic.ts';

const scenario = trafficScenarios(test, { compress: false, stickyRevision: false });

const ORIGIN = 'https://shop.example';
const LONG_TEXT = answering({ 'content-type': 'text/plain', body: 'a'.repeat(500) });
const SPLIT = { app: 50, other: 50 };

/** Each field has a value, and a way to tell by requests whether it holds. */
const FIELDS = {
  sourceRanges: [OFFICE_ONLY.sourceRanges, async (send) => (await send()).status === 403],
  rateLimit: [{ requests: 1, per: '1h' }, async (send) => (await send()) && (await send()).status === 429],
  cors: [
    { allowOrigins: [ORIGIN] },
    async (send) => (await send({ origin: ORIGIN })).headers['access-control-allow-origin'] === ORIGIN,
  ],
  responseHeaders: [{ set: { 'x-mark': 'set' } }, async (send) => (await send()).headers['x-mark'] === 'set'],
  compress: [true, async (send) => (await send({ 'accept-encoding': 'gzip' })).headers['content-encoding'] === 'gzip'],
  grpcWeb: [
    true,
    async (send) => /grpc-web/.test((await send({ 'content-type': 'application/grpc-web' })).headers['content-type']),
  ],
  stickyRevision: [true, async (send) => /^portico-revision-/.test((await send()).headers['set-cookie'])],
};

async function holds(gateway, field, url) {
  const [, isMet] = FIELDS[field];
  return {
    outside: await isMet((headers) => gateway.send(url + LONG_TEXT, { headers })),
    pods: await isMet((headers) => gateway.sendLocal(url + LONG_TEXT, { headers })),
  };
}

for (const [field, [value, isMet]] of Object.entries(FIELDS)) {
  scenario(`${field} holds for pods only with clusterLocal, by every way in`, async (t, { gateway, app }) => {
    const name = field.toLowerCase();
    for (const clusterLocal of [false, true, false]) {
      const objects = withEveryWayIn(`shop/${name}`, { [field]: value, clusterLocal }, SPLIT);
      await gateway.apply(service('shop/other', app), objects);
      for (const url of waysInto(`shop/${name}`)) {
        t.deepEqual(await holds(gateway, field, url), { outside: true, pods: clusterLocal }, url);
      }
      const byLocalName = (headers) => gateway.sendLocal(`http://${name}.shop.svc/${LONG_TEXT}`, { headers });
      t.is(await isMet(byLocalName), clusterLocal);
    }
  });
}

scenario("an operator's false that lacks clusterLocal leaves pods the tenant's true", async (t, { gateway, app }) => {
  const spec = { compress: true, stickyRevision: true, clusterLocal: true };
  await gateway.apply(service('bank/other', app), shaped('bank/mixed', spec, SPLIT));
  for (const field of ['compress', 'stickyRevision']) {
    t.deepEqual(await holds(gateway, field, 'http://mixed.bank.example.com/'), { outside: false, pods: true }, field);
  }
});

scenario('pods get a route of their own only where a policy changes the route itself', async (t, { gateway }) => {
  const routesOf = async (id, spec) => {
    await gateway.apply(shaped(id, spec));
    const dump = await gateway.admin('/config_dump');
    return dump.split(`"name": "${id}/spec.rules[1]`).length - 1;
  };
  const plain = await routesOf('shop/unguarded', {});
  t.is(await routesOf('shop/filtered', { ...OFFICE_ONLY, compress: true }), plain);
  t.is(await routesOf('shop/reshaped', { responseHeaders: { remove: ['x-debug'] } }), plain + 2);
});
