// The shipped bootstrap, arguments and stop hook on the real Envoy. Only addresses and mount points are changed.

import { execFile, spawn } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { mkdir, mkdtemp, rename, rm, symlink, writeFile } from 'node:fs/promises';
import { createServer, type ServerResponse } from 'node:http';
import { createSecureServer, type ServerHttp2Stream } from 'node:http2';
import type { AddressInfo, Server } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { create, toBinary } from '@bufbuild/protobuf';
import test, { type ExecutionContext } from 'ava';
import { parse } from 'yaml';
import { z } from 'zod';
import { findEnvoy } from '../src/dev/envoy-binary.ts';
import { readManifestPath } from '../src/files/manifests.ts';
import { DeltaDiscoveryResponseSchema } from '../src/generated/envoy/service/discovery/v3/discovery_pb.ts';
import type { Issued } from '../src/pki/issue.ts';
import { testAuthority } from './support/certificates.ts';
import { reservePorts } from './support/ports.ts';

const CONTROLLER = 'net-portico-controller.knative-serving.svc';
const envoy = await findEnvoy();
const authority = await testAuthority();
const { manifests } = await readManifestPath('config');
const shipped = (kind: string, name: string) =>
  manifests.find(({ manifest }) => manifest.kind === kind && manifest.metadata.name === name)?.manifest;
const files = z.record(z.string(), z.string()).parse(shipped('ConfigMap', 'portico-bootstrap')?.data);
const podSchema = z.object({ containers: z.tuple([z.object({ args: z.array(z.string()) })]) });
const [{ args }] = z
  .object({ template: z.object({ spec: podSchema }) })
  .parse(shipped('Deployment', 'portico-gateway')?.spec).template.spec.containers;

async function listen(server: Server): Promise<number> {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return (server.address() as AddressInfo).port;
}

/** Replaces a volume's only file the way the kubelet does, by swapping a link. */
async function project(volume: string, name: string, content: string): Promise<void> {
  await mkdir(volume, { recursive: true });
  const version = await mkdtemp(join(volume, '..version'));
  await writeFile(join(version, name), content);
  await symlink(version, join(volume, '..next'));
  await rename(join(volume, '..next'), join(volume, '..data'));
  await symlink(join('..data', name), join(volume, name)).catch(() => {});
}

function sendEmpty(stream: ServerHttp2Stream, type: string): void {
  const response = create(DeltaDiscoveryResponseSchema, { typeUrl: `type.googleapis.com/${type}`, nonce: type });
  const message = toBinary(DeltaDiscoveryResponseSchema, response);
  stream.write(Buffer.concat([Buffer.from([0, 0, 0, 0, message.length]), message]));
}

async function gateway(t: ExecutionContext, controller?: Issued) {
  const { certificate, key } = controller ?? (await authority.issue([CONTROLLER]));
  const xds = createSecureServer({ cert: certificate, key });
  const streams: { token: string | undefined; stream: ServerHttp2Stream; first: Buffer }[] = [];
  const arrivals = new EventEmitter();
  xds.on('stream', (stream, { authorization }) => {
    stream.on('error', () => {}).respond({ ':status': 200, 'content-type': 'application/grpc' });
    stream.once('data', (first: Buffer) =>
      arrivals.emit('stream', streams.push({ token: authorization, stream, first })),
    );
  });
  const backend = createServer();
  const [xdsPort, backendPort] = [await listen(xds), await listen(backend)];
  const [adminPort, statusPort, publicPort] = await reservePorts();

  const root = await mkdtemp(join(tmpdir(), 'gateway-'));
  const local = (text: string) =>
    text
      .replaceAll('9901', `${adminPort}`)
      .replace(`${CONTROLLER}, port_value: 18000`, `localhost, port_value: ${xdsPort}`)
      .replace('"::", port_value: 9000, ipv4_compat: true', `127.0.0.1, port_value: ${statusPort}`)
      .replaceAll('/etc/portico', root);
  await mkdir(join(root, 'bootstrap'));
  for (const [name, text] of Object.entries(files)) await writeFile(join(root, 'bootstrap', name), local(text));
  await project(join(root, 'ca'), 'ca.crt', authority.certificate);
  await project(join(root, 'token'), 'token', 'first');

  // A copy of the status listener that leads to a backend stands in for the listeners that the controller sends.
  const { listeners, clusters } = parse(local(files['envoy.yaml'] ?? '')).static_resources;
  const standIn = JSON.stringify({ static_resources: { listeners, clusters: clusters.slice(1) } })
    .replaceAll('"status"', '"public"')
    .replaceAll('"admin"', '"svc.shop/cart"')
    .replace(`:${statusPort}}`, `:${publicPort}}`)
    .replace(`:${adminPort}}`, `:${backendPort}}`);
  const podArgs = args.map((arg) => local(arg).replace('$(POD_NAME)', 'gateway-1'));
  const child = spawn(envoy, [...podArgs, '--config-yaml', standIn], { stdio: ['ignore', 'ignore', 'pipe'] });
  child.stderr.on('data', (chunk) => t.log(`${chunk}`));
  const exited = once(child, 'close');
  t.teardown(async () => {
    child.kill('SIGKILL');
    await exited;
    xds.close();
    backend.close().closeAllConnections();
    await rm(root, { recursive: true });
  });

  const status = (path: string, method = 'GET') => fetch(`http://127.0.0.1:${statusPort}${path}`, { method });
  async function nextStream() {
    for (;;) {
      const next = streams.shift();
      if (next) return next;
      await Promise.race([once(arrivals, 'stream'), exited.then(() => Promise.reject(new Error('Envoy exited')))]);
    }
  }
  async function configure(stream: ServerHttp2Stream) {
    const asksForListeners = new Promise((resolve) =>
      stream.on('data', (chunk: Buffer) => chunk.includes('v3.Listener') && resolve(undefined)),
    );
    sendEmpty(stream, 'envoy.config.cluster.v3.Cluster');
    await asksForListeners;
    sendEmpty(stream, 'envoy.config.listener.v3.Listener');
    while (!(await status('/ready').catch(() => undefined))?.ok) await sleep(20);
  }
  return { root, xds, backend, streams, adminPort, publicPort, status, nextStream, configure };
}

test.serial('a gateway names its pod, sends its token, and follows a rotation of the token', async (t) => {
  const { root, nextStream } = await gateway(t);
  let opened = await nextStream();
  t.is(opened.token, 'Bearer first');
  t.true(opened.first.includes('gateway-1'));
  await project(join(root, 'token'), 'token', 'second');
  while (opened.token === 'Bearer first') {
    opened.stream.close();
    opened = await nextStream();
  }
  t.is(opened.token, 'Bearer second');
});

test.serial('a controller of an unknown authority gets no token, until that authority is trusted', async (t) => {
  const successor = await testAuthority();
  const { root, xds, streams, nextStream } = await gateway(t, await successor.issue([CONTROLLER]));
  await once(xds, 'tlsClientError');
  t.is(streams.length, 0);
  await project(join(root, 'ca'), 'ca.crt', authority.certificate + successor.certificate);
  t.is((await nextStream()).token, 'Bearer first');
});

test.serial("another certificate of the controller's own authority gets no token", async (t) => {
  const { xds, streams } = await gateway(t, await authority.issue(['probe.portico.invalid']));
  await once(xds, 'tlsClientError');
  t.is(streams.length, 0);
});

test.serial('a gateway is ready only once configured, and stays so without the controller', async (t) => {
  const { adminPort, status, nextStream, configure } = await gateway(t);
  const { stream } = await nextStream();
  t.is((await fetch(`http://127.0.0.1:${adminPort}/ready`)).status, 503);
  await configure(stream);
  stream.session?.destroy();
  await nextStream();
  t.is((await status('/ready')).status, 200);
});

test.serial('the status port shows readiness and metrics, and no other admin page', async (t) => {
  const { status, nextStream, configure } = await gateway(t);
  await configure((await nextStream()).stream);
  t.regex(await (await status('/stats/prometheus')).text(), /^envoy_control_plane_connected_state\{\} 1$/m);
  for (const path of ['/config_dump', '/stats', '/ready/../config_dump']) t.is((await status(path)).status, 404);
  t.is((await status('/ready', 'POST')).status, 404);
});

test.serial('the stop hook fails readiness, and waits for a request in flight', async (t) => {
  const { root, backend, publicPort, status, nextStream, configure } = await gateway(t);
  await configure((await nextStream()).stream);
  const answer = fetch(`http://127.0.0.1:${publicPort}/ready`);
  const response = await new Promise<ServerResponse>((resolve) => backend.on('request', (_, held) => resolve(held)));
  const statistics = await (await status('/stats/prometheus')).text();
  t.regex(statistics, /^envoy_cluster_/m);
  t.notRegex(statistics, /shop.cart/, 'backends have no statistics');

  const hook = promisify(execFile)('bash', [join(root, 'bootstrap/drain.sh'), '0']);
  while ((await status('/ready')).ok) await sleep(20);
  t.is(await Promise.race([hook.then(() => 'done'), sleep(1000, 'waiting')]), 'waiting');
  response.end('finished');
  t.is(await (await answer).text(), 'finished');
  t.is((await hook).stderr, '');
});
