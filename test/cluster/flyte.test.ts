// The set-up of docs/examples/flyte, from its own files.
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { request } from 'node:http';
import { connect, createServer } from 'node:net';
import { pipeline, Readable } from 'node:stream';
import { json } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import test from 'ava';
import { listen } from '../../src/controller/pod.ts';
import { openPage } from '../harness/browser.ts';
import { helm, RELEASE } from '../harness/helm.ts';
import { answersWith } from '../harness/pods.ts';
import { porticoCluster } from '../harness/portico-cluster.ts';
import { requireInstalled } from '../harness/programs/installed.ts';
import { inRepository } from '../harness/programs/repository.ts';
import { run } from '../harness/programs/run.ts';
import { fetchPythonPackages } from '../harness/programs/sample-packages.ts';
import { ECHO_IMAGE, knativeService, serviceReady, showsUrl } from '../harness/serving.ts';

const example = (file) => inRepository('docs/examples/flyte', file);
const PORT = 30080;
const urlOf = (app) => `http://localhost:${PORT}/forecasts/development/${app}`;
const labelsOf = (app) => ({
  'flyte.org/project': 'forecasts',
  'flyte.org/domain': 'development',
  'flyte.org/app-name': app,
});
let portico;

test.before(async () => {
  requireInstalled('chromium', 'curl');
  const dashboard = [await fetchPythonPackages(), '-m', 'streamlit', 'run', example('dashboard.py')];
  // Chromium drops its requests when a pod's interface comes or goes on the node, so nothing may scale to zero.
  const serving = { 'config-autoscaler': { 'enable-scale-to-zero': 'false' } };
  const values = ['--set=image=net-portico:0', '--values', example('values.yaml')];
  const install = (cluster) => helm(cluster, ['upgrade', '--install', ...RELEASE, '--wait', ...values]);
  portico = await porticoCluster({ serving, install, images: { ...ECHO_IMAGE, dashboard } });
  const { cluster } = portico;
  await cluster.kubectl(['apply', '--filename', example('dashboard.yaml')]);
  await portico.apply(knativeService('flyte/upload-77c1', { labels: labelsOf('upload') }));
  // A node port answers on the node's address. This is the port mapping of a kind or k3d cluster.
  const mapping = createServer((client) => pipeline(client, connect(PORT, cluster.nodeAddress), client, () => {}));
  await listen(mapping.unref(), { port: PORT, host: '127.0.0.1' });
});
test.after.always(() => portico?.stop());

test.serial('the URL is in a Service’s status before its first revision is Ready', async (t) => {
  await portico.apply(knativeService('flyte/stuck-0b3e', { image: 'unpublished', labels: labelsOf('stuck') }));
  const status = await showsUrl(portico, 'flyte/stuck-0b3e', urlOf('stuck'));
  t.is(status.latestReadyRevisionName, undefined);
  t.is(await portico.object('flyte/stuck-0b3e'), undefined);
});

test.serial('a gzip-encoded, chunked upload arrives intact', async (t) => {
  await serviceReady(portico, 'flyte/upload-77c1');
  const body = gzipSync(randomBytes(2 * 1024 * 1024).toString('hex'));
  const chunks = Array.from({ length: Math.ceil(body.length / 50_000) }, (_, index) =>
    body.subarray(index * 50_000, (index + 1) * 50_000),
  );
  const upload = request(`${urlOf('upload')}/files`, {
    method: 'POST',
    family: 4,
    headers: { 'content-encoding': 'gzip' },
  });
  Readable.from(chunks).pipe(upload);
  const [response] = await once(upload, 'response');
  t.like(await json(response), {
    url: '/files',
    sha256: createHash('sha256').update(body).digest('hex'),
    headers: { host: `localhost:${PORT}`, 'content-encoding': 'gzip', 'transfer-encoding': 'chunked' },
  });
});

test.serial('Flyte’s own check, a HEAD request for the URL, gets 200 and no redirect', async (t) => {
  await serviceReady(portico, 'flyte/dashboard-4f2a');
  const { url } = await showsUrl(portico, 'flyte/dashboard-4f2a', urlOf('dashboard'));
  const answer = await run(['curl', '-sI', '--noproxy', '*', url]);
  t.regex(answer, /^HTTP\/1\.1 200 /);
  t.notRegex(answer, /^location:/im);
});

test.serial('Streamlit loads under its mount, and a click on its button changes the page', async (t) => {
  const { page, seen } = await openPage(t);
  // The page's relative links work only under a final slash, so a browser is redirected to it.
  await page.goto(urlOf('dashboard'));
  await page.getByText('Forecasts run: 0').waitFor();
  await page.getByRole('button', { name: 'Run a forecast' }).click();
  await page.getByText('Forecasts run: 1').waitFor();

  const base = `${urlOf('dashboard')}/`;
  t.is(page.url(), base);
  t.true(seen.urls.includes(`${base.replace('http', 'ws')}_stcore/stream`));
  t.true(seen.urls.some((url) => url.startsWith(`${base}static/`) && url.endsWith('.js')));
  t.deepEqual(seen.failures, []);
});

test.serial('no object is created for an application', async (t) => {
  const kubectl = (args) => portico.cluster.kubectl(args);
  const kinds = (await kubectl(['api-resources', '--verbs=list', '--namespaced', '--output=name'])).trim().split('\n');
  const wanted = kinds.filter((kind) => !kind.startsWith('events'));
  const { items } = JSON.parse(await kubectl(['get', wanted.join(), '--all-namespaces', '--output=json']));
  const ofApplication = items.filter((item) => JSON.stringify(item).includes('dashboard-4f2a'));
  t.deepEqual(
    ofApplication
      .filter(({ metadata }) => !metadata.ownerReferences && !metadata.labels?.['serving.knative.dev/revision'])
      .map(({ apiVersion, kind }) => `${kind}.${apiVersion}`),
    ['Service.serving.knative.dev/v1'],
  );
  t.is(ofApplication.filter(({ kind }) => kind === 'Ingress').length, 1);
});

test.serial('making a Service cluster-local withdraws its mount', async (t) => {
  const label = 'networking.knative.dev/visibility=cluster-local';
  await portico.cluster.kubectl(['label', 'ksvc/upload-77c1', '--namespace=flyte', label]);
  const { url } = await showsUrl(portico, 'flyte/upload-77c1', 'http://upload-77c1.flyte.svc.cluster.local');
  await answersWith(portico, urlOf('upload'), 404);
  t.is(await portico.reach(url, {}, portico.local), 'upload-77c1-v1');
});
