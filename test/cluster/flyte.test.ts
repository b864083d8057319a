// The set-up of docs/examples/flyte, from its own files.
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { request } from 'node:http';
import { connect, createServer } from 'node:net';
import { pipeline, Readable } from 'node:stream';
import { json } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import test from 'ava';
import { chromium } from 'playwright-core';
import { installedPath, requireInstalled } from '../../hack/programs/installed.ts';
import { inRepository } from '../../hack/programs/repository.ts';
import { fetchStreamlit } from '../../hack/programs/streamlit.ts';
import { listen } from '../../src/net/listen.ts';
import { porticoCluster } from '../support/cluster.ts';
import { answersWith } from '../support/gateway-pods.ts';
import { ECHO_IMAGE, knativeService, serviceReady, showsUrl } from '../support/serving.ts';

const example = (file) => inRepository('docs/examples/flyte', file);
const PORT = 30080;
const urlOf = (app) => `http://localhost:${PORT}/forecasts/development/${app}/`;
const labelsOf = (app) => ({
  'flyte.org/project': 'forecasts',
  'flyte.org/domain': 'development',
  'flyte.org/app-name': app,
});
let portico;

test.before(async () => {
  requireInstalled('chromium');
  const dashboard = [...(await fetchStreamlit()), 'run', example('dashboard.py')];
  portico = await porticoCluster({ serving: true, images: { ...ECHO_IMAGE, dashboard } });
  const { cluster } = portico;
  await cluster.kubectl(['apply', '--filename', example('')]);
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
  const upload = request(`${urlOf('upload')}files`, {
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

test.serial('Streamlit loads under its mount, and a click on its button changes the page', async (t) => {
  await serviceReady(portico, 'flyte/dashboard-4f2a');
  await showsUrl(portico, 'flyte/dashboard-4f2a', urlOf('dashboard'));
  const browser = await chromium.launch({
    executablePath: installedPath('chromium'),
    args: ['--disable-gpu', '--disable-quic', '--no-proxy-server'],
  });
  t.teardown(() => browser.close());
  const page = await browser.newPage();
  page.setDefaultTimeout(120_000);
  const [sockets, responses] = [[], []];
  page.on('websocket', (socket) => sockets.push(socket.url()));
  page.on('response', (response) => responses.push({ url: response.url(), status: response.status() }));

  // Without the final slash, as people type it: the page's relative links work only after the redirect.
  await page.goto(urlOf('dashboard').slice(0, -1));
  await page.getByText('Forecasts run: 0').waitFor();
  await page.getByRole('button', { name: 'Run a forecast' }).click();
  await page.getByText('Forecasts run: 1').waitFor();

  t.is(page.url(), urlOf('dashboard'));
  t.deepEqual(new Set(sockets), new Set([`${urlOf('dashboard').replace('http', 'ws')}_stcore/stream`]));
  t.true(responses.some(({ url }) => url.startsWith(`${urlOf('dashboard')}static/`) && url.endsWith('.js')));
  t.deepEqual(
    responses.filter(({ status }) => status >= 400),
    [],
  );
});

test.serial('no object is created for an application', async (t) => {
  const run = (args) => portico.cluster.kubectl(args);
  const kinds = (await run(['api-resources', '--verbs=list', '--namespaced', '--output=name'])).trim().split('\n');
  const wanted = kinds.filter((kind) => !kind.startsWith('events'));
  const { items } = JSON.parse(await run(['get', wanted.join(), '--all-namespaces', '--output=json']));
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
