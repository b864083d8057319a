// docs/examples/kserve, step by step, with KServe's own controller, model server and SDK.
import { readFileSync } from 'node:fs';
import test from 'ava';
import { parse } from 'yaml';
import { steadyLoad } from '../harness/client.ts';
import { helm, RELEASE } from '../harness/helm.ts';
import { installKServe } from '../harness/kserve/install.ts';
import { porticoCluster } from '../harness/portico-cluster.ts';
import { fetchKServe } from '../harness/programs/kserve.ts';
import { inRepository } from '../harness/programs/repository.ts';
import { run } from '../harness/programs/run.ts';
import { waitFor } from '../harness/wait.ts';

const example = (file) => inRepository('docs/examples/kserve', file);
const MODEL = 'http://models.example.com/research/iris';
const PREDICT = '/v1/models/iris:predict';
const INFERENCE_SERVICES = {
  apiVersion: 'serving.kserve.io/v1beta1',
  kind: 'InferenceService',
  plural: 'inferenceservices',
};
const CONTAINER = { name: 'kserve-container', image: 'dev.local/iris' };

/** The operator's own values, with the example's host before the one that they had. */
const values = {
  image: 'net-portico:0',
  settings: {
    'shared-hosts': [
      ...parse(readFileSync(example('values.yaml'), 'utf8')).settings['shared-hosts'],
      { host: 'apps.example.com' },
    ],
  },
};

let portico;
let python;
let token;

/** The one command of docs/install.md, for installing, changing a setting and upgrading. */
const applyValues = (cluster) =>
  helm(cluster, ['upgrade', '--install', ...RELEASE, '--wait', '--values=-'], JSON.stringify(values));
const kubectl = (...args) => portico.cluster.kubectl(['--namespace=research', ...args]);
const patchModel = (spec) => kubectl('patch', 'inferenceservice/iris', '--type=merge', '-p', JSON.stringify({ spec }));
const modelStatus = async () => (await portico.object('research/iris', INFERENCE_SERVICES)).status;

/** A request with the token of an admitted client. */
function prediction(headers = { authorization: `Bearer ${token}` }) {
  const body = JSON.stringify({ instances: [[6.8, 2.8, 4.6, 1.4]] });
  return { method: 'POST', body, headers: { 'content-type': 'application/json', ...headers } };
}

const predict = () => portico.send(MODEL + PREDICT, prediction());
const untilPredicts = (expected) =>
  waitFor(`the prediction ${expected}`, async () => (await predict()).json?.predictions?.[0] === expected);
const answeringRevision = async () => (await predict()).json.revision;

/** Resolves to the first other revision that answers. */
function untilReplaced(revision) {
  return waitFor(`another revision than ${revision}`, async () => {
    const answering = await answeringRevision();
    return answering !== revision && answering;
  });
}

/** No request may fail during `change`, and the model's URL may never differ. */
async function underLoad(t, change) {
  const watchUrl = async () => {
    const { url } = await modelStatus();
    return { status: url === MODEL ? 200 : 'status.url is', body: url };
  };
  const loads = [steadyLoad(predict, { clients: 2, pauseMs: 20 }), steadyLoad(watchUrl, { clients: 1, pauseMs: 100 })];
  const stop = () => Promise.all(loads.map((load) => load.stop()));
  t.teardown(stop);
  await change();
  for (const { sent, failures } of await stop()) {
    t.true(sent > 0);
    t.deepEqual([...new Set(failures)], []);
  }
}

test.before(async () => {
  const kserve = await fetchKServe();
  python = kserve.python;
  const images = { 'kserve-controller': [kserve.controller], iris: [python, example('iris.py')] };
  portico = await porticoCluster({ serving: true, images, install: applyValues });
  const gateway = { disableIstioVirtualHost: true };
  await installKServe(portico.cluster, kserve.charts, { kserve: { controller: { gateway } } });
  await waitFor("KServe's webhook", () => kubectl('apply', '--filename', example('iris.yaml')));
  token = (await waitFor('a token', () => kubectl('create', 'token', 'default', '--audience=iris'))).trim();
});
test.after.always(() => portico?.stop());

test.serial("the model's status.url is its path, and KServe's SDK gets a prediction there", async (t) => {
  await kubectl('wait', '--for=condition=Ready', '--timeout=2m', 'inferenceservice/iris');
  const url = new URL((await modelStatus()).url);
  t.is(url.href, MODEL);
  const atGateway = `http://${portico.external.address}${url.pathname}`;
  const answer = await run([python, inRepository('test/harness/kserve/predict.py'), atGateway, url.host]);
  t.deepEqual(JSON.parse(answer).predictions, [1]);
});

test.serial('a transformer takes the path over', (t) =>
  underLoad(t, async () => {
    await patchModel({ transformer: { containers: [CONTAINER] } });
    await untilPredicts('versicolor');
    await waitFor('KServe to report the transformer', async () => (await modelStatus()).components.transformer?.url);
  }),
);

test.serial('a provider in the values, and one label, protect every component on every way in', async (t) => {
  const ways = [
    [MODEL],
    ['http://apps.example.com/research/iris-predictor'],
    ...['predictor', 'transformer'].flatMap((name) => [
      [`http://iris-${name}.research.example.com`],
      [`http://iris-${name}.research`, portico.local],
    ]),
  ];
  await underLoad(t, async () => {
    const before = await answeringRevision();
    values.settings['identity-providers'] = [{ name: 'cluster', issuer: 'kubernetes' }];
    await applyValues(portico.cluster);
    await kubectl('apply', '--filename', example('policy.yaml'));
    await kubectl('wait', '--for=condition=Ready', '--timeout=2m', 'servicepolicy/iris-clients');
    await kubectl('label', 'inferenceservice/iris', 'portico.knative.dev/policy=iris-clients');
    await untilReplaced(before);
    await kubectl('wait', '--for=condition=Ready', '--timeout=2m', 'ksvc', '--all');
  });
  for (const [url, listener] of ways) {
    t.is(await portico.reach(url + PREDICT, prediction({}), listener), 401, url);
    t.is(await portico.reach(url + PREDICT, prediction(), listener), 200, url);
  }
});

test.serial('the predictor has the path again when the transformer goes', (t) =>
  underLoad(t, async () => {
    await patchModel({ transformer: null });
    await kubectl('delete', 'ksvc/iris-transformer');
    await untilPredicts(1);
    await waitFor('its KIngress to go', async () => !(await portico.object('research/iris-transformer')));
  }),
);

test.serial('a canary shares the path with the revision before it', (t) =>
  underLoad(t, async () => {
    const before = await answeringRevision();
    const containers = [{ ...CONTAINER, env: [{ name: 'RELEASE', value: 'next' }] }];
    await patchModel({ predictor: { canaryTrafficPercent: 50, containers } });
    const canary = await untilReplaced(before);
    await kubectl('wait', '--for=condition=Ready', '--timeout=2m', 'ksvc/iris-predictor');
    const revisions = new Set();
    for (let count = 0; count < 50; count++) revisions.add(await answeringRevision());
    t.deepEqual([...revisions].sort(), [before, canary]);
  }),
);

test.serial('an upgrade replaces every pod of ours', (t) =>
  underLoad(t, async () => {
    const { cluster } = portico;
    const pods = () => [...cluster.pods('knative-serving', 'net-portico'), ...cluster.pods('portico-system')];
    const before = pods();
    Object.assign(values, { image: 'net-portico:1', gateway: { image: 'envoy:1' } });
    await applyValues(cluster);
    await waitFor('the old pods to go', () => !pods().some((pod) => before.includes(pod)));
  }),
);

test.serial('a request wakes the model from zero', async (t) => {
  await waitFor('the model to scale to zero', () =>
    portico.cluster.pods('research', 'iris-predictor').every(({ object }) => object.metadata.deletionTimestamp),
  );
  t.deepEqual((await predict()).json.predictions, [1]);
});
