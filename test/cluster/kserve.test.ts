// The set-up of docs/examples/kserve, on Knative Services that are named and labelled as KServe's are.
import test from 'ava';
import { porticoCluster } from '../harness/portico-cluster.ts';
import { inRepository } from '../harness/programs/repository.ts';
import { ECHO_IMAGE, knativeService, serviceReady, showsUrl } from '../harness/serving.ts';

const BASE = 'http://models.example.com/research/iris';
const PREDICTION = { method: 'POST', body: '{"instances": [[1, 2]]}' };
let portico;

function component(name, { labels, ...options } = {}) {
  return knativeService(`research/iris-${name}`, {
    labels: { 'serving.kserve.io/inferenceservice': 'iris', component: name, ...labels },
    traffic: [{ latestRevision: true, percent: 100 }],
    ...options,
  });
}

test.before(async () => {
  portico = await porticoCluster({ serving: true, images: ECHO_IMAGE });
  await portico.cluster.kubectl(['apply', '--filename', inRepository('docs/examples/kserve/config-portico.yaml')]);
  await portico.apply(component('predictor'), component('transformer'));
});
test.after.always(() => portico?.stop());

test.serial('a predictor and a transformer each have a URL, to which /v1/models/… can be appended', async (t) => {
  for (const name of ['predictor', 'transformer']) {
    await serviceReady(portico, `research/iris-${name}`);
    const { url } = await showsUrl(portico, `research/iris-${name}`, `${BASE}/${name}`);
    const { json } = await portico.send(`${url}/v1/models/iris:predict`, PREDICTION);
    t.like(json, { backend: `iris-${name}-v1`, url: '/v1/models/iris:predict' });
    t.like((await portico.send(url)).json, { backend: `iris-${name}-v1`, url: '/' });
  }
});

test.serial('the predictor answers at the cluster-local name that KServe gives the transformer', async (t) => {
  const url = 'http://iris-predictor.research/v1/models/iris:predict';
  t.is(await portico.reach(url, PREDICTION, portico.local), 'iris-predictor-v1');
});

test.serial('a canary rollout keeps the path, and its tag "prev" is no conflict', async (t) => {
  const traffic = [
    { latestRevision: true, percent: 50 },
    { revisionName: 'iris-predictor-v1', percent: 50, tag: 'prev' },
  ];
  await portico.apply(component('predictor', { version: 'v2', traffic }));
  await serviceReady(portico, 'research/iris-predictor');
  const status = await showsUrl(portico, 'research/iris-predictor', `${BASE}/predictor`);
  const answers = new Set();
  for (let count = 0; count < 50; count++) answers.add(await portico.reach(`${status.url}/v1/models/iris`));
  t.deepEqual([...answers].sort(), ['iris-predictor-v1', 'iris-predictor-v2']);

  const previous = status.traffic.find(({ tag }) => tag === 'prev').url;
  t.is(previous, 'http://prev-iris-predictor.research.example.com');
  t.is(await portico.reach(`${previous}/v1/models/iris`), 'iris-predictor-v1');
});
