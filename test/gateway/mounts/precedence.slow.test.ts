// The components of a platform's application share one path. test/cluster/kserve.test.ts has the real platform.
import test from 'ava';
import { startBackend } from '../../harness/backend.ts';
import { steadyLoad } from '../../harness/client.ts';
import { eventually, scenarios } from '../../harness/gateway.ts';
import { route, service, servingObject } from '../../harness/objects.ts';

const MODEL = 'http://models.test/iris/';
const scenario = scenarios(test, {
  backends: ['lab/predictor-1', 'lab/explainer-1', 'other/predictor-1'],
  base: {
    'shared-hosts': `
- host: models.test
  path-template: '/{{index .Labels "model"}}'
  precedence: {label: component, values: [transformer, predictor]}`,
  },
});

/** The Knative Service and its KIngress. */
function component(id, value, revision = `${value}-1`) {
  const labels = { model: 'iris', component: value };
  return [servingObject('Service', id, { labels }), route(id, revision, { labels })];
}

const predictor = component('lab/predictor', 'predictor');
const transformer = component('lab/transformer', 'transformer');
const urlOf = (gateway, id) => gateway.object(id).status.annotations['portico.knative.dev/url'];
const heldBy = (gateway, id) => eventually(`${id} to hold the mount`, () => urlOf(gateway, id) === MODEL);

scenario(
  'the earliest value has the path once it can serve, and no change of holder drops a request',
  async (t, gateway) => {
    await gateway.apply(predictor, component('lab/explainer', 'explainer'));
    await gateway.ready('lab/predictor', 'lab/explainer');
    t.is(urlOf(gateway, 'lab/explainer'), undefined);
    const load = steadyLoad(() => gateway.send(MODEL));

    // Neither of these rivals gets the path when it changes hands.
    await gateway.apply(
      component('other/transformer', 'transformer', 'predictor-1'),
      component('lab/twin', 'predictor'),
    );
    await gateway.until('other/transformer', 'False', /mount models\.test\/iris\/ is held by/);
    await gateway.until('lab/twin', 'False', /mount models\.test\/iris\/ is held by KIngress "lab\/predictor"/);
    await gateway.remove(component('lab/twin', 'predictor'));

    await gateway.apply(transformer, service('lab/transformer-1', []));
    await gateway.until('lab/transformer', 'Unknown');
    t.is(await gateway.reach(MODEL), 'lab/predictor-1');

    await gateway.apply(service('lab/transformer-1', await startBackend(t, 'transformer')));
    await gateway.until('lab/transformer', 'True', undefined, 'MountsReady');
    t.is(await gateway.reach(MODEL), 'transformer');
    await eventually('the predictor to give up its URL', () => !urlOf(gateway, 'lab/predictor'));
    t.is(gateway.condition('lab/predictor').status, 'True');
    t.is(await gateway.reach('http://predictor.lab.example.com'), 'lab/predictor-1');

    await gateway.remove(transformer[0]);
    t.is(await gateway.reach(MODEL), 'lab/predictor-1', 'before the garbage collector has reached the KIngress');
    await gateway.remove(transformer[1]);
    await heldBy(gateway, 'lab/predictor');
    const { sent, failures } = await load.stop();
    t.deepEqual(failures, []);
    t.true(sent > 0);
  },
);

scenario('only a holder that has served keeps the path while it is not Ready', async (t, gateway) => {
  await gateway.apply(transformer, service('lab/transformer-1', []));
  await heldBy(gateway, 'lab/transformer');
  await gateway.apply(predictor);
  await gateway.until('lab/predictor', 'True', undefined, 'MountsReady');
  t.is(await gateway.reach(MODEL), 'lab/predictor-1');

  await gateway.apply(service('lab/transformer-1', await startBackend(t, 'transformer')));
  await gateway.until('lab/transformer', 'True', undefined, 'MountsReady');
  await gateway.apply(component('lab/transformer', 'transformer', 'transformer-2'), service('lab/transformer-2', []));
  await gateway.until('lab/transformer', 'Unknown');
  t.not(await gateway.reach(MODEL), 'lab/predictor-1');
  await gateway.restartController();
  t.not(await gateway.reach(MODEL), 'lab/predictor-1');
});
